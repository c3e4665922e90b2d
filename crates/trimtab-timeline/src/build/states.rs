//! States, and how they nest.

use super::{Builder, Label, OPEN, TrackId};
use crate::model::{Extra, Seconds, State, Track};

/// What is known of a track of states until it is finished.
#[derive(Debug)]
pub(super) struct Stack {
    /// The places of the states that have not ended, outermost first.
    open: Vec<usize>,
    latest: Seconds,
    /// The order and the depths have to be worked out afresh.
    untidy: bool,
    /// Something other than `set_state` added a state, so one may lie within another.
    nests: bool,
}

impl Default for Stack {
    fn default() -> Self {
        Stack { open: Vec::new(), latest: Seconds(f64::NEG_INFINITY), untidy: false, nests: false }
    }
}

impl Stack {
    fn advance(&mut self, time: Seconds) {
        self.untidy |= time < self.latest;
        self.latest = self.latest.max(time);
    }

    pub fn latest(&self) -> Seconds {
        self.latest
    }

    /// Ends what is open at `end`, and leaves the states sorted and properly nested.
    pub fn finish(&self, states: &mut [State], end: Seconds) {
        for &place in &self.open {
            states[place].end = end;
        }
        if !self.untidy {
            return;
        }
        if self.nests {
            states.sort_by(|a, b| a.start.total_cmp(&b.start).then(b.end.total_cmp(&a.end)));
        } else {
            states.sort_by(|a, b| a.start.total_cmp(&b.start));
        }
        let mut around: Vec<usize> = Vec::new();
        for place in 0..states.len() {
            let State { start, end, .. } = states[place];
            while let Some(&outer) = around.last() {
                let outer = &mut states[outer];
                if self.nests && start < outer.end && end <= outer.end {
                    break;
                }
                outer.end = outer.end.min(start);
                around.pop();
            }
            states[place].depth = around.len() as u32;
            around.push(place);
        }
    }
}

impl Builder {
    /// Adds a whole state. It nests within any that covers it, and cuts short an earlier one that it outlasts.
    pub fn state(
        &mut self,
        track: TrackId<State>,
        start: Seconds,
        end: Seconds,
        value: impl Label,
        extra: Extra,
    ) {
        let (value, end) = (value.name(self), end.max(start));
        let stack = &mut self.stacks[track.0];
        stack.untidy |= start < stack.latest || !stack.open.is_empty();
        stack.nests = true;
        stack.advance(end);
        self.trace.states[track.0].items.push(State { start, end, value, depth: 0, extra });
    }

    /// Ends the track's open states and starts another.
    pub fn set_state(&mut self, track: TrackId<State>, time: Seconds, value: impl Label) {
        self.set_state_with(track, time, value, Extra::NONE);
    }

    pub(crate) fn set_state_with(
        &mut self,
        track: TrackId<State>,
        time: Seconds,
        value: impl Label,
        extra: Extra,
    ) {
        let stack = &mut self.stacks[track.0];
        let nests = stack.nests;
        if time < stack.latest && !nests {
            // It belongs among those already there; `finish` ends it where the next one starts.
            stack.untidy = true;
            let state = State { start: time, end: stack.latest, value: value.name(self), depth: 0, extra };
            self.trace.states[track.0].items.push(state);
            return;
        }
        self.end_states(track, time);
        self.push_state(track, time, value, extra);
        self.stacks[track.0].nests = nests;
    }

    /// Starts a state within those that are open.
    pub fn push_state(&mut self, track: TrackId<State>, time: Seconds, value: impl Label, extra: Extra) {
        let value = value.name(self);
        let (stack, states) = (&mut self.stacks[track.0], &mut self.trace.states[track.0].items);
        stack.advance(time);
        stack.nests = true;
        states.push(State { start: time, end: OPEN, value, depth: stack.open.len() as u32, extra });
        stack.open.push(states.len() - 1);
    }

    /// Ends the innermost open state, if there is one.
    pub fn pop_state(&mut self, track: TrackId<State>, time: Seconds) {
        self.pop_state_with(track, time, Extra::NONE);
    }

    pub(crate) fn pop_state_with(&mut self, track: TrackId<State>, time: Seconds, extra: Extra) {
        let stack = &mut self.stacks[track.0];
        let Some(place) = stack.open.pop() else { return };
        stack.advance(time);
        let state = &mut self.trace.states[track.0].items[place];
        state.end = time.max(state.start);
        state.extra = self.trace.extras.join(state.extra, extra);
    }

    /// Ends all the track's open states.
    pub fn end_states(&mut self, track: TrackId<State>, time: Seconds) {
        for _ in 0..self.open_states(track) {
            self.pop_state(track, time);
        }
    }

    /// Empties a track. The states that were open end at infinity.
    pub(crate) fn take_states(&mut self, track: TrackId<State>) -> Track<State> {
        self.stacks[track.0] = Stack::default();
        let track = &mut self.trace.states[track.0];
        Track { items: std::mem::take(&mut track.items), ..*track }
    }

    pub fn open_states(&self, track: TrackId<State>) -> usize {
        self.stacks[track.0].open.len()
    }
}
