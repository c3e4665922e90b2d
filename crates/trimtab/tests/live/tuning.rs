//! What gets tuned, and to what.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use testkit::{Trial, run, until};
use trimtab_host::job::signals;
use trimtab_host::scratch::evict;

use crate::bed::*;

fn words(text: &str) -> Vec<OsString> {
    text.split_whitespace().map(OsString::from).collect()
}

fn rocksdb_gets_smaller_reads_and_a_report() {
    let bed = Bed::empty(64);
    let db = format!(
        "db_bench --num=800000 --value_size=400 --compression_type=none --db={}",
        bed.disk.file("db").display()
    );
    run(&mut bed.command(words(&format!("{db} --benchmarks=fillseq,flush --disable_wal=1")))).succeeded();
    evict(bed.disk.path()).unwrap();
    let job = format!(
        "{db} --use_existing_db=1 --benchmarks=readrandom --mmap_read=1 --advise_random_on_open=0 --duration=600"
    );
    let mut started = bed.run("", &bed.limits.around(words(&job)));
    started.let_tuner_look();
    settles("the disk's reads stay small", || bed.read_size() <= 40);
    let ended = started.stop();
    let gain = &ended.says("Readahead 128 -> ").says("Every setting is restored").stream("random")["gain"];
    assert!(
        gain["ratio"].as_f64() >= Some(1.0) && gain["label"] == "estimated" && bed.disk_value() == DEFAULT,
        "{ended:#?}"
    );

    let dump = run(Command::new("pj_dump").arg(started.out.path().join("timeline.paje"))).succeeded().stdout;
    assert!(dump.lines().any(|line| line.starts_with("Event") && line.contains("Kept")), "{dump}");
    let mut browser = Command::new("chromium");
    browser.args(words(
        "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking",
    ));
    browser.args(words("--disable-component-update --disable-sync --virtual-time-budget=5000 --dump-dom"));
    browser.arg(format!("--user-data-dir={}", bed.home.path().join("browser").display()));
    let page = run(browser.arg(format!("file://{}", started.out.path().join("report.html").display())))
        .succeeded()
        .stdout;
    let figure = page.split("<svg").skip(1).filter_map(|rest| rest.split("</svg>").next());
    assert!(
        figure.into_iter().any(|svg| svg.contains("Readahead") && svg.contains("<path")),
        "the page draws no plot"
    );
}

pub fn a_random_reader_is_tuned_and_restored(sensor: &str) -> Ended {
    let bed = Bed::new();
    let mut job = bed.start(&bed.reader("random:900"));
    let reader = job.reader();
    let out = tempfile::tempdir().unwrap();
    let mut attach = bed.trimtab(
        "attach",
        &format!("--cgroup {} --out {}", bed.limits.folders()[0].display(), out.path().display()),
    );
    let mut tuner = Started::new(attach.env("TRIMTAB_SENSOR", sensor), out);
    settles_low(reader, FIRST);
    let ended = tuner.stop();
    assert_eq!((value(reader, FIRST), bed.disk_value()), (DEFAULT, DEFAULT));
    assert!(
        ended.stream("random")["trials"].as_u64() > Some(0) && ended.summary["readahead"]["sensor"] == sensor,
        "{ended:#?}"
    );
    ended
}

fn a_change_of_pattern_is_followed() {
    let bed = Bed::new();
    let mut started = bed.run("", &bed.reader("count=1 random:900 scan:900"));
    let reader = started.reader();
    settles_low(reader, FIRST);
    signals::send(reader.pid, libc::SIGUSR1);
    settles("the scan has a larger value", || value(reader, FIRST) >= 64);
    let ended = started.stop();
    assert!(
        ended.stream("random")["gain"]["label"].is_string() && ended.stream("scan")["access"] == "mapped",
        "{ended:#?}"
    );
}

fn the_jobs_own_count_measures_the_gain() {
    let bed = Bed::new();
    let mut started = bed.run("", &bed.reader("count=1000 random:900"));
    settles_low(started.reader(), FIRST);
    assert_eq!(started.stop().stream("random")["gain"]["label"], "measured");
}

fn two_files_of_one_job_get_their_own_values() {
    let bed = Bed::new();
    write_data(&bed.disk.file("scanned"), 160);
    let mut started = bed.run("", &bed.reader_of("mixed-read:900", &[bed.data(), bed.disk.file("scanned")]));
    let reader = started.reader();
    settles("they differ", || value(reader, FIRST) < DEFAULT && value(reader, FIRST + 1) >= 64);
    let ended = started.stop();
    assert!(
        ended.stream("random")["access"] == "mapped" && ended.stream("scan")["access"] == "read",
        "{ended:#?}"
    );
}

fn later_children_threads_and_daemons_are_covered() {
    let bed = Bed::new();
    let script = r#"sleep 1; (setsid "$@" &); exec sleep 900"#;
    let mut started = bed.run(
        "",
        &[vec!["sh".into(), "-c".into(), script.into(), "sh".into()], bed.reader("threads=3 random:900")]
            .concat(),
    );
    settles_low(started.reader(), FIRST);
}

fn device_scope_reaches_the_disk_and_yields_to_an_administrator() {
    let bed = Bed::new();
    let mut started = bed.run("--scope device", &bed.reader("random:900"));
    settles("the disk has the value", || bed.disk_value() < DEFAULT);
    let mut other = bed.start(&bed.reader("rate=1 spin:900"));
    let bystander = other.reader();
    started.stop();
    assert_eq!((bed.disk_value(), value(bystander, FIRST)), (DEFAULT, DEFAULT));

    let mut started = bed.run("--readahead 18", &words("sleep 900"));
    started.process("sleep");
    fs::write(bed.disk.disk().knob(), "640").unwrap();
    started.stop();
    assert_eq!(bed.disk_value(), 640);
}

