//! Flows that share links max-min fairly. A flow crosses two links, and its work is the time it needs alone.
//!
//! When flows start or end, rates are solved again by progressive filling, for only those flows that are
//! connected to the change. Where very many are connected, that would make a simulation quadratic. So each change
//! earns some effort, solving spends it, and while it is used up new flows take an equal share of their busier
//! link until the next solution.

use super::queue::{Queue, Slab};

/// Both in flows solved.
const FIRST_EFFORT: i64 = 2_000_000;
const EFFORT_PER_CHANGE: i64 = 8;

pub type Link = u32;
type FlowId = u32;

struct Flow {
    links: [Link; 2],
    /// Where it stands in each link's list.
    places: [u32; 2],
    message: u32,
    /// The last solution that fixed its rate.
    solved: u32,
    /// The share of a link that it gets.
    rate: f64,
    /// Infinite once it has ended.
    ends_s: f64,
}

#[derive(Clone, Default)]
struct LinkState {
    /// Each flow with its other link.
    flows: Vec<(FlowId, Link)>,
    is_changed: bool,
    reached: u32,
    spare: f64,
    unsolved: u32,
}

pub struct Flows {
    flows: Slab<Flow>,
    links: Vec<LinkState>,
    /// Holds stale entries too, which no longer match their flow's `ends_s`.
    ends: Queue<FlowId>,
    changed: Vec<Link>,
    bottlenecks: Queue<Link>,
    solution: u32,
    effort: i64,
    pub was_approximate: bool,
}

impl Flows {
    pub fn new(links: usize) -> Flows {
        Flows {
            flows: Slab::new(),
            links: vec![LinkState::default(); links],
            ends: Queue::new(),
            changed: Vec::new(),
            bottlenecks: Queue::new(),
            solution: 0,
            effort: FIRST_EFFORT,
            was_approximate: false,
        }
    }

    pub fn is_busy(&self, link: Link) -> bool {
        !self.links[link as usize].flows.is_empty()
    }

    pub fn start(&mut self, now_s: f64, links: [Link; 2], work_s: f64, message: u32) {
        let places = links.map(|link| self.links[link as usize].flows.len() as u32);
        let rate = 1.0 / f64::from(places[0].max(places[1]) + 1);
        let ends_s = now_s + work_s / rate;
        let id = self.flows.insert(Flow { links, places, message, solved: 0, rate, ends_s });
        self.ends.push(ends_s, id);
        for (link, other) in [(links[0], links[1]), (links[1], links[0])] {
            self.links[link as usize].flows.push((id, other));
            self.mark(link);
        }
        self.effort += EFFORT_PER_CHANGE;
    }

    pub fn next_end_s(&mut self) -> Option<f64> {
        loop {
            let (ends_s, id) = self.ends.peek()?;
            if self.flows.items[id as usize].ends_s == ends_s {
                return Some(ends_s);
            }
            self.ends.pop();
        }
    }

    /// Ends the flow that `next_end_s` found, and returns its message.
    pub fn end_next(&mut self) -> Option<u32> {
        let (_, id) = self.ends.pop()?;
        let Flow { links, places, message, .. } = self.flows.items[id as usize];
        self.flows.items[id as usize].ends_s = f64::INFINITY;
        self.flows.release(id);
        for side in 0..2 {
            let listed = &mut self.links[links[side] as usize].flows;
            listed.swap_remove(places[side] as usize);
            if let Some(&(moved, _)) = listed.get(places[side] as usize) {
                self.flows.items[moved as usize].places[side] = places[side];
            }
            self.mark(links[side]);
        }
        self.effort += EFFORT_PER_CHANGE;
        Some(message)
    }

    fn mark(&mut self, link: Link) {
        if !std::mem::replace(&mut self.links[link as usize].is_changed, true) {
            self.changed.push(link);
        }
    }

    /// Brings the rates up to date. Call it before time moves on from `now_s`.
    pub fn settle(&mut self, now_s: f64) {
        if self.changed.is_empty() {
            return;
        }
        if self.effort < 0 {
            self.was_approximate = true;
            return;
        }
        self.solution += 1;
        self.gather();
        while let Some((share, link)) = self.bottlenecks.pop() {
            let LinkState { spare, unsolved, .. } = self.links[link as usize];
            let now_share = spare / f64::from(unsolved);
            // A link's share only grows as others are solved, so it is enough to look again when it comes up.
            if unsolved > 0 && now_share > share * (1.0 + 1e-9) {
                self.bottlenecks.push(now_share, link);
            } else if unsolved > 0 {
                self.saturate(link, share, now_s);
            }
        }
        if self.ends.len() > 2 * self.flows.len() + 1024 {
            self.ends.retain(|ends_s, id| self.flows.items[id as usize].ends_s == ends_s);
        }
    }

    /// Queues every link that is connected to a change.
    fn gather(&mut self) {
        while let Some(link) = self.changed.pop() {
            let state = &mut self.links[link as usize];
            (state.is_changed, state.reached) = (false, self.solution);
            (state.spare, state.unsolved) = (1.0, state.flows.len() as u32);
            if state.unsolved > 0 {
                self.bottlenecks.push(1.0 / f64::from(state.unsolved), link);
            }
            for place in 0..state.flows.len() {
                let (_, other) = self.links[link as usize].flows[place];
                if self.links[other as usize].reached != self.solution {
                    self.mark(other);
                }
            }
        }
    }

    /// Gives `share` to each flow of the link that has no rate yet.
    fn saturate(&mut self, link: Link, share: f64, now_s: f64) {
        for place in 0..self.links[link as usize].flows.len() {
            let (id, other) = self.links[link as usize].flows[place];
            let flow = &mut self.flows.items[id as usize];
            if std::mem::replace(&mut flow.solved, self.solution) == self.solution {
                continue;
            }
            if (flow.rate - share).abs() > 1e-9 * share {
                flow.ends_s = now_s + (flow.ends_s - now_s) * flow.rate / share;
                flow.rate = share;
                self.ends.push(flow.ends_s, id);
            }
            let other = &mut self.links[other as usize];
            (other.spare, other.unsolved) = (other.spare - share, other.unsolved - 1);
            self.effort -= 1;
        }
        self.links[link as usize].unsolved = 0;
    }
}
