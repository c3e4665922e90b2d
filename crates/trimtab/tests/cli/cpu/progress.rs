//! `--progress` stands between the job and its reader, and neither may notice.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use testkit::sysroot::Sysroot;
use testkit::{Trial, trial, until};
use trimtab_host::job::signals::{SIGKILL, send};

use super::{Running, run_on, summary};

const FLAGS: [&str; 2] = ["--progress", r"^(\d+)$"];
const UNTIL_STOP: &str = "while test -d sys -a ! -e stop; do sleep 0.05; done";

pub fn trials() -> Vec<Trial> {
    vec![
        trial("progress::every_byte_arrives_and_is_counted", &[], || {
            let machine = Sysroot::of_own_cpus(1);
            let script = r"seq 60000; printf '\377\000 no newline'";
            let output = run_on(&machine, &FLAGS, script).output().unwrap();
            let numbers: String = (1..=60000).map(|number| format!("{number}\n")).collect();
            assert!(
                output.status.success()
                    && output.stdout == [numbers.as_bytes(), b"\xff\0 no newline"].concat()
            );
            assert_eq!(summary(&machine)["cpu"]["work"], "progress");
        }),
        trial("progress::the_job_outlives_trimtab", &[], || {
            let machine = Sysroot::of_own_cpus(1);
            let script = format!("echo 1; echo $$ >draft; mv draft job; {UNTIL_STOP}; echo 2");
            let running = Running::start(&machine, &mut run_on(&machine, &FLAGS, &script));
            running.process("job");
            let tuner = running.tuner();
            [tuner.pid, running.child.id()].into_iter().for_each(|pid| send(pid, SIGKILL));
            until("the tuner is dead", || !tuner.is_alive());
            assert_eq!(running.finish().stdout, "1\n2\n");
        }),
        trial("progress::a_daemon_does_not_hold_up_the_exit", &[], || {
            let machine = Sysroot::of_own_cpus(1);
            let log = std::fs::File::create(machine.path().join("log")).unwrap();
            let script = format!("({UNTIL_STOP}; echo late) & echo early");
            let status =
                run_on(&machine, &FLAGS, &script).stdout(log).stderr(Stdio::null()).status().unwrap();
            assert!(status.success() && machine.read("log") == "early");
            machine.write("stop", "");
            until("the daemon's output arrives", || machine.read("log") == "early\nlate");
        }),
        trial("progress::lost_output_is_a_failure", &[], || {
            let (machine, full) = (Sysroot::of_own_cpus(1), std::fs::File::create("/dev/full").unwrap());
            testkit::run(run_on(&machine, &FLAGS, "echo 1").stdout(full))
                .refused("cannot write the job's output");
        }),
        trial("progress::a_reader_that_leaves_ends_the_job", &[], || {
            let machine = Sysroot::of_own_cpus(1);
            let mut running =
                Running::start(&machine, &mut run_on(&machine, &FLAGS, "yes 1; echo $? >status"));
            assert_eq!(
                BufReader::new(running.child.stdout.take().unwrap()).lines().next().unwrap().unwrap(),
                "1"
            );
            running.finish().succeeded();
            assert_eq!(machine.read("status"), "141");
        }),
    ]
}