fn closed_mappings_are_counted_and_served_at_launch() {
    let bed = Bed::new();
    let mut started = bed.run("", &bed.reader("close=1 random:900"));
    started.let_tuner_look();
    started
        .stop()
        .tried_nothing()
        .says("after mapping 1 file")
        .says("--readahead ")
        .says(&format!("KERNEL==\"{}\"", bed.disk.disk()));

    let mut started = bed.run("--readahead 16", &bed.reader("close=1 random:900"));
    started.reader();
    until("the reads are small", || bed.read_size() <= 16);
    started.stop();
    assert_eq!(bed.disk_value(), DEFAULT);
}

fn a_users_recordings_make_a_model_that_steers() {
    let bed = Bed::new();
    for (workload, kib) in
        ["random", "scan"].into_iter().flat_map(|workload| [(workload, 12), (workload, 256)])
    {
        let mut started = bed.run(
            &format!("--record rows.csv --workload {workload} --readahead {kib}"),
            &bed.reader(&format!("{workload}:900")),
        );
        started.let_tuner_look();
        started.stop().tried_nothing().says("Recorded");
    }
    // Under two names each, since training holds whole workloads out.
    let rows = fs::read_to_string(bed.home.path().join("rows.csv")).unwrap();
    fs::write(
        bed.home.path().join("more.csv"),
        rows.replace("1,random,", "1,gets,").replace("1,scan,", "1,dump,"),
    )
    .unwrap();
    run(&mut bed.command([TRIMTAB, "train", "rows.csv", "more.csv", "--out", "own.model"])).succeeded();
    let mut started = bed.run("--observe --model own.model", &bed.reader("random:900"));
    started.let_tuner_look();
    assert_eq!(started.stop().stream("random")["suggested_kib"], 12);
}

fn the_demo_cleans_up_even_when_interrupted() {
    let bed = Bed::empty(24);
    let out = tempfile::tempdir().unwrap();
    let mut demo = Started::new(&mut bed.command([TRIMTAB, "demo"]), out);
    let (pid, process) = (demo.child.id(), trimtab_host::Process::find(demo.child.id()).unwrap());
    let job = demo.all("trimtab", 3)[2];
    until("the job is in its cgroup", || {
        fs::read_to_string(job.path("cgroup")).unwrap().contains(&format!("trimtab-{pid}-"))
    });
    let (own, its) = (
        fs::read_to_string("/proc/self/mounts").unwrap(),
        fs::read_to_string(process.path("mounts")).unwrap(),
    );
    let mount = its
        .lines()
        .rfind(|line| line.contains("trimtab-disk-") && !own.contains(line))
        .unwrap()
        .split(' ')
        .nth(1)
        .unwrap();
    demo.signal(signals::SIGINT);
    assert!(
        !demo.child.wait().unwrap().success() && !job.is_alive() && !std::path::Path::new(mount).exists()
    );
    assert_eq!(
        run(Command::new("find").args(["/sys/fs/cgroup", "-name", &format!("trimtab-{pid}-*")])).stdout,
        ""
    );

    let shown = run(&mut bed.command([TRIMTAB, "demo", "--lookups", "600"])).succeeded().stdout;
    assert!(shown.contains("Untuned") && shown.contains("report.html"), "{shown}");
}

pub fn trials() -> Vec<Trial> {
    let sensors = ["ebpf", "ebpf-older", "proc"]
        .into_iter()
        .filter(|sensor| *sensor != "ebpf-older" || cfg!(target_arch = "x86_64"));
    let by_sensor = sensors.map(|sensor| {
        let name = format!("tuning::a_random_reader_is_tuned_and_restored::{sensor}::");
        let body = move || drop(a_random_reader_is_tuned_and_restored(sensor));
        let too_old = sensor == "ebpf" && !crate::guests::has_page_cache_events();
        if too_old {
            disk_trial(&name, &[], body).with_ignored_flag(true).with_kind("needs Linux 6.12")
        } else {
            disk_trial(&name, &[], body)
        }
    });
    let others = [
        disk_trial("tuning::the_jobs_own_count_measures_the_gain", &[], the_jobs_own_count_measures_the_gain),
        disk_trial(
            "tuning::a_users_recordings_make_a_model_that_steers",
            &[],
            a_users_recordings_make_a_model_that_steers,
        ),
        disk_trial(
            "tuning::rocksdb_gets_smaller_reads_and_a_report",
            &["db_bench", "pj_dump", "chromium"],
            rocksdb_gets_smaller_reads_and_a_report,
        ),
        disk_trial("tuning::a_change_of_pattern_is_followed", &[], a_change_of_pattern_is_followed),
        disk_trial(
            "tuning::two_files_of_one_job_get_their_own_values",
            &[],
            two_files_of_one_job_get_their_own_values,
        ),
        disk_trial(
            "tuning::later_children_threads_and_daemons_are_covered",
            &[],
            later_children_threads_and_daemons_are_covered,
        ),
        disk_trial(
            "tuning::device_scope_reaches_the_disk_and_yields_to_an_administrator",
            &[],
            device_scope_reaches_the_disk_and_yields_to_an_administrator,
        ),
        disk_trial(
            "tuning::closed_mappings_are_counted_and_served_at_launch",
            &[],
            closed_mappings_are_counted_and_served_at_launch,
        ),
        disk_trial(
            "tuning::the_demo_cleans_up_even_when_interrupted",
            &[],
            the_demo_cleans_up_even_when_interrupted,
        ),
    ];
    others.into_iter().chain(by_sensor).collect()
}
