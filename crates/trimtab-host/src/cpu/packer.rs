//! Keeps a job's threads, present and future, on a subset of its CPUs.
//!
//! A program sizes its thread pool by the mask that it starts with, which it inherits from the thread that forked
//! it. So only processes that are seen working are packed, and their main thread only if it works too and starts
//! no processes. Shells, drivers and idle threads keep the full mask, and hand it on.
//!
//! A thread with a mask that trimtab neither set nor passed on was pinned by the job. Its process is left alone.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::placement::Residence;
use super::undo::{ChangedAffinity, move_thread};
use super::{CpuSet, usage};
use crate::journal::{Entry, Journal, Reservations, Undo};
use crate::process::{Stat, own_cpu_time};
use crate::{Process, Result, Tree};

/// Listing a tree costs a read for every thread. This keeps it to a 4000th of the time, within limits.
const LISTING_PACE: u32 = 4000;
const LONGEST_UNLISTED: Duration = Duration::from_secs(4);
/// CPU time comes in ticks, so shorter windows say little.
const WINDOW: Duration = Duration::from_millis(200);
/// The share of one CPU from which a process or thread counts as working.
const WORKING: f64 = 0.03;
/// The processes whose memory is looked at.
const LARGEST: usize = 4;

type Mask = Rc<CpuSet>;

struct Member {
    parent: u32,
    resident_pages: u64,
    /// The start of the window over which work is judged, with the ticks of the process and its main thread.
    window: (Instant, u64, Option<u64>),
    working: bool,
    main_working: bool,
    reaped_faults: u64,
    starts_processes: bool,
    is_rank: bool,
    /// It has become another user's since it was listed.
    is_foreign: bool,
    /// By the job itself, or by another trimtab.
    pinned: bool,
    /// The mask that each thread was left with.
    threads: BTreeMap<u32, Mask>,
    /// The packed masks that its threads may have.
    recorded: Vec<(Mask, Entry)>,
}

pub struct Packer {
    tree: Tree,
    journal: Rc<Journal>,
    reservations: Option<Reservations>,
    given: Mask,
    wanted: Mask,
    members: BTreeMap<Process, Member>,
    /// The packed masks of members that have just died, whose children may have them.
    bequeathed: Vec<Mask>,
    born: Instant,
    listing_due: Instant,
    live_ticks: u64,
    spent_ticks: u64,
}

impl Packer {
    pub fn new(tree: Tree, journal: Rc<Journal>, given: CpuSet) -> Self {
        let given = Rc::new(given);
        Packer {
            tree,
            journal,
            reservations: None,
            wanted: given.clone(),
            given,
            members: BTreeMap::new(),
            bequeathed: Vec::new(),
            born: Instant::now(),
            listing_due: Instant::now(),
            live_ticks: 0,
            spent_ticks: 0,
        }
    }

    /// Notes which processes work, and returns the job's CPU time so far.
    pub fn survey(&mut self) -> f64 {
        if Instant::now() >= self.listing_due {
            self.list();
        }
        let (mut ticks, journal) = (0, &self.journal);
        let mut parents = Vec::new();
        self.members.retain(|process, member| match Stat::of(process.pid) {
            Ok(stat) if stat.process == *process => {
                ticks += stat.cpu_ticks;
                parents.push(stat.parent);
                member.update(&stat);
                member.is_foreign = !self.tree.admits(*process);
                true
            }
            _ => {
                for (mask, entry) in member.recorded.drain(..) {
                    journal.forget(entry);
                    self.bequeathed.push(mask);
                }
                false
            }
        });
        parents.sort_unstable();
        for (process, member) in &mut self.members {
            member.starts_processes |= parents.binary_search(&process.pid).is_ok();
        }
        // The sum falls when a process ends whose parent is outside the job.
        self.spent_ticks += ticks.saturating_sub(std::mem::replace(&mut self.live_ticks, ticks));
        usage::seconds_of(self.spent_ticks)
    }

    fn list(&mut self) {
        let (started, cpu_time) = (Instant::now(), own_cpu_time());
        for process in self.tree.processes() {
            if !self.members.contains_key(process)
                && let Ok(stat) = Stat::of(process.pid)
            {
                self.members.insert(*process, Member::new(&stat));
            }
        }
        // Some libraries pin a thread only for a moment, to ask each CPU what it is.
        for (process, member) in self.members.iter_mut().filter(|(_, member)| member.pinned) {
            let is_free = |tid: u32| CpuSet::of_thread(tid).is_ok_and(|mask| mask == *self.given);
            member.pinned = !(is_free(process.pid)
                && process.numbered("task").is_ok_and(|all| all.into_iter().all(is_free)));
        }
        let cost = own_cpu_time().saturating_sub(cpu_time);
        // A young job is still starting its processes.
        self.listing_due = started + (cost * LISTING_PACE).min(LONGEST_UNLISTED).min(self.born.elapsed() / 4);
    }

