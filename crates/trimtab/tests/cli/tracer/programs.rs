//! Programs that run to their end: their results are unchanged, and every message is matched.

use std::fs;
use std::process::Command;

use testkit::mpi::{Mpi, SkewedClock, source};
use testkit::{Need, Trial, run};
use trimtab_mpi::call::{Call, POLL_GAP_NS, Role};
use trimtab_mpi::format::Record;
use trimtab_timeline::mpi::Clock;

use super::{Bed, calls, list, of_ranks, under, under_both};
use crate::trimtab;

pub fn trials() -> Vec<Trial> {
    let single = vec![
        under(Mpi::Mpich, "the_table_of_calls_agrees_with_the_header", &[], table_agrees_with_header),
        under(Mpi::OpenMpi, "mpi4py", &[Need::Program("python3")], mpi4py),
        under(Mpi::Mpich, "a_shell_in_a_slurm_step_is_no_rank", &[], interactive_shell),
        under(Mpi::Mpich, "polls_merge_only_when_back_to_back", &[], polls),
    ];
    [
        single,
        under_both("every_kind_of_call", &[], every_kind_of_call),
        under_both("two_jobs_share_a_folder_whose_name_has_a_space", &[], two_jobs),
        under_both("cancelled_and_truncated_receives", &[], mishaps),
        under_both("threads", &[], threads),
        under_both("fortran", &[Need::Program("gfortran")], fortran),
        under_both("inside_the_launcher", &[], inside_the_launcher),
        under_both("a_skewed_clock_is_within_its_bound", &[], skewed_clock),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn every_kind_of_call(bed: &Bed) {
    let job = ["-n", "3", &bed.compile("patterns.c"), "everything"];
    let traced = bed.record(&job);
    assert_eq!(traced.stdout, run(&mut bed.untraced(&bed.job(&job))).succeeded().stdout);
    assert!(
        traced.stderr.contains("Traced 3 of 3 ranks") && !traced.stderr.contains("trimtab: warning"),
        "{traced:?}"
    );
    let stats = bed.assert_complete(&traced);
    for name in ["MPI_Init", "MPI_Ibcast", "MPI_Put", "MPI_File_write_at_all", "MPI_Comm_dup", "MPI_Finalize"]
    {
        assert_eq!(calls(&stats, name), 3, "{name}");
    }

    let table =
        run(trimtab().args(["trace", "stats", "--table", "messages"]).arg(bed.out())).succeeded().stdout;
    assert!(table.contains("\nrank 0,rank 1,6,7,0,"), "size, tag and communicator: {table}");
    assert!(table.contains("\nrank 2,rank 1,64,1,"), "world ranks on a reordered communicator: {table}");
    let text = run(trimtab().args(["trace", "stats"]).arg(bed.out())).succeeded().stdout;
    assert!(["Load imbalance", "From \\ to", "Error bound"].iter().all(|part| text.contains(part)), "{text}");

    // The messages survive a trip through Paje, which is read as any other trace is.
    let paje = bed.path().join("copy.paje");
    run(trimtab().args(["trace", "convert"]).arg(bed.out()).arg("--out").arg(&paje)).succeeded();
    let copied = run(trimtab().args(["trace", "stats", "--table", "messages"]).arg(paje)).succeeded().stdout;
    let [copied, original] = [&copied, &table].map(|table| {
        let mut envelopes: Vec<Vec<&str>> =
            table.lines().map(|line| line.split(',').take(5).collect()).collect();
        envelopes.sort();
        envelopes
    });
    assert_eq!(copied, original);
}

fn mishaps(bed: &Bed) {
    bed.assert_complete(&bed.record(&["-n", "2", &bed.compile("patterns.c"), "mishaps"]));
}

fn interactive_shell(bed: &Bed) {
    let mut command = bed.traced(&[], &bed.job(&["-n", "2", &bed.compile("patterns.c"), "ring"]));
    command.envs([("SLURM_STEP_ID", "0"), ("SLURM_PROCID", "0"), ("SLURM_PTY_PORT", "1")]);
    let ran = run(&mut command).succeeded();
    assert!(ran.stderr.contains("Traced 2 of 2 ranks"), "{ran:?}");
    run(&mut command).refused("already holds a trace");
}

fn threads(bed: &Bed) {
    let stats = bed.assert_complete(&bed.record(&["-n", "2", &bed.compile("patterns.c"), "threads"]));
    assert_eq!((list(&stats["lanes"]).len(), calls(&stats, "MPI_Init_thread")), (8, 2));
}

fn polls(bed: &Bed) {
    bed.record(&["-n", "1", &bed.compile("patterns.c"), "spin"]);
    assert_eq!(calls(&bed.stats(), "MPI_Improbe"), 5);
    let mut polls = Vec::new();
    let file = &trimtab_mpi::reader::jobs(&bed.out()).unwrap()[0][0];
    file.for_each(|record| {
        if let Record::Call { call: Call::Iprobe | Call::Test, start_ns, end_ns } = record {
            polls.push([start_ns, end_ns]);
        }
    })
    .unwrap();
    assert!(
        !polls.is_empty() && polls.windows(2).all(|two| two[1][0] - two[0][1] >= POLL_GAP_NS),
        "{polls:?}"
    );
}

fn fortran(bed: &Bed) {
    for (file, output) in [("ring.f90", "6 48 15\n"), ("ring_f08.f90", "6 48 30\n")] {
        let ran = bed.record(&["-n", "2", &bed.compile(file)]);
        assert_eq!(ran.stdout, output);
        assert_eq!(calls(&bed.assert_complete(&ran), "MPI_Allreduce"), 2, "each call counts once");
        fs::remove_dir_all(bed.out()).unwrap();
    }
}

fn mpi4py(bed: &Bed) {
    // Debian's own Python is the one that has Debian's mpi4py.
    let ran = bed.record(&["-n", "2", "/usr/bin/python3", source("ring.py").to_str().unwrap()]);
    assert!(ran.stdout.ends_with(" 9\n"), "{ran:?}");
    assert_eq!(calls(&bed.assert_complete(&ran), "MPI_Finalize"), 2);
}

fn inside_the_launcher(bed: &Bed) {
    let (program, trimtab) = (bed.compile("patterns.c"), env!("CARGO_BIN_EXE_trimtab"));
    let job = bed.job(&["-n", "3", trimtab, "trace", "record", "--out", "trace", "--", &program, "ring"]);
    let stats = bed.assert_complete(&run(&mut bed.untraced(&job)).succeeded());
    assert_eq!(of_ranks(&stats, "alignment"), ["reference", "start_and_end", "start_and_end"]);
}

fn two_jobs(bed: &Bed) {
    let job = bed.job(&["-n", "2", &bed.compile("patterns.c"), "ring"]);
    let record = [
        env!("CARGO_BIN_EXE_trimtab"),
        "trace",
        "record",
        "--out",
        "my trace",
        "sh",
        "-c",
        r#""$@" && "$@""#,
        "sh",
    ];
    let command: Vec<String> = record.map(str::to_owned).into_iter().chain(job).collect();
    run(&mut bed.untraced(&command)).succeeded();
    run(&mut bed.untraced(&command)).refused("my trace already holds a trace");
    fs::rename(bed.path().join("my trace"), bed.out()).unwrap();
    let stats = bed.stats();
    assert_eq!(list(&stats["jobs"]).iter().map(|job| &job["matched_messages"]).collect::<Vec<_>>(), [2, 2]);
    assert_eq!(stats["lanes"][3]["name"], "job 2 rank 1");
}

fn skewed_clock(bed: &Bed) {
    let (program, skew) =
        (bed.compile("patterns.c"), SkewedClock { shift_ns: 1_000_400_000_000, drift_ppm: 100 });
    let prefix = skew.prefix(bed.path());
    let mut job = vec!["-n", "1", &program, "ring", ":", "-n", "1"];
    job.extend(prefix.iter().map(String::as_str).chain([&program, "ring"]));
    bed.assert_complete(&bed.record(&job));

    let file = &trimtab_mpi::reader::jobs(&bed.out()).unwrap()[0][1];
    let clock = Clock::of(file);
    let [first, last] = [file.first_trip, file.last_trip].map(|trip| trip.unwrap().reference_ns);
    for true_ns in [first, first.midpoint(last), last] {
        let error_ns = clock.to_reference(skew.reads(true_ns)) - true_ns as i64;
        assert!(error_ns.abs() <= clock.error_bound_ns().unwrap(), "{error_ns} ns off: {clock:?}");
    }
    let (drift_ppm, error_ppm) = clock.drift_ppm().unwrap();
    assert!((drift_ppm - 100.0).abs() <= error_ppm * 1.001, "{clock:?}");
}

/// A wrong number of arguments would corrupt a call that no other test makes.
fn table_agrees_with_header(_: &Bed) {
    let header =
        run(Command::new("mpicc.mpich").args(["-E", "-P"]).arg(source("pingpong.c"))).succeeded().stdout;
    for call in Call::ALL {
        let (_, rest) =
            header.split_once(&format!(" {}(", call.name())).unwrap_or_else(|| panic!("{call:?}"));
        let parameters: Vec<&str> =
            rest.split(')').next().unwrap().split(',').filter(|&one| one != "void").collect();
        assert_eq!(parameters.len(), call.arity(), "{call:?}");
        let is =
            |position: usize, kind: &str| assert!(parameters[position].trim().starts_with(kind), "{call:?}");
        match call.role() {
            Role::Collective { comm, count } => {
                is(comm, "MPI_Comm ");
                count.into_iter().for_each(|count| is(count + 1, "MPI_Datatype "));
            }
            Role::Duplicate { new } => is(new, "MPI_Comm *"),
            Role::Derive => [(0, "MPI_Comm "), (call.arity() - 1, "MPI_Comm *")]
                .iter()
                .for_each(|&(at, kind)| is(at, kind)),
            Role::Join => is(call.arity() - 1, "MPI_Comm *"),
            Role::Poll { flag } => is(flag, "int *flag"),
            Role::Sendrecv { source } | Role::Isendrecv { source } => is(source, "int source"),
            _ => {}
        }
    }
}
