//! Arbitration between the jobs that the agent tunes on one node. A job that is tuned alone has no neighbours.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::Duration;

use trimtab_host::cpu::CpuSet;
use trimtab_host::journal::{Board, Store};
use trimtab_host::storage::Disk;

use crate::Result;

/// Every attached sensor runs for every page-cache event on the node, so only this many are.
const SENSORS: u32 = 4;
/// Up to this many jobs are looked at as often as one alone.
const UNHURRIED_JOBS: u32 = 6;
/// For each job on the node, a settled one stays away from a scarce sensor for this long.
const ABSENCE_PER_JOB: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
enum Region {
    Sensors,
    Cpus,
    DiskTurns,
    DiskReaders,
}

impl Region {
    fn places(self, numbers: Range<u32>) -> Range<i64> {
        let base = (self as i64) << 40;
        base + i64::from(numbers.start)..base + i64::from(numbers.end)
    }

    fn place(self, number: u32) -> Range<i64> {
        self.places(number..number + 1)
    }

    fn of_disk(self, disk: &Disk) -> Range<i64> {
        let mut hasher = DefaultHasher::new();
        disk.hash(&mut hasher);
        self.place((hasher.finish() >> 33) as u32)
    }

    fn all(self) -> Range<i64> {
        self.places(0..u32::MAX)
    }
}

#[derive(Debug, Default)]
pub struct Neighbours {
    board: Option<Board>,
    cpus: Vec<Range<u32>>,
    sensor: Option<u32>,
    turns: BTreeSet<Disk>,
    /// About how many jobs the agent tunes.
    pub jobs: u32,
}

impl Neighbours {
    pub fn join(store: &Store, cpus: &CpuSet) -> Result<Neighbours> {
        let board = Board::open(store)?;
        let cpus: Vec<u32> = cpus.iter().collect();
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u32);
        let cpus: Vec<Range<u32>> = runs.collect();
        cpus.iter().for_each(|run| board.mark(Region::Cpus.places(run.clone())));
        Ok(Neighbours { board: Some(board), cpus, ..Neighbours::default() })
    }

    /// Stretches the wait between looks at an idle job, so that all of them together stay cheap.
    pub fn unhurried(&self, wait: Duration) -> Duration {
        wait * self.jobs.div_ceil(UNHURRIED_JOBS).max(1)
    }

    pub fn share_cpus(&self) -> bool {
        let shared =
            |board: &Board| self.cpus.iter().any(|run| board.others_have(Region::Cpus.places(run.clone())));
        self.board.as_ref().is_some_and(shared)
    }

    pub fn take_sensor(&mut self) -> bool {
        let Some(board) = &self.board else { return true };
        self.sensor =
            self.sensor.or_else(|| (0..SENSORS).find(|slot| board.take(Region::Sensors.place(*slot))));
        self.sensor.is_some()
    }

    /// How long to do without the sensor, if no other is free.
    pub fn sensor_is_wanted(&self) -> Option<Duration> {
        let board = self.board.as_ref()?;
        let is_taken =
            |slot: u32| self.sensor == Some(slot) || board.others_have(Region::Sensors.place(slot));
        (0..SENSORS).all(is_taken).then(|| ABSENCE_PER_JOB * self.jobs.max(SENSORS))
    }

    pub fn leave_sensor(&mut self) {
        self.keep_turns(|_| false);
        if let Some((board, slot)) = self.board.as_ref().zip(self.sensor.take()) {
            board.leave(Region::Sensors.place(slot));
        }
    }

    /// One job at a time experiments on a disk, or each would measure the other's changes.
    pub fn take_turn(&mut self, disk: &Disk) -> bool {
        let Some(board) = &self.board else { return true };
        self.turns.contains(disk)
            || (board.take(Region::DiskTurns.of_disk(disk)) && self.turns.insert(disk.clone()))
    }

    pub fn keep_turns(&mut self, needed: impl Fn(&Disk) -> bool) {
        let Some(board) = &self.board else { return };
        for disk in self.turns.extract_if(.., |disk| !needed(disk)) {
            board.leave(Region::DiskTurns.of_disk(&disk));
        }
    }

    /// Shows whether this job reads a disk, and says whether another does.
    pub fn share_disk(&self, disk: &Disk, reading: bool) -> bool {
        let Some(board) = &self.board else { return false };
        let place = Region::DiskReaders.of_disk(disk);
        if reading {
            board.mark(place)
        } else {
            board.leave(place)
        }
        self.others_read(disk)
    }

    pub fn others_read(&self, disk: &Disk) -> bool {
        self.board.as_ref().is_some_and(|board| board.others_have(Region::DiskReaders.of_disk(disk)))
    }

    pub fn stop_reading(&self) {
        self.board.as_ref().inspect(|board| board.leave(Region::DiskReaders.all()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jobs<const N: usize>(cpus: [&str; N]) -> [Neighbours; N] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path().join("store"));
        cpus.map(|list| Neighbours::join(&store, &CpuSet::from_list(list).unwrap()).unwrap())
    }

    #[test]
    fn only_jobs_with_a_cpu_in_common_share() {
        let [first, second, third] = jobs(["0-3,8", "4-7", "8-9"]);
        assert_eq!([&first, &second, &third].map(Neighbours::share_cpus), [true, false, true]);
        drop(third);
        assert!(!first.share_cpus());
    }

    #[test]
    fn a_disk_has_one_turn_and_many_readers() {
        let [disk, other]: [Disk; 2] = serde_json::from_str(r#"["7:0", "7:1"]"#).unwrap();
        let [mut first, mut second] = jobs(["0", "0"]);
        assert!(first.take_turn(&disk) && first.take_turn(&disk));
        assert!(!second.take_turn(&disk) && second.take_turn(&other));
        first.keep_turns(|_| false);
        assert!(second.take_turn(&disk));
        assert!(!first.share_disk(&disk, true) && second.share_disk(&disk, true));
        first.stop_reading();
        assert!(!second.share_disk(&disk, true));
    }

    #[test]
    fn sensors_run_out_and_come_back() {
        let mut all = jobs(["0"; 5]);
        assert_eq!(all.each_mut().map(Neighbours::take_sensor), [true, true, true, true, false]);
        assert!(all[0].sensor_is_wanted().is_some());
        all[0].leave_sensor();
        assert!(all[1].sensor_is_wanted().is_none() && all[4].take_sensor());
    }
}
