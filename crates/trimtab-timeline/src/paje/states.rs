//! The steps of a track of states, and what to do when a file gives them out of order.
//!
//! Either the lines were moved and their times are right, or the lines are in order and a clock stepped
//! back. The times are believed unless that would leave more pops with nothing to pop.

use super::definition::StateAction;
use super::order::{Step, pushes_and_pops};
use super::{Fault, MAX_STATE_DEPTH};
use crate::{Builder, Extra, Name, Seconds, State, TrackId};

#[derive(Clone, Copy)]
pub(super) struct StateStep {
    pub action: StateAction,
    pub time: Seconds,
    pub value: Name,
    pub extra: Extra,
    pub line: u64,
}

impl StateStep {
    #[inline]
    pub fn apply(self, track: TrackId<State>, builder: &mut Builder) -> Result<(), Fault> {
        let StateStep { action, time, value, extra, .. } = self;
        match action {
            StateAction::Push if builder.open_states(track) >= MAX_STATE_DEPTH => {
                return Err(format!("states may nest at most {MAX_STATE_DEPTH} deep"));
            }
            StateAction::Push => builder.push_state(track, time, value, extra),
            StateAction::Set => builder.set_state_with(track, time, value, extra),
            StateAction::Pop => builder.pop_state_with(track, time, extra),
            StateAction::Reset => builder.end_states(track, time),
        }
        Ok(())
    }
}

/// The lines of the pops that find nothing open.
fn stray_pops(steps: &[StateStep]) -> Vec<u64> {
    let (mut depth, mut lines) = (0usize, Vec::new());
    for step in steps {
        lines.extend((step.action == StateAction::Pop && depth == 0).then_some(step.line));
        depth = match step.action {
            StateAction::Pop => depth.saturating_sub(1),
            StateAction::Push => depth + 1,
            StateAction::Set => 1,
            StateAction::Reset => 0,
        };
    }
    lines
}

/// Builds a track again from what it holds and the steps that were put off, and gives the lines of the pops that
/// had no effect. A fault comes with its line.
pub(super) fn replay(
    track: TrackId<State>,
    put_off: &[StateStep],
    builder: &mut Builder,
) -> Result<Vec<u64>, (u64, Fault)> {
    let line = put_off.first().map_or(0, |step| step.line);
    let built = builder.take_states(track);
    let earlier =
        pushes_and_pops(&built).filter(|(time, _)| time.0.is_finite()).map(|(time, step)| match step {
            Step::Push(_, it) => {
                StateStep { action: StateAction::Push, time, value: it.value, extra: it.extra, line }
            }
            _ => StateStep { action: StateAction::Pop, time, value: Name::EMPTY, extra: Extra::NONE, line },
        });
    let as_written: Vec<StateStep> = earlier.chain(put_off.iter().copied()).collect();
    let mut steps = as_written.clone();
    steps.sort_by(|a, b| a.time.total_cmp(&b.time));
    let (mut strays, strays_as_written) = (stray_pops(&steps), stray_pops(&as_written));
    if strays_as_written.len() < strays.len() {
        (steps, strays) = (as_written, strays_as_written);
    }
    let mut latest = Seconds(f64::NEG_INFINITY);
    steps.into_iter().try_for_each(|step| {
        latest = latest.max(step.time);
        StateStep { time: latest, ..step }.apply(track, builder).map_err(|fault| (step.line, fault))
    })?;
    Ok(strays)
}
