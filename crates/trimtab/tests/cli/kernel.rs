//! The model in the kernel, and raw collection.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tempfile::TempDir;
use testkit::guest::{self, Guest, Kernel};
use testkit::{Need, Trial, c_program, run, trial};
use trimtab_host::journal::{Journal, Store};
use trimtab_host::scratch::{Cap, Limits, ScratchDisk, evict};
use trimtab_host::storage::raw::Collector;
use trimtab_host::storage::sentry::{Alarm, Post, Sentry, Sums, Work};
use trimtab_host::storage::{Counters, Engine, KiB, LocalStorage, Mounts, Storage, page_bytes};
use trimtab_host::{Process, Target};
use trimtab_learn::fixed::FixedModel;
use trimtab_learn::{Algorithm, Dataset, Model, Recipe, Scaler};
use trimtab_runtime::plan::Place;
use trimtab_runtime::recording::{FEATURES, Interval};
use trimtab_runtime::summary::Summary;
use trimtab_runtime::{parity, raw};

use super::trimtab;

const EBPF: &[Need] = &[Need::Root, Need::Device("/sys/kernel/btf/vmlinux")];
const LIVE: &[Need] =
    &[Need::Root, Need::Device("/sys/kernel/btf/vmlinux"), Need::Device("/dev/loop-control")];

pub fn trials() -> Vec<Trial> {
    vec![
        trial("kernel::inference_is_identical_to_rust", EBPF, || {
            assert_identical(parity::inference(100_000, 1))
        }),
        trial("kernel::sgd_is_identical_to_rust", EBPF, || assert_identical(parity::learning(100_000, 1))),
        trial("kernel::features_match_floating_point", EBPF, features_match),
        trial("kernel::bad_flags_are_refused_before_the_job", &[], bad_flags),
        trial("kernel::what_cannot_be_done_falls_back_with_its_cause", &[], falls_back),
        trial("kernel::the_tuner_sleeps_until_the_class_changes", LIVE, sleeps),
        trial("kernel::verified_values_teach_the_network", LIVE, learns),
        trial("kernel::raw_files_train_a_model_with_write_features", LIVE, raw_trains),
        trial("kernel::a_full_ring_counts_drops_and_blocks_nothing", LIVE, counts_drops),
        trial("kernel::forgotten_files_make_room_and_start_from_zero", LIVE, recycles_slots),
        trial("kernel::programs_run", EBPF, programs_run),
        trial("guest::the_model_runs_in_linux_6_1", guest::NEEDS, || in_guest(Kernel::V6_1)),
        trial("guest::the_model_runs_in_linux_6_12", guest::NEEDS, || in_guest(Kernel::V6_12)),
    ]
}

fn assert_identical(parity: trimtab_runtime::Result<parity::Parity>) {
    let parity = parity.unwrap();
    assert!(parity.differing == 0 && parity.classes.iter().all(|count| *count > 0), "{parity:?}");
}

fn in_guest(kernel: Kernel) {
    let suite = guest::quoted(&std::env::current_exe().unwrap().to_string_lossy());
    let ran = Guest::new(kernel).run(&format!("{suite} --exact kernel::programs_run")).succeeded();
    assert!(ran.stdout.contains("1 passed"), "{}", ran.stdout);
}

/// Every program passes this kernel's verifier and works. Short enough for an emulated guest.
fn programs_run() {
    assert_eq!(parity::inference(400, 3).unwrap().differing, 0);
    assert_eq!(parity::learning(400, 3).unwrap().differing, 0);
    let mut sentry = Sentry::new(Engine::new(&[0; 1024]).unwrap(), &[]).unwrap();
    let idle = Post { features: [0; 16], class: 0, work: Work::Jumps, per_s: 10..=20 };
    sentry.start(&[idle], Default::default(), Duration::from_millis(10)).unwrap();
    let waker = sentry.waker();
    let mut polled = [rustix::event::PollFd::new(&waker, rustix::event::PollFlags::IN)];
    rustix::event::poll(&mut polled, Some(&Duration::from_secs(60).try_into().unwrap())).unwrap();
    let shift = sentry.stop().unwrap();
    assert_eq!((shift.alarm, shift.ticks), (Some(Alarm::Rate), 3));
    Collector::new(Vec::new()).unwrap();
}

