//! Every published figure comes from a section here, and stands in the docs between that section's markers.

mod agent;
mod assemblers;
pub mod cores;
mod cost_model;
mod fleet;
mod kernel;
mod language;
mod learning;
mod nfs;
mod pool;
mod publish;
mod readahead;
mod replay;
mod slurm;
pub mod stats;
mod step;
mod timeline;
mod tracer;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

#[derive(clap::Args)]
pub struct Args {
    /// The release binary to measure.
    #[arg(long)]
    pub trimtab: PathBuf,
    /// Print the figures and leave the docs alone.
    #[arg(long)]
    dry: bool,
    /// The sections to measure; all of them by default.
    sections: Vec<String>,
}

/// A section's name, and the function that measures it and returns Markdown.
type Section = (&'static str, fn(&Args) -> Result<String>);

const SECTIONS: &[Section] = &[
    ("headline", readahead::headline),
    ("capped", readahead::capped),
    ("uncapped", readahead::uncapped),
    ("two-files", readahead::two_files),
    ("harmless", readahead::harmless),
    ("overhead", readahead::overhead::run),
    ("guesses", readahead::models::offline),
    ("loop", readahead::models::in_the_loop),
    ("agent", agent::measure),
    ("slurm", slurm::measure),
    ("nfs", nfs::live),
    ("nfs-model", nfs::model),
    ("classifiers", learning::classifiers),
    ("fixed-point", learning::fixed_point),
    ("training-time", learning::training_time),
    ("kernel", kernel::measure),
    ("timeline", timeline::measure),
    ("tracer", tracer::measure),
    ("pool", pool::measure),
    ("cores", cores::measure),
    ("assemblers", assemblers::measure),
    ("replay", replay::measure),
    ("step", step::measure),
    ("fleet", fleet::measure),
    ("language", language::measure),
    ("cost-model", cost_model::measure),
];

pub fn run(args: &Args) -> Result<()> {
    let names: Vec<&str> = SECTIONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = args.sections.iter().find(|wanted| !names.contains(&wanted.as_str())) {
        bail!("there is no section {unknown}; choose from {}", names.join(", "));
    }
    for (name, measure) in SECTIONS {
        if !args.sections.is_empty() && !args.sections.iter().any(|wanted| wanted == name) {
            continue;
        }
        eprintln!("bench: {name}");
        let figures = measure(args).with_context(|| format!("section {name}"))?;
        println!("{figures}");
        if !args.dry {
            publish::replace(name, &figures)?;
        }
    }
    Ok(())
}
