//! Measures message costs between tasks 0 and 1. Tasks 2 and 3, if there are any, supply the competing flow.
//!
//! Task 0 leads: it sends its partner an order, waits until the partner is ready, and times the exchange.
//! Sizes come in a new random order each round, so that a slow spell is not mistaken for a regime.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::SMALL_BYTES;
use super::read::{Row, STAMP, VERSION};
use super::stats::median;
use crate::op::{Tag, Task};
use crate::transport::{Buffer, Error, Transport};

const TAG: Tag = 0;
const SIZES_PER_OCTAVE: f64 = 4.0;
/// An experiment moves about this much at each size, within its limits on the number of messages.
const BYTES_PER_VISIT: u64 = 128 << 10;
const PING_BYTES: u64 = 8;
const BURST_BYTES: u64 = 32;
const BURST_MESSAGES: u64 = 64;
const BURSTS: usize = 16;
const MOST_PINGS: f64 = 100.0;
/// On a fast network more visits to a size only make the file larger.
const MOST_VISITS: usize = 100;
/// Small messages are quick to measure and scatter the most, so a round visits their sizes this often.
const SMALL_VISITS_PER_ROUND: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub max_bytes: u64,
    /// The rounds stop after this long, but every size is measured once.
    pub duration: Duration,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    row: Row,
    bytes: u64,
    start_s: f64,
    duration_s: f64,
}

/// What a partner is to do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Order {
    /// Return each message.
    Echo {
        bytes: u64,
        count: u64,
    },
    /// Answer each train of messages with a ping.
    Absorb {
        bytes: u64,
        count: u64,
        trains: u64,
    },
    /// Answer each ping with a message.
    Supply {
        bytes: u64,
        count: u64,
    },
    /// Send large messages to task 3 for a time, and then answer.
    Flood {
        row: Row,
        seconds: f64,
    },
    Stop,
}

/// An order travels as JSON, padded with spaces.
const ORDER_BYTES: usize = 96;

struct Bench<'a> {
    transport: &'a mut dyn Transport,
    data: Vec<u8>,
    max_bytes: u64,
    began: Instant,
    measurements: Vec<Measurement>,
}

/// One task's part. All tasks call it with the same settings.
pub fn measure(transport: &mut dyn Transport, settings: Settings) -> Result<Vec<Measurement>, Error> {
    if transport.tasks() < 2 {
        return Err(Error::Placement("calibration needs at least 2 tasks".into()));
    }
    let data = vec![1; settings.max_bytes.max(BURST_BYTES) as usize];
    let (task, began) = (transport.task(), Instant::now());
    let mut bench = Bench { transport, data, max_bytes: settings.max_bytes, began, measurements: Vec::new() };
    match task {
        0 => bench.lead(settings.duration)?,
        1 => bench.follow(0)?,
        2 if bench.has_second_pair() => bench.follow(0).and_then(|()| bench.order(3, Order::Stop))?,
        3 => bench.follow(2)?,
        _ => {}
    }
    Ok(bench.measurements)
}

/// Writes the file that [`read`](super::read) takes.
pub fn write(measurements: &[Measurement], out: &mut dyn Write) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    writeln!(out, "{STAMP}{VERSION}\n# op,bytes,start_s,duration_s")?;
    for Measurement { row, bytes, start_s, duration_s } in measurements {
        writeln!(out, "{},{bytes},{start_s:.6},{duration_s:.6e}", row.name())?;
    }
    out.flush()
}

fn sizes(max_bytes: u64) -> Vec<u64> {
    let steps = (0..).map(|step| (max_bytes as f64 / (f64::from(step) / SIZES_PER_OCTAVE).exp2()) as u64);
    let mut sizes: Vec<u64> = steps.take_while(|&bytes| bytes > 0).collect();
    sizes.dedup();
    sizes
}

/// Keeps the first of each slot of time. Otherwise a moment's lull in a flow, which lets many quick pings through,
/// would outvote all the slow ones.
pub(super) fn thin_out<T>(pings: &mut Vec<T>, slot_s: f64, start_s: impl Fn(&T) -> f64) {
    pings.dedup_by_key(|ping| (start_s(ping) / slot_s) as u64);
}

/// Sleeping would cool the caches, so short pauses only yield.
fn pause(seconds: f64) {
    let (began, length) = (Instant::now(), Duration::from_secs_f64(seconds));
    while began.elapsed() < length {
        if seconds > 1e-3 { std::thread::sleep(length) } else { std::thread::yield_now() }
    }
}

