//! What the agent refuses. Each refusal is logged, and the agent goes on.

use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use serde_json::json;
use testkit::{repository, run};

use super::*;

#[track_caller]
fn still_serves(agent: &Agent, bed: &Bed) {
    let before = agent.status()["totals"]["jobs_ended"].as_u64().unwrap();
    assert!(run(&mut call(agent, bed, NOBODY, "run", "-- true")).succeeded().stderr.contains("Report: "));
    testkit::until("the job is counted", || {
        agent.status()["totals"]["jobs_ended"].as_u64().unwrap() > before
    });
}

fn another_users_process_and_values_outside_the_policy() {
    let bed = Bed::empty(24);
    let policy = "goals = [\"time\", \"energy\"]\ncpu.max_slowdown = \"5%\"";
    let agent = agent_on(&bed, policy);
    let mut roots = bed.start(&bed.limits.around(["sleep", "900"].map(OsString::from)));
    let pid = roots.process("sleep").pid;
    let refused = |subcommand: &str, flags: &str, cause: &str| {
        assert_eq!(run(&mut call(&agent, &bed, NOBODY, subcommand, flags)).refused(cause).stdout, "");
        agent.logs(cause);
    };
    refused("attach", &pid.to_string(), &format!("process {pid} is not the caller's"));
    refused("attach", &format!("--cgroup {}", bed.limits.folders()[0].display()), "is not the caller's");
    let forged = agent.path("home/forged");
    fs::create_dir(&forged).unwrap();
    fs::write(forged.join("cgroup.procs"), pid.to_string()).unwrap();
    refused("attach", &format!("--cgroup {}", forged.display()), "is no cgroup");
    for (flags, cause) in [
        ("--scope device", "does not allow --scope device"),
        ("--readahead 64", "does not allow --scope device or --readahead"),
        ("--goal edp", "does not allow the goal edp"),
        ("--goal energy --max-slowdown 6%", "does not allow a slowdown above 5%"),
        ("--only /proc", "does not allow a filesystem that --only names"),
    ] {
        refused("run", &format!("{flags} -- echo started"), cause);
    }
    run(agent.caller(NOBODY).args(["agent", "reload"])).refused("only root");

    agent.write_policy("readahead = { max_kib = 512, device_scope = true }");
    run(agent.caller(0).args(["agent", "reload"])).succeeded();
    refused("run", "--readahead 1024 -- echo started", "a readahead of 1024 KiB, but 4 to 512 KiB");
    let show = format!("--readahead 512 -- cat {}", bed.disk.disk().knob().display());
    assert_eq!(run(&mut call(&agent, &bed, NOBODY, "run", &show)).succeeded().stdout, "512\n");
    assert_eq!(bed.disk_value(), DEFAULT);
    assert_eq!(
        agent.status()["totals"]["rejected"],
        json!({"not_owner": 3, "outside_policy": 6, "unavailable": 1})
    );
    still_serves(&agent, &bed);
}

