//! The person for whom root acts: the one behind `sudo`, or a caller of the agent.

use std::ffi::CString;
use std::path::PathBuf;

use nix::unistd::{self, Gid, Uid};

use crate::{At, Error, Result};

#[derive(Clone, Debug)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
    pub home: PathBuf,
    groups: Vec<Gid>,
}

impl User {
    /// `None` unless trimtab runs as root on behalf of someone else.
    pub fn invoking() -> Result<Option<User>> {
        let Some(text) = std::env::var_os("SUDO_UID").filter(|_| crate::is_root()) else { return Ok(None) };
        let unknown = || {
            Error::Unavailable(format!("SUDO_UID is {text:?}, which names no user; unset it to run as root"))
        };
        let uid = text.to_str().and_then(|text| text.parse().ok()).ok_or_else(unknown)?;
        if uid == 0 {
            return Ok(None);
        }
        let entry = unistd::User::from_uid(Uid::from_raw(uid)).during("getpwuid")?.ok_or_else(unknown)?;
        let gid =
            std::env::var("SUDO_GID").ok().and_then(|text| text.parse().ok()).unwrap_or(entry.gid.as_raw());
        let name = CString::new(entry.name.as_str()).map_err(|_| unknown())?;
        let groups = unistd::getgrouplist(&name, Gid::from_raw(gid)).during("getgrouplist")?;
        Ok(Some(User { uid, gid, name: entry.name, home: entry.dir, groups }))
    }

    /// Asks the name service, which may stall.
    pub fn name_of(uid: u32) -> Option<String> {
        Some(unistd::User::from_uid(Uid::from_raw(uid)).ok()??.name)
    }

    /// Known by ids alone, since a name service may stall. It serves for rights to files, not to start a job.
    pub fn with_ids(uid: u32, gid: u32, groups: &[u32]) -> User {
        let groups = groups.iter().copied().map(Gid::from_raw).collect();
        User { uid, gid, name: uid.to_string(), home: "/".into(), groups }
    }

    /// Gives up root for good. It allocates nothing, so it may run between fork and exec.
    pub fn assume(&self) -> std::io::Result<()> {
        unistd::setgroups(&self.groups)?;
        unistd::setgid(Gid::from_raw(self.gid))?;
        Ok(unistd::setuid(Uid::from_raw(self.uid))?)
    }

    /// Runs `work` with this user's rights to files, so that root never writes where the user could not.
    pub fn with_file_rights<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let (groups, gid) = (unistd::getgroups().during("getgroups")?, unistd::getegid());
        unistd::setgroups(&self.groups).during("setgroups")?;
        unistd::setegid(Gid::from_raw(self.gid)).during("setegid")?;
        unistd::seteuid(Uid::from_raw(self.uid)).during("seteuid")?;
        let result = work();
        unistd::seteuid(Uid::from_raw(0)).during("seteuid")?;
        unistd::setegid(gid).during("setegid")?;
        unistd::setgroups(&groups).during("setgroups")?;
        Ok(result)
    }
}
