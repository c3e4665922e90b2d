//! What the agent does for a user, and for a service.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;
use testkit::agent::as_user;
use testkit::{eventually, run, until};
use trimtab_host::job::signals::{self, SIGHUP, SIGKILL};

use super::*;

fn a_user_gets_the_gain_and_the_report_and_the_memory() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "");
    let mut started = run_reader(&agent, &bed, "", "random:900");
    let reader = started.reader();
    settles_low(reader, FIRST);
    let job = eventually("the status has a gain", || {
        Some(agent.status()["jobs"][0].clone())
            .filter(|job| job["streams"][0]["gain"]["ratio"].as_f64() > Some(1.0))
    });
    assert_eq!((&job["name"], &job["uid"]), (&"reader".into(), &NOBODY.into()));
    let strangers_view = run(agent.caller(4242).args(["agent", "status"])).succeeded().stdout;
    assert!(strangers_view.contains("0 jobs now") && !strangers_view.contains("reader"), "{strangers_view}");

    let ended = started.stop();
    ended.says("Every setting is restored.");
    assert!(ended.stream("random")["kept_kib"].as_u64().unwrap() < DEFAULT.into());
    assert_eq!(fs::metadata(started.out.path().join("report.html")).unwrap().uid(), NOBODY);
    assert!(
        run(agent.caller(NOBODY).args(["memory", "list"])).succeeded().stdout.contains("mapped random reads")
    );

    let mut again = run_reader(&agent, &bed, "", "random:900");
    is_lowered(again.reader(), FIRST);
    again.stop().says("from an earlier run");
}

fn the_policy_bounds_every_value_that_is_tried() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "readahead = { min_kib = 64, max_kib = 128 }");
    let mut started = run_reader(&agent, &bed, "", "random:900");
    settles_low(started.reader(), FIRST);
    let ended = started.stop();
    let tried = ended.summary["decisions"].as_array().unwrap().iter().filter(|made| made["action"] == "try");
    let tried: Vec<&str> = tried.map(|made| made["text"].as_str().unwrap()).collect();
    assert!(
        !tried.is_empty() && tried.iter().all(|text| text.contains(" 64 KiB") || text.contains(" 128 KiB")),
        "{tried:?}"
    );
}

fn attach_reaches_only_the_users_own_processes() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "");
    let other = bed.disk.file("other");
    write_data(&other, 160);
    // The user's shell keeps the right to become another user, as sudo would give it.
    let script = format!(
        "setpriv --reuid=4242 {0} random:900 -- {1} & {0} random:900 -- {2}",
        reader(&bed, "", &other)[0].display(),
        other.display(),
        bed.data().display()
    );
    let powers = ["--inh-caps=+setuid", "--ambient-caps=+setuid", "sh", "-c", &script].map(OsString::from);
    let mut job = bed.start(&bed.limits.around([&as_user(NOBODY)[..], &powers].concat()));
    let readers = job.all("reader", 2);
    let (own, foreign): (Vec<_>, Vec<_>) = readers.into_iter().partition(|reader| reader.is_owned_by(NOBODY));
    let out = tempfile::tempdir().unwrap();
    let mut attach = call(&agent, &bed, NOBODY, "attach", &job.child.id().to_string());
    let mut tuner = Started::new(attach.arg("--out").arg(out.path()), out);
    until("both have opened their files", || {
        [own[0], foreign[0]].iter().all(|one| one.path("fd/3").exists())
    });
    settles("only the user's file is tuned", || {
        assert_eq!(value(foreign[0], FIRST), DEFAULT);
        value(own[0], FIRST) < DEFAULT
    });
    assert!(!tuner.stop().summary["readahead"].to_string().contains("other"));
    assert_eq!(value(own[0], FIRST), DEFAULT);
}

fn a_restart_leaves_no_setting_and_the_job_goes_on() {
    let bed = Bed::new();
    let mut agent = agent_on(&bed, "readahead.device_scope = true");
    let mut started = run_reader(&agent, &bed, "--scope device", "random:900");
    let reader = started.reader();
    settles("both are changed", || value(reader, FIRST) < DEFAULT && bed.disk_value() < DEFAULT);
    // As from `systemctl kill`, which reaches every process of the unit.
    let worker = agent.status()["jobs"][0]["id"].clone();
    [worker.as_u64().unwrap() as u32, agent.pid()].iter().for_each(|pid| signals::send(*pid, SIGHUP));
    agent.logs("is in force");
    settles_low(reader, FIRST);
    agent.end(Signal::TERM);
    assert_eq!((value(reader, FIRST), bed.disk_value(), agent.journals()), (DEFAULT, DEFAULT, 0));
    agent.start();
    assert!(reader.is_alive());
    let ended = started.stop();
    assert!(ended.says("stopped tuning it").stream("random")["gain"].is_object());
    assert_eq!(ended.summary["exit"]["signal"], 15);
    let kept = format!("cat {}/*/*/summary.json", agent.path("results").display());
    let read_as = |uid| run(bed.command(as_user(uid)).args(["sh", "-c", &kept])).stdout.contains("reader");
    assert_eq!([NOBODY, 4242].map(read_as), [true, false]);
}

