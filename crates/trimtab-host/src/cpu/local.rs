//! [`Processors`] served by this process, with the privileges it has.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::fs::Access;

use super::achieved::Achieved;
use super::ceiling::Ceiling;
use super::counters::Counters;
use super::deference::Deference;
use super::held::Held;
use super::meter::{Energy, Meter};
use super::packer::Packer;
use super::placement::{Placement, Residence};
use super::pmu::{self, Traffic};
use super::{
    Abilities, Applied, CpuSet, Knob, Missing, Offer, Processors, Reading, Setting, Shape, Span, Topology,
    usage,
};
use crate::journal::Journal;
use crate::{At, Error, Result, Tree};

const RESIDENCE_LASTS: Duration = Duration::from_secs(60);

/// The tree in which the machine is looked for: `/`, unless `TRIMTAB_SYSROOT` names a stand-in for it.
pub fn sysroot() -> PathBuf {
    std::env::var_os("TRIMTAB_SYSROOT")
        .filter(|path| !path.is_empty())
        .map_or_else(|| "/".into(), PathBuf::from)
}

/// What a job started from here could sense and set, or with `copy`, one that had all of another machine.
pub fn probe(copy: Option<&Path>) -> Result<Abilities> {
    let machine = match copy {
        Some(root) => Machine::open(root, None, None)?,
        None => Machine::open(&sysroot(), Some(own_cpus()?), Some(&[std::process::id()]))?,
    };
    Ok(machine.abilities)
}

/// The meter of the CPUs that a job started from here would have.
pub fn own_meter() -> Option<Meter> {
    let (root, own) = (sysroot(), own_cpus().ok()?);
    let topology = Topology::read(&root).ok()?;
    Meter::open(&root, &topology, &topology.select(|cpu| own.contains(cpu.id))).ok()
}

pub fn online() -> Option<CpuSet> {
    Some(Topology::read(&sysroot()).ok()?.online())
}

fn own_cpus() -> Result<CpuSet> {
    CpuSet::of_thread(0).during("sched_getaffinity")
}

/// The sensors and shared knobs behind a set of CPUs.
struct Machine {
    root: PathBuf,
    abilities: Abilities,
    placement: Placement,
    ceilings: BTreeMap<Knob, Held>,
    meter: Option<Meter>,
    counters: Option<Counters>,
    traffic: Option<Traffic>,
    achieved: Achieved,
}

impl Machine {
    /// Without `threads` to count, the tree is a copy, and its files' permissions mean nothing.
    fn open(root: &Path, given: Option<CpuSet>, threads: Option<&[u32]>) -> Result<Self> {
        let topology = Topology::read(root).map_err(|missing| Error::Unavailable(missing.to_string()))?;
        let given = topology.select(|cpu| given.as_ref().is_none_or(|given| given.contains(cpu.id)));
        let placement = Placement::new(&topology, &given);
        let mut offer = Offer::default();
        placement.offer(&mut offer);
        let mut ceilings = BTreeMap::new();
        for knob in Knob::ALL.into_iter().filter(|knob| knob.is_shared()) {
            let ceiling = Ceiling::find(knob, root, &topology, &given);
            let ceiling =
                ceiling.and_then(|ceiling| if threads.is_some() { writable(ceiling) } else { Ok(ceiling) });
            offer.add(knob, ceiling.as_ref().map(|ceiling| ceiling.values.clone()).map_err(Missing::clone));
            ceilings.extend(ceiling.map(|ceiling| (knob, Held::new(ceiling))));
        }
        let meter = Meter::open(root, &topology, &given);
        let counters = match threads {
            Some(threads) => Counters::open(threads, &pmu::core_types(Path::new("/"))).map_err(no_counters),
            None => {
                Err(Missing::new("a copy of a machine's files has no counters", "run doctor on the machine"))
            }
        };
        let whole_sockets =
            topology.sockets_of(&given).iter().all(|socket| given.covers(&topology.package(*socket)));
        let traffic =
            (whole_sockets && root == Path::new("/")).then(|| Traffic::open(root, &given)).flatten();
        let achieved = Achieved::new(root, &given);
        let from = Reading {
            energy: meter.as_ref().ok().map(Meter::example),
            traffic_mib: traffic.as_ref().map(|_| [0.0; 2]),
            achieved_mhz: achieved.highest_mhz,
            ..Reading::default()
        };
        let energy = from.energy.map(|energy| Energy { joules: 1.0, ..energy });
        let to = Reading {
            seconds: 1.0,
            energy,
            counts: counters.as_ref().map(Counters::example).unwrap_or_default(),
            ..from
        };
        let features = Span { from: &from, to: &to }.features(given.len(), achieved.nominal_mhz);
        let online = topology.online();
        let abilities = Abilities {
            topology: Shape {
                sockets: topology.sockets_of(&online).len(),
                cores: topology.core_count(),
                threads: online.len(),
            },
            given,
            offer,
            meter: meter.as_ref().map(|meter| meter.kind).map_err(Missing::clone),
            counters: counters.as_ref().map(drop).map_err(Missing::clone),
            features: features.into_iter().map(|(name, _)| name.to_owned()).collect(),
            driver: achieved.driver.clone(),
            nominal_mhz: achieved.nominal_mhz,
            highest_mhz: achieved.highest_mhz,
        };
        let (meter, counters) = (meter.ok(), counters.ok());
        Ok(Machine {
            root: root.to_owned(),
            abilities,
            placement,
            ceilings,
            meter,
            counters,
            traffic,
            achieved,
        })
    }
}