    pub fn residence(&self) -> Residence {
        let mut members: Vec<_> = self.members.iter().collect();
        members.sort_by_key(|(_, member)| std::cmp::Reverse(member.resident_pages));
        usage::residence(members.into_iter().take(LARGEST).map(|(process, _)| *process))
    }

    /// Whether any working process may be moved. `None` while none is seen working.
    pub fn can_move(&self) -> Option<bool> {
        let working = self.members.values().filter(|member| member.working);
        working.map(Member::may_move).reduce(|a, b| a || b)
    }

    /// Moves the working threads to `cpus`, and everything else that trimtab had moved back. `None` is all.
    pub fn pack(&mut self, cpus: Option<&CpuSet>) -> Result<()> {
        let changes = *self.wanted != *cpus.unwrap_or(&self.given);
        if changes {
            self.wanted = cpus.map_or_else(|| self.given.clone(), |cpus| Rc::new(cpus.clone()));
        }
        // A child that inherited a mask must be known before that mask is forgotten.
        let forgets = |member: &Member| {
            member.recorded.iter().any(|(mask, _)| *mask != self.wanted || !member.working || member.pinned)
        };
        if changes || !self.bequeathed.is_empty() || self.members.values().any(forgets) {
            self.list();
        }
        let mut order: Vec<Process> = self.members.keys().copied().collect();
        order.sort_by_key(|process| process.start);
        let adopted: Vec<_> = order.iter().map(|process| self.adopt(*process)).collect();
        self.bequeathed.clear();
        let moved: Vec<_> = order.iter().map(|process| self.move_process(*process)).collect();
        adopted.into_iter().chain(moved).collect()
    }

    /// A new process whose mask is one of its parent's packed ones has inherited it. An orphan's may be anyone's.
    fn adopt(&mut self, process: Process) -> Result<()> {
        let Some(member) =
            self.members.get(&process).filter(|member| member.threads.is_empty() && !member.pinned)
        else {
            return Ok(());
        };
        let parent = self.members.iter().find(|(parent, _)| parent.pid == member.parent);
        let Ok(mask) = CpuSet::of_thread(process.pid) else { return Ok(()) };
        let anyones = || {
            let living = self.members.values().find_map(|member| member.known(&mask));
            living.or_else(|| self.bequeathed.iter().find(|packed| ***packed == mask).cloned())
        };
        match parent.map_or_else(anyones, |(_, parent)| parent.known(&mask)) {
            Some(inherited) => self.record(process, &inherited),
            None => Ok(()),
        }
    }

    fn record(&mut self, process: Process, packed: &Mask) -> Result<()> {
        if *packed == self.given
            || self.members.get(&process).is_none_or(|member| member.known(packed).is_some())
        {
            return Ok(());
        }
        let children =
            self.members.iter().filter(|(_, member)| member.parent == process.pid && member.pinned);
        let entry = self.journal.record(&Undo::Affinity(ChangedAffinity {
            process,
            given: (*self.given).clone(),
            packed: (**packed).clone(),
            spared: children.map(|(child, _)| *child).collect(),
        }))?;
        self.members.entry(process).and_modify(|member| member.recorded.push((packed.clone(), entry)));
        Ok(())
    }

    fn reserve(&mut self, process: Process) -> Result<bool> {
        if self.reservations.is_none() {
            self.reservations = Some(self.journal.store().reservations("affinity")?);
        }
        Ok(self.reservations.as_ref().is_some_and(|reservations| reservations.take(process)))
    }

