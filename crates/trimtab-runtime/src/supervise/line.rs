//! Messages between trimtab's processes: a length, then JSON.

use std::io::{Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A dead peer is noticed when its answer is read.
pub fn send(mut line: &UnixStream, message: &impl Serialize) {
    if let Ok(json) = serde_json::to_vec(message) {
        let _ = line.write_all(&[&(json.len() as u32).to_le_bytes()[..], &json].concat());
    }
}

/// `None` if the peer is dead, or silent for longer than `patience`.
pub fn receive<T: DeserializeOwned>(mut line: &UnixStream, patience: Option<Duration>) -> Option<T> {
    line.set_read_timeout(patience).ok()?;
    let mut length = [0; 4];
    line.read_exact(&mut length).ok()?;
    let mut json = vec![0; u32::from_le_bytes(length) as usize];
    line.read_exact(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// Sleeps until some of the sources can be read, and says which.
pub fn readable<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    patience: Option<Duration>,
) -> [bool; N] {
    readable_or_woken(sources, &[], patience)
}

/// The same, but any of `wakers` ends the sleep too.
pub fn readable_or_woken<const N: usize>(
    sources: [Option<BorrowedFd<'_>>; N],
    wakers: &[BorrowedFd<'_>],
    patience: Option<Duration>,
) -> [bool; N] {
    let mut polled: Vec<PollFd> =
        sources.iter().flatten().chain(wakers).map(|source| PollFd::new(source, PollFlags::IN)).collect();
    let _ = poll(&mut polled, patience.and_then(|time| Timespec::try_from(time).ok()).as_ref());
    let mut answers = polled.iter().map(|source| !source.revents().is_empty());
    sources.map(|source| source.is_some() && answers.next() == Some(true))
}
