//! `net run` and `net plan`.

mod original;

use std::fs;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::mpi::{Mpi, confine};
use testkit::{Ran, Trial, run, trial};
use trimtab_host::job::signals::{self, SIGKILL, SIGTERM};

use crate::trimtab;

const EXCHANGE: &str = r#"
    All tasks t asynchronously send 2 300 kilobyte messages with verification to task (t+1) mod 3 then
    all tasks await completion then
    task 0 sends a 5 byte message using tag "late" to unsuspecting task 1 then
    task 0 sends a 9 byte 48 byte aligned message from buffer 2 to task 1 then
    task 1 receives a 5 byte message using tag "late" from task 0 then
    task 2 multicasts a 100 byte message with verification to all other tasks then
    all tasks reduce 2 integers then all tasks reduce a doubleword to task 1 then
    tasks {0, 2} reduce a doubleword to task 1 then tasks {1, 2} synchronize then
    task 1 logs bytes_received as "Bytes" and bit_errors as "Errors"."#;
const EXCHANGED: &str = "\"Bytes\",\"Errors\"\n\"(all data)\",\"(all data)\"\n614414,0\n";
const DEADLOCK: &str = "Task 0 logs 7 as \"Before\" then\nall tasks t send a message to task 1-t.";

struct Folder(TempDir);

impl Folder {
    fn with(program: impl AsRef<[u8]>) -> Folder {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("p.ncptl"), program).unwrap();
        Folder(folder)
    }

    fn net(&self, words: &str) -> Ran {
        run(trimtab().current_dir(&self.0).arg("net").args(words.split(' ')))
    }

    fn under(&self, mpi: Mpi, ranks: &str) -> Ran {
        let launcher = mpi.launcher();
        let mut command = Command::new(&launcher[0]);
        confine(&mut command, self.0.path()).args(&launcher[1..]).args(["-n", ranks]);
        run(command.arg(trimtab().get_program()).args(["net", "run", "p.ncptl"]))
    }

    fn log(&self, task: u32) -> String {
        fs::read_to_string(self.0.path().join(format!("p-{task}.log"))).unwrap()
    }

    fn tables(&self, task: u32) -> String {
        self.log(task).split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()
    }
}

pub fn trials() -> Vec<Trial> {
    let plain: [(&str, fn()); 12] = [
        ("messages_arrive_over_tcp", messages_arrive_over_tcp),
        ("long_sends_may_cross", long_sends_may_cross),
        ("floods_may_cross", floods_may_cross),
        ("every_feature_works", every_feature_works),
        ("a_signal_keeps_the_table", a_signal_keeps_the_table),
        ("logs_hold_aggregates", logs_hold_aggregates),
        ("short_and_long_loops_count_alike", short_and_long_loops_count_alike),
        ("the_library_runs", the_library_runs),
        ("a_deadlock_is_explained", a_deadlock_is_explained),
        ("a_dead_peer_is_named", a_dead_peer_is_named),
        ("plans_ignore_case_and_encoding", plans_ignore_case_and_encoding),
        ("options_are_listed_and_checked", options_are_listed_and_checked),
    ];
    let plain = plain.map(|(name, body)| trial(&format!("language::{name}"), &[], body));
    let under_mpi = Mpi::BOTH.map(|mpi| {
        trial(&format!("language::runs_under_{}", mpi.suffix()), &[mpi.need()], move || {
            let folder = Folder::with(EXCHANGE);
            folder.under(mpi, "3").succeeded();
            assert_eq!(folder.tables(1), EXCHANGED);
            assert!(folder.log(1).contains("# Transport: MPI"));
        })
    });
    plain.into_iter().chain(under_mpi).chain(original::trials()).collect()
}

fn messages_arrive_over_tcp() {
    let folder = Folder::with(EXCHANGE);
    folder.net("run p.ncptl --tasks 3 --prefix env --address 127.0.0.1 --trace").succeeded();
    assert_eq!(folder.tables(1), EXCHANGED);
    assert!(folder.log(1).contains("# Transport: TCP") && !folder.log(1).contains("PATH"));
    let dump = run(trimtab().current_dir(&folder.0).args(["trace", "dump", "p.paje"])).succeeded().stdout;
    assert_eq!(dump.lines().filter(|line| line.starts_with("Link")).count(), 8);
}

fn long_sends_may_cross() {
    let folder = Folder::with(
        "All tasks t send a 16 megabyte message to unsuspecting task 1-t then
        all tasks t receive a 16 megabyte message from task 1-t then task 0 outputs total_bytes/1M.
        For 1 millisecond task 0 sends a message to task 1.",
    );
    assert_eq!(folder.net("run p.ncptl").succeeded().stdout, "32\n");
}

/// More arrives early than a task keeps before it stalls.
fn floods_may_cross() {
    let folder = Folder::with(
        "All tasks t send 330 1 megabyte messages to unsuspecting task 1-t then
        all tasks t receive 330 1 megabyte messages from task 1-t then task 0 outputs bytes_received/1M.",
    );
    assert_eq!(folder.net("run p.ncptl").succeeded().stdout, "330\n");
}