    fn move_process(&mut self, process: Process) -> Result<()> {
        let given = self.given.clone();
        let Some(member) = self.members.get_mut(&process) else { return Ok(()) };
        let packs = |member: &Member| member.working && member.may_move();
        let at_rest = member.recorded.is_empty() && (self.wanted == given || !packs(member));
        if member.recorded.is_empty() && member.pinned || at_rest && !member.threads.is_empty() {
            return Ok(());
        }
        let wanted = if packs(member) { self.wanted.clone() } else { given.clone() };
        let main_stays = !member.main_working || member.starts_processes;
        let aim = |tid: u32| if tid == process.pid && main_stays { &given } else { &wanted };

        member.look_at_threads(process, &given, |tid, mask| Rc::ptr_eq(mask, aim(tid)));
        let mut in_use: Vec<Mask> = member.threads.values().cloned().collect();
        in_use.dedup_by(|a, b| Rc::ptr_eq(a, b));
        let needs_packing =
            wanted != given && member.threads.keys().any(|tid| Rc::ptr_eq(aim(*tid), &wanted));
        let mut pinned = member.pinned;
        if needs_packing && !pinned && member.known(&wanted).is_none() {
            pinned = !self.reserve(process)?;
            if !pinned {
                self.record(process, &wanted)?;
            }
        }
        let Some(member) = self.members.get_mut(&process) else { return Ok(()) };
        member.pinned = pinned;
        for (tid, mask) in &mut member.threads {
            let to = if pinned { &given } else { aim(*tid) };
            if !Rc::ptr_eq(mask, to) && mask != to {
                move_thread(*tid, to)?;
            }
            *mask = to.clone();
        }
        // An old mask stays on file for one more round: a thread that started during the move may have it.
        member.recorded.retain(|(mask, entry)| {
            let needed = !pinned && (*mask == wanted || in_use.contains(mask));
            if !needed {
                self.journal.forget(*entry);
            }
            needed
        });
        Ok(())
    }
}

impl Member {
    fn new(stat: &Stat) -> Self {
        Member {
            parent: stat.parent,
            resident_pages: stat.resident_pages,
            window: (Instant::now(), stat.own_ticks, main_ticks(stat)),
            working: false,
            main_working: false,
            reaped_faults: stat.reaped_faults,
            starts_processes: false,
            is_rank: usage::is_mpi_rank(stat.process),
            is_foreign: false,
            pinned: false,
            threads: BTreeMap::new(),
            recorded: Vec::new(),
        }
    }

    fn may_move(&self) -> bool {
        !self.pinned && !self.is_rank && !self.is_foreign
    }

    fn update(&mut self, stat: &Stat) {
        self.resident_pages = stat.resident_pages;
        self.starts_processes |= stat.reaped_faults > self.reaped_faults;
        let (since, ticks, main_before) = self.window;
        let elapsed = since.elapsed();
        if elapsed < WINDOW {
            return;
        }
        // Once packed, a thread may get little time, so any at all keeps it working.
        let works = |was: bool, spent: u64| {
            if was {
                spent > 0
            } else {
                spent >= 2 && usage::seconds_of(spent) >= WORKING * elapsed.as_secs_f64()
            }
        };
        let (main_now, was_working) = (main_ticks(stat), self.working);
        self.working = works(was_working, stat.own_ticks.saturating_sub(ticks));
        let main_spent = main_now.zip(main_before).map_or(0, |(now, before)| now.saturating_sub(before));
        self.main_working = works(self.main_working, main_spent);
        self.window = (Instant::now(), stat.own_ticks, main_now);
        if self.working && !was_working {
            // It may have been a launcher's fork when first seen, with the launcher's environment.
            self.is_rank = usage::is_mpi_rank(stat.process);
        }
    }

    fn known(&self, mask: &CpuSet) -> Option<Mask> {
        self.recorded.iter().find(|(recorded, _)| **recorded == *mask).map(|(recorded, _)| recorded.clone())
    }

    /// Brings `threads` up to date, without those that the job has pinned. A thread that `stays` is taken on trust.
    fn look_at_threads(&mut self, process: Process, given: &Mask, stays: impl Fn(u32, &Mask) -> bool) {
        let before = std::mem::take(&mut self.threads);
        let mut inherited = Vec::new();
        for tid in process.numbered("task").unwrap_or_default() {
            let expected = before.get(&tid);
            if let Some(mask) = expected.filter(|mask| stays(tid, mask)) {
                self.threads.insert(tid, mask.clone());
                continue;
            }
            let Ok(actual) = CpuSet::of_thread(tid) else { continue };
            let ours = match expected {
                _ if actual == **given => Some(given.clone()),
                Some(mask) => (**mask == actual).then(|| mask.clone()),
                None => self.known(&actual).inspect(|_| inherited.push(tid)),
            };
            self.pinned |= ours.is_none();
            self.threads.extend(ours.map(|mask| (tid, mask)));
        }
        if self.pinned {
            // Where new threads pin themselves, one on the packed CPUs has most likely done so too.
            self.threads.retain(|tid, mask| {
                !inherited.contains(tid) && CpuSet::of_thread(*tid).is_ok_and(|now| now == **mask)
            });
        }
    }
}

fn main_ticks(stat: &Stat) -> Option<u64> {
    match stat.threads {
        1 => Some(stat.own_ticks),
        _ => Stat::of_main_thread(stat.process.pid).ok().map(|main| main.own_ticks),
    }
}
