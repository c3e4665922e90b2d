//! Akypuera's traces: one `.rst` file for each rank, read into what `aky_converter` would make of them.

mod codes;
mod rastro;
mod sync;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;

use crate::warnings::{Warnings, quoted};
use crate::{
    Builder, ContainerId, Endpoint, Error, Extra, Field, Input, Name, Options, Precision, Seconds, Trace,
};
use rastro::{File, Record};

pub(crate) fn is_rank_file(name: &str) -> bool {
    name.ends_with(".rst") || name.ends_with(".rst.gz")
}

/// A folder's README.rst is not a rank.
fn is_in_set(name: &str) -> bool {
    name.starts_with("rastro") && is_rank_file(name)
}

pub(crate) fn recognises(input: &Input) -> bool {
    input.head.starts_with(&rastro::MAGIC)
        || input.holds(is_in_set)
        || (!input.is_folder() && is_rank_file(&input.path.to_string_lossy()))
}

pub(crate) fn load(input: Input) -> Result<Trace, Error> {
    let options = input.options.clone();
    if !input.is_folder() {
        return load_ranks([Ok(input)], &options);
    }
    let named = |path: &&PathBuf| path.file_name().and_then(|name| name.to_str()).is_some_and(is_in_set);
    load_ranks(input.entries.iter().filter(named).map(|path| Input::open(path)), &options)
}

pub(crate) fn load_ranks(
    inputs: impl IntoIterator<Item = Result<Input, Error>>,
    options: &Options,
) -> Result<Trace, Error> {
    let clocks = options.sync.as_deref().map(sync::read).transpose()?;
    let mut warnings = Warnings::default();
    let mut files: BTreeMap<u64, (PathBuf, File)> = BTreeMap::new();
    let mut empty = None;
    for input in inputs {
        let input = input?;
        let path = input.path.clone();
        // A rank that is killed before its first flush leaves an empty file.
        if input.head.is_empty() {
            warnings.add("empty files", || format!("{}: the file is empty and was left out", path.display()));
            empty = Some(path);
            continue;
        }
        let mut file = rastro::decode(input.into_reader()).map_err(|cause| Error::invalid(&path, cause))?;
        if let Some(byte) = file.cut_at {
            warnings
                .add("files cut off", || format!("{}: the file is cut off at byte {byte}", path.display()));
        }
        match clocks.as_ref().map(|clocks| clocks.get(&file.host)) {
            Some(Some(clock)) => {
                file.records.iter_mut().for_each(|record| record.nanos = clock.correct(record.nanos))
            }
            Some(None) => warnings.add("files without a clock", || {
                format!("{}: the sync file does not name its host, {}", path.display(), quoted(&file.host))
            }),
            None => {}
        }
        if let Some((other, _)) = files.get(&file.rank) {
            return Err(Error::invalid(&path, format!("rank {} is also in {}", file.rank, other.display())));
        }
        files.insert(file.rank, (path, file));
    }
    if let Some(path) = empty.filter(|_| files.is_empty()) {
        return Err(Error::invalid(&path, "the file is empty"));
    }

    let origin =
        files.values().flat_map(|(_, file)| &file.records).map(|record| record.nanos).min().unwrap_or(0);
    let precision = if clocks.is_some() { Precision::Full } else { options.precision };
    let mut conversion =
        Conversion::new(files.keys().copied().collect(), Timing { origin, precision }, warnings);
    for (path, file) in files.into_values() {
        conversion.add_rank(&path, &file);
    }
    Ok(conversion.finish())
}

#[derive(Clone, Copy)]
struct Timing {
    origin: i64,
    precision: Precision,
}

impl Timing {
    fn of(self, record: &Record) -> Seconds {
        match self.precision {
            Precision::Full => Seconds::from_nanos(record.nanos - self.origin),
            Precision::Legacy => {
                let coarse = Seconds::from_nanos(record.nanos) - Seconds::from_nanos(self.origin);
                Seconds::from_nanos((coarse.0 * 1e9).round() as i64)
            }
        }
    }
}

