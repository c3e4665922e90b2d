//! What the eBPF objects of bpf/ share: loading, and the programs on the page cache's tracepoints.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;

use aya::maps::{Array, HashMap, MapData};
use aya::programs::BtfTracePoint;
use aya::programs::tp_btf::BtfTracePointLink;
use aya::{Btf, Ebpf, EbpfLoader};
use bytemuck::Pod;

use super::{Sensor, page_bytes};
use crate::Error;

/// Programs by their tracepoints.
pub type Programs = &'static [(&'static str, &'static str)];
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
pub struct Plain<T>(pub T);
// SAFETY: bytemuck's Pod promises what aya's does: no padding, and every bit pattern valid.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

pub type Attempt<T> = Result<T, Box<dyn std::error::Error>>;

pub fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    // A verifier's log runs to many lines, of which the last say why.
    let brief = |text: String| {
        text.lines().rev().take(3).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>().join(" ")
    };
    causes.map(|cause| brief(cause.to_string())).collect::<Vec<_>>().join(": ")
}

pub fn program<'a, P>(ebpf: &'a mut Ebpf, name: &str) -> Attempt<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut aya::programs::Program, Error = aya::programs::ProgramError>,
{
    Ok(ebpf.program_mut(name).ok_or_else(|| format!("no program {name}"))?.try_into()?)
}

pub fn map<M: TryFrom<aya::maps::Map, Error = aya::maps::MapError>>(
    ebpf: &mut Ebpf,
    name: &str,
) -> Attempt<M> {
    Ok(ebpf.take_map(name).ok_or_else(|| format!("no map {name}"))?.try_into()?)
}

pub fn failure(error: Box<dyn std::error::Error>) -> Error {
    Error::Unavailable(format!("eBPF: {}", explain(&*error)))
}

/// Runs `load` if eBPF may be used. The error gives the cause and the fix.
pub fn guarded<T>(load: impl FnOnce() -> Attempt<T>) -> Result<T, String> {
    if wanted_sensor() == "proc" {
        return Err("TRIMTAB_SENSOR=proc turns eBPF off".into());
    }
    if !crate::is_root() {
        return Err("eBPF needs root; run trimtab under sudo".into());
    }
    let loaded = load();
    release_freed_memory();
    loaded.map_err(|error| {
        format!(
            "eBPF is unavailable ({}); it needs BTF and Linux 5.17 on x86-64, or 6.12 elsewhere",
            explain(&*error)
        )
    })
}

fn wanted_sensor() -> String {
    std::env::var("TRIMTAB_SENSOR").unwrap_or_default()
}

/// Makes the maps of an object that includes events.h, with these constants and sizes of maps.
pub fn open(object: &[u8], constants: &[(&str, u32)], sizes: &[(&str, u32)]) -> Attempt<Ebpf> {
    let namespace = std::fs::metadata("/proc/self/ns/pid")?.ino() as u32;
    let shared = [("pid_namespace", namespace), ("page_shift", page_bytes().trailing_zeros())];
    let mut loader = EbpfLoader::new();
    for (name, value) in shared.iter().chain(constants) {
        loader.override_global(name, value, true);
    }
    for (name, size) in sizes {
        loader.map_max_entries(name, *size);
    }
    Ok(loader.load(object)?)
}

/// The programs of events.h, and the job that they watch.
pub struct Events {
    pub sensor: Sensor,
    pub programs: Vec<(&'static str, &'static str)>,
    links: Vec<BtfTracePointLink>,
    roots: HashMap<MapData, u32, u32>,
    known_roots: HashSet<u32>,
    generation: Array<MapData, u32>,
}

impl Events {
    /// Loads the best programs that the kernel takes, and `more`.
    pub fn load(ebpf: &mut Ebpf, btf: &Btf, more: Programs) -> Attempt<Events> {
        let mut load_all = |programs: Programs| -> Attempt<Programs> {
            for (name, tracepoint) in programs {
                program::<BtfTracePoint>(ebpf, name)?.load(tracepoint, btf)?;
            }
            Ok(programs)
        };
        let (sensor, programs) = match (wanted_sensor() != "ebpf-older").then(|| load_all(NEWER)) {
            Some(Ok(programs)) => (Sensor::Ebpf, programs),
            _ => (Sensor::EbpfOlder, load_all(OLDER)?),
        };
        Ok(Events {
            sensor,
            programs: programs.iter().chain(load_all(more)?).copied().collect(),
            links: Vec::new(),
            roots: map(ebpf, "roots")?,
            known_roots: HashSet::new(),
            generation: map(ebpf, "generation")?,
        })
    }

    pub fn attach(&mut self, ebpf: &mut Ebpf) -> Attempt<()> {
        for (name, _) in &self.programs[self.links.len()..] {
            let program = program::<BtfTracePoint>(ebpf, name)?;
            let link = program.attach()?;
            self.links.push(program.take_link(link)?);
        }
        Ok(())
    }

    pub fn detach(&mut self) {
        self.links.clear();
    }

    pub fn set_roots(&mut self, roots: Vec<u32>) -> Attempt<()> {
        let roots: HashSet<u32> = roots.into_iter().collect();
        if roots != self.known_roots {
            self.known_roots.difference(&roots).for_each(|gone| drop(self.roots.remove(gone)));
            // Past the map's size, processes are still found through their ancestors.
            roots.difference(&self.known_roots).for_each(|new| drop(self.roots.insert(new, 1, 0)));
            self.generation.set(0, self.generation.get(&0, 0)?.wrapping_add(1), 0)?;
            self.known_roots = roots;
        }
        Ok(())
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