impl Bench<'_> {
    fn has_second_pair(&self) -> bool {
        self.transport.tasks() >= 4
    }

    fn now_s(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    fn send(&mut self, to: Task, bytes: u64) -> Result<(), Error> {
        self.transport.send(to, TAG, &self.data[..bytes as usize])
    }

    fn recv(&mut self, from: Task, bytes: u64) -> Result<(), Error> {
        self.transport.recv(from, TAG, &mut self.data[..bytes as usize])
    }

    fn timed(
        &mut self,
        row: Row,
        bytes: u64,
        call: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<Measurement, Error> {
        let start_s = self.now_s();
        call(self)?;
        Ok(Measurement { row, bytes, start_s, duration_s: self.now_s() - start_s })
    }

    fn order(&mut self, to: Task, order: Order) -> Result<(), Error> {
        let mut text = [b' '; ORDER_BYTES];
        serde_json::to_writer(&mut text[..], &order).map_err(|error| Error::Failed(error.to_string()))?;
        self.transport.send(to, TAG, &text)?;
        self.recv(to, PING_BYTES)
    }

    fn follow(&mut self, leader: Task) -> Result<(), Error> {
        loop {
            let mut text = [0; ORDER_BYTES];
            self.transport.recv(leader, TAG, &mut text)?;
            let order = serde_json::from_slice(&text).map_err(|error| Error::Failed(error.to_string()))?;
            self.send(leader, PING_BYTES)?;
            let (asked, count, answer, times) = match order {
                Order::Echo { bytes, count } => (bytes, 1, bytes, count),
                Order::Absorb { bytes, count, trains } => (bytes, count, PING_BYTES, trains),
                Order::Supply { bytes, count } => (PING_BYTES, 1, bytes, count),
                Order::Flood { row, seconds } => {
                    self.flood(row, seconds)?;
                    (0, 0, PING_BYTES, 1)
                }
                Order::Stop => return Ok(()),
            };
            for _ in 0..times {
                (0..count).try_for_each(|_| self.recv(leader, asked))?;
                self.send(leader, answer)?;
            }
        }
    }

    fn lead(&mut self, duration: Duration) -> Result<(), Error> {
        let (sizes, mut random) = (sizes(self.max_bytes), fastrand::Rng::new());
        let per_round = |place: usize| if sizes[place] <= SMALL_BYTES { SMALL_VISITS_PER_ROUND } else { 1 };
        let mut round: Vec<usize> =
            (0..sizes.len()).flat_map(|place| vec![place; per_round(place)]).collect();
        let mut visits = vec![0; sizes.len()];
        // The first pass opens the connection and grows its window, and is thrown away.
        self.ping_pongs(self.max_bytes, 1)?;
        let longest_trip_s = self.ping_pongs(self.max_bytes, 1)?;
        let ping_s = self.ping_pongs(PING_BYTES, 50)?;
        self.measurements.clear();
        for _ in 0..MOST_VISITS {
            random.shuffle(&mut round);
            for &place in &round {
                if visits[place] == 0 || visits[place] < MOST_VISITS && self.began.elapsed() < duration {
                    visits[place] += 1;
                    self.visit(sizes[place], ping_s)?;
                }
            }
        }
        (0..BURSTS).try_for_each(|_| self.burst())?;
        if self.has_second_pair() {
            self.disturbance((4.0 * longest_trip_s).max(0.2))?;
            self.order(2, Order::Stop)?;
        }
        self.order(1, Order::Stop)
    }

    fn visit(&mut self, bytes: u64, ping_s: f64) -> Result<(), Error> {
        let count = (BYTES_PER_VISIT / bytes).clamp(1, 4);
        let trip_s = self.ping_pongs(bytes, count)?;
        self.isends(bytes, count)?;
        self.receives(bytes, count, trip_s)?;
        self.train(bytes, (trip_s + ping_s) / 2.0)
    }

    /// Returns the median round trip. One more goes first, to warm up.
    fn ping_pongs(&mut self, bytes: u64, count: u64) -> Result<f64, Error> {
        self.order(1, Order::Echo { bytes, count: count + 1 })?;
        let mut halves = Vec::with_capacity(2 * count as usize + 2);
        for _ in 0..=count {
            halves.push(self.timed(Row::Send, bytes, |bench| bench.send(1, bytes))?);
            halves.push(self.timed(Row::Recv, bytes, |bench| bench.recv(1, bytes))?);
        }
        self.measurements.extend(&halves[2..]);
        Ok(median(halves[2..].chunks(2).map(|trip| trip[0].duration_s + trip[1].duration_s)).unwrap_or(0.0))
    }

    fn isends(&mut self, bytes: u64, count: u64) -> Result<(), Error> {
        let mut buffers = vec![Buffer::from(self.data[..bytes as usize].to_vec())];
        self.order(1, Order::Absorb { bytes, count: 1, trains: count })?;
        for _ in 0..count {
            let buffer = buffers.pop().unwrap_or_default();
            let isend = self.timed(Row::Isend, bytes, |bench| bench.transport.isend(1, TAG, buffer))?;
            self.measurements.push(isend);
            self.transport.wait_all(&mut buffers)?;
            self.recv(1, PING_BYTES)?;
        }
        Ok(())
    }

    fn receives(&mut self, bytes: u64, count: u64, trip_s: f64) -> Result<(), Error> {
        self.order(1, Order::Supply { bytes, count })?;
        for _ in 0..count {
            self.send(1, PING_BYTES)?;
            pause(1.5 * trip_s);
            let receive = self.timed(Row::Recv, bytes, |bench| bench.recv(1, bytes))?;
            self.measurements.push(receive);
        }
        Ok(())
    }

    /// `single_s` is what the first message and the answer take; the rest of the time is the other messages'.
    fn train(&mut self, bytes: u64, single_s: f64) -> Result<(), Error> {
        let count = (BYTES_PER_VISIT / bytes).clamp(4, 128);
        // A short train is sent twice, so that the second meets the link in its steady state.
        let trains = if bytes * count <= BYTES_PER_VISIT / 2 { 2 } else { 1 };
        self.order(1, Order::Absorb { bytes, count, trains })?;
        for left in (0..trains).rev() {
            let whole = self.timed(Row::Stream, bytes, |bench| bench.send_train(1, bytes, count))?;
            let duration_s = (whole.duration_s - single_s).max(whole.duration_s / 4.0) / (count - 1) as f64;
            self.measurements.extend((left == 0).then_some(Measurement { duration_s, ..whole }));
        }
        Ok(())
    }

    fn send_train(&mut self, to: Task, bytes: u64, count: u64) -> Result<(), Error> {
        (0..count).try_for_each(|_| self.send(to, bytes))?;
        self.recv(to, PING_BYTES)
    }

    fn burst(&mut self) -> Result<(), Error> {
        self.order(1, Order::Absorb { bytes: BURST_BYTES, count: BURST_MESSAGES, trains: 1 })?;
        for place in 0..BURST_MESSAGES {
            let row = if place == 0 { Row::BurstFirst } else { Row::BurstNext };
            let send = self.timed(row, BURST_BYTES, |bench| bench.send(1, BURST_BYTES))?;
            self.measurements.push(send);
        }
        self.recv(1, PING_BYTES)
    }

    /// Pings alone, the flow alone, and then both, each for `seconds`.
    fn disturbance(&mut self, seconds: f64) -> Result<(), Error> {
        self.pings(Row::PingAlone, seconds)?;
        self.order(2, Order::Flood { row: Row::FlowAlone, seconds })?;
        self.recv(2, PING_BYTES)?;
        self.order(2, Order::Flood { row: Row::FlowLoaded, seconds })?;
        self.pings(Row::PingLoaded, seconds)?;
        self.recv(2, PING_BYTES)
    }

    fn pings(&mut self, row: Row, seconds: f64) -> Result<(), Error> {
        let (end_s, mut pings) = (self.now_s() + seconds, Vec::new());
        while self.now_s() < end_s {
            self.order(1, Order::Echo { bytes: PING_BYTES, count: 4 })?;
            for _ in 0..4 {
                pings.push(self.timed(row, PING_BYTES, |bench| bench.send_train(1, PING_BYTES, 1))?);
            }
        }
        pings.retain(|ping| ping.start_s < end_s);
        thin_out(&mut pings, seconds / MOST_PINGS, |ping| ping.start_s);
        self.measurements.extend(pings);
        Ok(())
    }

    fn flood(&mut self, row: Row, seconds: f64) -> Result<(), Error> {
        let (end_s, bytes) = (self.now_s() + seconds, self.max_bytes);
        while self.now_s() < end_s {
            self.order(3, Order::Absorb { bytes, count: 1, trains: 1 })?;
            let flow = self.timed(row, bytes, |bench| bench.send_train(3, bytes, 1))?;
            self.measurements.push(flow);
        }
        Ok(())
    }
}
