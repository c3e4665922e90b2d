//! Carries out one task's steps.

use std::collections::btree_map::Entry;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::aggregate::Column;
use super::buffers::{Buffers, Slot};
use super::counters::{Counters, Stored, Tally, now_ns};
use super::log::{self, Log};
use super::memory;
use super::rally::Rally;
use super::trace::Recording;
use super::watchdog::Progress;
use crate::language::Job;
use crate::language::ast::{Aggregate, CounterChange, LogItem, Piece, Touching};
use crate::language::eval::{Evaluator, Scope};
use crate::language::schedule::Schedule;
use crate::language::schedule::step::{Direction, Payload, Reduction, Step, StepKind, Transfer};
use crate::language::source::{Fault, Span};
use crate::op::Task;
use crate::transport::{Buffer, Error, Transport, collective};

/// The most steps that are worked out at a time, counting each loop's body once.
const WINDOW_STEPS: usize = 1 << 18;
const MAX_STORED_COUNTERS: usize = 1 << 20;
const MAX_LOGGED_VALUES: usize = 1 << 25;

/// Why a task stops.
enum Stop {
    Program(Fault),
    Transport(Box<(Span, Error)>),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Stop::Program(fault)
    }
}

#[inline]
fn at<T>(span: Span, outcome: Result<T, Error>) -> Result<T, Stop> {
    outcome.map_err(|error| Stop::Transport(Box::new((span, error))))
}

pub struct Runner<'a> {
    job: &'a Job,
    transport: &'a mut dyn Transport,
    log: &'a Log,
    comments: &'a [(String, String)],
    progress: &'a Progress,
    recording: Option<Recording>,
    evaluator: Evaluator,
    counters: Counters,
    stored: Vec<Stored>,
    /// The counters from before each warm-up under way.
    warmups: Vec<Stored>,
    buffers: Buffers,
    /// The pending operations, and what is to be done with each one's data.
    posted: Vec<(Slot, Touching)>,
    /// The pending receives, which count only once they are awaited.
    expected: Tally,
    completed: Vec<Buffer>,
    /// Where each statement that touches memory stopped.
    sweep_positions: HashMap<u32, usize>,
}

fn weight(step: &Step) -> usize {
    match &step.kind {
        StepKind::Repeat(_, body) | StepKind::Timed { body, .. } => {
            1 + body.iter().map(weight).sum::<usize>()
        }
        StepKind::Log(_, scope) | StepKind::Output(_, scope) => 1 + scope.variables.len() / 8,
        _ => 1,
    }
}

#[inline]
fn before_sending(touching: Touching, buffer: &mut Buffer) {
    match touching {
        Touching::None => {}
        Touching::Touch => memory::touch(buffer),
        Touching::Verify => memory::fill(buffer),
    }
}

impl<'a> Runner<'a> {
    pub fn new(
        job: &'a Job,
        transport: &'a mut dyn Transport,
        log: &'a Log,
        comments: &'a [(String, String)],
        progress: &'a Progress,
        recording: Option<Recording>,
    ) -> Self {
        let scope = Scope { tasks: job.tasks(), variables: Vec::new(), mapping: Default::default() };
        let evaluator =
            Evaluator::new(scope, !job.options.seed.unwrap_or(0) ^ u64::from(transport.task()) << 32);
        let (counters, stored, warmups, buffers, posted, completed, sweep_positions) = Default::default();
        Runner {
            job,
            transport,
            log,
            comments,
            progress,
            recording,
            evaluator,
            counters,
            stored,
            warmups,
            buffers,
            posted,
            expected: Tally::default(),
            completed,
            sweep_positions,
        }
    }

