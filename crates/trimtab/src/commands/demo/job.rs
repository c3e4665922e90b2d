//! The demo's workload: look-ups in a mapped file, then a scan of part of it. It knows nothing of tuning.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use trimtab_host::progress;
use trimtab_host::scratch::Mapped;

const PAGE: usize = 4096;
/// The scan reports its work in blocks of this many pages.
const BLOCK: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    lookups: u64,
    title: String,
    /// Pause between look-ups, since a fast disk would cache the whole file at once.
    #[arg(long)]
    slowly: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let data = Mapped::open(&args.file)?;
    let counter =
        std::env::var_os(progress::VARIABLE).and_then(|path| OpenOptions::new().write(true).open(path).ok());
    let (pages, blocks) = ((data.bytes() / PAGE).max(1), args.lookups / 2);
    let style = ProgressStyle::with_template("{prefix:8} {bar:40} {percent:>3}% {elapsed} {msg}")?;
    let bar = ProgressBar::new(args.lookups + blocks).with_style(style).with_prefix(args.title.clone());
    let advance = || {
        bar.inc(1);
        counter.as_ref().map(|counter| counter.write_all_at(&bar.position().to_le_bytes(), 0));
    };
    let mut random = fastrand::Rng::with_seed(1);
    bar.set_message("random look-ups");
    for _ in 0..args.lookups {
        data.byte(random.usize(..pages) * PAGE);
        if args.slowly {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        advance();
    }
    bar.set_message("scan");
    for block in 0..blocks as usize {
        for page in block * BLOCK..(block + 1) * BLOCK {
            data.byte(page % pages * PAGE);
        }
        advance();
    }
    bar.finish_with_message("done");
    Ok(ExitCode::SUCCESS)
}
