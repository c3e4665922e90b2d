//! How tables become a sweep.

use std::collections::HashMap;
use std::path::Path;

use super::{KNOB_PREFIX, LARGEST, MAX_KNOBS, MAX_WORKLOADS, Point, SMALLEST, Sweep, Workload};
use super::{canonical, compare};
use crate::table::{Column, Row, Table, TableError};

pub(super) const FIXED_COLUMNS: [&str; 5] = ["workload", "group", "time_s", "energy_j", "instructions"];

impl Sweep {
    pub fn read(path: impl AsRef<Path>) -> Result<Sweep, TableError> {
        Sweep::from_tables(&[Table::read(path)?], &[])
    }

    /// Whether a table has a knob's column.
    pub fn is_in(table: &Table) -> bool {
        !knobs_of(table).is_empty()
    }

    /// Joins tables with the same knobs. `ignore` names columns that are not counters.
    pub fn from_tables(tables: &[Table], ignore: &[String]) -> Result<Sweep, TableError> {
        let mut sweep = Sweep { knobs: vec![], counters: vec![], workloads: vec![], notes: vec![] };
        for table in tables {
            sweep.add_columns(table, ignore)?;
        }
        if let Some(name) = ignore.iter().find(|name| tables.iter().all(|table| table.column(name).is_none()))
        {
            tables.first().map(|table| table.require(name)).transpose()?;
        }
        let mut by_name = HashMap::new();
        for table in tables {
            sweep.add_rows(table, &mut by_name)?;
        }
        let rows = sweep.points().count();
        sweep.workloads.iter_mut().for_each(merge_repeats);
        let repeats = rows - sweep.points().count();
        if repeats > 0 {
            sweep.notes.push(format!(
                "{repeats} of {rows} rows repeat a workload and setting; their median is used"
            ));
        }
        Ok(sweep)
    }

    fn add_columns(&mut self, table: &Table, ignore: &[String]) -> Result<(), TableError> {
        let knobs = knobs_of(table);
        if knobs.is_empty() || knobs.len() > MAX_KNOBS {
            let problem = format!(
                "a sweep has 1 to {MAX_KNOBS} columns named {KNOB_PREFIX}KNOB, and this table has {}",
                knobs.len()
            );
            return Err(in_file(table, problem));
        }
        if !self.knobs.is_empty() && self.knobs != knobs {
            let (these, those) = (knobs.join(", "), self.knobs.join(", "));
            return Err(in_file(table, format!("its knobs are {these}, and the first sweep's are {those}")));
        }
        self.knobs = knobs;
        for column in table.columns() {
            let name = canonical(table.header(column));
            let taken = name.starts_with(KNOB_PREFIX)
                || FIXED_COLUMNS.contains(&name.as_str())
                || self.counters.contains(&name)
                || ignore.iter().any(|ignored| canonical(ignored) == name);
            if taken {
                continue;
            }
            if table.rows().any(|row| row.number(column).is_ok()) {
                self.counters.push(name);
            } else {
                self.notes
                    .push(format!("{}: column {name:?} holds no numbers and is left out", table.file()));
            }
        }
        Ok(())
    }

    fn add_rows(&mut self, table: &Table, by_name: &mut HashMap<String, usize>) -> Result<(), TableError> {
        let layout = Layout::of(table, self)?;
        let mut rows: Vec<Row> = table.rows().collect();
        if let Some(last) = rows.pop_if(|last| is_cut_off(table, last)) {
            let gap = table.columns().filter(|&column| last.raw(column).is_empty());
            let notes =
                gap.take(1).map(|column| last.error(column, "the last row is cut off, and is left out"));
            self.notes.extend(notes.map(|note| note.to_string()));
        }
        for row in &rows {
            let name = row.text(layout.workload)?;
            let group = layout.group.map(|column| row.raw(column)).filter(|group| !group.is_empty());
            let group = group.map(str::to_lowercase);
            let at = *by_name.entry(name.to_lowercase()).or_insert(self.workloads.len());
            if at == MAX_WORKLOADS {
                return Err(in_file(table, format!("a sweep may have {MAX_WORKLOADS} workloads")));
            }
            if at == self.workloads.len() {
                let group = name.to_lowercase();
                self.workloads.push(Workload { name: name.to_owned(), group, points: Vec::new() });
            }
            let workload = &mut self.workloads[at];
            if let (Some(group), Some(column)) = (group, layout.group) {
                if workload.group != group && workload.group != name.to_lowercase() {
                    return Err(
                        row.error(column, format!("an earlier row has {name} in {:?}", workload.group))
                    );
                }
                workload.group = group;
            }
            workload.points.push(layout.point(row)?);
        }
        for column in [layout.energy, layout.instructions].iter().chain(&layout.counters).flatten() {
            let gaps: Vec<&Row> =
                rows.iter().filter(|row| matches!(row.optional_number(*column), Ok(None))).collect();
            if let Some(first) = gaps.first().filter(|_| gaps.len() < rows.len()) {
                let problem = format!("the value is missing, in {} of {} rows", gaps.len(), rows.len());
                self.notes.push(first.error(*column, problem).to_string());
            }
        }
        Ok(())
    }
}

