//! Calibration between threads, whose channels check that both ends of every message agree.

use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::calibrate::{Settings, measure, thin_out, write};
use super::{Samples, fit, read};
use crate::op::{Tag, Task};
use crate::transport::{Buffer, Error, Transport};

struct Channels {
    task: Task,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    sent: Vec<Vec<u8>>,
}

impl Transport for Channels {
    fn task(&self) -> Task {
        self.task
    }

    fn tasks(&self) -> u32 {
        self.to.len() as u32
    }

    fn describe(&self) -> String {
        "channels".into()
    }

    fn send(&mut self, to: Task, _: Tag, data: &[u8]) -> Result<(), Error> {
        self.to[to as usize].send(data.to_vec()).map_err(|error| Error::Failed(error.to_string()))
    }

    fn recv(&mut self, from: Task, _: Tag, data: &mut [u8]) -> Result<(), Error> {
        data.copy_from_slice(&self.from[from as usize].recv().unwrap());
        Ok(())
    }

    fn isend(&mut self, to: Task, tag: Tag, data: Buffer) -> Result<(), Error> {
        self.send(to, tag, &data).map(|()| self.sent.push(data.to_vec()))
    }

    fn irecv(&mut self, _: Task, _: Tag, _: Buffer) -> Result<(), Error> {
        Err(Error::Failed("calibration posts no receives".into()))
    }

    fn wait_all(&mut self, done: &mut Vec<Buffer>) -> Result<(), Error> {
        done.extend(self.sent.drain(..).map(Buffer::from));
        Ok(())
    }
}

#[test]
fn a_lull_in_a_flow_does_not_hide_its_disturbance() {
    // Each ping's start and duration in microseconds: 200 quick ones, and then 60 that queue.
    let quick = (0..200).map(|place| (place * 50, 50));
    let mut pings: Vec<(u32, u32)> = quick.chain((1..=60).map(|place| (place * 10_000, 10_000))).collect();
    thin_out(&mut pings, 6000.0, |ping| ping.0.into());
    assert_eq!([50, 10_000].map(|length| pings.iter().filter(|ping| ping.1 == length).count()), [2, 59]);
}

#[test]
fn a_calibration_measures_every_operation_at_every_size() {
    let mut tasks: Vec<_> =
        (0..4).map(|task| Channels { task, to: vec![], from: vec![], sent: vec![] }).collect();
    for pair in 0..16 {
        let (sender, receiver) = channel();
        tasks[pair / 4].to.push(sender);
        tasks[pair % 4].from.push(receiver);
    }
    let settings = Settings { max_bytes: 1024, duration: Duration::ZERO };
    let start = |mut task: Channels| std::thread::spawn(move || measure(&mut task, settings).unwrap());
    let threads: Vec<_> = tasks.into_iter().map(start).collect();
    let measurements: Vec<_> = threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect();

    let (mut file, mut samples) = (Vec::new(), Samples::default());
    write(&measurements, &mut file).unwrap();
    read::rows(Path::new("calibration.csv"), &file[..], &mut samples).unwrap();
    let ranges: Vec<_> =
        fit(&samples).unwrap().quality.values().map(|it| (it.least_bytes, it.most_bytes)).collect();
    assert_eq!(ranges, [(1, 1024); 5]);
    assert_eq!(samples.bursts.iter().map(Vec::len).collect::<Vec<_>>(), [64; 16]);
}