fn a_model_that_no_trusted_key_signed() {
    let bed = Bed::empty(24);
    let home = bed.home.path();
    let model = home.join("my.model");
    fs::copy(repository().join("crates/trimtab-runtime/models/readahead.model"), &model).unwrap();
    let with_model = |agent: &Agent| {
        run(&mut call(agent, &bed, NOBODY, "run", &format!("--model {} -- true", model.display())))
    };
    with_model(&agent_on(&bed, "")).refused("only signed models");

    fs::create_dir(home.join("keys")).unwrap();
    let model_command = |words: &str| run(bed.command([TRIMTAB, "model"]).args(words.split(' '))).succeeded();
    model_command("keygen keys/admin --no-password");
    model_command("keygen own --no-password");
    let agent = Agent::new(TRIMTAB.as_ref(), bed.disk.path(), "")
        .with("TRIMTAB_TRUSTED_KEYS", home.join("keys"))
        .started();
    with_model(&agent).refused("my.model");
    model_command("sign my.model --key own.key");
    with_model(&agent).refused("my.model");
    model_command("sign my.model --key keys/admin.key");
    with_model(&agent).succeeded();
    // Root could read it, and the caller cannot.
    fs::set_permissions(&model, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    with_model(&agent).refused("the agent refused").refused("Permission denied");
    assert_eq!(agent.log().matches("refused uid 65534").count(), 3, "{}", agent.log());
}

fn malformed_and_oversized_requests() {
    let bed = Bed::empty(24);
    let agent = agent_on(&bed, "");
    let connect = || UnixStream::connect(agent.path("socket")).unwrap();
    let answer_to = |bytes: &[u8]| {
        let (mut socket, mut answer) = (connect(), Vec::new());
        let _ = socket.write_all(bytes).and_then(|()| socket.shutdown(Shutdown::Write));
        let _ = socket.read_to_end(&mut answer);
        String::from_utf8_lossy(&answer).into_owned()
    };
    let framed = |json: &str| [&(json.len() as u32).to_le_bytes(), json.as_bytes()].concat();
    let tune = |fields: &str| framed(&format!(r#"{{"version": 1, "request": {{"tune": {{{fields}}}}}}}"#));
    let target = r#""target": {"Below": {"supervisor": {"pid": 1, "start": 0}, "except": []}}"#;
    // Callers that never finish their request hold nobody up.
    let silent: Vec<UnixStream> = (0..300).map(|_| connect()).collect();
    for (bytes, cause) in [
        (b"GET / HTTP/1.0\r\n\r\n".to_vec(), "the limit is 65536"),
        (vec![0xff; 1 << 20], "the limit is 65536"),
        (vec![9, 0], "stops short"),
        (framed("{\"version\": 1, \"request\"")[..20].to_vec(), "stops short"),
        (framed(""), "malformed"),
        (framed(&"[".repeat(60_000)), "malformed"),
        (framed(r#"{"version": 1, "request": "reboot\nsecond line"}"#), "malformed"),
        (framed(r#"{"version": 99, "request": 0}"#), "another version"),
        (tune(&format!(r#"{target}, "out": "/etc""#)), "unknown field `out`"),
        (tune(r#""target": {"SlurmJob": 1}"#), "a process or a cgroup"),
        (tune(&format!(r#"{target}, "terms": {{"base_watts": -1}}"#)), "malformed"),
        (tune(&format!(r#"{target}, "terms": {{"max_slowdown": -1}}"#)), "policy"),
    ] {
        let logged = agent.log().lines().count();
        let answer = answer_to(&bytes);
        assert!(answer.contains(cause), "{answer:?} lacks {cause:?}");
        testkit::until("it is logged", || agent.log().lines().skip(logged).any(|line| line.contains(cause)));
    }
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(8), 0);
    for _ in 0..200 {
        let mut bytes = tune(&format!(
            r#"{target}, "command": ["some words of a command"], "terms": {{"observe": true}}"#
        ));
        let place = random.usize(..bytes.len());
        bytes[place] = random.u8(b' '..=b'~');
        let answer = answer_to(&bytes);
        assert!(["accepted", "refused", "declined"].iter().any(|kind| answer.contains(kind)), "{answer:?}");
        accepted += usize::from(answer.contains("accepted"));
    }
    assert!((1..200).contains(&accepted) && agent.status()["totals"]["tuners_lost"] == 0, "{accepted}");
    assert!(agent.log().lines().all(|line| line.starts_with("trimtab agent: ")), "{}", agent.log());
    still_serves(&agent, &bed);
    drop(silent);
}

fn a_full_agent_lets_the_job_run_untuned() {
    let bed = Bed::empty(24);
    let agent = agent_on(&bed, "max_jobs_per_user = 1");
    let mut first = Started::run(call(&agent, &bed, NOBODY, "run", ""), &["sleep".into(), "900".into()]);
    first.process("sleep");
    let second = run(&mut call(&agent, &bed, NOBODY, "run", "-- echo ran")).succeeded();
    assert!(second.stdout == "ran\n" && second.stderr.contains("runs untuned"), "{second:?}");
    assert!(run(&mut call(&agent, &bed, 4242, "run", "-- true")).succeeded().stderr.contains("Report: "));
}

fn a_fault_of_the_agent_never_keeps_a_job_from_starting() {
    let bed = Bed::empty(24);
    let mut agent = agent_on(&bed, "");
    still_serves(&agent, &bed);
    let starts = |agent: &Agent, warning: &str| {
        let ran = run(&mut call(agent, &bed, NOBODY, "run", "-- echo started")).succeeded();
        assert!(ran.stdout == "started\n" && ran.stderr.contains(warning), "{ran:?}");
    };
    fs::set_permissions(agent.path("journals"), std::os::unix::fs::PermissionsExt::from_mode(0o770)).unwrap();
    starts(&agent, "runs untuned");
    agent.end(rustix::process::Signal::KILL);
    starts(&agent, "no agent answers");
}

fn a_second_agent_and_a_bad_policy_do_not_start() {
    let bed = Bed::empty(24);
    let agent = agent_on(&bed, "");
    let start = || run(agent.caller(0).args(["agent", "--policy"]).arg(agent.path("policy.toml")));
    start().refused("another agent serves");
    agent.write_policy("\nenabled = 1");
    start().refused("line 4");
    run(agent.caller(NOBODY).args(["agent", "check"]).arg(agent.path("policy.toml"))).refused("line 4");
    still_serves(&agent, &bed);
}

pub fn trials() -> Vec<Trial> {
    named(
        "refusing",
        &[
            (
                "another_users_process_and_values_outside_the_policy",
                another_users_process_and_values_outside_the_policy,
            ),
            ("a_model_that_no_trusted_key_signed", a_model_that_no_trusted_key_signed),
            ("malformed_and_oversized_requests", malformed_and_oversized_requests),
            (
                "a_fault_of_the_agent_never_keeps_a_job_from_starting",
                a_fault_of_the_agent_never_keeps_a_job_from_starting,
            ),
            ("a_full_agent_lets_the_job_run_untuned", a_full_agent_lets_the_job_run_untuned),
            ("a_second_agent_and_a_bad_policy_do_not_start", a_second_agent_and_a_bad_policy_do_not_start),
        ],
    )
}
