//! One process, named so that a reused id is never mistaken for it.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rustix::process::{Pid, PidfdFlags, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::{At, Error, Result, read_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Clock ticks after boot.
    pub start: u64,
}

/// Cumulative, with the children that were waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub cpu_seconds: f64,
    pub major_faults: u64,
    /// `None` where /proc does not show it to this user.
    pub disk_bytes: Option<u64>,
}

pub(crate) struct Stat {
    pub process: Process,
    pub parent: u32,
    pub threads: u64,
    zombie: bool,
    /// With those of the children that it waited for.
    pub cpu_ticks: u64,
    pub own_ticks: u64,
    /// Page faults of the children that it waited for.
    pub reaped_faults: u64,
    pub resident_pages: u64,
    major_faults: u64,
    /// Where the command line lies in memory.
    pub arguments: std::ops::Range<u64>,
}

impl Stat {
    pub fn of(pid: u32) -> Result<Stat> {
        Stat::read(pid, format!("/proc/{pid}/stat"))
    }

    pub fn of_main_thread(pid: u32) -> Result<Stat> {
        Stat::read(pid, format!("/proc/{pid}/task/{pid}/stat"))
    }

    fn read(pid: u32, path: String) -> Result<Stat> {
        let text = read_text(&path)?;
        Stat::parse(pid, &text).ok_or_else(|| Error::content(path, format_args!("cannot read {text:?}")))
    }

    fn parse(pid: u32, text: &str) -> Option<Stat> {
        // The name may hold spaces and brackets. Fields are numbered as in proc(5).
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Stat {
            process: Process { pid, start: field(22)? },
            parent: field(4)? as u32,
            threads: field(20)?,
            // A leader that left before its threads shows as a zombie too.
            zombie: fields.first() == Some(&"Z") && field(20)? <= 1,
            cpu_ticks: (14..=17).filter_map(field).sum(),
            own_ticks: field(14)? + field(15)?,
            reaped_faults: field(11)?,
            resident_pages: field(24)?,
            major_faults: field(12)? + field(13)?,
            arguments: field(48).unwrap_or(0)..field(49).unwrap_or(0),
        })
    }
}

impl Process {
    pub fn find(pid: u32) -> Result<Process> {
        Ok(Stat::of(pid)?.process)
    }

    pub fn current() -> Result<Process> {
        Process::find(std::process::id())
    }

    pub fn is_alive(self) -> bool {
        Stat::of(self.pid).is_ok_and(|stat| stat.process == self && !stat.zombie)
    }

    /// A process that has gained privileges, as through a set-user-id program, is root's by this measure.
    pub fn is_owned_by(self, uid: u32) -> bool {
        uid == 0 || std::fs::metadata(self.path("fd")).is_ok_and(|found| found.uid() == uid)
    }

    /// Where the process finds `path`, whatever its root, mounts and working folder.
    pub fn view_of(self, path: &std::path::Path) -> PathBuf {
        match path.strip_prefix("/") {
            Ok(inside) => self.path("root").join(inside),
            Err(_) => self.path("cwd").join(path),
        }
    }

    pub fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid).into()
    }

    pub fn pidfd(self) -> Result<OwnedFd> {
        let gone = || Error::Call { call: "pidfd_open", cause: rustix::io::Errno::SRCH.into() };
        let pid = i32::try_from(self.pid).ok().and_then(Pid::from_raw).ok_or_else(gone)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty()).during("pidfd_open")?;
        // Checked after opening, so the descriptor cannot be a successor's.
        if self.is_alive() { Ok(pidfd) } else { Err(gone()) }
    }

    /// The numbered entries of a folder under /proc/PID: threads or descriptors.
    pub fn numbered(self, folder: &str) -> Result<Vec<u32>> {
        numbered(&self.path(folder))
    }

    pub fn command(self) -> Result<Vec<OsString>> {
        self.strings("cmdline")
    }

    pub fn variable(self, name: &str) -> Option<OsString> {
        let prefix = format!("{name}=");
        let value = |entry: OsString| {
            Some(OsString::from_vec(entry.into_vec().strip_prefix(prefix.as_bytes())?.to_vec()))
        };
        self.strings("environ").ok()?.into_iter().find_map(value)
    }

    fn strings(self, file: &str) -> Result<Vec<OsString>> {
        let bytes = std::fs::read(self.path(file)).at(self.path(file))?;
        let all = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|byte| *byte == 0);
        Ok(all.map(|part| OsString::from_vec(part.to_vec())).collect())
    }

    pub fn activity(self) -> Result<Activity> {
        self.activity_from(Stat::of(self.pid)?)
    }

    /// The same without the process's own CPU time.
    pub(crate) fn activity_of_dead_children(self) -> Result<Activity> {
        let stat = Stat::of(self.pid)?;
        self.activity_from(Stat { cpu_ticks: stat.cpu_ticks - stat.own_ticks, ..stat })
    }

    fn activity_from(self, stat: Stat) -> Result<Activity> {
        let io = read_text(self.path("io")).unwrap_or_default();
        Ok(Activity {
            cpu_seconds: stat.cpu_ticks as f64 / rustix::param::clock_ticks_per_second() as f64,
            major_faults: stat.major_faults,
            disk_bytes: io.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse().ok()),
        })
    }
}

/// For pacing. On a busy node the wall clock would count the wait for a CPU too.
pub(crate) fn own_cpu_time() -> std::time::Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub(crate) fn numbered(folder: &std::path::Path) -> Result<Vec<u32>> {
    let entries = std::fs::read_dir(folder).at(folder)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_does_not_shift_the_fields() {
        let text = "7 (a) S 9 (b) S 1 7 7 0 -1 0 10 0 3 4 50 20 5 5 20 0 2 0 999 0 0";
        let stat = Stat::parse(7, text).unwrap();
        assert_eq!((stat.parent, stat.process.start, stat.cpu_ticks, stat.major_faults), (1, 999, 80, 7));
    }

    #[test]
    fn a_reused_id_is_another_process() {
        let me = Process::current().unwrap();
        let earlier = Process { start: me.start - 1, ..me };
        assert!(me.is_alive() && !earlier.is_alive() && earlier.pidfd().is_err());
    }
}
