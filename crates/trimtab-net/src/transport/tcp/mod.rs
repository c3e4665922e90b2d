//! TCP as a transport: a connection between every two tasks, driven by the one thread that uses them.
//!
//! A task reads only the connections that it expects messages on, so a fast sender is held back by TCP. Once it
//! has waited in vain for a moment it reads them all, so that a send never depends on its receive. What it
//! keeps of such early messages grows in steps, each after a stall, so that a mere flood is still held back.

mod peer;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;

use super::{Buffer, Error, Transport};
use crate::op::{Tag, Task};
use peer::{MAX_EARLY_BYTES, Outgoing, Peer, Wanted};

const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
const FIRST_ROOM_BYTES: usize = 256 << 20;
/// How long a task without room waits before it takes more, and before it gives up if there is no more to take.
const CROWDED_PATIENCE: [Timespec; 2] =
    [Timespec { tv_sec: 1, tv_nsec: 0 }, Timespec { tv_sec: 60, tv_nsec: 0 }];
const SETUP_TIMEOUT: Duration = Duration::from_secs(30);
/// After this much silence the kernel starts to check that a peer's host is alive.
const KEEPALIVE: Duration = Duration::from_secs(10);

/// What tasks show each other, so that no stranger is taken for one.
pub type Secret = [u8; 16];

pub struct Tcp {
    task: Task,
    nagle: bool,
    peers: Vec<Peer>,
    /// Those of the asynchronous operations, in the order of posting.
    buffers: Vec<Buffer>,
    /// The peers that may have asynchronous operations under way.
    busy: Vec<usize>,
    /// The call under way has waited long enough to read every connection.
    is_draining: bool,
    /// Draining pauses while the early messages fill this.
    room_bytes: usize,
}

/// Connects to the tasks before this one, and accepts those after it.
fn connect_all(
    task: Task,
    listener: &TcpListener,
    addresses: &[SocketAddr],
    secret: Secret,
) -> io::Result<Vec<Peer>> {
    let mut peers: Vec<Peer> = (0..addresses.len() as Task).map(|task| Peer::new(task, None)).collect();
    let (earlier, later) = peers.split_at_mut(task as usize + 1);
    for (peer, address) in earlier.iter_mut().zip(addresses).take(task as usize) {
        let mut stream = TcpStream::connect_timeout(address, SETUP_TIMEOUT)
            .map_err(|error| io::Error::new(error.kind(), format!("{address}: {error}")))?;
        stream.write_all(&[&secret[..], &task.to_le_bytes()].concat())?;
        peer.stream = Some(stream);
    }
    while later.iter().any(|peer| peer.stream.is_none()) {
        let (mut stream, _) = listener.accept()?;
        stream.set_read_timeout(Some(SETUP_TIMEOUT))?;
        let (mut shown, mut number) = (Secret::default(), [0; 4]);
        if stream.read_exact(&mut shown).and_then(|()| stream.read_exact(&mut number)).is_ok()
            && shown == secret
            && let Some(peer) = later.iter_mut().find(|peer| peer.task == Task::from_le_bytes(number))
        {
            peer.stream = Some(stream);
        }
    }
    Ok(peers)
}

impl Tcp {
    pub fn join(
        task: Task,
        listener: TcpListener,
        addresses: &[SocketAddr],
        secret: Secret,
        nagle: bool,
    ) -> io::Result<Tcp> {
        let peers = connect_all(task, &listener, addresses, secret)?;
        for stream in peers.iter().flat_map(|peer| &peer.stream) {
            stream.set_nodelay(!nagle)?;
            stream.set_nonblocking(true)?;
            sockopt::set_socket_keepalive(stream, true)?;
            sockopt::set_tcp_keepidle(stream, KEEPALIVE)?;
            sockopt::set_tcp_keepintvl(stream, KEEPALIVE)?;
        }
        let (buffers, busy, room_bytes) =
            (Vec::new(), Vec::new(), FIRST_ROOM_BYTES.min(*MAX_EARLY_BYTES / 2));
        Ok(Tcp { task, nagle, peers, buffers, busy, is_draining: false, room_bytes })
    }

    /// Starts a call that concerns `task`.
    fn begin(&mut self, task: Task) -> Result<usize, Error> {
        self.is_draining = false;
        if task >= self.tasks() {
            return Err(Error::Failed(format!("there is no task {task}")));
        }
        Ok(task as usize)
    }

    fn mark_busy(&mut self, index: usize) {
        if !self.busy.contains(&index) {
            self.busy.push(index);
        }
    }

    /// Moves the asynchronous operations on as far as they go without waiting.
    fn progress(&mut self, mut wanted: Option<&mut Wanted>) -> Result<(), Error> {
        for &index in &self.busy {
            let peer = &mut self.peers[index];
            peer.flush(&self.buffers);
            // What has been read ahead wakes nobody, so reading goes on while anything here is needed.
            while (peer.expects_messages()
                || wanted.as_ref().is_some_and(|it| it.from == peer.task && !it.is_done))
                && peer.read(&mut self.buffers, wanted.as_deref_mut())?
            {}
        }
        self.busy
            .retain(|&index| self.peers[index].expects_messages() || !self.peers[index].outbox.is_empty());
        Ok(())
    }

