//! `./dev slurm`: a shell or one command on a throw-away cluster.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, ensure};
use testkit::agent::NOBODY;
use testkit::slurm::Cluster;
use trimtab_host::scratch::ScratchDisk;

const DISK_MIB: u64 = 4096;

#[derive(clap::Args)]
pub struct Args {
    /// The binary that the cluster gets.
    #[arg(long)]
    trimtab: PathBuf,
    /// By default, a shell.
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Exits with the command's status.
pub fn run(args: &Args) -> Result<()> {
    ensure!(trimtab_host::is_root(), "the cluster needs root");
    let disks = [ScratchDisk::new(DISK_MIB)?, ScratchDisk::new(DISK_MIB)?];
    disks.iter().try_for_each(|disk| fs::set_permissions(disk.path(), Permissions::from_mode(0o777)))?;
    let cluster = Cluster::start(&args.trimtab.canonicalize()?, disks.each_ref().map(ScratchDisk::path), "");
    eprintln!(
        "slurm: node1 and node2 are up, in the partitions plain, tuned and watched; each tunes only its /run/scratch"
    );
    let mut command = cluster.command(NOBODY, if args.command.is_empty() { "bash" } else { "" });
    command.args(&args.command).stdin(Stdio::inherit());
    let status = command.envs(std::env::var_os("TERM").map(|term| ("TERM", term))).status()?;
    drop((cluster, disks));
    std::process::exit(status.code().unwrap_or(1))
}
