//! The agent's own copy of each run, in `FOLDER/NODE/STAMP-NAME`, within the policy's bounds. No part of that
//! path comes from a caller.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use trimtab_host::At;

use super::policy::Results;
use crate::folder::{self, Files};
use crate::{Result, stall};

/// The job's group may read it. Only root may write, so that nobody else can fill the folder or forge a result.
pub fn keep(rules: &Results, files: &Files, started: jiff::Timestamp, gid: u32) -> Result<()> {
    if rules.keep_runs == 0 {
        return Ok(());
    }
    let node = rules.folder.0.join(&files.summary.node);
    let job = files.summary.slurm_job.map(folder::job_suffix).unwrap_or_default();
    let place = node.join(folder::name(started) + &job);
    stall::guarded(|| {
        DirBuilder::new().recursive(true).mode(0o755).create(&node).at(&node)?;
        DirBuilder::new().mode(0o700).create(&place).at(&place)?;
        let written = files.write(&place);
        // Root may be squashed on a shared folder, and the run is worth keeping even so.
        let _ = std::os::unix::fs::chown(&place, None, Some(gid))
            .and_then(|()| fs::set_permissions(&place, Permissions::from_mode(0o750)));
        prune(&node, rules);
        written
    })
}

/// Removes the oldest runs. Anything with another kind of name is not the agent's.
fn prune(node: &Path, rules: &Results) {
    let is_run = |path: &PathBuf| {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        name.split_once("Z-")
            .is_some_and(|(stamp, _)| jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S%.f", stamp).is_ok())
    };
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut runs: Vec<PathBuf> = entries(node).map(|entry| entry.path()).filter(is_run).collect();
    runs.sort_unstable_by(|a, b| b.cmp(a));
    let mut bytes = 0_u64;
    for (newer, run) in runs.iter().enumerate() {
        bytes += entries(run).filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum::<u64>();
        if newer >= rules.keep_runs || (newer > 0 && bytes > rules.keep_mib.saturating_mul(1 << 20)) {
            // Another worker may have been first.
            let _ = fs::remove_dir_all(run);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_runs_go_and_other_folders_stay() {
        let node = tempfile::tempdir().unwrap();
        let name = |second| folder::name(jiff::Timestamp::from_second(second).unwrap());
        for name in [name(1), name(2), name(3), name(4), "0 notes".into()] {
            fs::create_dir(node.path().join(&name)).unwrap();
            fs::write(node.path().join(&name).join("file"), vec![0; 400 << 10]).unwrap();
        }
        let left = |rules: Results| {
            prune(node.path(), &rules);
            [name(1), name(2), name(3), name(4), "0 notes".into()].map(|name| node.path().join(name).exists())
        };
        assert_eq!(left(Results { keep_runs: 3, ..Results::default() }), [false, true, true, true, true]);
        assert_eq!(left(Results { keep_mib: 1, ..Results::default() }), [false, false, true, true, true]);
    }
}
