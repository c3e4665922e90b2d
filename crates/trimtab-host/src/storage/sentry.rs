//! The timer that runs the model in the kernel while the tuner sleeps, and wakes it on a change.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use aya::maps::{self, Array, MapData, RingBuf};
use bytemuck::{Pod, Zeroable};

use super::object::{Attempt, Plain, failure, map};
use super::{Counters, Engine, FileId};
use crate::Result;

pub const MOST_POSTS: usize = 8;
const IGNORED: u64 = 255;

/// The counter whose rate a post watches.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    Returned,
    Jumps,
    Covered,
}

/// One stream, and what it does while nothing has changed.
#[derive(Clone, Debug)]
pub struct Post {
    /// In Q16.16. The kernel works out all but the readahead and the latency afresh.
    pub features: [i64; 16],
    pub class: u32,
    pub work: Work,
    pub per_s: RangeInclusive<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Counts towards the post with this number.
    Post(usize),
    /// Raises the alarm by being read from a disk, as does a file that is not listed.
    Stray,
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    Class,
    Rate,
    Files,
}

/// The sums of a post's files over one tick.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sums {
    pub counters: Counters,
    pub covered: u64,
    pub backward: u64,
    pub micros: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub alarm: Option<Alarm>,
    pub ticks: u64,
    /// The time that the ticks took.
    pub busy: Duration,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PostState {
    sums: Sums,
    features: [i64; 16],
    per_s: [u64; 2],
    work: u32,
    class: u32,
    strikes: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct State {
    posts: [PostState; MOST_POSTS],
    columns: [u8; 16],
    post_count: u64,
    tick_ns: u64,
    last_ns: u64,
    stray_pages: u64,
    ticks: u64,
    busy_ns: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WatchedFile {
    last: Counters,
    post: u64,
}

/// Dropping it frees the timer's map, which ends the timer.
pub struct Sentry {
    pub engine: Engine,
    columns: [u8; 16],
    state: Array<MapData, Plain<State>>,
    watched: maps::HashMap<MapData, Plain<FileId>, Plain<WatchedFile>>,
    duties: HashMap<FileId, Duty>,
    alarms: RingBuf<MapData>,
}

impl Sentry {
    /// `columns` says where each of the model's inputs stands among the features.
    pub fn new(mut engine: Engine, columns: &[usize]) -> Result<Sentry> {
        Ok(Sentry {
            columns: std::array::from_fn(|input| columns.get(input).map_or(0, |column| *column as u8)),
            state: map(&mut engine.ebpf, "sentry").map_err(failure)?,
            watched: map(&mut engine.ebpf, "watched").map_err(failure)?,
            alarms: map(&mut engine.ebpf, "alarms").map_err(failure)?,
            duties: HashMap::new(),
            engine,
        })
    }

    /// Readable once the alarm is raised.
    pub fn waker(&self) -> BorrowedFd<'_> {
        self.alarms.as_fd()
    }

    pub fn start(&mut self, posts: &[Post], duties: HashMap<FileId, Duty>, tick: Duration) -> Result<()> {
        self.assign(duties).map_err(failure)?;
        self.state.set(0, Plain(self.state_for(posts, tick)), 0).map_err(|error| failure(error.into()))?;
        match self.engine.run("start", 1).map_err(failure)?.return_value {
            0 => Ok(()),
            _ => Err(failure("the timer did not start".into())),
        }
    }

    pub fn stop(&mut self) -> Result<Shift> {
        self.engine.run("stop", 1).map_err(failure)?;
        let mut alarm = None;
        while let Some(record) = self.alarms.next() {
            alarm = Some(match bytemuck::try_pod_read_unaligned::<u32>(&record) {
                Ok(1) => Alarm::Class,
                Ok(2) => Alarm::Rate,
                _ => Alarm::Files,
            });
        }
        let state = self.state.get(&0, 0).map_err(|error| failure(error.into()))?.0;
        Ok(Shift { alarm, ticks: state.ticks, busy: Duration::from_nanos(state.busy_ns) })
    }

    /// The features and the class that a tick would find for these sums.
    pub fn rehearse(&mut self, post: &Post, sums: Sums) -> Result<([i64; 16], u32)> {
        let mut state = self.state_for(std::slice::from_ref(post), Duration::ZERO);
        state.posts[0].sums = sums;
        let mut rehearse = || -> Attempt<_> {
            self.state.set(0, Plain(state), 0)?;
            let class = self.engine.run("rehearse", 1)?.return_value;
            Ok((self.state.get(&0, 0)?.0.posts[0].features, class))
        };
        rehearse().map_err(failure)
    }

    fn state_for(&self, posts: &[Post], tick: Duration) -> State {
        let mut state = State { columns: self.columns, tick_ns: tick.as_nanos() as u64, ..State::zeroed() };
        for (slot, post) in state.posts.iter_mut().zip(posts) {
            (slot.features, slot.class, slot.work) = (post.features, post.class, post.work as u32);
            slot.per_s = [*post.per_s.start(), *post.per_s.end()];
            state.post_count += 1;
        }
        state
    }

    /// Tells the kernel only what has changed.
    fn assign(&mut self, duties: HashMap<FileId, Duty>) -> Attempt<()> {
        for gone in self.duties.keys().filter(|file| !duties.contains_key(file)) {
            self.watched.remove(&Plain(*gone))?;
        }
        for (file, duty) in duties.iter().filter(|(file, duty)| self.duties.get(file) != Some(duty)) {
            let post = match duty {
                Duty::Post(number) => *number as u64,
                Duty::Stray => MOST_POSTS as u64,
                Duty::Ignored => IGNORED,
            };
            self.watched.insert(Plain(*file), Plain(WatchedFile { last: Counters::default(), post }), 0)?;
        }
        self.duties = duties;
        Ok(())
    }
}
