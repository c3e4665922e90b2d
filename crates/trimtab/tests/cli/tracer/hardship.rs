//! Jobs that are killed, spread out, partly traced or too large. They never hang, and what they leave loads.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use testkit::mpi::{Mpi, compile, source};
use testkit::{Need, Ran, Trial, run, trial};

use super::{Bed, calls, list, of_ranks, under, under_both, until};
use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    let single = vec![
        under(Mpi::OpenMpi, "hosts_that_share_no_folder", &[], no_shared_folder),
        under(Mpi::OpenMpi, "records_cross_the_window_and_stop_at_the_limit", &[], size_limit),
        under(Mpi::OpenMpi, "a_terminated_job_is_still_reported", &[], terminated),
        under(Mpi::OpenMpi, "a_full_disk_ends_the_trace_and_not_the_job", &[Need::Root], full_disk),
        trial("tracer::an_unknown_mpi_runs_untraced", &[], || unknown_mpi("-USTANDARD_ABI")),
        trial("tracer::the_standard_abi_runs_untraced", &[], || unknown_mpi("-DSTANDARD_ABI")),
        trial("tracer::the_command_keeps_its_exit_status", &[], exit_status),
    ];
    [
        single,
        under_both("a_killed_rank_shows_where_it_was", &[], killed),
        under_both("a_partly_traced_job_ends", &[], partly_traced),
        under_both("ranks_on_other_hosts", &[Need::Root, Need::Program("ip")], other_hosts),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn killed(bed: &Bed) {
    let ran = run(&mut bed.traced(&[], &bed.job(&["-n", "3", &bed.compile("patterns.c"), "killed"])));
    assert!(!ran.status.success() && ran.stderr.contains("ranks 0, 1, 2: the trace ends before"), "{ran:?}");
    let stats = bed.stats();
    assert_eq!((stats["jobs"][0]["matched_messages"].as_u64(), calls(&stats, "MPI_Ssend")), (Some(3), 1));
    assert_eq!(of_ranks(&stats, "alignment"), ["reference", "start_only", "start_only"]);
}

fn partly_traced(bed: &Bed) {
    let program = bed.compile("patterns.c");
    let ran = bed.record(&[
        "-n",
        "1",
        "env",
        "-u",
        "LD_PRELOAD",
        &program,
        "ring",
        ":",
        "-n",
        "2",
        &program,
        "ring",
    ]);
    assert_eq!(ran.stdout, run(&mut bed.untraced(&bed.job(&["-n", "3", &program, "ring"]))).stdout);
    assert!(ran.stderr.contains("only 2 of 3 ranks were traced"), "{ran:?}");
    let stats = bed.stats();
    let counts =
        ["matched_messages", "with_untraced_ranks", "unmatched_sends"].map(|key| &stats["jobs"][0][key]);
    assert_eq!(counts, [1, 2, 0]);
    assert_eq!(of_ranks(&stats, "alignment"), ["reference", "start_and_end"]);
}

fn other_hosts(bed: &Bed) {
    // Open MPI's daemons look for the agent too, and the checkout may lie under a /tmp that they cannot see.
    let shell = bed.path().join("remote_shell.sh").display().to_string();
    run(&mut bed.untraced(&["cp".into(), source("remote_shell.sh").display().to_string(), shell.clone()]))
        .succeeded();
    let program = bed.compile("patterns.c");
    let remote: &[&str] = match bed.mpi {
        // Users often pass -x, which Open MPI refuses beside some other ways of forwarding variables.
        Mpi::OpenMpi => {
            &["--mca", "plm_rsh_agent", &shell, "--mca", "plm_rsh_no_tree_spawn", "1", "-x", "TMPDIR", "-H"]
        }
        Mpi::Mpich => &["-launcher", "ssh", "-launcher-exec", &shell, "-hosts"],
    };
    // In a network of its own, the made-up names cannot lead anywhere.
    let private =
        ["unshare", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"].map(str::to_owned);
    let job =
        [&private[..], &bed.job(&[remote, &["far-a,far-b", "-n", "2", &program, "ring"]].concat())].concat();
    let tcp = [("OMPI_MCA_btl", "self,tcp"), ("UCX_TLS", "self,tcp"), ("UCX_NET_DEVICES", "lo")];
    let stats = bed.assert_complete(&run(bed.traced(&[], &job).envs(tcp)).succeeded());
    assert_eq!(of_ranks(&stats, "host"), ["far-a", "far-b"]);
    assert_eq!(of_ranks(&stats, "alignment"), ["reference", "start_and_end"]);
}

fn no_shared_folder(bed: &Bed) {
    let program = bed.compile("patterns.c");
    let rank =
        |out| ["-n", "1", env!("CARGO_BIN_EXE_trimtab"), "trace", "record", "--out", out, &program, "ring"];
    let ran =
        run(&mut bed.untraced(&bed.job(&[&rank("trace")[..], &[":"], &rank("far")].concat()))).succeeded();
    run(&mut bed.untraced(&["cp", "-r", "far/.", "trace"].map(str::to_owned))).succeeded();
    assert_eq!(of_ranks(&bed.assert_complete(&ran), "alignment"), ["reference", "wall_clock"]);
}

fn size_limit(bed: &Bed) {
    let job = bed.job(&["-n", "2", &bed.compile("patterns.c"), "flood"]);
    let ran = run(&mut bed.traced(&["--max-size", "2200K"], &job)).succeeded();
    assert!(ran.stdout.starts_with("200000 ") && ran.stderr.contains("raise --max-size"), "{ran:?}");
    for file in &trimtab_mpi::reader::jobs(&bed.out()).unwrap()[0] {
        assert!((1099 << 10..=1100 << 10).contains(&fs::metadata(&file.path).unwrap().len()));
    }
    let stats = bed.stats();
    assert_eq!(stats["jobs"][0]["matched_messages"], calls(&stats, "MPI_Sendrecv"));
    assert_eq!(of_ranks(&stats, "alignment"), ["reference", "start_and_end"]);
}

fn full_disk(bed: &Bed) {
    let script = r#"mkdir small && mount -t tmpfs -o size=2m tmpfs small &&
        "$0" trace record --out small -- "$@" && cp -r small trace"#;
    let private =
        ["unshare", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_trimtab")].map(str::to_owned);
    let job = [&private[..], &bed.job(&["-n", "2", &bed.compile("patterns.c"), "flood"])].concat();
    let ran = run(&mut bed.untraced(&job)).succeeded();
    assert!(ran.stdout.starts_with("200000 ") && ran.stderr.contains("No space left"), "{ran:?}");
    assert_eq!(of_ranks(&bed.stats(), "stop"), ["write_failed"; 2]);
}

fn terminated(bed: &Bed) {
    let mut command = bed.traced(&[], &bed.job(&["-n", "2", &bed.compile("patterns.c"), "held"]));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until(|| {
        let jobs = trimtab_mpi::reader::jobs(&bed.out()).ok()?;
        jobs.first()?.get(1)?.open_calls.first().map(drop)
    });
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(ran.stderr.contains("Traced 2 of 2 ranks"), "{ran:?}");
    let stats = bed.stats();
    assert!(list(&stats["lanes"][1]["calls"]).iter().any(|call| call["name"] == "MPI_Barrier"), "{stats}");
}

fn unknown_mpi(kind: &str) {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libother.so");
    fs::rename(
        compile("cc", "unknown_mpi.c", &["-DLIBRARY", kind, "-shared", "-fPIC"], folder.path()),
        &library,
    )
    .unwrap();
    let program = compile("cc", "unknown_mpi.c", &[library.to_str().unwrap()], folder.path());
    let ran = run(trimtab().args(["trace", "record", "--out"]).arg(folder.path()).arg(program)).succeeded();
    assert_eq!(ran.stdout, "0 42\n");
    assert!(
        ran.stderr.contains("neither Open MPI nor") && ran.stderr.contains("no MPI rank was traced"),
        "{ran:?}"
    );
}

fn exit_status() {
    let folder = tempfile::tempdir().unwrap();
    let record = |out: &str, words: &[&str]| {
        run(trimtab().current_dir(&folder).args(["trace", "record", "--out", out, "--"]).args(words))
    };
    assert_eq!(record("t", &["sh", "-c", "exit 7"]).status.code(), Some(7));
    assert_eq!(record("t", &["sh", "-c", "kill -TERM $$"]).status.code(), Some(143));
    assert_eq!(record("t", &["./absent"]).refused("cannot run ./absent").status.code(), Some(127));
    assert_eq!(fs::read_dir(folder.path().join("t")).unwrap().count(), 0);
    record("a:b", &["true"]).refused("the path holds one of");
}