    pub fn run(mut self) -> Result<Option<Recording>, Error> {
        let (source, mut schedule) =
            (&self.job.program.source, Schedule::new(self.job, self.transport.task()));
        let explain = |stop| match stop {
            Stop::Program(fault) => Error::Failed(source.error(fault).to_string()),
            Stop::Transport(failure) => {
                Error::Failed(format!("{}:{}: {}", source.name, failure.0.line, failure.1))
            }
        };
        let (mut paused, mut last) = (None::<Stored>, Span::default());
        loop {
            let (mut window, mut room, mut error) = (Vec::new(), WINDOW_STEPS, None);
            while room > 0 {
                match schedule.next() {
                    Some(Ok(step)) => {
                        (room, last) = (room.saturating_sub(weight(&step)), step.span);
                        window.push(step);
                    }
                    Some(Err(failure)) => error = Some(failure),
                    None => break,
                }
            }
            self.buffers.prepare(&window, self.buffers.pending).map_err(|fault| explain(fault.into()))?;
            if paused.is_none() {
                // The program's clock starts when every task is ready.
                collective::barrier(self.transport, &self.job.everyone)?;
            }
            self.counters = paused.map_or_else(Counters::zero, Stored::restore);
            let outcome = self.steps(&window);
            // Tasks that share an error in the program see each other go, which is not the cause.
            match (outcome, error) {
                (Ok(()) | Err(Stop::Transport(_)), Some(error)) => {
                    return Err(Error::Failed(error.to_string()));
                }
                (Err(stop), _) => return Err(explain(stop)),
                (Ok(()), None) if room > 0 => break,
                (Ok(()), None) => paused = Some(self.counters.store()),
            }
            self.progress.begin(0);
        }
        self.progress.begin(0);
        self.log.end_table()?;
        self.finish(last).map_err(explain)?;
        Ok(self.recording)
    }

    /// Completes what the program never awaited, and stays until all tasks are done.
    fn finish(&mut self, span: Span) -> Result<(), Stop> {
        if !self.posted.is_empty() {
            self.progress.begin(Progress::PAST_THE_END);
            let start_ns = now_ns();
            self.wait(span)?;
            self.recording.iter_mut().for_each(|it| it.add(&Step { span, kind: StepKind::Wait }, start_ns));
        }
        self.progress.begin(0);
        at(span, collective::barrier(self.transport, &self.job.everyone))
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), Stop> {
        for step in steps {
            let start_ns = if self.recording.is_some() { now_ns() } else { 0 };
            match &step.kind {
                StepKind::Transfer(transfer) => self.transfer(transfer, step.span)?,
                _ => self.step(step)?,
            }
            if let Some(recording) = &mut self.recording {
                recording.add(step, start_ns);
            }
        }
        Ok(())
    }

    fn repeat(&mut self, count: u64, body: &[Step]) -> Result<(), Stop> {
        let Some(rally) = Rally::of(count, body, &mut self.buffers).filter(|_| self.recording.is_none())
        else {
            return (0..count).try_for_each(|_| self.steps(body));
        };
        match self.transport.mpi() {
            Some(world) => rally.play(world, self.progress, &mut self.counters),
            None => rally.play(self.transport, self.progress, &mut self.counters),
        }
        .map_err(|failure| Stop::Transport(Box::new(failure)))
    }

    #[inline]
    fn transfer(&mut self, transfer: &Transfer, span: Span) -> Result<(), Stop> {
        let &Transfer { direction, is_async, peer, payload: Payload { tag, touching, .. } } = transfer;
        self.progress.begin(span.line);
        let (mut buffer, slot) = self.buffers.take(&transfer.payload, transfer.only_reads(), span)?;
        let tally = Tally::of(&transfer.payload);
        if direction == Direction::Send {
            before_sending(touching, &mut buffer);
            self.counters.sent.add(tally);
        } else if is_async {
            self.expected.add(tally);
        } else {
            self.counters.received.add(tally);
        }
        if is_async {
            self.buffers.count_pending(span)?;
            self.posted.push((slot, if direction == Direction::Send { Touching::None } else { touching }));
        }
        match (direction, is_async) {
            (Direction::Send, true) => return at(span, self.transport.isend(peer, tag, buffer)),
            (Direction::Receive, true) => return at(span, self.transport.irecv(peer, tag, buffer)),
            (Direction::Send, false) => at(span, self.transport.send(peer, tag, &buffer))?,
            (Direction::Receive, false) => {
                at(span, self.transport.recv(peer, tag, &mut buffer))?;
                self.after_receiving(touching, &mut buffer);
            }
        }
        self.buffers.put_back(buffer, slot);
        Ok(())
    }

    #[inline]
    fn after_receiving(&mut self, touching: Touching, buffer: &mut Buffer) {
        match touching {
            Touching::None => {}
            Touching::Touch => memory::touch(buffer),
            Touching::Verify => self.counters.bit_errors += memory::bit_errors(buffer),
        }
    }

