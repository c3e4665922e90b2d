//! What `run` promises every job, with no privilege and no disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::pty;
use serde_json::Value;
use tempfile::TempDir;
use testkit::{Need, Trial, eventually, run, trial};
use trimtab_host::{Process, Target, Tree};

use crate::trimtab;

struct Home(TempDir);

impl Home {
    fn new() -> Home {
        Home(tempfile::tempdir().unwrap())
    }

    fn trimtab(&self, subcommand: &str) -> Command {
        let mut command = trimtab();
        command
            .arg(subcommand)
            .current_dir(self.0.path())
            .env("XDG_STATE_HOME", self.0.path())
            .env_remove("SUDO_UID");
        command.env("TRIMTAB_RUN_DIR", self.0.path().join("journals"));
        if ["run", "compare", "attach"].contains(&subcommand) {
            // No disk stands behind /proc, so nothing of the machine's can be tuned.
            command.args(["--only", "/proc"]);
        }
        command
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = self.trimtab("run");
        command.args(["--", "sh", "-c", script]);
        command
    }

    /// Starts a script in a process group of its own, and waits for its first line.
    fn start(&self, script: &str) -> (Child, BufReader<ChildStdout>) {
        let mut command = self.shell(script);
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap());
        lines.read_line(&mut String::new()).unwrap();
        (child, lines)
    }
}

const COUNTS_SIGNALS: &str =
    "trap 'echo usr1' USR1; trap 'exit 7' USR2; echo ready; while :; do sleep 0.02; done";

fn a_signal_arrives_once(to_group: bool) {
    let home = Home::new();
    let (mut child, mut lines) = home.start(COUNTS_SIGNALS);
    let pid = Pid::from_child(&child);
    if to_group { kill_process_group(pid, Signal::USR1) } else { kill_process(pid, Signal::USR1) }.unwrap();
    let mut seen = String::new();
    lines.read_line(&mut seen).unwrap();
    kill_process(pid, Signal::USR2).unwrap();
    lines.read_to_string(&mut seen).unwrap();
    assert_eq!((seen.as_str(), child.wait().unwrap().code()), ("usr1\n", Some(7)));
}

fn the_terminal_and_ctrl_z_pass_through() {
    let home = Home::new();
    let master =
        pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let mut shell = Command::new("env");
    shell.args(["--default-signal", "setsid"]);
    shell
        .args(["sh", "-c", &format!("exec bash --norc --noediting -i <>{name} >&0 2>&0")])
        .env("XDG_STATE_HOME", home.0.path());
    let mut shell =
        shell.env("HISTFILE", "/dev/null").env("LC_ALL", "C").env_remove("SUDO_UID").spawn().unwrap();
    rustix::io::ioctl_fionbio(&master, true).unwrap();
    let mut terminal = File::from(master);
    let mut type_and_see = |keys: &str, answer: &str| {
        terminal.write_all(keys.as_bytes()).unwrap();
        let mut screen = Vec::new();
        eventually(answer, || {
            let _ = terminal.read_to_end(&mut screen);
            String::from_utf8_lossy(&screen).contains(answer).then_some(())
        });
    };
    let job =
        "test -t 0 && test -t 1 && echo on-a-$((1+1))-way-terminal; read x; echo got-$x; exec sleep 600";
    type_and_see(
        &format!("{} run --only /proc -- sh -c '{job}'\n", env!("CARGO_BIN_EXE_trimtab")),
        "on-a-2-way-terminal",
    );
    type_and_see("\x1a", "Stopped");
    type_and_see("fg\nhello\n", "got-hello");
    type_and_see("\x03", "ended by signal 2");
    type_and_see("echo status-$?\n", "status-130");
    terminal.write_all(b"exit\n").unwrap();
    shell.wait().unwrap();
}

fn the_job_outlives_the_tuner() {
    let home = Home::new();
    let (mut child, _lines) = home.start("echo ready; read x; exit 3");
    let mut tree = Tree::new(Target::Process(Process::find(child.id()).unwrap()));
    let tuner = eventually("the tuner has its name", || {
        tree.processes()
            .iter()
            .copied()
            .find(|process| process.command().is_ok_and(|words| words[0] == "trimtab-tuner"))
    });
    kill_process(Pid::from_raw(tuner.pid as i32).unwrap(), Signal::KILL).unwrap();
    drop(child.stdin.take());
    let ran = testkit::Ran::from(child.wait_with_output().unwrap());
    assert!(ran.status.code() == Some(3) && ran.stderr.contains("the tuner died"), "{ran:?}");
}

