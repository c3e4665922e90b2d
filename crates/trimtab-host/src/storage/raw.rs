//! The job's page-cache events one by one: bpf/raw.bpf.c.

use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

use aya::maps::{Array, IterableMap, MapData, RingBuf};
use aya::{Btf, Ebpf};
use bytemuck::{Pod, Zeroable};

use super::object::{Attempt, Events, failure, guarded, map, open};
use crate::job::{Forked, fork_alone};
use crate::{Error, Result};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/raw.bpf.o");

const RING_BYTES: u32 = 8 << 20;
/// The kernel puts 8 bytes before each.
const RING_EVENTS: usize = RING_BYTES as usize / (size_of::<Event>() + 8);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    /// On the monotonic clock.
    pub time_ns: u64,
    pub inode: u64,
    pub device: u32,
    pub thread: u32,
    pub first_page: u32,
    pub pages: u32,
    pub file_pages: u32,
    pub kind: u32,
}

impl Event {
    /// A fault that mapped cached pages.
    pub const MAPPED: u32 = 0;
    pub const FAULTED: u32 = 1;
    pub const READ: u32 = 2;
    /// Pages added to the cache.
    pub const FETCHED: u32 = 3;
    pub const DIRTIED: u32 = 4;
}

/// Collects from when it is made. It shares nothing with the sensor, which may doze meanwhile.
pub struct Collector {
    events: Events,
    ring: RingBuf<MapData>,
    dropped: Array<MapData, u64>,
    writer_pid: Array<MapData, u32>,
    _programs: Ebpf,
}

impl Collector {
    /// Watches the descendants of `roots`. The error gives the cause and the fix.
    pub fn new(roots: Vec<u32>) -> Result<Collector> {
        guarded(|| Collector::load(roots)).map_err(Error::Unavailable)
    }

    fn load(roots: Vec<u32>) -> Attempt<Collector> {
        let mut ebpf = open(OBJECT, &[("tuner_pid", std::process::id())], &[("events", RING_BYTES)])?;
        let mut events =
            Events::load(&mut ebpf, &Btf::from_sys_fs()?, &[("dirtied", "writeback_dirty_folio")])?;
        events.set_roots(roots)?;
        events.attach(&mut ebpf)?;
        Ok(Collector {
            events,
            ring: map(&mut ebpf, "events")?,
            dropped: map(&mut ebpf, "dropped")?,
            writer_pid: map(&mut ebpf, "writer_pid")?,
            _programs: ebpf,
        })
    }

    /// Starts a process that may call [`Self::drain`] and [`Self::dropped`], and whose own events are left
    /// out. The programs stay with this one, which can stop them even while the other is stuck.
    pub fn fork_writer(&mut self, body: impl FnOnce(&mut Collector, UnixStream)) -> Result<Forked> {
        let maps = [self.dropped.map(), self.writer_pid.map()].map(|map| map.fd().as_fd().as_raw_fd());
        fork_alone(&[maps[0], maps[1], self.ring.as_raw_fd()], |line| {
            if self.writer_pid.set(0, std::process::id(), 0).is_ok() {
                body(self, line);
            }
        })
    }

    /// Takes at most one ring's worth, so that a busy job cannot keep the caller here.
    pub fn drain(&mut self) -> impl Iterator<Item = Event> {
        std::iter::from_fn(|| bytemuck::try_pod_read_unaligned(&self.ring.next()?).ok()).take(RING_EVENTS)
    }

    /// Events so far that found the ring full.
    pub fn dropped(&self) -> Result<u64> {
        self.dropped.get(&0, 0).map_err(|error| failure(error.into()))
    }

    pub fn stop(&mut self) {
        self.events.detach();
    }
}
