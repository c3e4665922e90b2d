//! Where each lane's time went.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::Pair;
use crate::{ContainerId, Name, Seconds, State, Trace, mpi};

/// States with these names are not work, and nor are MPI's calls, except those on files.
const WAITING: [&str; 9] =
    ["idle", "wait", "waiting", "blocked", "sleep", "sleeping", "suspend", "send", "receive"];

/// One lane's states of one name.
#[derive(Debug, Serialize)]
pub struct CallTime<'a> {
    pub name: &'a str,
    pub count: u64,
    /// Without the time of states nested in them.
    pub time_s: f64,
}

#[derive(Debug, Serialize)]
pub struct LaneTime<'a> {
    pub name: &'a str,
    pub lifetime_s: f64,
    pub waiting_s: f64,
    pub work_s: f64,
    /// The part of its waiting that others caused by sending late, and by receiving late.
    pub late_sender_s: f64,
    pub late_receiver_s: f64,
    pub calls: Vec<CallTime<'a>>,
    /// It lies within another lane, as a thread does in its rank.
    #[serde(skip)]
    is_inner: bool,
}

/// The states of one name on all lanes.
#[derive(Debug, Serialize)]
pub struct CallTotal<'a> {
    pub name: &'a str,
    pub count: u64,
    pub time_s: f64,
    /// The lane that spent the longest in them, and how long.
    pub slowest_lane: &'a str,
    pub slowest_lane_s: f64,
}

/// Counts and times by the name of a state.
type Tally = HashMap<Name, (u64, f64)>;

pub(super) fn measure<'a>(trace: &'a Trace, pairs: &[Pair]) -> Vec<LaneTime<'a>> {
    let mut tallies: BTreeMap<ContainerId, (Tally, f64)> = BTreeMap::new();
    for track in trace.states() {
        let (total, waiting_s) = tallies.entry(track.container).or_default();
        let mut waiting_here_s = 0.0;
        for (name, (count, time_s)) in tally(&track.items) {
            let sums = total.entry(name).or_default();
            *sums = (sums.0 + count, sums.1 + time_s);
            waiting_here_s += if is_waiting(trace.text(name)) { time_s } else { 0.0 };
        }
        // Tracks of one container run side by side, so their waits do not add up.
        *waiting_s = waiting_s.max(waiting_here_s);
    }
    let mut late: HashMap<ContainerId, [f64; 2]> = HashMap::default();
    for pair in pairs {
        late.entry(pair.ids[1]).or_default()[0] += pair.late_sender_s;
        late.entry(pair.ids[0]).or_default()[1] += pair.late_receiver_s;
    }
    let lane = |(&id, (tally, waiting_s)): (&ContainerId, &(Tally, f64))| {
        let container = trace.container(id);
        let mut calls: Vec<CallTime> = tally
            .iter()
            .map(|(&name, &(count, time_s))| CallTime { name: trace.text(name), count, time_s })
            .collect();
        calls.sort_by(|a, b| b.time_s.total_cmp(&a.time_s).then(a.name.cmp(b.name)));
        let lifetime_s = (container.end - container.start).0;
        let [late_sender_s, late_receiver_s] = late.get(&id).copied().unwrap_or_default();
        LaneTime {
            name: trace.container_name(id),
            lifetime_s,
            waiting_s: *waiting_s,
            work_s: (lifetime_s - waiting_s).max(0.0),
            late_sender_s,
            late_receiver_s,
            calls,
            is_inner: container.parent != ContainerId::ROOT
                && trace.type_name(container.type_id) == "Thread"
                && tallies.contains_key(&container.parent),
        }
    };
    tallies.iter().map(lane).collect()
}

/// In order of name, so that sums of its times are the same on every run.
fn tally(states: &[State]) -> BTreeMap<Name, (u64, f64)> {
    let mut tally = BTreeMap::<Name, (u64, f64)>::new();
    let mut around: Vec<Name> = Vec::new();
    for state in states {
        let Seconds(time_s) = state.end - state.start;
        around.truncate(state.depth as usize);
        if let Some(&outer) = around.last() {
            tally.entry(outer).or_default().1 -= time_s;
        }
        let sums = tally.entry(state.value).or_default();
        *sums = (sums.0 + 1, sums.1 + time_s);
        around.push(state.value);
    }
    tally.values_mut().for_each(|(_, time_s)| *time_s = time_s.max(0.0));
    tally
}

pub(super) fn is_waiting(name: &str) -> bool {
    match mpi::call_name(name) {
        Some(call) => !call.starts_with("file_"),
        None => WAITING.iter().any(|word| name.eq_ignore_ascii_case(word)),
    }
}

pub(super) fn imbalance(lanes: &[LaneTime]) -> Option<f64> {
    let work: Vec<f64> = lanes.iter().filter(|lane| !lane.is_inner).map(|lane| lane.work_s).collect();
    let mean = work.iter().sum::<f64>() / work.len() as f64;
    (work.len() > 1 && mean > 0.0).then(|| (work.iter().copied().fold(0.0, f64::max) / mean - 1.0).max(0.0))
}

pub(super) fn totals<'a>(lanes: &[LaneTime<'a>]) -> Vec<CallTotal<'a>> {
    let mut totals: BTreeMap<&str, CallTotal> = BTreeMap::new();
    for lane in lanes {
        for &CallTime { name, count, time_s } in &lane.calls {
            let blank =
                CallTotal { name, count: 0, time_s: 0.0, slowest_lane: lane.name, slowest_lane_s: 0.0 };
            let total = totals.entry(name).or_insert(blank);
            total.count += count;
            total.time_s += time_s;
            if time_s > total.slowest_lane_s {
                (total.slowest_lane, total.slowest_lane_s) = (lane.name, time_s);
            }
        }
    }
    let mut totals: Vec<CallTotal> = totals.into_values().collect();
    totals.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
    totals
}
