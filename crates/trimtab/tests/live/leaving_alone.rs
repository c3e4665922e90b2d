//! What trimtab must not touch, and what it says instead.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use testkit::{Trial, c_program, run, until};
use trimtab_host::job::signals;
use trimtab_host::storage::inspect_open;

use crate::bed::*;

const NOBODY: u32 = 65534;

/// Runs the reader for a good many intervals, and checks that nothing was tried.
fn check(flags: &str, words: &str, says: &str) {
    let bed = Bed::new();
    let mut started = bed.run(flags, &bed.reader(words));
    let reader = started.reader();
    let before = inspect_open(reader, FIRST).unwrap();
    started.let_tuner_look();
    assert_eq!(inspect_open(reader, FIRST).unwrap(), before);
    started.stop().tried_nothing().says(says);
}

fn advice_given_while_tuned_stays() {
    let bed = Bed::new();
    let mut job = bed.start(&bed.reader("random:900"));
    let reader = job.reader();
    let mut tuner = bed.attach(&reader.pid.to_string());
    settles_low(reader, FIRST);
    signals::send(reader.pid, libc::SIGUSR2);
    until("the job has advised", || inspect_open(reader, FIRST).unwrap().1);
    tuner.stop();
    assert_eq!(inspect_open(reader, FIRST).unwrap(), (trimtab_host::storage::KiB(DEFAULT), true));
}

fn other_disks_and_other_programs() {
    let (bed, elsewhere) = (Bed::new(), Bed::new());
    let mut neighbour = bed.start(&bed.reader("rate=50 random:900"));
    let quoted = |words: Vec<OsString>| {
        words.iter().map(|word| format!("'{}'", word.display())).collect::<Vec<_>>().join(" ")
    };
    let script =
        format!("{} & {} & wait", quoted(bed.reader("random:900")), quoted(elsewhere.reader("random:900")));
    let mut started = bed.run("", &["sh".into(), "-c".into(), script.into()]);
    let mut readers = started.all("reader", 2);
    until("both have their file", || readers.iter().all(|reader| reader.numbered("task").unwrap().len() > 1));
    readers.sort_by_key(|reader| fs::read_link(reader.path("fd/3")).unwrap() != bed.data());
    settles_low(readers[0], FIRST);
    assert_eq!((value(readers[1], FIRST), value(neighbour.reader(), FIRST)), (DEFAULT, DEFAULT));
    started.stop().says("--only left out");
}

fn a_servers_changing_load_is_not_credited() {
    let bed = Bed::new();
    let mut started = bed.run("", &bed.reader("rate=60 random:900"));
    (0..2).for_each(|_| started.let_tuner_look());
    let ended = started.stop();
    assert!(
        ended.stream("random")["trials"].as_u64() > Some(0) && ended.stream("random")["gain"].is_null(),
        "{ended:#?}"
    );
}

pub fn a_user_without_root_gets_a_diagnosis() {
    let bed = Bed::new();
    let (trimtab, reader) = (bed.shared_copy(Path::new(TRIMTAB)), bed.shared_copy(&c_program("reader", &[])));
    let nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"].map(OsString::from);
    let mut command = bed.command(bed.limits.around(nobody.into_iter().chain([
        trimtab.into(),
        "run".into(),
        "--only".into(),
        bed.data().into(),
    ])));
    command.env_remove("TRIMTAB_RUN_DIR");
    let mut started =
        Started::run(command, &[reader.into(), "random:900".into(), "--".into(), bed.data().into()]);
    let reader = started.reader();
    started.let_tuner_look();
    assert_eq!(value(reader, FIRST), DEFAULT);
    started.stop().tried_nothing().says("needs root").says("read_ahead_kb").says("administrator");
}

fn under_sudo_the_job_and_the_report_are_the_users() {
    let bed = Bed::empty(24);
    let as_if_by_nobody = |flags| {
        let mut command = bed.trimtab("run", flags);
        run(command.env("SUDO_UID", "65534").env("SUDO_GID", "65534").args([
            "--",
            "sh",
            "-c",
            r#"id -u; id -G; test -w "$TRIMTAB_PROGRESS""#,
        ]))
    };
    assert_eq!(as_if_by_nobody("--out run").succeeded().stdout, "65534\n65534\n");
    assert_eq!(bed.home.path().join("run/report.html").metadata().unwrap().uid(), NOBODY);
    assert!(as_if_by_nobody("--keep-root").succeeded().stdout.starts_with("0\n"));
    as_if_by_nobody("--out /proc/sys/run").refused("--out");
}

fn a_full_disk_for_the_report_does_not_harm_the_job() {
    let bed = Bed::empty(24);
    let script = r#"mkdir full; mount -t tmpfs -o size=4k none full; head -c 4096 /dev/zero >full/filler
        exec "$0" run --only /proc --out full/run -- sh -c 'echo done; exit 9'"#;
    let ran = run(&mut bed.command(["unshare", "--mount", "sh", "-ec", script, TRIMTAB]));
    assert!(
        ran.status.code() == Some(9) && ran.stdout == "done\n" && ran.stderr.contains("could not be written"),
        "{ran:?}"
    );
}

fn a_signal_in_a_pid_namespace_whose_group_leader_is_outside() {
    let bed = Bed::empty(24);
    let script = r#""$0" run --only /proc -- sh -c 'trap "exit 7" USR1; touch ready; while :; do sleep 0.02; done' &
        until [ -e ready ]; do sleep 0.02; done; kill -USR1 $!; wait $!"#;
    let ran =
        run(&mut bed.command(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, TRIMTAB]));
    assert_eq!(ran.status.code(), Some(7), "{ran:?}");
}

pub fn trials() -> Vec<Trial> {
    let name = |name: &str| format!("leaving_alone::{name}");
    let cases = [
        ("everything_when_observing", "--observe", "random:900", "The model would try"),
        ("a_file_advised_random", "", "advice=1 read:900", "its own advice"),
        ("a_file_advised_sequential", "", "advice=2 read:900", "its own advice"),
        ("direct_io", "", "direct=1 pread:900", "O_DIRECT"),
        ("random_pread", "", "pread:900", "nothing to try"),
    ];
    let simple = cases
        .map(|(case, flags, words, says)| disk_trial(&name(case), &[], move || check(flags, words, says)));
    let others: [(&str, fn()); 7] = [
        ("a_signal_in_a_pid_namespace", a_signal_in_a_pid_namespace_whose_group_leader_is_outside),
        ("advice_given_while_tuned_stays", advice_given_while_tuned_stays),
        ("other_disks_and_other_programs", other_disks_and_other_programs),
        ("a_servers_changing_load_is_not_credited", a_servers_changing_load_is_not_credited),
        ("a_user_without_root_gets_a_diagnosis", a_user_without_root_gets_a_diagnosis),
        ("under_sudo_the_job_and_the_report_are_the_users", under_sudo_the_job_and_the_report_are_the_users),
        (
            "a_full_disk_for_the_report_does_not_harm_the_job",
            a_full_disk_for_the_report_does_not_harm_the_job,
        ),
    ];
    simple.into_iter().chain(others.map(|(case, body)| disk_trial(&name(case), &[], body))).collect()
}