fn writable(ceiling: Ceiling) -> Result<Ceiling, Missing> {
    let refusal = ceiling
        .files()
        .find_map(|path| Some((path.to_owned(), rustix::fs::access(path, Access::WRITE_OK).err()?)));
    match refusal {
        None => Ok(ceiling),
        Some((path, errno)) => Err(Missing::new(
            format!("{} cannot be written ({})", path.display(), io::Error::from(errno)),
            "run trimtab as root, outside any container",
        )),
    }
}

fn no_counters(error: io::Error) -> Missing {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => Missing::new(
            "this user may not read hardware counters",
            "run as root, or sysctl kernel.perf_event_paranoid=2",
        ),
        Some(libc::EMFILE) => Missing::new("the job has too many threads to count", "raise ulimit -n"),
        _ => Missing::new(
            "this machine has no hardware counters",
            "in a virtual machine, turn on its virtual PMU",
        ),
    }
}

pub struct LocalProcessors {
    machine: Machine,
    journal: Rc<Journal>,
    packer: Option<Packer>,
    deference: Option<Deference>,
    opened: Instant,
    residence: Residence,
    residence_due: Instant,
    /// The last setting, and its CPUs.
    placed: (Setting, CpuSet),
}

impl LocalProcessors {
    /// For a job that is running, and was given `mask`. Its threads are moved.
    pub fn for_job_on(root: &Path, mut tree: Tree, mask: CpuSet, journal: Rc<Journal>) -> Result<Self> {
        // A job that has yet to start will inherit its counters from the supervisor.
        let mut threads = BTreeSet::from_iter(tree.roots());
        threads
            .extend(tree.processes().iter().flat_map(|process| process.numbered("task").unwrap_or_default()));
        let machine = Machine::open(root, Some(mask.clone()), Some(&Vec::from_iter(threads)))?;
        let packer = Packer::new(tree, journal.clone(), mask);
        Ok(LocalProcessors::new(machine, journal, Some(packer)))
    }

    /// For programs that the calling thread will start, on the CPUs that [`Processors::apply`] returns.
    pub fn for_children(root: &Path, journal: Rc<Journal>) -> Result<Self> {
        let caller = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        Ok(LocalProcessors::new(Machine::open(root, Some(own_cpus()?), Some(&[caller]))?, journal, None))
    }

    fn new(machine: Machine, journal: Rc<Journal>, packer: Option<Packer>) -> Self {
        let placed = (Setting::default(), machine.abilities.given.clone());
        LocalProcessors {
            machine,
            journal,
            packer,
            deference: None,
            opened: Instant::now(),
            residence: Residence::new(),
            residence_due: Instant::now(),
            placed,
        }
    }

    /// Leaves the frequency to Slurm once this job uses `--cpu-freq`.
    pub fn defer_to_slurm(&mut self, job: u32) {
        self.deference = Some(Deference::new(job));
    }

    /// Returns whether the job's memory was looked at afresh. A young job is looked at more often.
    fn follow_memory(&mut self) -> bool {
        let packed = self.placed.1 != self.machine.abilities.given && self.machine.placement.spans_nodes();
        let due = packed && Instant::now() >= self.residence_due;
        let Some(packer) = self.packer.as_ref().filter(|packer| due && packer.can_move() == Some(true))
        else {
            return false;
        };
        self.residence = packer.residence();
        self.residence_due = Instant::now() + self.opened.elapsed().min(RESIDENCE_LASTS);
        true
    }
}

impl Processors for LocalProcessors {
    fn abilities(&self) -> Abilities {
        self.machine.abilities.clone()
    }

    fn sense(&mut self) -> Reading {
        let machine = &mut self.machine;
        let seconds = self.opened.elapsed().as_secs_f64();
        Reading {
            seconds,
            energy: machine.meter.as_mut().map(|meter| meter.read(seconds)),
            counts: machine.counters.as_mut().map(Counters::read).unwrap_or_default(),
            traffic_mib: machine.traffic.as_mut().and_then(Traffic::read),
            achieved_mhz: machine.achieved.read_mhz(&self.placed.1),
            cpu_seconds: self.packer.as_mut().map_or(0.0, Packer::survey),
        }
    }

    fn apply(&mut self, setting: &Setting) -> Result<Applied> {
        if *setting != self.placed.0 {
            self.placed = (setting.clone(), self.machine.placement.cpus(setting, &self.residence));
        }
        if self.follow_memory() {
            self.placed.1 = self.machine.placement.cpus(setting, &self.residence);
        }
        let cpus = self.placed.1.clone();
        let whole = cpus == self.machine.abilities.given;
        // Every knob is seen to, even after one has failed.
        let mut result = self.packer.as_mut().map_or(Ok(()), |packer| packer.pack((!whole).then_some(&cpus)));
        for (knob, held) in &mut self.machine.ceilings {
            result = result.and(match self.deference.as_mut().filter(|_| *knob == Knob::FreqMhz) {
                Some(deference) => deference.set(held, &self.journal, setting.get(*knob)),
                None => held.set(&self.journal, setting.get(*knob)),
            });
        }
        let yielded =
            self.machine.ceilings.iter().filter(|(_, held)| held.yielded).map(|(knob, _)| *knob).collect();
        result.map(|()| Applied { cpus, yielded, movable: self.packer.as_ref().and_then(Packer::can_move) })
    }

    fn busy_seconds(&mut self) -> Option<f64> {
        usage::busy_seconds(&self.machine.root, &self.machine.abilities.given)
    }
}
