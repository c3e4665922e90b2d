//! However a run ends, every setting comes back.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;

use testkit::{Trial, run, until};
use trimtab_host::Process;
use trimtab_host::job::signals::{self, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

use crate::bed::*;

/// A run that has changed both the job's file and the disk. The job ignores the signals that end the tuning.
fn tuned(bed: &Bed) -> (Started, Process) {
    let deaf = ["sh", "-c", r#"trap '' INT TERM; exec "$@""#, "sh"].map(OsString::from);
    let mut started = bed.run("--scope device", &[&deaf[..], &bed.reader("random:900")].concat());
    let reader = started.reader();
    settles("both are changed", || value(reader, FIRST) < DEFAULT && bed.disk_value() < DEFAULT);
    (started, reader)
}

#[track_caller]
fn is_restored(bed: &Bed, reader: Process) {
    let journals = bed.home.path().join("journals/runs");
    until("the journal is gone", || fs::read_dir(&journals).unwrap().next().is_none());
    assert_eq!((value(reader, FIRST), bed.disk_value(), reader.is_alive()), (DEFAULT, DEFAULT, true));
}

/// Stopped first, so that none can restore before its own death.
fn kill_at_once(started: &mut Started, names: &[&str]) {
    let victims: Vec<Process> = names.iter().map(|name| started.process(name)).collect();
    for signal in [SIGSTOP, SIGKILL] {
        victims.iter().for_each(|victim| signals::send(victim.pid, signal));
    }
    until("they are dead", || !victims.iter().any(|victim| victim.is_alive()));
}

const EVERYONE: [&str; 3] = ["trimtab", "trimtab-tuner", "tt-guardian"];

fn after_a_whole_group_is_killed(by: &[&str], says: &str) {
    let bed = Bed::new();
    let (mut started, reader) = tuned(&bed);
    kill_at_once(&mut started, &EVERYONE);
    let progress = reader.variable("TRIMTAB_PROGRESS").unwrap();
    let ran = run(bed.command([TRIMTAB]).args(by)).succeeded();
    assert!((ran.stdout + &ran.stderr).to_lowercase().contains(says));
    is_restored(&bed, reader);
    assert!(!std::path::Path::new(&progress).exists());
}

fn a_file_that_outlives_the_job() {
    let bed = Bed::new();
    let shared = File::open(bed.data()).unwrap();
    let mut holder = bed.command(["sleep", "900"]);
    let mut holder = Started::new(holder.stdin(shared.try_clone().unwrap()), tempfile::tempdir().unwrap());
    let mut command = bed.trimtab("run", "");
    command.stdin(shared.try_clone().unwrap());
    let mut started = Started::run(command, &bed.reader_of("random:900", &["-".into()]));
    let reader = started.reader();
    settles_low(reader, 0);
    signals::send(reader.pid, SIGKILL);
    started.wait();
    assert_eq!(
        (value(holder.process("sleep"), 0), value(Process::current().unwrap(), shared.as_raw_fd() as u32)),
        (DEFAULT, DEFAULT)
    );
}

fn two_runs_on_one_disk_in_either_order() {
    let bed = Bed::empty(24);
    for first_to_end in [0, 1] {
        let mut runs = [16, 512].map(|kib| {
            let mut started = bed.run(&format!("--readahead {kib}"), &["sleep".into(), "900".into()]);
            started.process("sleep");
            started
        });
        runs[first_to_end].stop();
        assert_eq!(bed.disk_value(), [512, 16][first_to_end]);
        runs[1 - first_to_end].stop();
        assert_eq!(bed.disk_value(), DEFAULT);
    }
}

fn a_file_opened_under_another_runs_value() {
    let bed = Bed::new();
    let mut holder = bed.run("--readahead 2048", &["sleep".into(), "900".into()]);
    holder.process("sleep");
    let mut job = bed.start(&bed.reader("random:900"));
    let reader = job.reader();
    let mut tuner = bed.attach(&reader.pid.to_string());
    settles_low(reader, FIRST);
    holder.stop();
    tuner.stop();
    is_restored(&bed, reader);
}

fn two_tuners_on_one_job() {
    let bed = Bed::new();
    let mut job = bed.start(&bed.reader("lock=1 random:900"));
    let reader = job.reader();
    let mut first = bed.attach(&reader.pid.to_string());
    is_lowered(reader, FIRST);
    let mut second = bed.attach(&reader.pid.to_string());
    second.let_tuner_look();
    second.stop().tried_nothing().says("Another trimtab");
    first.stop();
    is_restored(&bed, reader);
}

fn a_damaged_journal_is_reported_and_kept() {
    let bed = Bed::empty(24);
    let mut started = bed.run("--readahead 16", &["sleep".into(), "900".into()]);
    started.process("sleep");
    kill_at_once(&mut started, &EVERYONE);
    let journal =
        fs::read_dir(bed.home.path().join("journals/runs")).unwrap().next().unwrap().unwrap().path();
    fs::write(journal.join("000000000009.json"), "{\"version\": 1, \"bo").unwrap();
    let ran = run(&mut bed.command([TRIMTAB, "restore"]));
    assert!(ran.status.code() == Some(1) && ran.stdout.contains("damaged") && journal.exists(), "{ran:?}");
    assert_eq!(bed.disk_value(), DEFAULT);
    assert!(run(bed.trimtab("run", "").args(["--", "true"])).succeeded().stderr.contains("damaged"));
}

pub fn trials() -> Vec<Trial> {
    type Ending = fn(&mut Started);
    let endings: [(&str, Ending); 6] = [
        ("sigint", |started| started.signal(SIGINT)),
        ("sigterm", |started| started.signal(SIGTERM)),
        ("kill_9_of_trimtab", |started| kill_at_once(started, &EVERYONE[..1])),
        ("a_crash_of_the_tuner", |started| signals::send(started.process("trimtab-tuner").pid, libc::SIGILL)),
        ("kill_9_of_all_but_the_guardian", |started| kill_at_once(started, &EVERYONE[..2])),
        ("kill_9_of_tuner_and_guardian", |started| kill_at_once(started, &EVERYONE[1..])),
    ];
    let endings = endings.map(|(name, end)| {
        disk_trial(&format!("restoring::after_{name}"), &[], move || {
            let bed = Bed::new();
            let (mut started, reader) = tuned(&bed);
            end(&mut started);
            is_restored(&bed, reader);
        })
    });
    let others: [(&str, fn()); 7] = [
        ("a_file_opened_under_another_runs_value", a_file_opened_under_another_runs_value),
        ("by_command_when_all_are_killed", || {
            after_a_whole_group_is_killed(&["restore"], "restored the settings")
        }),
        ("at_the_next_start", || {
            after_a_whole_group_is_killed(&["run", "--only", "/proc", "--", "true"], "restored the settings")
        }),
        ("a_file_that_outlives_the_job", a_file_that_outlives_the_job),
        ("two_runs_on_one_disk_in_either_order", two_runs_on_one_disk_in_either_order),
        ("two_tuners_on_one_job", two_tuners_on_one_job),
        ("a_damaged_journal_is_reported_and_kept", a_damaged_journal_is_reported_and_kept),
    ];
    endings
        .into_iter()
        .chain(others.map(|(name, body)| disk_trial(&format!("restoring::{name}"), &[], body)))
        .collect()
}
