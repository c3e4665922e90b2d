//! The CPU quota of cgroups v1 and v2.

use std::fs;
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
enum Version {
    V1,
    V2,
}

/// A directory that may hold a quota: the process's own cgroup or one above it.
struct Group {
    version: Version,
    directory: PathBuf,
}

pub(super) struct Cgroups {
    root: PathBuf,
    /// `/proc/self/cgroup` as it was when `groups` were found. A process can be moved.
    membership: String,
    groups: Vec<Group>,
}

/// A missing file reads as empty, and so as no limit. Other mounts' names need not be UTF-8.
fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Cgroups {
    pub(super) fn under(root: &Path) -> Self {
        Self { root: root.to_owned(), membership: String::new(), groups: Vec::new() }
    }

    /// The tightest quota, rounded up to whole CPUs so that all of it can be used.
    pub(super) fn quota_cpus(&mut self) -> Option<usize> {
        if cfg!(miri) {
            return None;
        }
        let membership = read(&self.root.join("proc/self/cgroup"));
        if membership != self.membership {
            let mounts = read(&self.root.join("proc/self/mountinfo"));
            self.groups =
                mounts.lines().filter_map(|mount| self.groups_in(mount, &membership)).flatten().collect();
            self.membership = membership;
        }
        self.groups.iter().filter_map(Group::quota_cpus).min()
    }

    fn groups_in(&self, mount: &str, membership: &str) -> Option<Vec<Group>> {
        let (place, filesystem) = mount.split_once(" - ")?;
        let version = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::V2,
            ["cgroup", _, options, ..] if names_cpu(options) => Version::V1,
            _ => return None,
        };
        let own = membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if version == Version::V2 { controllers.is_empty() } else { names_cpu(controllers) })
                .then_some(path)
        })?;
        // A container's mount shows only a subtree, which the fourth field names.
        let mut fields = place.split(' ').skip(3).map(unescape);
        let (subtree, mount_point) = (fields.next()?, fields.next()?);
        let below = Path::new(own).strip_prefix(subtree).ok()?;
        if below.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let top = self.root.join(mount_point.trim_start_matches('/'));
        Some(below.ancestors().map(|path| Group { version, directory: top.join(path) }).collect())
    }
}

fn names_cpu(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "cpu")
}

fn unescape(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

impl Group {
    fn quota_cpus(&self) -> Option<usize> {
        // No limit is "max" or "-1", and neither parses.
        let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&microseconds| microseconds > 0);
        let file = |name| read(&self.directory.join(name));
        let (quota, period) = match self.version {
            Version::V1 => (number(&file("cpu.cfs_quota_us"))?, number(&file("cpu.cfs_period_us"))?),
            Version::V2 => {
                let both = file("cpu.max");
                let (quota, period) = both.split_once(' ')?;
                (number(quota)?, number(period)?)
            }
        };
        usize::try_from(quota.div_ceil(period)).ok()
    }
}
