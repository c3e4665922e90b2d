//! Recordings written by the tests themselves, so that the right answer is known.

use std::fs;

use tempfile::TempDir;
use trimtab_mpi::call::Call;
use trimtab_mpi::format::{self, Codec, Ending, Envelope, Record, word};

use super::{Alignment, Recording, Stop, read};
use crate::Link;

/// A rank's file in the making.
struct File {
    header: [u64; format::HEADER_WORDS],
    records: Vec<u8>,
    codec: Codec,
    receives: u64,
}

impl File {
    fn new(rank: u64, size: u64) -> File {
        let mut header = [0; format::HEADER_WORDS];
        header[..4].copy_from_slice(&[format::MAGIC, format::VERSION, rank, size]);
        header[word::ENDING] = Ending::Finalized as u64;
        header[word::WALL_TIME] = 1 << 60;
        header[word::REFERENCE] = 1;
        let mut file = File { header, records: Vec::new(), codec: Codec::default(), receives: 0 };
        file.put(Record::Communicator(0)).put(Record::Communicator(77));
        file
    }

    fn put(&mut self, record: Record) -> &mut File {
        self.codec.encode(record, &mut self.records);
        self
    }

    fn call(&mut self, call: Call, start_ns: u64, end_ns: u64) -> &mut File {
        self.put(Record::Call { call, start_ns, end_ns })
    }

    fn send(&mut self, at_ns: u64, envelope: Envelope, bytes: u64) -> &mut File {
        self.call(Call::Send, at_ns, at_ns + 1).put(Record::Sent { envelope, bytes })
    }

    fn complete(&mut self, at_ns: u64, envelope: Envelope, order: u64, bytes: u64) -> &mut File {
        self.call(Call::Wait, at_ns - 1, at_ns).put(Record::Received { envelope, order, bytes: Some(bytes) })
    }

    fn receive(&mut self, at_ns: u64, envelope: Envelope, bytes: u64) -> &mut File {
        self.receives += 1;
        self.complete(at_ns, envelope, self.receives, bytes)
    }

    fn bytes(&self) -> Vec<u8> {
        let mut header = self.header;
        header[word::LENGTH] = self.records.len() as u64;
        header.iter().flat_map(|word| word.to_le_bytes()).chain(self.records.iter().copied()).collect()
    }
}

fn world(peer: u32) -> Envelope {
    Envelope { comm: 0, peer, tag: 0 }
}

fn read_bytes(files: impl IntoIterator<Item = Vec<u8>>) -> Result<Recording, crate::Error> {
    let folder = TempDir::new().unwrap();
    for (rank, bytes) in files.into_iter().enumerate() {
        fs::write(folder.path().join(format!("rank-{rank}.mpitrace")), bytes).unwrap();
    }
    read(folder.path())
}

fn recording(files: &[File]) -> Recording {
    read_bytes(files.iter().map(File::bytes)).unwrap()
}

fn links(recording: &Recording) -> impl Iterator<Item = &Link> {
    recording.trace.links().iter().flat_map(|track| &track.items)
}

fn arrows_ns(recording: &Recording) -> Vec<[i64; 2]> {
    links(recording).map(|link| [link.start, link.end].map(|time| (time.0 * 1e9).round() as i64)).collect()
}

fn pair() -> [File; 2] {
    [File::new(0, 2), File::new(1, 2)]
}

#[test]
fn receives_match_in_posting_order_within_a_communicator_and_tag() {
    let [mut a, mut b] = pair();
    a.send(0, world(1), 8).send(10, world(1), 8);
    a.send(20, Envelope { tag: 5, ..world(1) }, 8).send(30, Envelope { comm: 1, ..world(1) }, 8);
    b.complete(100, Envelope { comm: 1, ..world(0) }, 1, 8).complete(
        110,
        Envelope { tag: 5, ..world(0) },
        2,
        8,
    );
    b.complete(120, world(0), 4, 8).complete(130, world(0), 3, 8);
    assert_eq!(arrows_ns(&recording(&[a, b])), [[0, 130], [10, 120], [20, 110], [30, 100]]);
}

#[test]
fn an_abandoned_receive_takes_its_message_and_unequal_sizes_get_no_arrow() {
    let [mut a, mut b] = pair();
    a.send(0, world(1), 8).send(10, world(1), 8).send(20, world(1), 8);
    b.call(Call::Request_free, 1, 2).put(Record::Abandoned { envelope: world(0), order: 1 });
    b.complete(100, world(0), 2, 8).complete(110, world(0), 3, 9);
    let recording = recording(&[a, b]);
    assert_eq!(arrows_ns(&recording), [[10, 100]]);
    assert_eq!((recording.jobs[0].unmatched_sends, recording.jobs[0].unmatched_receives), (2, 1));
}