    fn step(&mut self, &Step { span, ref kind }: &Step) -> Result<(), Stop> {
        let waits = matches!(
            kind,
            StepKind::Wait | StepKind::Barrier(_) | StepKind::Multicast { .. } | StepKind::Reduce(_)
        );
        self.progress.begin(if waits { span.line } else { 0 });
        match kind {
            StepKind::Transfer(transfer) => self.transfer(transfer, span)?,
            StepKind::Wait => self.wait(span)?,
            StepKind::Barrier(group) => at(span, collective::barrier(self.transport, group))?,
            StepKind::Multicast { root, group, payload } => self.multicast(*root, group, payload, span)?,
            StepKind::Reduce(reduction) => self.reduce(reduction, span)?,
            StepKind::Compute(length) => {
                let start = Instant::now();
                while start.elapsed() < *length {}
            }
            StepKind::Sleep(length) => std::thread::sleep(*length),
            StepKind::Repeat(count, body) => self.repeat(*count, body)?,
            StepKind::Timed { length, body, .. } => self.timed(*length, body, span)?,
            StepKind::BeginWarmup => self.warmups.push(self.counters.store()),
            StepKind::EndWarmup => self.counters = self.warmups.pop().map_or(self.counters, Stored::restore),
            StepKind::Counters(change) => self.change_counters(*change, span)?,
            StepKind::Sweep(sweep) => {
                memory::sweep(
                    *sweep,
                    &mut self.buffers.region,
                    self.sweep_positions.entry(span.offset).or_default(),
                );
            }
            StepKind::TouchBuffers(which) => self.buffers.touch(*which),
            StepKind::Output(..) | StepKind::Log(..) | StepKind::Assert(..) | StepKind::ComputeAggregates
                if !self.warmups.is_empty() => {}
            StepKind::Output(pieces, scope) => {
                self.off_the_clock(Some(scope), |this| this.output(pieces, span))?
            }
            StepKind::Log(items, scope) => self.off_the_clock(Some(scope), |this| this.log(items))?,
            StepKind::Assert(message, condition, scope) => {
                self.off_the_clock(Some(scope), |this| Ok(this.evaluator.assert(message, condition)?))?;
            }
            StepKind::ComputeAggregates => self.off_the_clock(None, |this| {
                this.log.table().columns.values_mut().for_each(Column::compute);
                Ok(())
            })?,
            StepKind::EndTable => self.off_the_clock(None, |this| at(span, this.log.end_table()))?,
        }
        Ok(())
    }

    fn wait(&mut self, span: Span) -> Result<(), Stop> {
        let (mut completed, mut posted) =
            (std::mem::take(&mut self.completed), std::mem::take(&mut self.posted));
        at(span, self.transport.wait_all(&mut completed))?;
        self.counters.received.add(std::mem::take(&mut self.expected));
        for (mut buffer, (slot, touching)) in completed.drain(..).zip(posted.drain(..)) {
            self.after_receiving(touching, &mut buffer);
            self.buffers.put_back(buffer, slot);
        }
        (self.completed, self.posted, self.buffers.pending) = (completed, posted, 0);
        Ok(())
    }

    fn multicast(&mut self, root: Task, group: &[Task], payload: &Payload, span: Span) -> Result<(), Stop> {
        let (mut buffer, slot) = self.buffers.take(payload, false, span)?;
        let is_root = root == self.transport.task();
        if is_root {
            before_sending(payload.touching, &mut buffer);
        }
        at(span, collective::broadcast(self.transport, group, root, &mut buffer))?;
        if !is_root {
            self.after_receiving(payload.touching, &mut buffer);
        }
        self.buffers.put_back(buffer, slot);
        Ok(())
    }

    fn reduce(&mut self, reduction: &Reduction, span: Span) -> Result<(), Stop> {
        let (Reduction { senders, receivers, element, sent, received }, me) =
            (reduction, self.transport.task());
        let (mut data, data_slot) = self.buffers.take(sent, false, span)?;
        self.buffers.pending += 1;
        let (mut sum, sum_slot) = self.buffers.take(received, false, span)?;
        self.buffers.pending -= 1;
        if senders.binary_search(&me).is_ok() {
            before_sending(sent.touching, &mut data);
        }
        at(span, collective::reduce(self.transport, [senders, receivers], *element, &mut data, &mut sum))?;
        if receivers.binary_search(&me).is_ok() {
            self.after_receiving(received.touching, &mut sum);
        }
        self.buffers.put_back(data, data_slot);
        self.buffers.put_back(sum, sum_slot);
        Ok(())
    }

