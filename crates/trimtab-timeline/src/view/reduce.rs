//! Reduces a track to what a given number of columns can show.

use crate::model::{Name, Sample, Seconds, State};

/// A column keeps this many values apart, and lumps the rest together.
const MAX_VALUES_PER_COLUMN: usize = 12;

/// A window of time in a trace's own seconds, cut into equal columns.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub from: Seconds,
    pub to: Seconds,
    pub columns: usize,
}

impl Grid {
    pub fn step(self) -> f64 {
        (self.to - self.from).0 / self.columns as f64
    }

    fn edge(self, column: usize) -> Seconds {
        Seconds(self.from.0 + self.step() * column as f64)
    }

    /// Splits items in order of time into the runs that fall in one column.
    pub fn runs<T>(self, mut items: &[T], time: fn(&T) -> Seconds) -> impl Iterator<Item = &[T]> {
        std::iter::from_fn(move || {
            let column = (time(items.first()?) - self.from).0 / self.step();
            let edge = Seconds(self.from.0 + self.step() * (column.floor() + 1.0));
            let run;
            (run, items) = items.split_at(items.partition_point(|item| time(item) < edge).max(1));
            Some(run)
        })
    }

    /// The states that began before the window and reach into it, and those that begin within it.
    pub fn states(self, states: &[State]) -> (Vec<&State>, &[State]) {
        let (before, rest) = states.split_at(states.partition_point(|state| state.start < self.from));
        let mut open = Vec::new();
        let mut depth = u32::MAX;
        for state in before.iter().rev() {
            if state.depth < depth {
                depth = state.depth;
                open.extend((state.end > self.from).then_some(state));
                if depth == 0 {
                    break;
                }
            }
        }
        open.reverse();
        (open, &rest[..rest.partition_point(|state| state.start <= self.to)])
    }
}

/// The part of one column that a value fills. `None` stands for all values that are not told apart.
#[derive(Debug, PartialEq)]
pub(super) struct Share {
    pub column: usize,
    pub value: Option<Name>,
    pub fraction: f64,
}

#[derive(Default)]
struct Column(Vec<(Option<Name>, f64)>);

impl Column {
    fn add(&mut self, value: Option<Name>, seconds: f64) {
        match self.0.iter().position(|&(known, _)| known == value) {
            Some(at) => self.0[at].1 += seconds,
            None if value.is_some() && self.0.len() >= MAX_VALUES_PER_COLUMN => self.add(None, seconds),
            None => self.0.push((value, seconds)),
        }
    }
}

/// How the viewer treats a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Shown,
    /// A search is on, and does not match it.
    Dimmed,
    Hidden,
}

/// Keeps the states that are wider than a column, and sums the others' own time by column and value.
pub(super) fn mix<'a>(
    states: impl Iterator<Item = &'a State>,
    grid: Grid,
    mut look: impl FnMut(Name) -> Look,
) -> (Vec<&'a State>, Vec<Share>) {
    let step = grid.step();
    let mut wide = Vec::new();
    let mut columns: Vec<Column> = std::iter::repeat_with(Column::default).take(grid.columns + 1).collect();
    // The narrow states around this one. Time spent in a child is not theirs.
    let mut around: Vec<(u32, Option<Name>)> = Vec::new();
    let (mut column, mut edge) = (0, grid.edge(1));
    for state in states {
        while around.last().is_some_and(|&(depth, _)| depth >= state.depth) {
            around.pop();
        }
        let value = match look(state.value) {
            Look::Hidden => continue,
            Look::Dimmed => None,
            Look::Shown => Some(state.value),
        };
        if (state.end - state.start).0 >= step {
            wide.push(state);
            continue;
        }
        let start = state.start.max(grid.from);
        while start >= edge && column + 1 < grid.columns {
            column += 1;
            edge = grid.edge(column + 1);
        }
        let spend = |column: &mut Column, seconds: f64| {
            column.add(value, seconds);
            if let Some(&(_, parent)) = around.last() {
                column.add(parent, -seconds);
            }
        };
        spend(&mut columns[column], (state.end.min(edge) - start).0);
        if state.end > edge {
            spend(&mut columns[column + 1], (state.end - edge).0);
        }
        around.push((state.depth, value));
    }
    let shares = columns.into_iter().take(grid.columns).enumerate().flat_map(|(column, sums)| {
        sums.0.into_iter().map(move |(value, seconds)| Share {
            column,
            value,
            fraction: (seconds / step).max(0.0),
        })
    });
    (wide, shares.collect())
}

/// The first, least, greatest and last sample of each column, which draw the same line as all of them.
pub(super) fn extremes(samples: &[Sample], grid: Grid) -> Vec<&Sample> {
    let mut kept = Vec::new();
    for run in grid.runs(samples, |sample| sample.time) {
        let known = || (0..run.len()).filter(|&at| !run[at].value.is_nan());
        let by_value = |&a: &usize, &b: &usize| run[a].value.total_cmp(&run[b].value);
        let mut places = vec![0, run.len() - 1];
        places.extend(known().min_by(by_value).into_iter().chain(known().max_by(by_value)));
        places.sort_unstable();
        places.dedup();
        kept.extend(places.into_iter().map(|at| &run[at]));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Extra;

    const GRID: Grid = Grid { from: Seconds(0.0), to: Seconds(8.0), columns: 2 };

    fn state(start: f64, end: f64, value: u32, depth: u32) -> State {
        State { start: Seconds(start), end: Seconds(end), value: Name(value), depth, extra: Extra::NONE }
    }

    #[test]
    fn a_narrow_state_gives_its_own_time_to_both_columns_that_it_touches() {
        let states = [state(0.0, 8.0, 1, 0), state(2.0, 5.0, 2, 1), state(2.5, 3.0, 3, 2)];
        let (wide, shares) = mix(states.iter(), GRID, |_| Look::Shown);
        let share = |column, value, fraction| Share { column, value: Some(Name(value)), fraction };
        assert_eq!(wide, [&states[0]]);
        assert_eq!(shares, [share(0, 2, 0.375), share(0, 3, 0.125), share(1, 2, 0.25)]);
    }

    #[test]
    fn a_window_finds_the_states_that_began_long_before_it() {
        let states = [
            state(-9.0, 9.0, 1, 0),
            state(-8.0, -7.0, 2, 1),
            state(-1.0, 1.0, 3, 1),
            state(-0.5, -0.2, 4, 2),
        ];
        assert_eq!(GRID.states(&states), (vec![&states[0], &states[2]], &states[4..]));
    }

    #[test]
    fn a_spike_of_one_sample_survives() {
        let sample = |at: i32| Sample {
            time: Seconds(f64::from(at) / 100.0),
            value: if at == 123 { 99.0 } else { 1.0 },
            extra: Extra::NONE,
        };
        let samples: Vec<Sample> = (0..800).map(sample).collect();
        let kept = extremes(&samples, GRID);
        assert!(kept.len() <= 8 && kept.contains(&&samples[123]), "{kept:?}");
    }
}
