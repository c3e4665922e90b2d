//! The inputs and the output file that the trace commands share.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use trimtab_timeline::{Options, Precision, RUN_TIMELINE, Trace};

#[derive(clap::Args)]
pub struct Inputs {
    /// A Paje file, a run's or a recording's folder, a pool's events, or Akypuera's .rst files or their folder.
    /// Gzip is undone. The default is the standard input.
    #[arg(value_name = "TRACE")]
    pub paths: Vec<PathBuf>,
    /// Correct the clocks of .rst files with this output of rastro_timesync.
    #[arg(long, value_name = "FILE")]
    sync: Option<PathBuf>,
}

impl Inputs {
    /// Loads each trace and prints its warnings.
    pub fn load_all(&self, precision: Precision) -> Result<Vec<(PathBuf, Trace)>> {
        if self.paths.is_empty() && io::stdin().is_terminal() {
            bail!("name a trace, or send one to the standard input");
        }
        let paths = if self.paths.is_empty() { &[PathBuf::from("-")][..] } else { &self.paths };
        let traces = trimtab_timeline::load_all(paths, &Options { precision, sync: self.sync.clone() })?;
        traces.iter().for_each(|(_, trace)| super::print_warnings(trace));
        Ok(traces)
    }

    pub fn load_one(&self, precision: Precision) -> Result<Trace> {
        match <[_; 1]>::try_from(self.load_all(precision)?) {
            Ok([(_, trace)]) => Ok(trace),
            Err(_) => bail!("this command takes one trace; only .rst files are read together"),
        }
    }

    /// Refuses an output that would replace an input.
    pub fn protect_from(&self, out: &Path) -> Result<()> {
        protect(self.paths.iter().chain(&self.sync), out)
    }
}

/// Refuses an output that would replace one of `inputs`.
pub fn protect<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>, out: &Path) -> Result<()> {
    let identity =
        |path: &Path| fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let read = inputs.into_iter().flat_map(|path| {
        let timeline = path.join(RUN_TIMELINE);
        [path.clone(), timeline.with_added_extension("gz"), timeline]
    });
    if identity(out).is_some_and(|out| read.filter_map(|path| identity(&path)).any(|input| input == out)) {
        bail!("{} is an input; write to another file", out.display());
    }
    Ok(())
}

/// Writes a file, which replaces an earlier one only once it is whole.
pub fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || {
        // A device, a pipe or a link has to stay what it is.
        if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return write(&mut File::create(path)?);
        }
        let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
        let mut file = File::create_new(&partial)?;
        write(&mut file)
            .and_then(|()| fs::rename(&partial, path))
            .inspect_err(|_| drop(fs::remove_file(&partial)))
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
