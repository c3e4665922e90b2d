//! The eBPF sensor: loading, attaching and reading it.

use std::cell::{OnceCell, RefCell};
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::rc::Rc;

use aya::maps::{Array, HashMap, IterableMap, MapData, Queue};
use aya::programs::{BtfTracePoint, Iter, ProgramInfo, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Btf, Ebpf};
use bytemuck::{Pod, Zeroable};

use super::object::{Attempt, Events, Plain, failure, guarded, map, open, program};
use super::{Counters, Disk, FileId, KiB, Sensor};
use crate::{Process, Result};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/trimtab.bpf.o");
const MOST_FILES: u32 = 2048;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FileState {
    id: FileId,
    counters: Counters,
    latest: u64,
    sets: [[u64; 6]; 8],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Member {
    start_time: u64,
    generation: u32,
    pid: u32,
    missed: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct OpenState {
    pub id: FileId,
    pub address: u64,
    pub window_end: u64,
    pub window_pages: u32,
    readahead_pages: u32,
    random: u32,
    pub pid: u32,
    pub fd: u32,
    disk: [u8; 28],
}

impl OpenState {
    pub fn readahead(&self) -> KiB {
        KiB::of_pages(self.readahead_pages)
    }

    pub fn is_random(&self) -> bool {
        self.random != 0
    }

    pub fn disk(&self) -> Option<Disk> {
        Disk::named(std::ffi::CStr::from_bytes_until_nul(&self.disk).ok()?.to_str().ok()?)
    }

    pub fn is_on(&self, disk: &Disk) -> bool {
        self.disk.split(|byte| *byte == 0).next() == Some(disk.name().as_bytes())
    }
}

pub struct Kernel {
    pub sensor: Sensor,
    state: RefCell<State>,
}

struct State {
    ebpf: Ebpf,
    events: Events,
    /// Each file's slot among the states.
    files: HashMap<MapData, Plain<FileId>, u32>,
    states: Array<MapData, Plain<FileState>>,
    free_slots: Queue<MapData, u32>,
    members: HashMap<MapData, u32, Plain<Member>>,
    inspected: Array<MapData, Plain<OpenState>>,
}

impl Kernel {
    /// This process's programs, loaded at the first call. The error gives the cause and the fix.
    pub fn shared() -> Result<Rc<Kernel>, String> {
        thread_local!(static LOADED: OnceCell<Result<Rc<Kernel>, String>> = const { OnceCell::new() });
        LOADED.with(|loaded| loaded.get_or_init(|| guarded(Kernel::load).map(Rc::new)).clone())
    }

    pub(super) fn load() -> Attempt<Kernel> {
        let mut ebpf = open(OBJECT, &[], &[])?;
        let btf = Btf::from_sys_fs()?;
        let events = Events::load(&mut ebpf, &btf, &[])?;
        program::<RawTracePoint>(&mut ebpf, "inspect")?.load()?;
        program::<Iter>(&mut ebpf, "list_opens")?.load("task_file", &btf)?;
        let mut free_slots: Queue<MapData, u32> = map(&mut ebpf, "free_slots")?;
        (0..MOST_FILES).try_for_each(|slot| free_slots.push(slot, 0))?;
        let state = State {
            events,
            free_slots,
            states: map(&mut ebpf, "states")?,
            files: map(&mut ebpf, "files")?,
            members: map(&mut ebpf, "members")?,
            inspected: map(&mut ebpf, "inspected")?,
            ebpf,
        };
        Ok(Kernel { sensor: state.events.sensor, state: RefCell::new(state) })
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Attempt<T>) -> Result<T> {
        work(&mut self.state.borrow_mut()).map_err(failure)
    }

    pub fn attach(&self) -> Result<()> {
        self.with(|state| state.events.attach(&mut state.ebpf))
    }

    pub fn detach(&self) {
        self.state.borrow_mut().events.detach();
    }

    pub fn set_roots(&self, roots: Vec<u32>) -> Result<()> {
        self.with(|state| state.events.set_roots(roots))
    }

    /// The maps that hold the counters, by name, for another object to read.
    pub fn counter_maps(&self) -> std::io::Result<[(&'static str, OwnedFd); 2]> {
        let state = self.state.borrow();
        let share = |map: &MapData| map.fd().as_fd().try_clone_to_owned();
        Ok([("files", share(state.files.map())?), ("states", share(state.states.map())?)])
    }

    pub fn sample(&self) -> Vec<(FileId, Counters)> {
        let state = self.state.borrow();
        let read =
            |(file, slot): (Plain<FileId>, u32)| Some((file.0, state.states.get(&slot, 0).ok()?.0.counters));
        state.files.iter().flatten().filter_map(read).collect()
    }

    pub fn forget(&self, file: FileId) {
        let _ = self.with(|state| {
            let slot = state.files.get(&Plain(file), 0)?;
            state.files.remove(&Plain(file))?;
            state.states.set(slot, Plain(FileState::zeroed()), 0)?;
            Ok(state.free_slots.push(slot, 0)?)
        });
    }

    /// Each program's name and tracepoint, and the kernel's account of it.
    pub(super) fn programs(&self) -> Result<Vec<(&'static str, &'static str, ProgramInfo)>> {
        self.with(|State { events, ebpf, .. }| {
            let describe = |&(name, tracepoint): &(&'static str, &'static str)| {
                Ok((name, tracepoint, program::<BtfTracePoint>(ebpf, name)?.info()?))
            };
            events.programs.iter().map(describe).collect()
        })
    }

    /// The job's living processes that have missed the cache.
    pub fn readers(&self) -> Vec<Process> {
        let members = &mut self.state.borrow_mut().members;
        let missed: Vec<(u32, Member)> = members
            .iter()
            .flatten()
            .map(|(key, member)| (key, member.0))
            .filter(|(_, member)| member.missed != 0)
            .collect();
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        let living = |(key, member): (u32, Member)| {
            let process =
                Process::find(member.pid).ok().filter(|process| process.start == member.start_time / tick_ns);
            if process.is_none() {
                let _ = members.remove(&key);
            }
            process
        };
        missed.into_iter().filter_map(living).collect()
    }

    pub fn inspect(&self, file: BorrowedFd<'_>) -> Result<OpenState> {
        self.with(|state| {
            let mut options = RawTracePointRunOptions::new();
            options.args[0] = file.as_raw_fd() as u64;
            program::<RawTracePoint>(&mut state.ebpf, "inspect")?.test_run(options)?;
            Ok(state.inspected.get(&0, 0)?.0)
        })
    }

    /// Every program's open files, or those whose readahead is `value` or twice that.
    pub fn opens(&self, value: Option<KiB>) -> Result<Vec<OpenState>> {
        self.with(|state| {
            let filter = OpenState { readahead_pages: value.map_or(0, KiB::pages), ..OpenState::zeroed() };
            state.inspected.set(0, Plain(filter), 0)?;
            let program = program::<Iter>(&mut state.ebpf, "list_opens")?;
            let link = program.attach()?;
            let (mut listing, mut bytes) = (program.take_link(link)?.into_file()?, Vec::new());
            // The kernel pauses a long listing with EAGAIN.
            while let Err(error) = listing.read_to_end(&mut bytes) {
                if error.kind() != std::io::ErrorKind::WouldBlock {
                    return Err(error.into());
                }
            }
            let all =
                bytes.chunks_exact(size_of::<OpenState>()).map(bytemuck::pod_read_unaligned::<OpenState>);
            Ok(all.filter(|open| open.pid != std::process::id()).collect())
        })
    }
}
