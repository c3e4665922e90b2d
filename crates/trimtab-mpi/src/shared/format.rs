//! The files that ranks write.
//!
//! A trace is `job-KEY/rank-N.mpitrace`: a header of little-endian 64-bit words, then records. A record is a
//! run of LEB128 numbers, the first of which gives its kind. Times are nanoseconds of the rank's own
//! `CLOCK_MONOTONIC`. The rank updates [`word::LENGTH`] after each call, so the file is whole at any moment.

use super::call::Call;

pub const JOB_PREFIX: &str = "job-";
pub const RANK_PREFIX: &str = "rank-";
pub const TRACE_SUFFIX: &str = ".mpitrace";
pub const MAGIC: u64 = u64::from_le_bytes(*b"trimtMPI");
pub const VERSION: u64 = 1;
pub const HEADER_WORDS: usize = 64;
pub const HEADER_BYTES: usize = HEADER_WORDS * 8;
pub const HOST_BYTES: usize = 64;
/// How many of a rank's threads show their unfinished call in the header.
pub const OPEN_CALLS: usize = 16;

/// The positions of the header's words.
pub mod word {
    pub const MAGIC: usize = 0;
    pub const VERSION: usize = 1;
    pub const RANK: usize = 2;
    pub const WORLD_SIZE: usize = 3;
    /// The bytes of whole records after the header.
    pub const LENGTH: usize = 4;
    /// An [`Ending`](super::Ending).
    pub const ENDING: usize = 5;
    /// One instant, on the rank's clock and on the wall clock.
    pub const LOCAL_TIME: usize = 6;
    pub const WALL_TIME: usize = 7;
    /// The rank whose clock the round trips read, plus one; zero if there is none.
    pub const REFERENCE: usize = 8;
    /// Two [`RoundTrip`](super::RoundTrip)s of three words, zero until measured.
    pub const FIRST_TRIP: usize = 9;
    pub const LAST_TRIP: usize = 12;
    pub const HOST: usize = 24;
    /// For each thread, the start of the call that it is in (or zero), and that call's code.
    pub const OPEN_CALLS: usize = 32;
}

/// Why a rank's records end where they do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The rank was killed, left without `MPI_Finalize`, or still runs.
    Unfinished = 0,
    Finalized = 1,
    SizeLimit = 2,
    WriteFailed = 3,
}

/// A reading of the reference clock, taken between two readings of the rank's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoundTrip {
    pub asked_ns: u64,
    pub reference_ns: u64,
    pub answered_ns: u64,
}

impl RoundTrip {
    pub fn duration_ns(self) -> u64 {
        self.answered_ns.saturating_sub(self.asked_ns)
    }
}

/// What MPI matches a message by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The position among this file's [`Record::Communicator`]s.
    pub comm: u32,
    /// The other end's rank in `MPI_COMM_WORLD`.
    pub peer: u32,
    pub tag: u32,
}

/// `Sent`, `Received` and `Collective` belong to the `Call` before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    Call {
        call: Call,
        start_ns: u64,
        end_ns: u64,
    },
    /// The calls that follow are this thread's. The one that initialised MPI is 0.
    Thread(u32),
    /// Introduces a communicator, by a number that all its members agree on.
    Communicator(u64),
    Sent {
        envelope: Envelope,
        bytes: u64,
    },
    /// `order` counts the rank's receives as they were posted, which is the order they match in.
    Received {
        envelope: Envelope,
        order: u64,
        bytes: Option<u64>,
    },
    /// A receive that takes a message, but whose completion the program never saw.
    Abandoned {
        envelope: Envelope,
        order: u64,
    },
    Collective {
        comm: u32,
        bytes: Option<u64>,
    },
}

mod kind {
    pub const THREAD: u64 = 0;
    pub const COMMUNICATOR: u64 = 1;
    pub const SENT: u64 = 2;
    pub const RECEIVED: u64 = 3;
    pub const ABANDONED: u64 = 4;
    pub const COLLECTIVE: u64 = 5;
    pub const FIRST_CALL: u64 = 16;
}

/// Writes or reads one file's records. Times and orders are stored as differences from the ones before.
#[derive(Debug, Default)]
pub struct Codec {
    time_ns: u64,
    order: u64,
}

