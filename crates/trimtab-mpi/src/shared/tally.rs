//! Adds up the time that a rank waits in MPI.

use super::call::POLL_GAP_NS;
use super::format::waiting;

/// The rank waits for as long as at least one of its threads does.
#[derive(Debug, Default)]
pub struct Tally {
    threads_inside: u32,
    since_ns: u64,
    waited_ns: u64,
    /// When the last wait ended, if it was a poll.
    polled_ns: Option<u64>,
}

impl Tally {
    pub fn enter(&mut self, now_ns: u64) {
        if self.threads_inside == 0 {
            // The loop around a poll is no more work than the poll is.
            self.since_ns = self.polled_ns.filter(|&end| now_ns < end + POLL_GAP_NS).unwrap_or(now_ns);
        }
        self.threads_inside += 1;
    }

    pub fn leave(&mut self, now_ns: u64, is_poll: bool) {
        self.threads_inside -= 1;
        if self.threads_inside == 0 {
            self.waited_ns += now_ns.saturating_sub(self.since_ns);
            self.polled_ns = is_poll.then_some(now_ns);
        }
    }

    /// What the rank publishes.
    pub fn word(&self) -> u64 {
        waiting::pack(self.waited_ns, (self.threads_inside > 0).then_some(self.since_ns))
    }
}
