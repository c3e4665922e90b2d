//! The eBPF programs of bpf/: loading, attaching and reading them.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use aya::maps::{Array, HashMap, MapData};
use aya::programs::tp_btf::BtfTracePointLink;
use aya::programs::{BtfTracePoint, Iter, RawTracePoint, RawTracePointRunOptions, TestRun};
use aya::{Btf, Ebpf, EbpfLoader};
use bytemuck::{Pod, Zeroable};

use super::{Counters, Disk, FileId, KiB, Sensor, page_bytes};
use crate::{Error, Process, Result};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/trimtab.bpf.o");

/// Programs by their tracepoints.
type Programs = &'static [(&'static str, &'static str)];
const MISSES: (&str, &str) = ("fetched", "mm_filemap_add_to_page_cache");
const NEWER: Programs = &[
    ("faulted", "mm_filemap_fault"),
    ("mapped", "mm_filemap_map_pages"),
    ("got_pages", "mm_filemap_get_pages"),
    MISSES,
];
const OLDER: Programs = &[("old_faulted", "page_fault_user"), ("old_read", "sys_enter"), MISSES];

/// Lets plain data cross into a map.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Plain<T>(T);
// SAFETY: bytemuck's Pod promises what aya's does: no padding, and every bit pattern valid.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct FileState {
    counters: Counters,
    latest: u64,
    cursors: [u64; 32],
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
    programs: Programs,
    links: Vec<BtfTracePointLink>,
    files: HashMap<MapData, Plain<FileId>, Plain<FileState>>,
    members: HashMap<MapData, u32, Plain<Member>>,
    roots: HashMap<MapData, u32, u32>,
    known_roots: HashSet<u32>,
    generation: Array<MapData, u32>,
    inspected: Array<MapData, Plain<OpenState>>,
}

type Attempt<T> = Result<T, Box<dyn std::error::Error>>;

fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    // A verifier's log runs to many lines, of which the last say why.
    let brief = |text: String| {
        text.lines().rev().take(3).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(" ")
    };
    causes.map(|cause| brief(cause.to_string())).collect::<Vec<_>>().join(": ")
}

fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Attempt<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut aya::programs::Program, Error = aya::programs::ProgramError>,
{
    Ok(ebpf.program_mut(name).ok_or_else(|| format!("no program {name}"))?.try_into()?)
}

fn map<M: TryFrom<aya::maps::Map, Error = aya::maps::MapError>>(ebpf: &mut Ebpf, name: &str) -> Attempt<M> {
    Ok(ebpf.take_map(name).ok_or_else(|| format!("no map {name}"))?.try_into()?)
}

impl Kernel {
    /// This process's programs, loaded at the first call. The error gives the cause and the fix.
    pub fn shared() -> Result<Rc<Kernel>, String> {
        thread_local!(static LOADED: OnceCell<Result<Rc<Kernel>, String>> = const { OnceCell::new() });
        LOADED.with(|loaded| loaded.get_or_init(|| Kernel::load().map(Rc::new)).clone())
    }

    fn load() -> Result<Kernel, String> {
        let wanted = std::env::var("TRIMTAB_SENSOR").unwrap_or_default();
        if wanted == "proc" {
            return Err("TRIMTAB_SENSOR=proc turns eBPF off".into());
        }
        if !crate::is_root() {
            return Err("eBPF needs root; run trimtab under sudo".into());
        }
        let loaded = Kernel::load_programs(wanted != "ebpf-older");
        release_freed_memory();
        loaded.map_err(|error| {
            format!(
                "eBPF is unavailable ({}); it needs BTF and Linux 5.17 on x86-64, or 6.12 elsewhere",
                explain(&*error)
            )
        })
    }

    fn load_programs(prefer_newer: bool) -> Attempt<Kernel> {
        let namespace = std::fs::metadata("/proc/self/ns/pid")?.ino() as u32;
        let shift = page_bytes().trailing_zeros();
        let mut loader = EbpfLoader::new();
        let mut ebpf = loader
            .override_global("pid_namespace", &namespace, true)
            .override_global("page_shift", &shift, true)
            .load(OBJECT)?;
        drop(loader);
        let btf = Btf::from_sys_fs()?;
        let mut load_all = |programs: Programs| -> Attempt<Programs> {
            for (name, tracepoint) in programs {
                program::<BtfTracePoint>(&mut ebpf, name)?.load(tracepoint, &btf)?;
            }
            Ok(programs)
        };
        let (sensor, programs) = match prefer_newer.then(|| load_all(NEWER)) {
            Some(Ok(programs)) => (Sensor::Ebpf, programs),
            _ => (Sensor::EbpfOlder, load_all(OLDER)?),
        };
        program::<RawTracePoint>(&mut ebpf, "inspect")?.load()?;
        program::<Iter>(&mut ebpf, "list_opens")?.load("task_file", &btf)?;
        let state = State {
            programs,
            links: Vec::new(),
            files: map(&mut ebpf, "files")?,
            members: map(&mut ebpf, "members")?,
            roots: map(&mut ebpf, "roots")?,
            known_roots: HashSet::new(),
            generation: map(&mut ebpf, "generation")?,
            inspected: map(&mut ebpf, "inspected")?,
            ebpf,
        };
        Ok(Kernel { sensor, state: RefCell::new(state) })
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Attempt<T>) -> Result<T> {
        work(&mut self.state.borrow_mut())
            .map_err(|error| Error::Unavailable(format!("eBPF: {}", explain(&*error))))
    }

    pub fn attach(&self) -> Result<()> {
        self.with(|state| {
            for (name, _) in &state.programs[state.links.len()..] {
                let program = program::<BtfTracePoint>(&mut state.ebpf, name)?;
                let link = program.attach()?;
                state.links.push(program.take_link(link)?);
            }
            Ok(())
        })
    }

    pub fn detach(&self) {
        self.state.borrow_mut().links.clear();
    }

    pub fn set_roots(&self, roots: Vec<u32>) -> Result<()> {
        self.with(|state| {
            let roots: HashSet<u32> = roots.into_iter().collect();
            if roots != state.known_roots {
                state.known_roots.difference(&roots).for_each(|gone| drop(state.roots.remove(gone)));
                // Past the map's size, processes are still found through their ancestors.
                roots.difference(&state.known_roots).for_each(|new| drop(state.roots.insert(new, 1, 0)));
                state.generation.set(0, state.generation.get(&0, 0)?.wrapping_add(1), 0)?;
                state.known_roots = roots;
            }
            Ok(())
        })
    }

    pub fn sample(&self) -> Vec<(FileId, Counters)> {
        self.state.borrow().files.iter().flatten().map(|(file, state)| (file.0, state.0.counters)).collect()
    }

    pub fn forget(&self, file: FileId) {
        let _ = self.state.borrow_mut().files.remove(&Plain(file));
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

/// Parsing the kernel's types takes tens of megabytes, which the allocator would otherwise keep.
fn release_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim only returns memory that is already free.
    unsafe {
        libc::malloc_trim(0);
    }
}
