//! One connection: frames going out, and frames coming in to meet their receives.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;

use crate::op::{Tag, Task};
use crate::transport::{Buffer, Error};

/// A frame is a tag of 4 bytes, a length of 8, and the message.
const HEADER_BYTES: usize = 12;
/// Small frames are read together into this much room. Longer messages are read straight into place.
const STAGING_BYTES: usize = 8192;
/// What an early message is taken to cost besides its bytes.
const EARLY_OVERHEAD_BYTES: usize = 64;
/// The most that a task keeps of early messages: a quarter of the memory.
pub static MAX_EARLY_BYTES: LazyLock<usize> = LazyLock::new(|| {
    let system = rustix::system::sysinfo();
    (system.totalram * u64::from(system.mem_unit) / 4) as usize
});

pub struct Outgoing {
    header: [u8; HEADER_BYTES],
    written: usize,
}

impl Outgoing {
    pub fn new(tag: Tag, bytes: usize) -> Self {
        let mut header = [0; HEADER_BYTES];
        header[..4].copy_from_slice(&tag.to_le_bytes());
        header[4..].copy_from_slice(&(bytes as u64).to_le_bytes());
        Outgoing { header, written: 0 }
    }
}

/// A blocking receive.
pub struct Wanted<'a> {
    pub from: Task,
    pub tag: Tag,
    pub data: &'a mut [u8],
    pub is_done: bool,
}

enum Target {
    /// The asynchronous receive with this place among the transport's buffers.
    Posted(usize),
    Wanted,
    Early(Vec<u8>),
}

struct Incoming {
    tag: Tag,
    length: usize,
    filled: usize,
    target: Target,
}

#[derive(Default)]
pub struct Peer {
    pub task: Task,
    /// A task has none to itself, nor to one that has gone.
    pub stream: Option<TcpStream>,
    pub outbox: VecDeque<(Outgoing, usize)>,
    pub posted: VecDeque<(Tag, usize)>,
    /// Messages that came before their receives.
    early: VecDeque<(Tag, Vec<u8>)>,
    pub early_bytes: usize,
    incoming: Option<Incoming>,
    staging: Vec<u8>,
    staged: std::ops::Range<usize>,
}

/// How many bytes a call moved. Any error but a full or empty socket ends the connection.
fn attempt(stream: &mut Option<TcpStream>, call: impl FnOnce(&mut TcpStream) -> io::Result<usize>) -> usize {
    match stream.as_mut().map(call) {
        Some(Ok(moved @ 1..)) => return moved,
        Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
        _ => *stream = None,
    }
    0
}

fn fitting(data: &mut [u8], sent: usize, from: Task) -> Result<&mut [u8], Error> {
    let expected = data.len();
    data.get_mut(..sent).ok_or(Error::Truncated { from, sent, expected })
}

impl Peer {
    pub fn new(task: Task, stream: Option<TcpStream>) -> Self {
        Peer { task, stream, ..Peer::default() }
    }

    pub fn expects_messages(&self) -> bool {
        !self.posted.is_empty() || matches!(self.incoming, Some(Incoming { target: Target::Posted(_), .. }))
    }

    /// Writes what the socket takes, and says whether the frame is out.
    pub fn write(&mut self, frame: &mut Outgoing, data: &[u8]) -> bool {
        let header = &frame.header[frame.written.min(HEADER_BYTES)..];
        let parts = [IoSlice::new(header), IoSlice::new(&data[frame.written.saturating_sub(HEADER_BYTES)..])];
        frame.written += attempt(&mut self.stream, |stream| stream.write_vectored(&parts));
        frame.written == HEADER_BYTES + data.len()
    }

    pub fn flush(&mut self, buffers: &[Buffer]) {
        while let Some((mut frame, place)) = self.outbox.pop_front() {
            if !self.write(&mut frame, &buffers[place]) {
                return self.outbox.push_front((frame, place));
            }
        }
    }