#[test]
fn offset_and_drift_are_removed() {
    let [mut a, mut b] = pair();
    let local = |true_ns: u64| 1_000_400_000_000 + true_ns + true_ns / 10_000;
    for (position, at_ns) in [(word::FIRST_TRIP, 1_000_000), (word::LAST_TRIP, 10_001_000_000)] {
        b.header[position..][..3].copy_from_slice(&[local(at_ns) - 200, at_ns, local(at_ns) + 200]);
    }
    a.send(0, world(1), 8).send(5_000_000_000, world(1), 8);
    b.receive(local(10_000), world(0), 8).receive(local(5_000_010_000), world(0), 8);
    let recording = recording(&[a, b]);
    assert_eq!(arrows_ns(&recording), [[0, 10_000], [5_000_000_000, 5_000_010_000]]);
    let rank = &recording.jobs[0].ranks[1];
    assert_eq!((rank.alignment, rank.error_bound_s), (Alignment::StartAndEnd, Some(201e-9)));
    assert!((rank.drift_ppm.unwrap() - 100.0).abs() < 1e-6);
}

#[test]
fn wrong_clocks_leave_no_backward_arrow_and_lose_no_message() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut files: Vec<File> = (0..5).map(|rank| File::new(rank, 5)).collect();
        let errors: Vec<u64> = (0..5).map(|_| random.u64(..3000)).collect();
        for step in 1..=200 {
            let (from, to) = (random.usize(..5), random.usize(..5));
            files[from].send(step * 100 + errors[from], world(to as u32), step);
            files[to].receive(step * 100 + 50 + errors[to], world(from as u32), step);
        }
        let recording = recording(&files);
        assert!(recording.jobs[0].moved_receives > 0);
        assert_eq!(links(&recording).filter(|link| link.start <= link.end).count(), 200, "seed {seed}");
        for track in recording.trace.states() {
            assert!(track.items.windows(2).all(|pair| pair[0].end <= pair[1].start), "seed {seed}");
        }
    }
}

#[test]
fn a_message_that_would_cause_itself_is_reported_unmatched() {
    let [mut a, mut b] = pair();
    a.receive(10, world(1), 8).send(20, world(1), 8);
    b.receive(10, world(0), 8).send(20, world(0), 8);
    let recording = recording(&[a, b]);
    assert!(links(&recording).all(|link| link.start <= link.end));
    assert_eq!((recording.jobs[0].matched_messages, recording.jobs[0].unmatched_sends), (1, 1));
}

fn sample() -> [Vec<u8>; 2] {
    let [mut a, mut b] = pair();
    b.header[word::FIRST_TRIP..][..6].copy_from_slice(&[1, 2, 3, 9000, 9001, 9002]);
    for step in 1..6 {
        a.put(Record::Thread(step as u32 % 2)).send(step * 1000, world(1), step << 20);
        b.receive(step * 1000 + 500, world(0), step << 20).put(Record::Collective { comm: 1, bytes: None });
    }
    [a.bytes(), b.bytes()]
}

#[test]
fn a_file_cut_anywhere_after_its_header_loads_with_a_warning() {
    let [a, b] = sample();
    for length in format::HEADER_BYTES..b.len() {
        let recording = read_bytes([a.clone(), b[..length].to_vec()]).unwrap();
        assert_eq!(recording.jobs[0].ranks[1].stop, Stop::FileCut);
        assert!(recording.trace.warnings().contains(&"rank 1: the file is cut short".to_owned()));
    }
}

#[test]
fn a_file_without_a_header_is_left_out_by_name() {
    let [a, b] = sample();
    for blank in [Vec::new(), b[..100].to_vec(), vec![0; 4096]] {
        let recording = read_bytes([a.clone(), blank.clone()]).unwrap();
        assert_eq!(recording.trace.states().len(), 2, "both threads of rank 0");
        assert!(recording.trace.warnings()[0].contains("rank-1.mpitrace: it has no header"));
        assert!(read_bytes([blank]).unwrap_err().to_string().contains("rank-0.mpitrace: it has no header"));
    }
}

#[test]
fn gzipped_files_load_whole_or_cut() {
    let ([a, b], folder) = (sample(), TempDir::new().unwrap());
    let whole = arrows_ns(&read_bytes(sample()).unwrap());
    fs::write(folder.path().join("rank-0.mpitrace"), a).unwrap();
    let mut packed = Vec::new();
    crate::export::gzip(&mut packed, |out| out.write_all(&b)).unwrap();
    for length in 0..=packed.len() {
        fs::write(folder.path().join("rank-1.mpitrace.gz"), &packed[..length]).unwrap();
        let recording = read(folder.path()).unwrap();
        assert_eq!(arrows_ns(&recording) == whole, recording.trace.warnings().is_empty(), "{length}");
        assert!(length < packed.len() || recording.trace.warnings().is_empty());
    }
}

#[test]
fn a_later_version_is_refused_by_name() {
    let [a, mut b] = sample();
    b[word::VERSION * 8] = 2;
    let error = read_bytes([a, b]).unwrap_err().to_string();
    assert!(error.contains("rank-1.mpitrace: its format has version 2"), "{error}");
}

#[test]
fn damage_is_refused_by_name_or_loads_without_a_backward_arrow() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1500 {
        let mut files = sample();
        for _ in 0..random.usize(1..6) {
            let file = &mut files[random.usize(..2)];
            let at = if random.bool() {
                random.usize(16..128)
            } else {
                random.usize(format::HEADER_BYTES..file.len())
            };
            file[at] = if random.bool() { random.u8(..) } else { 0x3f };
        }
        match read_bytes(files) {
            Ok(recording) => assert!(links(&recording).all(|link| link.start <= link.end)),
            Err(error) => assert!(error.to_string().contains(".mpitrace: damaged at byte"), "{error}"),
        }
    }
}
