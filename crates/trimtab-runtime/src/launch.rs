//! What is settled before the job starts: values from its memory, and its own NFS mounts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use trimtab_host::At;
use trimtab_host::storage::nfs::{self, Outside};
use trimtab_host::storage::{Disk, Filesystem, KiB, Mounts};

use crate::memory::{Job, Memory, Source};
use crate::plan::{Plan, Size};
use crate::stall::guarded;
use crate::supervise::Warn;
use crate::{Error, Result};

/// Checks the plan, and gives the one that the job runs under. `None` if it must run untuned.
pub(crate) fn prepare(plan: &Plan, command: &[OsString], warn: Warn) -> Result<Option<Plan>> {
    match settle(plan.clone().with_tuner(warn), command, warn) {
        Err(Error::Stalled) => {
            warn(&format!("the job runs untuned: {}", Error::Stalled));
            Ok(None)
        }
        settled => settled.map(Some),
    }
}

fn settle(mut plan: Plan, command: &[OsString], warn: Warn) -> Result<Plan> {
    let program = command.first().and_then(|word| Path::new(word).file_name());
    if program.is_some_and(|name| name == "srun" || name == "sbatch") {
        warn("Slurm starts its tasks elsewhere, so they are not tuned; write `srun trimtab run -- COMMAND`");
    }
    plan.check()?;
    let recalled = plan.readahead.remembered || plan.nfs.rsize == Some(Size::Remembered);
    let job = match Memory::of(&plan, command).filter(|_| recalled).map(|memory| memory.recall()) {
        Some(Ok(job)) => job,
        Some(Err(error)) => {
            warn(&format!("the memory of this job is not used: {error}"));
            Job::default()
        }
        None => Job::default(),
    };
    if let Some(rsize) = plan.nfs.rsize {
        mount_own(&mut plan, rsize, &job, warn)?;
    }
    if plan.readahead.remembered {
        recall_readahead(&mut plan, &job, warn)?;
    } else if plan.readahead.at_launch.is_some() {
        plan.readahead.launch_on = guarded(|| plan.launch_disks(command))?;
    }
    Ok(plan)
}

fn recall_readahead(plan: &mut Plan, job: &Job, warn: Warn) -> Result<()> {
    let Some(launch) = &job.launch else {
        warn("no launch-time readahead is remembered for this command, so the disk keeps its own");
        return Ok(());
    };
    if launch.source == Source::Model && !launch.guessed_by.is_trusted_now() {
        warn(
            "the remembered readahead is the guess of a model that no trusted key has signed, so it is not set",
        );
        return Ok(());
    }
    let mut disks = Disk::identified_as(&launch.device, &Mounts::own()?);
    if !plan.only.is_empty() {
        let allowed = guarded(|| plan.launch_disks(&[])).unwrap_or_default();
        disks.retain(|disk| allowed.contains(disk));
    }
    if disks.is_empty() {
        warn("the remembered readahead is for a disk that is absent or left out by --only, so it is not set");
    } else {
        (plan.readahead.at_launch, plan.readahead.launch_on) = (Some(KiB(launch.kib)), disks);
    }
    Ok(())
}

/// The NFS mounts that `--only` names, each with the rsize it is to get.
fn wanted_mounts(plan: &Plan, rsize: Size, job: &Job, warn: Warn) -> Result<Vec<(Filesystem, KiB)>> {
    let mut places: Vec<PathBuf> = guarded(|| {
        let mounts = Mounts::own()?;
        plan.only.iter().map(|path| Ok(mounts.holding(path)?.mount_point.clone())).collect()
    })?;
    places.sort();
    places.dedup();
    let mounts = Mounts::own()?;
    let exports: Vec<&Filesystem> =
        places.iter().filter_map(|place| mounts.at(place)).filter(|found| found.is_nfs()).collect();
    if exports.is_empty() {
        return Err(Error::refused(
            "--rsize needs --only with a path on the NFS mount that the job only reads",
        ));
    }
    let mut wanted = Vec::new();
    for export in exports {
        let place = &export.mount_point;
        let mut all = mounts.all().iter().map(|other| &other.mount_point);
        if let Some(inner) = all.find(|other| *other != place && other.starts_with(place)) {
            return Err(Error::Refused(format!(
                "--rsize would hide {}, which is mounted inside {}",
                inner.display(),
                place.display()
            )));
        }
        let size = match rsize {
            Size::Given(size) => Some(size),
            Size::Remembered => job.rsize_for(&export.source.to_string_lossy()),
        };
        match size {
            Some(size) => wanted.push((export.clone(), size)),
            None => warn(&format!("no rsize is remembered for {}, so it stays as it is", place.display())),
        }
    }
    Ok(wanted)
}

fn mount_own(plan: &mut Plan, rsize: Size, job: &Job, warn: Warn) -> Result<()> {
    let wanted = wanted_mounts(plan, rsize, job, warn)?;
    if wanted.is_empty() {
        return Ok(());
    }
    let refused = |cause| Error::Refused(format!("--rsize cannot give the job its own mounts: {cause}"));
    plan.nfs.outside = Some(Rc::new(Outside::leave().map_err(refused)?));
    for (export, size) in wanted {
        guarded(|| nfs::mount_again(&export, size).map_err(refused))?;
        // Relative paths would go on through the mount underneath.
        if let Some(here) = std::env::current_dir().ok().filter(|here| here.starts_with(&export.mount_point))
        {
            std::env::set_current_dir(&here).at(&here)?;
        }
        plan.nfs.mounted.push(export.mount_point);
    }
    Ok(())
}