struct Layout {
    workload: Column,
    group: Option<Column>,
    knobs: Vec<Column>,
    time: Column,
    energy: Option<Column>,
    instructions: Option<Column>,
    counters: Vec<Option<Column>>,
}

impl Layout {
    fn of(table: &Table, sweep: &Sweep) -> Result<Layout, TableError> {
        let knobs = sweep.knobs.iter().map(|knob| table.require(&format!("{KNOB_PREFIX}{knob}")));
        Ok(Layout {
            workload: table.require("workload")?,
            group: table.column("group"),
            knobs: knobs.collect::<Result<_, _>>()?,
            time: table.require("time_s")?,
            energy: table.column("energy_j"),
            instructions: table.column("instructions"),
            counters: sweep.counters.iter().map(|name| table.column(name)).collect(),
        })
    }

    fn point(&self, row: &Row) -> Result<Point, TableError> {
        let optional = |column: Option<Column>, least: f64| match column {
            Some(column) => {
                row.optional_number(column)?.map(|value| within(row, column, value, least)).transpose()
            }
            None => Ok(None),
        };
        Ok(Point {
            values: self.knobs.iter().map(|&column| knob_value(row, column)).collect::<Result<_, _>>()?,
            time_s: within(row, self.time, row.number(self.time)?, SMALLEST)?,
            energy_j: optional(self.energy, SMALLEST)?,
            instructions: optional(self.instructions, SMALLEST)?,
            counters: self
                .counters
                .iter()
                .map(|&column| optional(column, -LARGEST))
                .collect::<Result<_, _>>()?,
            repeats: 1,
        })
    }
}

/// Sorted, so that the order of the columns does not matter.
fn knobs_of(table: &Table) -> Vec<String> {
    let knob = |header: &String| canonical(header).strip_prefix(KNOB_PREFIX).map(str::to_owned);
    let mut knobs: Vec<String> = table.headers().iter().filter_map(knob).collect();
    knobs.sort();
    knobs
}

fn knob_value(row: &Row, column: Column) -> Result<f64, TableError> {
    match row.raw(column).to_lowercase().as_str() {
        "on" | "true" | "yes" => Ok(1.0),
        "off" | "false" | "no" => Ok(0.0),
        _ => within(row, column, row.number(column)?, -LARGEST),
    }
}

fn within(row: &Row, column: Column, value: f64, least: f64) -> Result<f64, TableError> {
    match value {
        _ if (least..=LARGEST).contains(&value) => Ok(value),
        ..=0.0 if least > 0.0 => {
            Err(row.error(column, format!("the value must be above zero, and is {value}")))
        }
        _ => Err(row.error(column, format!("{value:e} is outside {least:e} to {LARGEST:e}"))),
    }
}

/// A sweep that was killed can end in half a row: it lacks the last cell that every other row has, and the cell
/// before the gap may have lost digits.
fn is_cut_off(table: &Table, last: &Row) -> bool {
    let Some(end) = table.columns().last() else { return false };
    let lacks_end = |row: &Row| row.raw(end).is_empty();
    table.len() > 1 && lacks_end(last) && table.rows().filter(lacks_end).count() == 1
}

fn merge_repeats(workload: &mut Workload) {
    workload.points.sort_by(|left, right| compare(&left.values, &right.values));
    let merge = |repeats: &[Point]| Point {
        values: repeats[0].values.clone(),
        time_s: median(repeats, |point| Some(point.time_s)).unwrap_or(repeats[0].time_s),
        energy_j: median(repeats, |point| point.energy_j),
        instructions: median(repeats, |point| point.instructions),
        counters: (0..repeats[0].counters.len())
            .map(|at| median(repeats, |point| point.counters[at]))
            .collect(),
        repeats: repeats.len(),
    };
    workload.points =
        workload.points.chunk_by(|left, right| left.values == right.values).map(merge).collect();
}

fn median(points: &[Point], figure: impl Fn(&Point) -> Option<f64>) -> Option<f64> {
    let mut values: Vec<f64> = points.iter().filter_map(figure).collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

fn in_file(table: &Table, problem: String) -> TableError {
    TableError::File { file: table.file().to_owned(), problem }
}
