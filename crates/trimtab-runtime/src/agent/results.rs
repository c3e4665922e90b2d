//! The agent's own copy of each run, in `FOLDER/NODE/END-PID-uidUID[-jobID]`, within the policy's bounds. No part
//! of that path comes from a caller.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use trimtab_host::At;

use super::log;
use super::policy::Results;
use crate::folder::{self, Files};
use crate::{Result, stall};

/// Only root may write, so that nobody else can fill the folder or forge a result.
pub fn keep(rules: &Results, files: &Files, uid: u32, gid: u32) -> Result<()> {
    if rules.keep_runs == 0 {
        return Ok(());
    }
    let node = rules.folder.0.join(&files.summary.node);
    let job = files.summary.slurm_job.map(folder::job_suffix).unwrap_or_default();
    let place = node.join(format!("{}-uid{uid}{job}", folder::name(jiff::Timestamp::now())));
    let closed = stall::guarded_report(|| {
        DirBuilder::new().recursive(true).mode(0o755).create(&node).at(&node)?;
        DirBuilder::new().mode(0o700).create(&place).at(&place)?;
        let written = files.write(&place);
        let closed = let_read(&place, uid, gid).err().map(|cause| cause.to_string());
        prune(&node, rules, &place);
        written.map(|()| closed)
    })?;
    if let Some(cause) = closed.filter(|_| uid != 0) {
        log(format_args!(
            "only root can read {}, since its filesystem takes no ACL: {cause}",
            place.display()
        ));
    }
    Ok(())
}

/// A report shows the command, so only its user may read it: by an ACL, or else by a group that is theirs alone.
fn let_read(place: &Path, uid: u32, gid: u32) -> std::io::Result<()> {
    // The kernel's form: a version, then the tag, rights and id of owner, user, group, mask and others.
    let entries =
        [(1_u16, 7_u16, u32::MAX), (2, 5, uid), (4, 0, u32::MAX), (16, 5, u32::MAX), (32, 0, u32::MAX)];
    let mut acl = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        acl.extend(tag.to_le_bytes().into_iter().chain(rights.to_le_bytes()).chain(id.to_le_bytes()));
    }
    match rustix::fs::setxattr(place, "system.posix_acl_access", &acl, rustix::fs::XattrFlags::empty()) {
        Err(_) if gid == uid => {
            std::os::unix::fs::chown(place, None, Some(gid))?;
            fs::set_permissions(place, Permissions::from_mode(0o750))
        }
        set => Ok(set?),
    }
}

/// `None` for a folder that is not the agent's.
fn uid_in(run: &Path) -> Option<u32> {
    let (stamp, rest) = run.file_name()?.to_str()?.split_once("Z-")?;
    jiff::civil::DateTime::strptime("%Y%m%dT%H%M%S%.f", stamp).ok()?;
    rest.split('-').find_map(|part| part.strip_prefix("uid")?.parse().ok())
}

/// Removes the oldest runs of whoever holds most, so that one user's many jobs push out only their own.
fn prune(node: &Path, rules: &Results, newest: &Path) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries(node).map(|entry| entry.path()).collect();
    paths.sort_unstable();
    let (mut by_user, mut runs, mut bytes) = (BTreeMap::<u32, VecDeque<(PathBuf, u64)>>::new(), 0, 0);
    for (uid, path) in paths.into_iter().filter_map(|path| Some((uid_in(&path)?, path))) {
        let size: u64 = entries(&path).filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum();
        (runs, bytes) = (runs + 1, bytes + size);
        by_user.entry(uid).or_default().push_back((path, size));
    }
    while runs > rules.keep_runs || bytes > rules.keep_mib.saturating_mul(1 << 20) {
        let held = |own: &&mut VecDeque<(PathBuf, u64)>| match runs > rules.keep_runs {
            true => own.len() as u64,
            false => own.iter().map(|(_, size)| size).sum(),
        };
        let has_older =
            |own: &&mut VecDeque<(PathBuf, u64)>| own.front().is_some_and(|(path, _)| path != newest);
        let oldest = by_user.values_mut().filter(has_older).max_by_key(held).and_then(VecDeque::pop_front);
        let Some((path, size)) = oldest else { return };
        // Another worker may have been first.
        let _ = fs::remove_dir_all(path);
        (runs, bytes) = (runs - 1, bytes - size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whoever_holds_most_loses_the_oldest_and_other_folders_stay() {
        let node = tempfile::tempdir().unwrap();
        let run =
            |second, uid| format!("{}-uid{uid}", folder::name(jiff::Timestamp::from_second(second).unwrap()));
        let names = [run(1, 0), run(2, 7), run(3, 7), run(4, 7) + "-job9", "0 notes".into()];
        let paths = names.map(|name| node.path().join(name));
        for path in &paths {
            fs::create_dir(path).unwrap();
            fs::write(path.join("file"), vec![0; 400 << 10]).unwrap();
        }
        let left = |rules: Results| {
            prune(node.path(), &rules, &paths[3]);
            paths.each_ref().map(|path| path.exists())
        };
        assert_eq!(left(Results { keep_runs: 3, ..Results::default() }), [true, false, true, true, true]);
        assert_eq!(left(Results { keep_mib: 1, ..Results::default() }), [true, false, false, true, true]);
        assert_eq!(left(Results { keep_mib: 0, ..Results::default() }), [false, false, false, true, true]);
    }
}
