//! `./dev guest`: one command under another kernel.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use testkit::guest::{Guest, Kernel, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// 6.1, 6.12 or arm64.
    #[arg(long, default_value = "6.12")]
    kernel: Kernel,
    /// Two sockets of two cores of two threads, with acpi-cpufreq.
    #[arg(long)]
    server: bool,
    /// A Debian package to lay over the guest's root.
    #[arg(long = "package", value_name = "NAME")]
    packages: Vec<String>,
    /// A folder where the guest's writes reach the host.
    #[arg(long, value_name = "DIR")]
    writable: Option<PathBuf>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

/// Exits with the command's status.
pub fn run(args: &Args) -> Result<()> {
    let mut guest = Guest::new(args.kernel).packages(&args.packages);
    if args.server {
        guest = guest.cpus(2, 2, 2).cpufreq();
    }
    if let Some(folder) = &args.writable {
        guest = guest.writable(folder.canonicalize()?);
    }
    let words: Vec<String> = args.command.iter().map(|word| quoted(word)).collect();
    let ran = guest.try_run(&words.join(" "))?;
    io::stdout().write_all(ran.stdout.as_bytes())?;
    io::stdout().flush()?;
    io::stderr().write_all(ran.stderr.as_bytes())?;
    std::process::exit(ran.status.code().unwrap_or(1))
}