fn a_service_is_tuned_until_the_policy_drops_it() {
    let bed = Bed::new();
    let service =
        format!("results.keep_runs = 1\nmax_jobs = 0\n[[service]]\ncgroup = {:?}", bed.limits.folders()[0]);
    let agent = agent_on(&bed, &service);
    agent.logs("it has no process");
    let mut job = bed.start(&bed.reader("random:900"));
    let reader = job.reader();
    settles_low(reader, FIRST);

    agent.write_policy(&format!("{service}\ngoal = \"fast\""));
    run(agent.caller(0).args(["agent", "reload"])).refused("policy.toml, line 7: ");
    settles_low(reader, FIRST);

    signals::send(agent.status()["jobs"][0]["id"].as_u64().unwrap() as u32, SIGKILL);
    agent.logs("its settings are restored");
    settles_low(reader, FIRST);
    agent.write_policy(&service);
    run(agent.caller(0).args(["agent", "reload"])).succeeded();
    let first = eventually("the run is kept", || agent.results().pop());
    assert!(first["readahead"]["streams"][0]["gain"].is_object(), "{first}");
    is_lowered(reader, FIRST);

    agent.write_policy("results.keep_runs = 1");
    signals::send(agent.pid(), SIGHUP);
    until("only the later run is kept", || matches!(&agent.results()[..], [only] if *only != first));
    assert_eq!(value(reader, FIRST), DEFAULT);
}

fn the_off_switch_restores_and_jobs_still_run() {
    let bed = Bed::new();
    let agent = agent_on(&bed, "");
    let mut started = run_reader(&agent, &bed, "", "random:900");
    let reader = started.reader();
    settles_low(reader, FIRST);
    agent.write_policy("enabled = false");
    run(agent.caller(0).args(["agent", "reload"])).succeeded();
    until("the journal is gone", || agent.journals() == 0);
    assert_eq!((value(reader, FIRST), reader.is_alive()), (DEFAULT, true));
    assert!(run(agent.caller(NOBODY).arg("doctor")).succeeded().stdout.contains("Agent: switched off"));
    run(&mut call(&agent, &bed, NOBODY, "compare", "-- true")).refused("it was not tuned");
    let ran = run(call(&agent, &bed, NOBODY, "run", "--").args(["sh", "-c", "exit 3"]));
    assert!(ran.status.code() == Some(3) && ran.stderr.contains("switched off"), "{ran:?}");
}

fn short_jobs_leave_nothing_in_the_agent() {
    let bed = Bed::empty(24);
    let agent = agent_on(&bed, "");
    let count = |name: &str| fs::read_dir(format!("/proc/{}/{name}", agent.pid())).unwrap().count();
    let descriptors = count("fd");
    for _ in 0..40 {
        let ran = run(&mut call(&agent, &bed, NOBODY, "run", "-- true")).succeeded();
        assert!(ran.stderr.contains("Report: "), "{ran:?}");
    }
    let children =
        || fs::read_to_string(format!("/proc/{0}/task/{0}/children", agent.pid())).unwrap_or_default();
    until("all is as before", || count("fd") == descriptors && children().is_empty());
    assert_eq!(agent.status()["totals"]["jobs_ended"], 40);
}

pub fn trials() -> Vec<Trial> {
    named(
        "serving",
        &[
            (
                "a_user_gets_the_gain_and_the_report_and_the_memory",
                a_user_gets_the_gain_and_the_report_and_the_memory,
            ),
            ("the_policy_bounds_every_value_that_is_tried", the_policy_bounds_every_value_that_is_tried),
            ("attach_reaches_only_the_users_own_processes", attach_reaches_only_the_users_own_processes),
            (
                "a_restart_leaves_no_setting_and_the_job_goes_on",
                a_restart_leaves_no_setting_and_the_job_goes_on,
            ),
            ("a_service_is_tuned_until_the_policy_drops_it", a_service_is_tuned_until_the_policy_drops_it),
            ("the_off_switch_restores_and_jobs_still_run", the_off_switch_restores_and_jobs_still_run),
            ("short_jobs_leave_nothing_in_the_agent", short_jobs_leave_nothing_in_the_agent),
        ],
    )
}