fn a_runs_folder_is_complete_and_shown_again() {
    let home = Home::new();
    run(&mut home.trimtab("report")).refused("there is no run");
    let ran = run(&mut home.shell("exit 4 # </script><b>"));
    let page = ran.stderr.split("Report: ").nth(1).unwrap().trim();
    assert!(!fs::read_to_string(page).unwrap().contains("</script><b>"));
    run(Command::new("pj_dump").arg(page.replace("report.html", "timeline.paje"))).succeeded();
    let summary: Value =
        serde_json::from_str(&run(home.trimtab("report").arg("--json")).succeeded().stdout).unwrap();
    assert_eq!(
        (&summary["version"], &summary["exit"]["code"], &summary["restored"]),
        (&1.into(), &4.into(), &true.into())
    );

    let summary = page.replace("report.html", "summary.json");
    fs::write(&summary, r#"{"version": 99}"#).unwrap();
    run(&mut home.trimtab("report")).refused("needs a newer trimtab");
    fs::write(&summary, "{").unwrap();
    run(&mut home.trimtab("report")).refused("summary.json");
}

fn bad_input_is_refused_before_the_job_starts() {
    let home = Home::new();
    fs::write(home.0.path().join("broken.model"), "not a model").unwrap();
    let cases: [(&[&str], &str); 6] = [
        (&["--model", "broken.model"], "broken.model"),
        (&["--only", "nowhere"], "--only nowhere"),
        (&["--out", "broken.model/run"], "--out"),
        (&["--record", "broken.model"], "not a recording"),
        (&["--readahead", "lots"], "--readahead"),
        (&["--obsrve"], "--obsrve"),
    ];
    for (flags, cause) in cases {
        run(home.trimtab("run").args(flags).args(["--", "touch", "started"])).refused(cause);
    }
    assert!(!home.0.path().join("started").exists());
}

fn compare_alternates_prepares_and_stops_at_a_failure() {
    let home = Home::new();
    let job = r#"test -n "$TRIMTAB_PROGRESS" && printf T >>log || printf U >>log"#;
    let ran = run(home.trimtab("compare").args([
        "--pairs",
        "2",
        "--prepare",
        "printf p >>log",
        "--json",
        "--",
        "sh",
        "-c",
        job,
    ]))
    .succeeded();
    let (result, log) = (serde_json::from_str::<Value>(&ran.stdout).unwrap(), home.0.path().join("log"));
    assert!(
        ran.stderr.contains("will run 5 times")
            && result["speedup"]["low"].as_f64() < result["speedup"]["high"].as_f64()
    );
    assert_eq!(fs::read_to_string(&log).unwrap(), "pUpUpTpTpU");

    fs::write(&log, "").unwrap();
    run(home.trimtab("compare").args(["--", "sh", "-c", "printf x >>log; test $(wc -c <log) -lt 2"]))
        .refused("stopped at run 2 of 11");
    assert_eq!(fs::read_to_string(&log).unwrap(), "xx");
}

pub fn trials() -> Vec<Trial> {
    vec![
        trial("running::the_job_keeps_its_streams_and_its_status", &[], || {
            let home = Home::new();
            let (mut child, mut lines) = home.start("echo ready; cat; echo oops >&2; exit 42");
            child.stdin.take().unwrap().write_all(b"through\n").unwrap();
            let mut stdout = String::new();
            lines.read_to_string(&mut stdout).unwrap();
            let ran = testkit::Ran::from(child.wait_with_output().unwrap());
            assert!(
                stdout == "through\n" && ran.stderr.starts_with("oops\n") && ran.status.code() == Some(42),
                "{ran:?}"
            );
        }),
        trial("running::a_death_by_signal_is_passed_on", &[], || {
            assert_eq!(run(&mut Home::new().shell("kill -TERM $$")).status.signal(), Some(15));
        }),
        trial("running::the_job_starts_with_no_signal_blocked_and_no_stray_descriptor", &[], || {
            let (home, look) = (Home::new(), "grep SigBlk /proc/self/status; ls /proc/self/fd");
            assert_eq!(run(&mut home.shell(look)).stdout, run(Command::new("sh").args(["-c", look])).stdout);
        }),
        trial("running::a_missing_command_is_127_and_an_unrunnable_one_126", &[], || {
            let code = |command| {
                run(Home::new().trimtab("run").args(["--", command])).refused(command).status.code()
            };
            assert_eq!((code("no-such-command"), code("/etc/passwd")), (Some(127), Some(126)));
        }),
        trial("running::a_tree_that_does_no_work_is_warned_of", &[], || {
            assert!(run(&mut Home::new().shell("exec sleep 5")).succeeded().stderr.contains("docker run"));
        }),
        trial("running::attach_names_what_it_cannot_find", &[], || {
            run(Home::new().trimtab("attach").arg("4194305")).refused("no process 4194305");
            run(Home::new().trimtab("attach").args(["--cgroup", "no/such"])).refused("no cgroup no/such");
        }),
        trial("running::a_signal_to_trimtab_arrives_once", &[], || a_signal_arrives_once(false)),
        trial("running::a_signal_to_the_group_arrives_once", &[], || a_signal_arrives_once(true)),
        trial("running::the_terminal_and_ctrl_z_pass_through", &[], the_terminal_and_ctrl_z_pass_through),
        trial("running::the_job_outlives_the_tuner", &[], the_job_outlives_the_tuner),
        trial(
            "running::a_runs_folder_is_complete_and_shown_again",
            &[Need::Program("pj_dump")],
            a_runs_folder_is_complete_and_shown_again,
        ),
        trial(
            "running::bad_input_is_refused_before_the_job_starts",
            &[],
            bad_input_is_refused_before_the_job_starts,
        ),
        trial(
            "running::compare_alternates_prepares_and_stops_at_a_failure",
            &[],
            compare_alternates_prepares_and_stops_at_a_failure,
        ),
    ]
}