fn features_match() {
    let mut rng = Rng::with_seed(1);
    // The second feature's scale is small enough to need an exponent.
    let (columns, scaler) =
        ([9, 5, 0, 4], Scaler { means: vec![0.0; 4], deviations: vec![3.0, 0.003, 9.0, 9.0] });
    let fixed = FixedModel::untrained(&scaler, 4, 1).unwrap();
    let mut sentry = Sentry::new(Engine::new(fixed.words()).unwrap(), &columns).unwrap();
    for _ in 0..5000 {
        let mut any = || rng.u64(..1 << 24) >> rng.u32(..26);
        let (faults, reads) = (any(), any());
        let (forward, backward, fetched, distance_sum) = (any(), any(), any(), any() * any());
        let mut counters =
            Counters { faults, reads, forward, backward, fetched, distance_sum, ..Counters::default() };
        counters.jumps = any().min(counters.events()) / 40;
        let places = [(faults, rng.u64(..1024)), (reads, rng.u64(..1024))];
        counters.offset_sum = places.iter().map(|(count, place)| count * place).sum();
        counters.offset_squares = places.iter().map(|(count, place)| count * place * place).sum();
        let (mut interval, micros) = (Interval::default(), rng.u64(1000..10_000_000));
        interval.seconds = micros as f64 / 1e6;
        interval.add(&counters, true);
        let expected = interval.features(KiB(128), Some(255.0));
        let mut post = Post { features: [0; 16], class: 0, work: Work::Jumps, per_s: 0..=0 };
        (post.features[4], post.features[10]) = (7 << 16, 8 << 16);
        let sums =
            Sums { counters, covered: interval.covered, backward: backward.saturating_sub(forward), micros };
        let (found, class) = sentry.rehearse(&post, sums).unwrap();
        let found = found.map(|feature| feature as f64 / 65536.0);
        for (at, name) in FEATURES.iter().enumerate() {
            assert!(
                (found[at] - expected[at]).abs() < 3e-4,
                "{name}: {} for {} in {sums:?}",
                found[at],
                expected[at]
            );
        }
        assert_eq!(class as usize, fixed.predict(&fixed.encode(&columns.map(|column| found[column]))));
    }
}

struct Bed {
    folder: TempDir,
}

