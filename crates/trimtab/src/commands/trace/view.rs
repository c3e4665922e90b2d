//! `trimtab trace view`

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use serde::Serialize;
use trimtab_timeline::view::{Align, Server, View};
use trimtab_timeline::{Precision, page};

use super::files::{Inputs, save};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Start every trace at zero, or where MPI_Init ends, to compare runs on one scale. By default they share the wall clock.
    #[arg(long)]
    compare: bool,
    /// The page to write. The default is view.html in a folder, and a file's name plus .html here.
    /// A large trace is then written as an overview, and not served.
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["serve", "port"])]
    out: Option<PathBuf>,
    /// Serve the trace on loopback even if it is small.
    #[arg(long)]
    serve: bool,
    /// Serve on this port, and not on any that is free.
    #[arg(long)]
    port: Option<u16>,
    /// Do not start a browser.
    #[arg(long)]
    no_open: bool,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
}

/// Where the viewer is.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    File(String),
    Url(String),
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Place::File(place) | Place::Url(place)) = self;
        out.write_str(place)
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.out.iter().try_for_each(|out| args.inputs.protect_from(out))?;
    let traces = args.inputs.load_all(Precision::Full)?;
    let paths: Vec<&Path> = traces.iter().map(|(path, _)| path.as_path()).collect();
    let titled = traces.iter().map(|(path, trace)| (title(path, &paths), trace));
    let view = View::new(titled, if args.compare { Align::Start } else { Align::Clock });
    if !args.compare && traces.len() > 1 && traces.iter().any(|(_, trace)| trace.origin().is_none()) {
        output::note(
            "not every trace knows its wall-clock time, so each is shown at the times that it gives",
        );
    }
    let large = view.item_count() > page::MAX_EXACT_ITEMS;

    if args.serve || args.port.is_some() || (large && args.out.is_none()) {
        let port = args.port.unwrap_or(0);
        let server =
            Server::bind(port).with_context(|| format!("cannot listen on port {port} of loopback"))?;
        announce(&Place::Url(server.url()), args)?;
        output::note("serving until Ctrl-C");
        server.serve(&view);
        return Ok(ExitCode::SUCCESS);
    }
    if large {
        output::note(
            "the trace is too large for one page, so this is an overview; without --out it is served whole",
        );
    }
    let path = args.out.clone().unwrap_or_else(|| default_page(&paths));
    let saved = save(&path, |file| file.write_all(page::standalone(&view).as_bytes()));
    saved.context("the page was not saved; choose a place with --out, or use --serve")?;
    announce(&Place::File(std::path::absolute(&path)?.display().to_string()), args)
}

fn name_of(path: &Path) -> String {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match absolute.file_name() {
        Some(name) if name != "-" => name.to_string_lossy().into_owned(),
        _ => "trace".to_owned(),
    }
}

/// A trace's name, or its whole path if another has the same name.
fn title(path: &Path, all: &[&Path]) -> String {
    let name = name_of(path);
    if all.iter().filter(|other| name_of(other) == name).count() > 1 {
        path.display().to_string()
    } else {
        name
    }
}

fn default_page(paths: &[&Path]) -> PathBuf {
    match paths {
        [folder] if folder.is_dir() => folder.join("view.html"),
        [file] => format!("{}.html", name_of(file)).into(),
        _ => "view.html".into(),
    }
}

/// Prints where the viewer is, and opens it for a person at a desktop.
fn announce(place: &Place, args: &Args) -> Result<ExitCode> {
    let desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    if desktop && !args.no_open && args.out.is_none() && io::stdout().is_terminal() {
        let mut open = Command::new("xdg-open");
        open.arg(place.to_string()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // Without an opener, the printed place is enough.
        drop(open.spawn());
    }
    output::result(place, args.json)
}
