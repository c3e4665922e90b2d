//! `trimtab completions` and `trimtab man`, made from the command line's own definition.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use crate::Cli;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that will read the script.
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// The folder for the pages, such as ~/.local/share/man/man1.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completions(args: &CompletionsArgs) -> Result<ExitCode> {
    let shell = match args.shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // The generator panics when a write fails, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut without_hidden(Cli::command()), "trimtab", &mut script);
    let mut script = String::from_utf8(script)?;
    if shell == clap_complete::Shell::Fish {
        // `trace dump` has the flag -?, which fish would take for a wildcard.
        script = script.replace(" -s ? ", " -s '?' ");
    }
    io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The generator would offer hidden subcommands, and clap cannot remove one.
fn without_hidden(command: Command) -> Command {
    if !command.get_subcommands().any(Command::is_hide_set) {
        return command.mut_subcommands(without_hidden);
    }
    let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    // clap takes only static names, and there are few.
    let lasting = |text: &str| &*text.to_owned().leak();
    Command::new(lasting(command.get_name()))
        .about(command.get_about().cloned().unwrap_or_default())
        .version(command.get_version().map(lasting))
        .args(command.get_arguments().cloned())
        .groups(command.get_groups().cloned())
        .subcommands(shown.cloned().map(without_hidden))
}

pub fn man(args: &ManArgs) -> Result<ExitCode> {
    fs::create_dir_all(&args.folder).with_context(|| format!("cannot create {}", args.folder.display()))?;
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &args.folder)?;
    Ok(ExitCode::SUCCESS)
}

fn write_pages(command: &Command, folder: &Path) -> Result<()> {
    // An empty date would be dropped from the title line, and the later fields would take its place.
    let page = Man::new(command.clone())
        .date("\\&")
        .source(concat!("trimtab ", env!("CARGO_PKG_VERSION")))
        .manual("trimtab manual");
    page.generate_to(folder)
        .with_context(|| format!("cannot write {}", folder.join(page.get_filename()).display()))?;
    command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set())
        .try_for_each(|inner| write_pages(inner, folder))
}