    /// Sleeps until a busy peer, or the one that a blocking call is about, is ready.
    fn sleep(
        &mut self,
        blocked_on: Option<(usize, PollFlags)>,
        wanted: Option<&mut Wanted>,
    ) -> Result<(), Error> {
        let needed = || blocked_on.map(|(index, _)| index).into_iter().chain(self.busy.iter().copied());
        if let Some(gone) =
            needed().find(|&index| index != self.task as usize && self.peers[index].stream.is_none())
        {
            return Err(Error::Gone { task: self.task, peer: gone as Task });
        }
        let early_bytes = if self.is_draining { self.peers.iter().map(|it| it.early_bytes).sum() } else { 0 };
        let (reads_all, is_full) =
            (self.is_draining && early_bytes < self.room_bytes, early_bytes >= *MAX_EARLY_BYTES);
        let patience = if self.is_draining { &CROWDED_PATIENCE[usize::from(is_full)] } else { &PATIENCE };
        let watched: Vec<usize> =
            if reads_all { (0..self.peers.len()).collect() } else { needed().collect() };
        let (watched, mut descriptors): (Vec<usize>, Vec<PollFd>) = (watched.into_iter())
            .filter_map(|index| {
                let peer = &self.peers[index];
                let mut events = blocked_on.filter(|it| it.0 == index).map_or(PollFlags::empty(), |it| it.1);
                events |=
                    if reads_all || peer.expects_messages() { PollFlags::IN } else { PollFlags::empty() };
                events |= if peer.outbox.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
                Some((index, PollFd::new(peer.stream.as_ref()?, events)))
            })
            .unzip();
        match poll(&mut descriptors, (!reads_all).then_some(patience)) {
            Ok(0) if is_full => return Err(Error::Flooded),
            Ok(0) if self.is_draining => self.room_bytes = (2 * early_bytes).min(*MAX_EARLY_BYTES),
            Ok(0) => self.is_draining = true,
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(errno) => return Err(Error::io("cannot wait for messages")(errno.into())),
        }
        if reads_all {
            let is_readable =
                |it: &PollFd| it.revents().intersects(PollFlags::IN | PollFlags::HUP | PollFlags::ERR);
            let readable: Vec<bool> = descriptors.iter().map(is_readable).collect();
            let mut wanted = wanted;
            for (index, _) in watched.into_iter().zip(readable).filter(|(_, is_readable)| *is_readable) {
                self.peers[index].read(&mut self.buffers, wanted.as_deref_mut())?;
            }
        }
        Ok(())
    }
}

impl Transport for Tcp {
    fn task(&self) -> Task {
        self.task
    }

    fn tasks(&self) -> u32 {
        self.peers.len() as u32
    }

    fn describe(&self) -> String {
        if self.nagle { "TCP (with Nagle's algorithm)" } else { "TCP" }.to_owned()
    }

    fn send(&mut self, to: Task, tag: Tag, data: &[u8]) -> Result<(), Error> {
        let (index, mut frame) = (self.begin(to)?, Outgoing::new(tag, data.len()));
        if to == self.task {
            return self.peers[index].deliver(tag, data.to_vec(), &mut self.buffers);
        }
        loop {
            self.progress(None)?;
            if self.peers[index].outbox.is_empty() && self.peers[index].write(&mut frame, data) {
                return Ok(());
            }
            self.sleep(Some((index, PollFlags::OUT)), None)?;
        }
    }

    fn recv(&mut self, from: Task, tag: Tag, data: &mut [u8]) -> Result<(), Error> {
        let index = self.begin(from)?;
        let mut wanted = Wanted { from, tag, is_done: self.peers[index].take_early(tag, data)?, data };
        while !wanted.is_done {
            while !wanted.is_done && self.peers[index].read(&mut self.buffers, Some(&mut wanted))? {}
            self.progress(Some(&mut wanted))?;
            if !wanted.is_done {
                self.sleep(Some((index, PollFlags::IN)), Some(&mut wanted))?;
            }
        }
        Ok(())
    }

    fn isend(&mut self, to: Task, tag: Tag, data: Buffer) -> Result<(), Error> {
        let (index, mut frame) = (self.begin(to)?, Outgoing::new(tag, data.len()));
        let peer = &mut self.peers[index];
        if to == self.task {
            peer.deliver(tag, data.to_vec(), &mut self.buffers)?;
        } else if !(peer.outbox.is_empty() && peer.write(&mut frame, &data)) {
            peer.outbox.push_back((frame, self.buffers.len()));
            self.mark_busy(index);
        }
        self.buffers.push(data);
        Ok(())
    }

    fn irecv(&mut self, from: Task, tag: Tag, mut data: Buffer) -> Result<(), Error> {
        let index = self.begin(from)?;
        if !self.peers[index].take_early(tag, &mut data)? {
            self.peers[index].posted.push_back((tag, self.buffers.len()));
            self.mark_busy(index);
        }
        self.buffers.push(data);
        Ok(())
    }

    fn wait_all(&mut self, done: &mut Vec<Buffer>) -> Result<(), Error> {
        self.begin(self.task)?;
        self.progress(None)?;
        while !self.busy.is_empty() {
            self.sleep(None, None)?;
            self.progress(None)?;
        }
        done.append(&mut self.buffers);
        Ok(())
    }
}
