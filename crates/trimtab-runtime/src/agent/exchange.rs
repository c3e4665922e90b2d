//! One request and its answer, on a socket that the agent must never wait for.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

/// For the request to arrive, and again for the answer to be taken.
const PATIENCE: Duration = Duration::from_secs(5);

/// The socket must not block.
pub struct Exchange<S> {
    pub socket: S,
    pub deadline: Instant,
    received: Vec<u8>,
    /// With how much of it has been sent.
    answer: Option<(Vec<u8>, usize)>,
}

impl<S: Read + Write + AsFd> Exchange<S> {
    pub fn new(socket: S) -> Self {
        Exchange { socket, deadline: Instant::now() + PATIENCE, received: Vec::new(), answer: None }
    }

    pub fn interest(&self) -> PollFd<'_> {
        PollFd::new(&self.socket, if self.is_answering() { PollFlags::OUT } else { PollFlags::IN })
    }

    pub fn is_answering(&self) -> bool {
        self.answer.is_some()
    }

    pub fn received(&self) -> &[u8] {
        &self.received
    }

    /// Takes what has arrived, up to `total` bytes in all. `false` once the peer has no more to say.
    pub fn receive(&mut self, total: usize) -> bool {
        let wanted = total.saturating_sub(self.received.len());
        match Read::by_ref(&mut self.socket).take(wanted as u64).read_to_end(&mut self.received) {
            Ok(count) => count == wanted,
            Err(cause) => cause.kind() == ErrorKind::WouldBlock,
        }
    }

    pub fn answer(&mut self, bytes: Vec<u8>) {
        (self.answer, self.deadline) = (Some((bytes, 0)), Instant::now() + PATIENCE);
    }

    /// Sends what the socket takes. `false` once there is nothing more to send, or nobody to send it to.
    pub fn send(&mut self) -> bool {
        let Some((bytes, sent)) = &mut self.answer else { return false };
        match self.socket.write(&bytes[*sent..]) {
            Ok(count) => {
                *sent += count;
                *sent < bytes.len()
            }
            Err(cause) => cause.kind() == ErrorKind::WouldBlock,
        }
    }
}