/// The pattern, the sender and the receiver. Akypuera records nothing else to match messages by.
type Channel = (&'static str, u64, u64);

struct Conversion {
    builder: Builder,
    root: ContainerId,
    ranks: Vec<u64>,
    timing: Timing,
    calls: HashMap<u16, Name>,
    sends: Vec<(Channel, Endpoint, Extra)>,
    receives: HashMap<Channel, VecDeque<Endpoint>>,
    warnings: Warnings,
}

impl Conversion {
    fn new(ranks: Vec<u64>, timing: Timing, warnings: Warnings) -> Self {
        let mut builder = Builder::new();
        builder.set_origin(UNIX_EPOCH + Duration::from_nanos(timing.origin.unsigned_abs()));
        let root = builder.container(ContainerId::ROOT, "ROOT", "root", Seconds(0.0));
        let calls = codes::calls().map(|(code, name)| (code, builder.name(&name))).collect();
        Conversion {
            builder,
            root,
            ranks,
            timing,
            calls,
            sends: Vec::new(),
            receives: HashMap::default(),
            warnings,
        }
    }

    fn add_rank(&mut self, path: &Path, file: &File) {
        let Some(first) = file.records.first() else { return };
        let container = self.builder.container(
            self.root,
            "PROCESS",
            &format!("rank{}", file.rank),
            self.timing.of(first),
        );
        let states = self.builder.states(container, "STATE");
        for record in &file.records {
            let time = self.timing.of(record);
            if let Some(&call) = self.calls.get(&record.code) {
                let sized = ["MPI_Send", "MPI_Isend", "MPI_Recv", "MPI_Irecv"]
                    .contains(&self.builder.so_far().text(call));
                let extra = self.extra([
                    ("MsgSize", record.ints[0].filter(|_| sized).map(u64::from)),
                    ("SendMark", record.long),
                ]);
                self.builder.push_state(states, time, call, extra);
            } else if self.calls.contains_key(&record.code.wrapping_sub(1)) {
                self.builder.pop_state(states, time);
                if record.code == codes::FINALIZE_EXIT {
                    self.builder.end_container(container, time);
                }
            } else if let Some((transfer, peer)) = codes::transfer(record.code).zip(record.ints[0]) {
                self.add_transfer(&transfer, file.rank, peer.into(), Endpoint { container, time }, record);
            } else if record.code != codes::INIT {
                self.warnings.add("unknown records", || {
                    format!(
                        "{}: a record of type {} is not Akypuera's and was left out",
                        path.display(),
                        record.code
                    )
                });
            }
        }
    }

    fn extra(&mut self, fields: [(&str, Option<u64>); 2]) -> Extra {
        self.builder
            .extra(fields.into_iter().filter_map(|(name, value)| Some((name, Field::Int(value? as i64)))))
    }

    fn add_transfer(
        &mut self,
        transfer: &codes::Transfer,
        rank: u64,
        peer: u64,
        at: Endpoint,
        record: &Record,
    ) {
        let fields = [("Size", record.ints[1].map(u64::from)), ("Mark", record.long)];
        let extra = if transfer.sends { self.extra(fields) } else { Extra::NONE };
        let peers = if transfer.with_all {
            &self.ranks[..self.ranks.partition_point(|&it| it < peer)]
        } else {
            &[peer][..]
        };
        for &peer in peers.iter().filter(|&&peer| !transfer.with_all || peer != rank) {
            if transfer.sends {
                self.sends.push(((transfer.pattern, rank, peer), at, extra));
            } else {
                self.receives.entry((transfer.pattern, peer, rank)).or_default().push_back(at);
            }
        }
    }

    fn finish(mut self) -> Trace {
        let links = self.builder.links(self.root, "LINK");
        self.sends.sort_by(|a, b| a.1.time.total_cmp(&b.1.time));
        let mut unmatched = Vec::new();
        for (number, (channel @ (pattern, sender, receiver), from, extra)) in
            self.sends.into_iter().enumerate()
        {
            let Some(to) = self.receives.get_mut(&channel).and_then(VecDeque::pop_front) else {
                unmatched.push((from.time, channel, "received"));
                continue;
            };
            if to.time < from.time {
                self.warnings.add("messages that arrive before they leave", || {
                    format!(
                        "a message from rank {sender} to rank {receiver} arrives before it leaves; see --sync"
                    )
                });
            }
            let value = self.builder.name(pattern);
            self.builder.keyed_link(
                links,
                [from, to],
                value,
                &format!("{sender}_{receiver}_{number}"),
                extra,
            );
        }
        for (channel, left) in self.receives {
            unmatched.extend(left.into_iter().map(|to| (to.time, channel, "sent")));
        }
        unmatched.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        for (Seconds(time), (_, sender, receiver), never) in unmatched {
            self.warnings.add("unmatched messages", || {
                format!("unmatched message at {time} s: one from rank {sender} to rank {receiver} was never {never}")
            });
        }
        self.warnings.hand_to(&mut self.builder);
        self.builder.finish()
    }
}