/// From 16 rounds on, a loop of plain messages takes a faster way.
fn short_and_long_loops_count_alike() {
    for rounds in [15, 16, 1000] {
        let folder = Folder::with(format!(
            r#"Task 0 asynchronously receives a 7 byte message from task 1 then
            for {rounds} repetitions plus 20 warmup repetitions {{
              task 0 sends a 100 byte page aligned message to task 1 then
              task 1 sends a 3000 byte 9 byte misaligned message using tag 5 to task 0
            }} then task 1 sends a 7 byte message to unsuspecting task 0 then task 0 awaits completion then
            task 0 outputs msgs_sent and " " and bytes_sent and " " and msgs_received and " " and bytes_received."#
        ));
        let counts = format!("{rounds} {} {} {}\n", rounds * 100, rounds + 1, rounds * 3000 + 7);
        assert_eq!(folder.net("run p.ncptl").succeeded().stdout, counts);
    }
}

fn every_feature_works() {
    let folder = Folder::with(
        std::fs::read_to_string(testkit::repository().join("crates/trimtab-net/src/language/features.ncptl"))
            .unwrap(),
    );
    fs::write(folder.0.path().join("table.txt"), "1 2\n3 4\n").unwrap();
    folder.net("plan p.ncptl --tasks 4").succeeded();
    assert_eq!(folder.net("run p.ncptl --tasks 4").succeeded().stdout, "task 0 of 4\n");
    let tables = folder.tables(0);
    let rows: Vec<&str> = tables.lines().skip(2).collect();
    assert_eq!(rows[0], "1,7,1,1,4,2.368421053,3.103691148,4,2,3.082207001,9.5,20,1,9,9,2");
    assert!(rows.len() == 5 && rows[2].starts_with("4,,4,2,"), "{tables}");
}

fn a_signal_keeps_the_table() {
    for signal in [SIGTERM, SIGKILL] {
        let folder = Folder::with(
            "Task 0 logs 7 as \"Before\" then task 0 outputs 1 then all tasks sleep for 1 minute.",
        );
        let mut command = trimtab();
        command.current_dir(&folder.0).args(["net", "run", "p.ncptl"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 2]).unwrap();
        signals::send(child.id(), signal);
        // The tasks hold the standard error open until they have ended too.
        assert_eq!(child.wait_with_output().unwrap().status.signal(), Some(signal));
        assert!(folder.tables(0).ends_with("\n7\n") && folder.log(0).contains("# Program aborted."));
    }
}

fn logs_hold_aggregates() {
    let folder = Folder::with(
        r#"For each n in {1, 2} {
          for each x in {n, 2*n, 6*n} task 0 logs the n as "N"
            and the mean and the median and the variance and the 75th percentile of x as "X"
          then task 0 computes aggregates }
        For 2 repetitions plus 5 warmup repetitions task 0 logs a histogram of 1/3 as "H" and 1E12 as "a\"b"."#,
    );
    folder.net("run p.ncptl --tasks 1").succeeded();
    let expected = r#""N","X","X","X","X"
"(only value)","(mean)","(median)","(variance)","(75th percentile)"
1,3,2,7,4
2,6,4,28,8

"H","H","a\"b"
"(hist. values)","(hist. tallies)","(all data)"
0.3333333333,2,1e+12
,,1e+12
"#;
    assert_eq!(folder.tables(0), expected);
}

fn the_library_runs() {
    for (name, _) in trimtab_net::language::library::PROGRAMS {
        let folder = Folder::with("");
        folder.net(&format!("run {name} --tasks 4 -- -r 1 --logfile=p-%p.log")).succeeded();
        assert!(folder.tables(0).lines().count() > 2, "{name}");
    }
}

fn a_deadlock_is_explained() {
    let folder = Folder::with(DEADLOCK);
    folder.net("plan p.ncptl").refused("line 2: task 1 waits for task 0");
    folder.net("run p.ncptl").refused("line 2: task 1 waits for task 0");
    assert!(folder.tables(0).ends_with("\n7\n"));
    Folder::with("Task 1 asynchronously receives a message from task 0.")
        .net("run p.ncptl")
        .refused("line 1: task 1 waits for task 0");
    Folder::with("\nTask 0 sends 3 messages to unsuspecting task 1.")
        .net("plan p.ncptl")
        .refused("line 2: task 0 sends 3 messages of 0 bytes that task 1 never receives");
}

fn a_dead_peer_is_named() {
    let folder = Folder::with(
        "Task 0 logs 7 as \"Before\" then task 1 restores its counters then task 1 sends a message to task 0.",
    );
    folder.net("run p.ncptl").refused("task 0 was waiting for task 1").refused("no counters to restore");
    assert!(folder.tables(0).ends_with("\n7\n"));
}

fn plans_ignore_case_and_encoding() {
    let text = "\u{feff}# Note\r\nTASK 0 Sends A 1K-BYTE message\r\nto task 1.\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let plan = Folder::with(bytes).net("plan p.ncptl --json").succeeded().stdout;
        let send = json!({"task": 0, "op": "send", "peer": 1, "bytes": 1024, "line": 2, "blocking": true});
        assert_eq!(serde_json::from_str::<Value>(&plan).unwrap()["events"][0], send);
    }
}

fn options_are_listed_and_checked() {
    let folder = Folder::with("All tasks asynchronously send 1E12 1 megabyte messages to all other tasks.");
    assert!(folder.net("run latency -- --help").succeeded().stdout.contains("-r, --reps=<number>"));
    folder.net("run latency -- --rep=1").refused("did you mean --reps?");
    folder.net("run latency -- --reps=many").refused("whole number");
    folder.net("run latency --tasks 1").refused("needs two tasks");
    folder.net("run p.ncptl").refused("await completion sooner");
}
