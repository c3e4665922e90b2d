//! Workloads from sweeps.

use std::path::PathBuf;

use trimtab_control::allot::Choice;
use trimtab_learn::printable;
use trimtab_learn::sweep::{Point, Sweep, describe};
use trimtab_learn::table::Table;

use super::{Source, Workload, note};
use crate::{Error, Result};

pub(super) fn read(files: &[PathBuf], base_w: f64, notes: &mut Vec<String>) -> Result<Vec<Workload>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let tables: Result<Vec<Table>, _> = files.iter().map(Table::read).collect();
    let sweep = tables.and_then(|tables| Sweep::from_tables(&tables, &[])).map_err(Error::with_causes)?;
    if !sweep.has_energy() {
        return Err(Error::Refused(format!(
            "{}: a plan needs joules in a column energy_j",
            files[0].display()
        )));
    }
    notes.extend(sweep.notes.iter().map(|note| printable(note)));
    let race = sweep.race();
    let (mut workloads, mut without_race) = (Vec::new(), Vec::new());
    for workload in &sweep.workloads {
        let Some(at_race) = workload.at(&race).filter(|point| point.energy_j.is_some()) else {
            without_race.push(&workload.name);
            continue;
        };
        let setting = |point: &Point| {
            let choice = Choice {
                watts: point.energy_j? / point.time_s + base_w,
                rate: at_race.time_s / point.time_s,
            };
            Some((describe(&sweep.knobs, &point.values), choice))
        };
        // Race sorts last.
        let settings = workload.points.iter().rev().filter_map(setting).collect();
        workloads.push(Workload { name: workload.name.clone(), source: Source::Replayed, settings });
    }
    let cause = format!("left out, with no joules at race ({})", printable(&describe(&sweep.knobs, &race)));
    note(notes, &cause, "workload", without_race);
    Ok(workloads)
}