impl Codec {
    // Always inlined, since nearly every caller knows the kind of record.
    #[inline(always)]
    pub fn encode(&mut self, record: Record, out: &mut Vec<u8>) {
        let optional = |bytes: Option<u64>| bytes.map_or(0, |bytes| bytes.wrapping_add(1));
        match record {
            Record::Call { call, start_ns, end_ns } => {
                let gap = difference(self.time_ns, start_ns);
                self.time_ns = end_ns.max(start_ns);
                put(out, [kind::FIRST_CALL + call.code(), gap, self.time_ns - start_ns]);
            }
            Record::Thread(thread) => put(out, [kind::THREAD, thread.into()]),
            Record::Communicator(id) => put(out, [kind::COMMUNICATOR, id]),
            Record::Sent { envelope, bytes } => put_message(out, kind::SENT, envelope, [bytes]),
            Record::Received { envelope, order, bytes } => {
                put_message(out, kind::RECEIVED, envelope, [self.step_to(order), optional(bytes)]);
            }
            Record::Abandoned { envelope, order } => {
                put_message(out, kind::ABANDONED, envelope, [self.step_to(order)]);
            }
            Record::Collective { comm, bytes } => put(out, [kind::COLLECTIVE, comm.into(), optional(bytes)]),
        }
    }

    /// Takes one record off the front of `input`, or gives `None` if it is cut off or is no record.
    pub fn decode(&mut self, input: &mut &[u8]) -> Option<Record> {
        Some(match take(input)? {
            kind::THREAD => Record::Thread(take_u32(input)?),
            kind::COMMUNICATOR => Record::Communicator(take(input)?),
            kind::SENT => Record::Sent { envelope: take_envelope(input)?, bytes: take(input)? },
            kind::RECEIVED => Record::Received {
                envelope: take_envelope(input)?,
                order: self.take_order(input)?,
                bytes: take(input)?.checked_sub(1),
            },
            kind::ABANDONED => {
                Record::Abandoned { envelope: take_envelope(input)?, order: self.take_order(input)? }
            }
            kind::COLLECTIVE => {
                Record::Collective { comm: take_u32(input)?, bytes: take(input)?.checked_sub(1) }
            }
            other => {
                let call = Call::from_code(other.checked_sub(kind::FIRST_CALL)?)?;
                let start_ns = advanced(self.time_ns, take(input)?);
                self.time_ns = start_ns.checked_add(take(input)?)?;
                Record::Call { call, start_ns, end_ns: self.time_ns }
            }
        })
    }

    fn step_to(&mut self, order: u64) -> u64 {
        difference(std::mem::replace(&mut self.order, order), order)
    }

    fn take_order(&mut self, input: &mut &[u8]) -> Option<u64> {
        self.order = advanced(self.order, take(input)?);
        Some(self.order)
    }
}

/// A signed difference in zigzag form, so that small ones of either sign are short.
fn difference(from: u64, to: u64) -> u64 {
    let signed = to.wrapping_sub(from) as i64;
    (signed << 1 ^ signed >> 63) as u64
}

fn advanced(from: u64, difference: u64) -> u64 {
    from.wrapping_add(difference >> 1 ^ (difference & 1).wrapping_neg())
}

#[inline(always)]
fn put<const N: usize>(out: &mut Vec<u8>, numbers: [u64; N]) {
    for mut number in numbers {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
}

#[inline(always)]
fn put_message<const N: usize>(out: &mut Vec<u8>, kind: u64, envelope: Envelope, rest: [u64; N]) {
    put(out, [kind, envelope.comm.into(), envelope.peer.into(), envelope.tag.into()]);
    put(out, rest);
}

fn take(input: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn take_u32(input: &mut &[u8]) -> Option<u32> {
    take(input)?.try_into().ok()
}

fn take_envelope(input: &mut &[u8]) -> Option<Envelope> {
    Some(Envelope { comm: take_u32(input)?, peer: take_u32(input)?, tag: take_u32(input)? })
}

/// The file in which a rank publishes its waiting time: [`waiting::MAGIC`], then one changing word.
/// The rank holds a lock on it for as long as it lives.
pub mod waiting {
    pub const SUFFIX: &str = ".waiting";
    /// Its last character is the version.
    pub const MAGIC: u64 = u64::from_le_bytes(*b"trimWAI1");

    /// Packs a rank's state into one word, so that a reader never sees half of a change.
    pub fn pack(waited_ns: u64, waiting_since_ns: Option<u64>) -> u64 {
        match waiting_since_ns {
            Some(since) => waited_ns.wrapping_sub(since) << 1 | 1,
            None => waited_ns << 1,
        }
    }

    pub fn is_waiting(word: u64) -> bool {
        word & 1 == 1
    }

    /// The time waited up to `now_ns`, with the wait in progress.
    pub fn waited_ns(word: u64, now_ns: u64) -> u64 {
        let base = word as i64 >> 1;
        now_ns.saturating_mul(word & 1).saturating_add_signed(base)
    }
}
