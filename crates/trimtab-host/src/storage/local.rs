//! [`Storage`] served by this process, with the privileges it has.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::advice::opens_showing;
use super::descriptor::Descriptor;
use super::examine::{Examiner, Rules};
use super::faults::{Faults, sampling_limit};
use super::kernel::Kernel;
use super::opens::Opens;
use super::{
    Abilities, Bypass, ChangedDisk, Counters, Disk, DiskCounters, FileId, FileInfo, KiB, Mounts, Sensor,
    Storage,
};
use crate::journal::{Claim, Journal, Reservations, Undo};
use crate::{Activity, Error, Process, Result, Target, Tree};

/// Loads the best sensor, and says what it and this user can do.
pub fn probe() -> Abilities {
    let (sensor, sensor_limit) = match Kernel::shared() {
        Ok(kernel) => (kernel.sensor, None),
        Err(cause) => {
            (Sensor::Proc, Some([cause].into_iter().chain(sampling_limit()).collect::<Vec<_>>().join("; ")))
        }
    };
    let borrowing = Descriptor::find(std::process::id(), 0)
        .map_or_else(|| Process::current()?.pidfd().map(drop), |own| own.borrow().map(drop));
    let cannot_act = if !crate::is_root() {
        Some("changing readahead needs root; run trimtab under sudo, or start its agent".to_owned())
    } else if rustix::fs::statvfs("/sys/class/bdi")
        .is_ok_and(|sys| sys.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
    {
        Some("/sys is read-only here; run trimtab on the host, with `attach --cgroup`".to_owned())
    } else {
        borrowing.err().map(|cause| {
            format!("open files cannot be reached ({cause}); that needs Linux 5.6, so use --readahead")
        })
    };
    Abilities { sensor, sensor_limit, cannot_act }
}

pub struct LocalStorage {
    tree: Tree,
    journal: Rc<Journal>,
    /// The filesystems that may be tuned, by device; all of them if empty.
    only: BTreeSet<u64>,
    abilities: Option<Abilities>,
    kernel: Option<Rc<Kernel>>,
    faults: Faults,
    opens: Opens,
    reservations: Option<Reservations>,
    /// Values that this run has left on disks.
    held: HashSet<(Disk, KiB)>,
    roots_due: Instant,
}

impl LocalStorage {
    pub fn new(target: Target, journal: Rc<Journal>, only: &[PathBuf]) -> Result<Self> {
        let mounts = if only.is_empty() { Mounts::default() } else { Mounts::own()? };
        let only = only.iter().map(|path| Ok(mounts.holding(path)?.device)).collect::<Result<_>>()?;
        Ok(LocalStorage {
            tree: Tree::new(target),
            opens: Opens::new(journal.clone()),
            journal,
            only,
            abilities: None,
            kernel: None,
            faults: Faults::default(),
            reservations: None,
            held: HashSet::new(),
            roots_due: Instant::now(),
        })
    }

    /// A cgroup gains processes that descend from none of its members.
    fn refresh_roots(&mut self) -> Result<()> {
        let started = Instant::now();
        if let Some(kernel) = self.kernel.as_ref().filter(|_| started >= self.roots_due) {
            kernel.set_roots(self.tree.roots())?;
            self.roots_due = started + (started.elapsed() * 2000).max(Duration::from_millis(500));
        }
        Ok(())
    }

    fn readers(&mut self) -> Vec<Process> {
        let mut readers =
            self.kernel.as_ref().map_or_else(|| self.faults.readers(), |kernel| kernel.readers());
        readers.retain(|process| self.tree.admits(*process));
        readers
    }
}

impl Storage for LocalStorage {
    fn activity(&mut self) -> Activity {
        self.tree.activity()
    }

    fn bypasses(&mut self) -> Vec<Bypass> {
        let (mut kinds, mut direct) = (BTreeSet::new(), None);
        for &process in self.tree.processes() {
            let descriptors = Descriptor::all_of(process);
            let Some(mounts) = (!descriptors.is_empty()).then(|| Mounts::of(process).ok()).flatten() else {
                continue;
            };
            for (descriptor, details) in
                descriptors.iter().filter_map(|(descriptor, _)| Some((descriptor, descriptor.details()?)))
            {
                match mounts.with_id(details.mount_id) {
                    Some(found) if found.has_own_prefetch() => drop(kinds.insert(found.kind.clone())),
                    _ if details.is_direct() && direct.is_none() => direct = descriptor.path(),
                    _ => {}
                }
            }
        }
        kinds
            .into_iter()
            .map(Bypass::Filesystem)
            .chain(direct.map(|example| Bypass::Direct { example }))
            .collect()
    }

    fn watch(&mut self) -> Result<Abilities> {
        let abilities = self.abilities.get_or_insert_with(probe).clone();
        if abilities.cannot_act.is_none() && self.reservations.is_none() {
            self.reservations = Some(self.journal.store().reservations("readahead")?);
        }
        self.kernel = Kernel::shared().ok();
        self.refresh_roots()?;
        self.kernel.as_ref().map_or(Ok(()), |kernel| kernel.attach())?;
        Ok(abilities)
    }

    fn doze(&mut self) {
        self.kernel.as_ref().inspect(|kernel| kernel.detach());
        self.faults.doze();
    }

    fn sample(&mut self) -> Result<Vec<(FileId, Counters)>> {
        self.refresh_roots()?;
        let Some(kernel) = &self.kernel else { return Ok(self.faults.sample(&mut self.tree)) };
        self.opens.tripwires.clear_passed(kernel);
        Ok(kernel.sample())
    }

    fn describe(&mut self, files: &[FileId]) -> Vec<FileInfo> {
        let readers = self.readers();
        // An overlay may add high bits to the numbers of its layers' inodes.
        let mut by_inode = HashMap::<u32, Vec<Descriptor>>::new();
        for (descriptor, _) in readers.iter().flat_map(|process| Descriptor::all_of(*process)) {
            by_inode.entry(descriptor.shown.inode as u32).or_default().push(descriptor);
        }
        let mut examiner = Examiner::new(Rules {
            kernel: self.kernel.as_deref(),
            journal: &self.journal,
            only: &self.only,
            held: &self.held,
            reservations: self.reservations.as_ref(),
            readers: &readers,
        });
        let describe = |&file: &FileId| {
            let candidates = by_inode.get(&(file.inode as u32)).map_or(&[][..], Vec::as_slice);
            let opens = self.opens.refresh(self.kernel.as_deref(), file, candidates, |descriptor, seen| {
                examiner.examine(file, descriptor, seen)
            });
            match opens.iter().min_by_key(|open| open.reach) {
                Some(open) => FileInfo {
                    id: file,
                    path: open.descriptor.path(),
                    disk: open.disk.clone(),
                    reach: open.reach,
                    untuned: open.original,
                },
                None => examiner.closed(file),
            }
        };
        let described = files.iter().map(describe).collect();
        // After a failure the journal entries stay, and the end of the run reports them.
        let _ = self.opens.release_unreachable(self.kernel.as_deref(), files);
        described
    }

    fn set(&mut self, files: &[FileId], value: Option<KiB>) -> Result<()> {
        self.opens.set(self.kernel.as_deref(), files, value)
    }

    fn forget(&mut self, files: &[FileId]) -> Result<()> {
        let restored = self.set(files, None);
        for &file in files {
            self.opens.forget(file);
            self.faults.forget(file);
            self.kernel.as_ref().inspect(|kernel| kernel.forget(file));
        }
        restored
    }

    fn hold(&mut self, disk: &Disk, value: Option<KiB>) -> Result<bool> {
        let Some(value) = value.map(KiB::in_whole_pages) else {
            return self.journal.release(&disk.knob()).map(|()| true);
        };
        if !self.only.is_empty() && !self.held.iter().any(|(held_on, _)| held_on == disk) {
            let mounts = Mounts::own()?;
            let mut allowed = self
                .only
                .iter()
                .filter_map(|device| mounts.with_device(*device))
                .flat_map(|found| mounts.disks(found));
            if !allowed.any(|allowed| allowed == *disk) {
                return Err(Error::Unavailable(format!(
                    "{disk} is not behind a filesystem that --only names"
                )));
            }
        }
        if self.held.insert((disk.clone(), value)) {
            let innocent = opens_showing(disk, value).iter().map(|open| open.address).collect();
            self.journal.record(&Undo::Disk(ChangedDisk {
                disk: disk.clone(),
                held: Some(value),
                innocent,
            }))?;
        }
        Ok(self.journal.claim(&disk.knob(), &value.0.to_string())? != Claim::Yielded)
    }

    fn disk_counters(&mut self, disk: &Disk) -> Option<DiskCounters> {
        disk.counters()
    }
}
