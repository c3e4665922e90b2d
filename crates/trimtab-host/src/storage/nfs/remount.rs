//! Another rsize for one job. The kernel refuses to change it on a mount, so the export is mounted again
//! over the same folder, in a mount namespace that ends with the job.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::mount::MountFlags;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::storage::{Filesystem, KiB, Mounts};
use crate::{At, Error, Result};

/// The way back to the mounts and the working folder that trimtab was started with.
#[derive(Debug)]
pub struct Outside {
    namespace: File,
    root: OwnedFd,
    working_folder: OwnedFd,
}

impl Outside {
    /// Moves this process, and those that it starts from now on, to a mount namespace of their own.
    pub fn leave() -> Result<Outside> {
        let folder = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).at(path);
        let outside = Outside {
            namespace: File::open("/proc/self/ns/mnt").at("/proc/self/ns/mnt")?,
            root: folder("/")?,
            working_folder: folder("/proc/self/cwd")?,
        };
        crate::scratch::own_mount_namespace().map(|()| outside)
    }

    pub fn return_to(&self) -> Result<()> {
        move_into_link_name_space(self.namespace.as_fd(), Some(LinkNameSpaceType::Mount)).during("setns")?;
        // setns forgets a chroot.
        rustix::process::fchdir(&self.root).and_then(|()| rustix::process::chroot(".")).during("chroot")?;
        rustix::process::fchdir(&self.working_folder).during("fchdir")
    }
}

/// Read-only, because the second mount has a cache of its own, and with the first one's readahead. It waits for
/// the server.
pub fn mount_again(filesystem: &Filesystem, rsize: KiB) -> Result<()> {
    let place = &filesystem.mount_point;
    let before = rustix::fs::statvfs(place).at(place)?.f_flag;
    let restrictions = [
        (StatVfsMountFlags::NOSUID, MountFlags::NOSUID),
        (StatVfsMountFlags::NODEV, MountFlags::NODEV),
        (StatVfsMountFlags::NOEXEC, MountFlags::NOEXEC),
    ];
    let kept = restrictions.into_iter().filter(|(was, _)| before.contains(*was));
    let flags = kept.fold(MountFlags::RDONLY, |flags, (_, flag)| flags | flag);
    let options = format!("{},nosharecache", options_with(&filesystem.options, rsize, &["rw", "ro"]));
    let options = CString::new(options).map_err(|cause| Error::content(place, cause))?;
    rustix::mount::mount(&filesystem.source, place, filesystem.kind.as_str(), flags, options.as_c_str())
        .during("mount")?;
    // The new mount has a readahead of its own, at the kernel's default. It ends with the mount, so no journal
    // need undo this.
    let fresh = Mounts::own()?.holding(place)?.disk();
    match filesystem.disk().zip(fresh).filter(|(old, new)| old != new) {
        Some((old, new)) => std::fs::write(new.knob(), old.readahead()?.0.to_string()).at(new.knob()),
        None => Ok(()),
    }
}

fn options_with(options: &str, rsize: KiB, without: &[&str]) -> String {
    let rsize = format!("rsize={}", u64::from(rsize.0) << 10);
    let name = |option: &str| option.split('=').next().unwrap_or_default().to_owned();
    let kept = options.split(',').filter(|option| !without.contains(&name(option).as_str()));
    kept.map(|option| if name(option) == "rsize" { &rsize } else { option }).collect::<Vec<_>>().join(",")
}

impl Filesystem {
    /// A command that mounts this export as it is mounted now, but for its rsize.
    pub fn mount_line(&self, rsize: KiB) -> String {
        // mount.nfs finds these out by itself.
        let negotiated =
            ["addr", "clientaddr", "mountaddr", "mountvers", "mountport", "mountproto", "namlen"];
        let restrictions =
            self.flags.split(',').filter(|flag| ["ro", "nosuid", "nodev", "noexec"].contains(flag));
        let options = options_with(&self.options, rsize, &[&negotiated[..], &["rw", "ro"]].concat());
        let options = restrictions.chain([options.as_str()]).collect::<Vec<_>>().join(",");
        let words = [options, self.source.display().to_string(), self.mount_point.display().to_string()];
        format!("mount -t nfs -o {}", words.map(shell_word).join(" "))
    }
}

fn shell_word(text: String) -> String {
    if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/:.,=_-".contains(letter)) {
        return text;
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use crate::storage::{KiB, Mounts};

    #[test]
    fn the_mount_line_changes_only_rsize_and_quotes_names() {
        let mounts = Mounts::parse(
            "2 1 0:52 / /it's\\040$here rw,nosuid,relatime - nfs4 files:/data \
             rw,vers=4.2,rsize=4096,namlen=255,hard,sec=krb5p,clientaddr=10.0.0.2,addr=10.0.0.1",
        );
        assert_eq!(
            mounts.all()[0].mount_line(KiB(1024)),
            r"mount -t nfs -o nosuid,vers=4.2,rsize=1048576,hard,sec=krb5p files:/data '/it'\''s $here'"
        );
    }
}
