//! Messages between trimtab's processes: a length, then JSON.

use std::io::{IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const HEADER: usize = 4;

pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(message).unwrap_or_default();
    [&(json.len() as u32).to_le_bytes()[..], &json].concat()
}

/// The length of the JSON, once the header is there.
pub fn length_in(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|header| u32::from_le_bytes(*header) as usize)
}

/// A dead peer is noticed when its answer is read.
pub fn send(mut line: &UnixStream, message: &impl Serialize) {
    let _ = line.write_all(&frame(message));
}

/// `None` if the peer is dead, or silent for longer than `patience`.
pub fn receive<T: DeserializeOwned>(line: &UnixStream, patience: Option<Duration>) -> Option<T> {
    receive_at_most(line, usize::MAX, patience)
}

/// The same for a peer that is not trusted. A longer message is `None`.
pub fn receive_at_most<T: DeserializeOwned>(
    mut line: &UnixStream,
    most_bytes: usize,
    patience: Option<Duration>,
) -> Option<T> {
    line.set_read_timeout(patience).ok()?;
    let mut header = [0; HEADER];
    line.read_exact(&mut header).ok()?;
    receive_body(line, length_in(&header).filter(|length| *length <= most_bytes)?)
}

fn receive_body<T: DeserializeOwned>(mut line: &UnixStream, length: usize) -> Option<T> {
    let mut json = vec![0; length];
    line.read_exact(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// Never waits: with no room on the line, the message is lost. If only a part fits, the line is ended.
pub fn send_with_socket(line: &UnixStream, message: &impl Serialize, socket: Option<&UnixStream>) {
    let (bytes, passed) = (frame(message), Vec::from_iter(socket.map(AsFd::as_fd)));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !passed.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(&passed));
    }
    let sent =
        sendmsg(line, &[IoSlice::new(&bytes)], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    if sent.is_ok_and(|count| count < bytes.len()) {
        let _ = line.shutdown(std::net::Shutdown::Write);
    }
}

pub fn receive_with_socket<T: DeserializeOwned>(line: &UnixStream) -> Option<(T, Option<UnixStream>)> {
    let (mut header, mut space) = ([0; HEADER], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
    let count = recvmsg(line, &mut [IoSliceMut::new(&mut header)], &mut control, flags).ok()?.bytes;
    let socket = control.drain().find_map(|passed| match passed {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next().map(UnixStream::from),
        _ => None,
    });
    Some((receive_body(line, length_in(&header[..count])?)?, socket))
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
    let all: Vec<BorrowedFd> = sources.iter().flatten().chain(wakers).copied().collect();
    let mut answers = readable_among(&all, patience).into_iter();
    sources.map(|source| source.is_some() && answers.next() == Some(true))
}

pub fn readable_among(sources: &[BorrowedFd<'_>], patience: Option<Duration>) -> Vec<bool> {
    wait(&mut Vec::from_iter(sources.iter().map(|source| PollFd::new(source, PollFlags::IN))), patience)
}

/// Sleeps until some of the sources are ready, and says which.
pub fn wait(sources: &mut [PollFd<'_>], patience: Option<Duration>) -> Vec<bool> {
    let _ = poll(sources, patience.and_then(|time| Timespec::try_from(time).ok()).as_ref());
    sources.iter().map(|source| !source.revents().is_empty()).collect()
}
