//! `trimtab trace dump`

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use trimtab_timeline::export::dump;
use trimtab_timeline::{Precision, Seconds};

use super::files::Inputs;
use crate::output;

/// The flags are pj_dump's, in which -h is the header.
#[derive(clap::Args)]
#[command(disable_help_flag = true, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Start with the last item of each track that starts before this time.
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    start: Option<Seconds>,
    /// End with the first item of each track that starts at this time or later.
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    end: Option<Seconds>,
    /// Print the trace as if it had ended at this time.
    #[arg(short = 'a', long, value_name = "SECONDS", value_parser = seconds)]
    stop_at: Option<Seconds>,
    /// The number of decimals.
    #[arg(short = 'l', long, value_name = "DIGITS", default_value_t = 6)]
    float_precision: u8,
    /// Print extra fields.
    #[arg(short, long)]
    user_defined: bool,
    /// Print the names of the columns first.
    #[arg(short, long)]
    header: bool,
    /// Cut a state where another is pushed on it.
    #[arg(short = 'i', long)]
    no_imbrication: bool,
    /// Only check that the trace loads.
    #[arg(short, long)]
    quiet: bool,
    /// No effect: old field names are always read.
    #[arg(short, long)]
    no_strict: bool,
    /// No effect: unmatched links are always left out, with a warning.
    #[arg(short = 'z', long)]
    ignore_incomplete_links: bool,
    /// No effect.
    #[arg(short, long)]
    flex: bool,
    /// No effect.
    #[arg(short, long)]
    out_of_core: bool,
    /// Print help.
    #[arg(short = '?', long, action = clap::ArgAction::Help)]
    help: Option<bool>,
}

fn seconds(text: &str) -> Result<Seconds, &'static str> {
    text.parse().ok().filter(|time: &f64| time.is_finite()).map(Seconds).ok_or("expected a number of seconds")
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let trace = args.inputs.load_one(Precision::Legacy)?;
    let options = dump::Options {
        decimals: args.float_precision.into(),
        extra_fields: args.user_defined,
        header: args.header,
        flatten: args.no_imbrication,
        start: args.start,
        end: args.end,
        stop_at: args.stop_at,
    };
    let left_out = if args.quiet { 0 } else { dump::write(&trace, &options, io::stdout().lock())? };
    if left_out > 0 {
        output::note(format_args!(
            "like pj_dump, this left out {left_out} of the items at the trace's last instant; --end {} prints them",
            trace.end().0.floor() + 1.0
        ));
    }
    Ok(ExitCode::SUCCESS)
}
