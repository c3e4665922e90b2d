//! Who is at the other end of a Unix socket, by the kernel's word.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use bytemuck::Pod;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::User;
use crate::{At, Error, Process, Result};

/// Linux 6.5. The number is the same on every architecture that trimtab runs on.
const SO_PEERPIDFD: i32 = 77;
const USUAL_GROUPS: usize = 64;
const MOST_GROUPS: usize = 65536;

#[derive(Clone, Debug)]
pub struct Peer {
    pub process: Process,
    /// As it was when it connected.
    pub user: User,
}

impl Peer {
    pub fn of(socket: &UnixStream) -> Result<Peer> {
        let [pid, uid, gid] = credentials(socket)?;
        let gone = || Error::Unavailable("the caller has ended, or is in a hidden pid namespace".into());
        let process = Process::find(pid).map_err(|_| gone())?;
        // While the pidfd's process lives its id cannot be reused, so what was found is the caller. An older
        // kernel leaves only the owner to tell a successor by.
        let is_caller = match pidfd(socket) {
            Ok(pidfd) => poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(0),
            Err(cause) if cause.raw_os_error() == Some(libc::ENOPROTOOPT) => {
                process.is_owned_by(uid) && process.is_alive()
            }
            Err(_) => false,
        };
        if !is_caller {
            return Err(gone());
        }
        Ok(Peer { process, user: User::with_ids(uid, gid, &groups(socket)?) })
    }

    /// This needs no view of the peer's process.
    pub fn uid(socket: &UnixStream) -> Result<u32> {
        credentials(socket).map(|[_, uid, _]| uid)
    }
}

fn credentials(socket: &UnixStream) -> Result<[u32; 3]> {
    let mut ids = [0; 3];
    option(socket, libc::SO_PEERCRED, &mut ids).during("SO_PEERCRED").map(|_| ids)
}

fn pidfd(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut fd = [-1];
    option(socket, SO_PEERPIDFD, &mut fd)?;
    // SAFETY: the call succeeded, so this is a new descriptor that nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(fd[0]) })
}

fn groups(socket: &UnixStream) -> Result<Vec<u32>> {
    let read = |room: usize| {
        let mut groups = vec![0; room];
        let count = option(socket, libc::SO_PEERGROUPS, &mut groups)?;
        groups.truncate(count);
        Ok(groups)
    };
    read(USUAL_GROUPS).or_else(|_: io::Error| read(MOST_GROUPS)).during("SO_PEERGROUPS")
}

/// Returns how many of `values` were filled.
fn option<T: Pod>(socket: &UnixStream, name: i32, values: &mut [T]) -> io::Result<usize> {
    let mut bytes = size_of_val(values) as libc::socklen_t;
    // SAFETY: the kernel writes at most `bytes` bytes, which `values` has, and any bits are a valid `T`.
    let failed = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, values.as_mut_ptr().cast(), &mut bytes)
    };
    if failed == 0 { Ok(bytes as usize / size_of::<T>()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peer_of_a_pair_is_this_process() {
        let peer = Peer::of(&UnixStream::pair().unwrap().0).unwrap();
        assert_eq!(peer.process, Process::current().unwrap());
        assert_eq!(peer.user.uid, rustix::process::geteuid().as_raw());
    }
}
