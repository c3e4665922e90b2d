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

#[cfg(test)]
mod tests {
    use super::*;

    const V1: &str = "37 36 0:33 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                      38 36 0:34 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n";
    const V2: &str = "20 1 8:1 / / rw - ext4 /dev/sda rw\n46 36 0:42 / /cg rw - cgroup2 cgroup2 rw\n";

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
    }

    fn quota(mounts: &str, membership: &str, files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        write(root.path(), &[("proc/self/mountinfo", mounts), ("proc/self/cgroup", membership)]);
        write(root.path(), files);
        Cgroups::under(root.path()).quota_cpus()
    }

    #[test]
    fn v2_rounds_up_and_ignores_what_is_no_limit() {
        let cases = [("150000 100000\n", Some(2)), ("1000 100000\n", Some(1)), ("400000 100000", Some(4))];
        let no_limits = ["max 100000\n", "", "5 0", "-1 100000", "junk"].map(|text| (text, None));
        for (text, cpus) in cases.into_iter().chain(no_limits) {
            assert_eq!(quota(V2, "0::/job\n", &[("cg/job/cpu.max", text)]), cpus, "{text:?}");
        }
    }

    #[test]
    fn the_tightest_ancestor_counts() {
        let files = [
            ("cg/a/cpu.max", "300000 100000"),
            ("cg/a/b:c/cpu.max", "800000 100000"),
            ("cg/z/cpu.max", "1 1"),
        ];
        assert_eq!(quota(V2, "0::/a/b:c\n", &files), Some(3));
    }

    #[test]
    fn v1_finds_the_cpu_controller() {
        let membership = "3:cpuset:/other\n2:cpu,cpuacct:/job\n0::/\n";
        for (text, cpus) in [("250000\n", Some(5)), ("-1\n", None)] {
            let files = [
                ("cg/cpu,cpuacct/job/cpu.cfs_quota_us", text),
                ("cg/cpu,cpuacct/job/cpu.cfs_period_us", "50000\n"),
            ];
            assert_eq!(quota(&[V2, V1].concat(), membership, &files), cpus);
        }
    }

    #[test]
    fn a_container_sees_a_subtree() {
        let mounts = "46 36 0:42 /pods/one /my\\040cg rw - cgroup2 cgroup2 rw\n";
        let files = [("my cg/cpu.max", "200000 100000")];
        assert_eq!(quota(mounts, "0::/pods/one\n", &files), Some(2));
        assert_eq!(quota(mounts, "0::/pods/two\n", &files), None);
        assert_eq!(quota(V2, "0::/../outside\n", &[("cg/cpu.max", "1 1")]), None);
        assert_eq!(quota("", "", &[]), None);
    }

    #[test]
    fn changes_and_moves_are_followed() {
        let root = tempfile::tempdir().unwrap();
        let mut cgroups = Cgroups::under(root.path());
        write(
            root.path(),
            &[("proc/self/mountinfo", V2), ("proc/self/cgroup", "0::/a"), ("cg/b/cpu.max", "7 1")],
        );
        assert_eq!(cgroups.quota_cpus(), None);
        write(root.path(), &[("cg/a/cpu.max", "2 1")]);
        assert_eq!(cgroups.quota_cpus(), Some(2));
        write(root.path(), &[("proc/self/cgroup", "0::/b")]);
        assert_eq!(cgroups.quota_cpus(), Some(7));
    }
}