impl Bed {
    fn new() -> Bed {
        Bed { folder: tempfile::tempdir().unwrap() }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Saves a model that gives the first size for scans, and the second for random reads.
    fn model(&self, name: &str, algorithm: Algorithm, sizes: [&str; 2]) {
        let data = Dataset {
            features: vec!["jump_share".into()],
            classes: sizes.map(String::from).to_vec(),
            rows: (0..60).map(|row| vec![f64::from(row) / 200.0]).collect(),
            labels: (0..60).map(|row| usize::from(row >= 30)).collect(),
            groups: None,
        };
        Model::fit(&data, &Recipe::new(algorithm)).unwrap().save(self.file(name)).unwrap();
    }

    fn run(&self, only: &Path, flags: &str) -> Command {
        let _ = fs::remove_dir_all(self.file("out"));
        let mut command = trimtab();
        command
            .current_dir(self.folder.path())
            .env("TRIMTAB_RUN_DIR", self.file("run"))
            .env_remove("SUDO_UID");
        command.args(["run", "--out", "out", "--only"]).arg(only).args(flags.split(' ')).arg("--");
        command
    }

    fn summary(&self) -> Summary {
        serde_json::from_slice(&fs::read(self.file("out/summary.json")).unwrap()).unwrap()
    }

    /// Runs the reader on a slow disk, through more rounds of the phases each time, until `is_done`.
    fn read_until(&self, flags: &str, phases: &[&str], is_done: impl Fn(&Summary) -> bool) -> Summary {
        let disk = data_disk(200);
        for (seconds, rounds) in [(6, 1), (8, 3), (8, 10)] {
            evict(disk.path()).unwrap();
            let limits = Limits::new(32, Some((disk.disk(), Cap::CLOUD))).unwrap();
            let phases =
                phases.repeat(rounds).into_iter().map(|phase| PathBuf::from(format!("{phase}:{seconds}")));
            let job =
                [c_program("reader", &[])].into_iter().chain(phases).chain(["--".into(), disk.file("data")]);
            run(self.run(disk.path(), flags).args(limits.around(job))).succeeded();
            if is_done(&self.summary()) {
                return self.summary();
            }
        }
        panic!("{:#?}", self.summary());
    }
}

fn data_disk(mebibytes: usize) -> ScratchDisk {
    let disk = ScratchDisk::new(400).unwrap();
    fs::write(disk.file("data"), vec![1; mebibytes << 20]).unwrap();
    evict(disk.path()).unwrap();
    disk
}

fn bad_flags() {
    let bed = Bed::new();
    bed.model("tree", Algorithm::DecisionTree, ["1024", "16"]);
    bed.model("network", Algorithm::Mlp, ["1024", "16"]);
    for (flags, cause) in [
        ("--model tree --save-model new", "only a network can learn"),
        ("--model network --save-model missing/new", "not found"),
        ("--model network --save-model new --learn off", "nothing to save"),
        ("--model network --save-model new --raw ./new", "names it too"),
        ("--raw tree", "it exists"),
        ("--raw new", "--raw: TRIMTAB_SENSOR=proc"),
    ] {
        run(bed.run(bed.folder.path(), flags).env("TRIMTAB_SENSOR", "proc").args(["touch", "ran"]))
            .refused(cause);
        assert!(!bed.file("ran").exists() && !bed.file("new").exists(), "{flags}");
    }
}

fn falls_back() {
    let bed = Bed::new();
    bed.model("tree", Algorithm::DecisionTree, ["1024", "16"]);
    bed.model("knn", Algorithm::Knn, ["1024", "16"]);
    for (flags, note) in [
        ("--model tree --learn kernel", "Nothing was learned: only a network"),
        ("--model knn --infer kernel", "in user space: fixed point cannot hold this classifier"),
    ] {
        let ran = run(bed.run(bed.folder.path(), flags).arg("true")).succeeded();
        assert!(ran.stderr.contains(note), "{}", ran.stderr);
    }
}

fn sleeps() {
    let bed = Bed::new();
    bed.model("network", Algorithm::Mlp, ["1024", "16"]);
    let flags = "--observe --model network --infer kernel";
    let summary = bed.read_until(flags, &["random", "scan"], |summary| {
        summary.learning.kernel.is_some_and(|rest| rest.woken_by_class > 0 && rest.ticks > 5)
    });
    let guesses: Vec<_> =
        summary.readahead.unwrap().streams.iter().map(|stream| stream.suggested_kib).collect();
    assert!(guesses.contains(&Some(16)) && guesses.contains(&Some(1024)), "{guesses:?}");
}

/// The network starts out so wrong that no load hides it. Its other class is near both 128 KiB and the next winner.
fn learns() {
    let bed = Bed::new();
    bed.model("wrong", Algorithm::Mlp, ["64", "4096"]);
    let guess = |name: &str| {
        let model = Model::load(bed.file(name)).unwrap();
        model.classes()[model.predict(&[0.5])].clone()
    };
    assert_eq!(guess("wrong"), "4096");
    for (flag, place) in [("kernel", Place::Kernel), ("user", Place::User)] {
        let flags = format!("--model wrong --infer kernel --learn {flag} --save-model {flag}");
        let summary =
            bed.read_until(&flags, &["random"], |summary| summary.learning.steps > 0 && guess(flag) == "64");
        assert_eq!(summary.learning.learned_in, Some(place));
    }
}

fn raw_trains() {
    let (bed, disk) = (Bed::new(), data_disk(200));
    let record = |(name, log): (&str, &str)| {
        evict(disk.path()).unwrap();
        let script = format!(
            r#"for i in 1 2 3 4 5 6 7 8; do "$0" rate=200 random:0.4 -- "$1/data"; printf %8192s >>{log}; done"#
        );
        let flags = format!("--observe --raw {name} --workload {}", &name[..name.len() - 1]);
        let mut command = bed.run(disk.path(), &flags);
        run(command.args(["sh", "-c", &script]).arg(c_program("reader", &[])).arg(disk.path())).succeeded();
        let (totals, recorded) = (bed.summary().raw.unwrap(), raw::Run::read(&bed.file(name)).unwrap());
        assert!(totals.events > 0 && recorded.is_complete && recorded.dropped == totals.dropped);
        let dirty_rate = raw::feature_names().iter().position(|name| *name == "dirty_rate").unwrap();
        recorded.rows.iter().any(|row| row[dirty_rate] > 0.0)
    };
    let (quiet, log) = ("/dev/null", r#""$1/log""#);
    let wrote = [("reads1", quiet), ("reads2", quiet), ("writes1", log), ("writes2", log)].map(record);
    assert_eq!(wrote, [false, false, true, true]);
    let train =
        |words: &str| run(trimtab().current_dir(bed.folder.path()).arg("train").args(words.split(' ')));
    train("reads1 reads2 writes1 writes2 --out model").succeeded();
    let model = Model::load(bed.file("model")).unwrap();
    assert_eq!(model.classes(), ["reads", "writes"]);
    assert_eq!(model.features(), raw::feature_names());
    train("reads1 reads2").refused("two --workload names");
    train("reads1 model").refused("model: it is not a file from");
}

/// Two rounds together read more files than the sensor holds.
fn recycles_slots() {
    const FILES: usize = 1500;
    let (bed, disk) = (Bed::new(), ScratchDisk::new(64).unwrap());
    for name in 0..FILES {
        fs::File::create(disk.file(&format!("f{name}"))).unwrap().set_len(1 << 20).unwrap();
    }
    disk.set_readahead(KiB(0)).unwrap();
    let script = r#"while read -r bytes; do head -qc "$bytes" "$0"/f* >/dev/null; echo; done"#;
    let mut job = Command::new("sh");
    job.args(["-c", script]).arg(disk.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut job = job.spawn().unwrap();
    let journal = Rc::new(Journal::new(Store::at(bed.file("run"))).unwrap());
    let target = Target::Process(Process::find(job.id()).unwrap());
    let mut storage = LocalStorage::new(target, journal, &[disk.path().into()]).unwrap();
    storage.watch().unwrap();
    let device = Mounts::own().unwrap().holding(disk.path()).unwrap().device;
    for pages in [1, 2] {
        writeln!(job.stdin.as_ref().unwrap(), "{}", pages * page_bytes()).unwrap();
        job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let mut seen = storage.sample().unwrap();
        seen.retain(|(file, _)| file.device == device);
        assert_eq!(seen.len(), FILES);
        assert!(seen.iter().all(|(_, counters)| counters.returned <= pages), "{:?}", seen[0]);
        storage.forget(&seen.iter().map(|(file, _)| *file).collect::<Vec<_>>()).unwrap();
    }
    assert!(job.wait().unwrap().success());
}

/// Nobody empties the ring while the job reads more pages than it holds.
fn counts_drops() {
    let disk = data_disk(4);
    let script = r#"read go; for i in $(seq 200); do dd if="$0" of=/dev/null bs=4k status=none; done"#;
    let mut job = Command::new("sh");
    let mut job = job.args(["-c", script]).arg(disk.file("data")).stdin(Stdio::piped()).spawn().unwrap();
    let mut collector = Collector::new(vec![job.id()]).unwrap();
    assert!(job.wait().unwrap().success());
    let (kept, dropped) = (collector.drain().count() as u64, collector.dropped().unwrap());
    assert!(dropped > 0 && kept + dropped >= 200 * 1024, "{kept} kept, {dropped} dropped");
}
