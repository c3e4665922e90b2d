use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::Duration;

use crate::call::Call;
use crate::format::{Codec, Envelope, Record, waiting};
use crate::settings::{Mode, Settings};
use crate::tally::Tally;
use crate::waiting::{Monitor, Waits};

fn encoded(records: &[Record]) -> Vec<u8> {
    let (mut codec, mut bytes) = (Codec::default(), Vec::new());
    records.iter().for_each(|&record| codec.encode(record, &mut bytes));
    bytes
}

#[test]
fn version_1_keeps_its_bytes_and_its_codes() {
    let envelope = Envelope { comm: 1, peer: 2, tag: 3 };
    let records = [
        Record::Call { call: Call::Recv, start_ns: 64, end_ns: 69 },
        Record::Received { envelope, order: 1, bytes: Some(8) },
        Record::Call { call: Call::Send, start_ns: 68, end_ns: 70 },
        Record::Sent { envelope, bytes: 8 },
    ];
    assert_eq!(encoded(&records), [18, 0x80, 1, 5, 3, 1, 2, 3, 2, 9, 16, 1, 2, 2, 1, 2, 3, 8]);
    assert_eq!(Call::File_write_ordered_end.code(), 179, "new calls go at the end of the table");
}

#[test]
fn any_records_survive_a_round_trip() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut number = || random.u64(..) >> random.u32(1..64);
    let mut records = Vec::new();
    for &call in Call::ALL {
        let envelope = Envelope { comm: number() as u32, peer: number() as u32, tag: number() as u32 };
        let (start_ns, bytes) = (number(), Some(number()).filter(|bytes| bytes % 3 > 0));
        records.extend([
            Record::Thread(number() as u32),
            Record::Communicator(!number()),
            Record::Call { call, start_ns, end_ns: start_ns + number() },
            Record::Sent { envelope, bytes: number() },
            Record::Received { envelope, order: number(), bytes },
            Record::Abandoned { envelope, order: number() },
            Record::Collective { comm: envelope.comm, bytes },
        ]);
    }
    let (bytes, mut codec) = (encoded(&records), Codec::default());
    let mut rest = &bytes[..];
    assert_eq!(std::iter::from_fn(|| codec.decode(&mut rest)).collect::<Vec<_>>(), records);
}

#[test]
fn settings_survive_the_environment() {
    for mode in [Mode::Waiting, Mode::Trace { max_bytes: None }, Mode::Trace { max_bytes: Some(4096) }] {
        let settings = Settings { mode, folder: "/a b/trace-1".into() };
        assert_eq!(Settings::decode(&settings.encode()), Some(settings));
    }
    assert_eq!(Settings::decode("trace-x:/a".as_ref()), None);
}

#[test]
fn a_wait_in_progress_grows_with_the_clock() {
    assert_eq!(waiting::waited_ns(waiting::pack(70, None), 5000), 70);
    assert_eq!(waiting::waited_ns(waiting::pack(70, Some(4000)), 5000), 1070);
}

#[test]
fn the_loop_around_polls_is_waiting_and_other_gaps_are_work() {
    let waited_ns = |calls: [Call; 2], period_ns: u64| {
        let mut tally = Tally::default();
        for (step, call) in (0..10).zip(calls.iter().cycle()) {
            tally.enter(step * period_ns);
            tally.leave(step * period_ns + 50, call.role().is_poll());
        }
        waiting::waited_ns(tally.word(), 1 << 40)
    };
    assert_eq!(waited_ns([Call::Test, Call::Iprobe], 500), 4550);
    assert_eq!(waited_ns([Call::Test, Call::Iprobe], 5000), 500);
    assert_eq!(waited_ns([Call::Send, Call::Recv], 500), 500);
}

#[test]
fn dead_ranks_stop_counting_and_other_files_are_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(format!("{name}{}", waiting::SUFFIX));
    let publish = |name, word: u64| {
        fs::write(path(name), [waiting::MAGIC, word].map(u64::to_le_bytes).concat()).unwrap()
    };
    publish("alive", waiting::pack(5, None));
    publish("ended", waiting::pack(20, None));
    publish("killed while waiting", waiting::pack(0, Some(1)));
    fs::write(path("junk"), [7; 16]).unwrap();
    symlink(path("ended"), path("link")).unwrap();
    let lock = File::open(path("alive")).unwrap();
    lock.lock().unwrap();
    let waits = Monitor::new(folder.path()).sample().unwrap();
    assert_eq!(waits, Waits { ranks: 1, waiting_now: 0, waited: Duration::from_nanos(25) });
}