    /// Tasks must repeat equally often, so they compare clocks between batches that at most double the total.
    fn timed(&mut self, length: Duration, body: &[Step], span: Span) -> Result<(), Stop> {
        let (start, mut done, mut batch) = (Instant::now(), 0_u64, 1);
        loop {
            if !body.is_empty() {
                self.repeat(batch, body)?;
            }
            done = done.saturating_add(batch);
            self.progress.begin(0);
            let spent =
                collective::maximum(self.transport, &self.job.everyone, start.elapsed().as_nanos() as u64);
            let spent = Duration::from_nanos(at(span, spent)?);
            if spent >= length {
                return Ok(());
            }
            batch = ((done as f64 * (length - spent).div_duration_f64(spent)) as u64).clamp(1, done);
        }
    }

    fn change_counters(&mut self, change: CounterChange, span: Span) -> Result<(), Fault> {
        match change {
            CounterChange::Reset => self.counters = Counters::zero(),
            CounterChange::Store if self.stored.len() == MAX_STORED_COUNTERS => {
                let message = format!("the counters have been stored {MAX_STORED_COUNTERS} times");
                return Err(span.fault(message, "restore them as often as they are stored"));
            }
            CounterChange::Store => self.stored.push(self.counters.store()),
            CounterChange::Restore => {
                let unstored = || span.fault("there are no counters to restore", "store them first");
                self.counters = self.stored.pop().ok_or_else(unstored)?.restore();
            }
        }
        Ok(())
    }

    /// Does work that takes none of the program's time.
    fn off_the_clock(
        &mut self,
        scope: Option<&Scope>,
        work: impl FnOnce(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let stored = self.counters.store();
        self.evaluator.counters = stored.values();
        if let Some(scope) = scope {
            self.evaluator.scope.variables.clone_from(&scope.variables);
            self.evaluator.scope.mapping.clone_from(&scope.mapping);
        }
        let outcome = work(self);
        self.counters = stored.restore();
        outcome
    }

    fn text(&mut self, piece: &Piece) -> Result<String, Fault> {
        Ok(match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value(value) => log::number(self.evaluator.real(value)?),
            Piece::ValueOf(key) => match self.comments.iter().find(|(known, _)| known == key) {
                Some((_, value)) => value.clone(),
                None => std::env::var(key).unwrap_or_default(),
            },
        })
    }

    fn output(&mut self, pieces: &[Piece], span: Span) -> Result<(), Stop> {
        let line = pieces.iter().map(|piece| self.text(piece)).collect::<Result<String, _>>()? + "\n";
        let written = io::stdout().write_all(line.as_bytes());
        at(span, written.map_err(|cause| Error::Io { doing: "cannot print".into(), cause }))
    }

    fn log(&mut self, items: &[LogItem]) -> Result<(), Stop> {
        let (mut table, counters) = (self.log.table(), self.evaluator.counters);
        table.is_dirty = true;
        for item in items {
            // With fractions of a microsecond, every time would have a bin of its own.
            let is_histogram = matches!(item.aggregates[..], [Aggregate::Histogram]);
            self.evaluator.counters = if is_histogram { counters.map(f64::floor) } else { counters };
            let (value, span) = (self.evaluator.real(&item.value)?, item.value.span);
            for (index, aggregate) in (item.first_column..).zip(&item.aggregates) {
                let column = match table.columns.entry(index) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.column(item, aggregate)?),
                };
                column.add(value).map_err(|earlier| {
                    let message =
                        format!("`the` promises one value, but this was {earlier} and is now {value}");
                    span.fault(message, "drop `the`, or compute aggregates before the value changes")
                })?;
            }
        }
        if table.columns.values().map(Column::size).sum::<usize>() > MAX_LOGGED_VALUES {
            let message = format!("the log's table holds more than {MAX_LOGGED_VALUES} values");
            return Err(items[0]
                .value
                .span
                .fault(message, "log a mean, or compute aggregates more often")
                .into());
        }
        Ok(())
    }

    fn column(&mut self, item: &LogItem, aggregate: &Aggregate) -> Result<Column, Fault> {
        let rank = if let Aggregate::Percentile(rank) = aggregate { self.evaluator.real(rank)? } else { 0.0 };
        if !(0.0..=100.0).contains(&rank) {
            return Err(item
                .value
                .span
                .fault(format!("there is no percentile {rank}"), "they go from 0 to 100"));
        }
        Ok(Column::new(self.text(&item.heading)?, aggregate, rank))
    }
}