    /// Fills `data` from a message that has come already, if there is one.
    pub fn take_early(&mut self, tag: Tag, data: &mut [u8]) -> Result<bool, Error> {
        let found = self.early.iter().position(|early| early.0 == tag).and_then(|at| self.early.remove(at));
        let Some((_, message)) = found else { return Ok(false) };
        self.early_bytes -= message.len() + EARLY_OVERHEAD_BYTES;
        fitting(data, message.len(), self.task)?.copy_from_slice(&message);
        Ok(true)
    }

    fn take_posted(&mut self, tag: Tag) -> Option<usize> {
        let at = self.posted.iter().position(|posted| posted.0 == tag)?;
        self.posted.remove(at).map(|(_, place)| place)
    }

    /// Gives a whole message to a receive that was posted while it came in, or keeps it.
    pub fn deliver(&mut self, tag: Tag, message: Vec<u8>, buffers: &mut [Buffer]) -> Result<(), Error> {
        match self.take_posted(tag) {
            Some(place) => fitting(&mut buffers[place], message.len(), self.task)?.copy_from_slice(&message),
            None if self.early_bytes >= *MAX_EARLY_BYTES => return Err(Error::Flooded),
            None => {
                self.early_bytes += message.len() + EARLY_OVERHEAD_BYTES;
                self.early.push_back((tag, message));
            }
        }
        Ok(())
    }

    fn header(&mut self) -> Option<(Tag, usize)> {
        if self.staged.len() < HEADER_BYTES {
            self.staging.resize(STAGING_BYTES, 0);
            self.staging.copy_within(self.staged.clone(), 0);
            let kept = self.staged.len();
            self.staged =
                0..kept + attempt(&mut self.stream, |stream| stream.read(&mut self.staging[kept..]));
        }
        let (tag, rest) = self.staging[self.staged.clone()].split_first_chunk()?;
        let header = (Tag::from_le_bytes(*tag), u64::from_le_bytes(*rest.first_chunk()?) as usize);
        self.staged.start += HEADER_BYTES;
        Some(header)
    }

    /// Reads what there is of the next message, and says whether it is now whole.
    pub fn read(&mut self, buffers: &mut [Buffer], wanted: Option<&mut Wanted>) -> Result<bool, Error> {
        let wanted = wanted.filter(|wanted| wanted.from == self.task && !wanted.is_done);
        let mut incoming = match self.incoming.take() {
            Some(incoming) => incoming,
            None => {
                let Some((tag, length)) = self.header() else { return Ok(false) };
                let target = match self.take_posted(tag) {
                    Some(place) => Target::Posted(place),
                    None if wanted.as_ref().is_some_and(|wanted| wanted.tag == tag) => Target::Wanted,
                    None => Target::Early(vec![0; length]),
                };
                Incoming { tag, length, filled: 0, target }
            }
        };
        let mut wanted = wanted;
        let data = match (&mut incoming.target, &mut wanted) {
            (Target::Posted(place), _) => &mut buffers[*place][..],
            (Target::Early(message), _) => message,
            (Target::Wanted, Some(wanted)) => &mut *wanted.data,
            (Target::Wanted, None) => &mut [],
        };
        let rest = &mut fitting(data, incoming.length, self.task)?[incoming.filled..];
        let mut moved = rest.len().min(self.staged.len());
        rest[..moved].copy_from_slice(&self.staging[self.staged.start..][..moved]);
        self.staged.start += moved;
        if moved < rest.len() {
            moved += attempt(&mut self.stream, |stream| stream.read(&mut rest[moved..]));
        }
        incoming.filled += moved;
        if incoming.filled < incoming.length {
            self.incoming = Some(incoming);
            return Ok(false);
        }
        match (incoming.target, wanted) {
            (Target::Early(message), wanted) => {
                self.deliver(incoming.tag, message, buffers)?;
                if let Some(wanted) = wanted.filter(|wanted| wanted.tag == incoming.tag) {
                    wanted.is_done = self.take_early(wanted.tag, wanted.data)?;
                }
            }
            (Target::Wanted, Some(wanted)) => wanted.is_done = true,
            _ => {}
        }
        Ok(true)
    }
}
