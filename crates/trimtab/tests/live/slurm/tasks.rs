//! Steps of several tasks.

use testkit::mpi::{self, Mpi};

use super::*;

fn a_node_has_one_controller_and_one_report_for_all_its_tasks() {
    let site = Site::new("");
    let cluster = &site.cluster;
    // The second task on each node calls later, alone reports work, fails, and ends first.
    let second = format!("printf x 1<>$TRIMTAB_PROGRESS; {}; exit 7", gate("second"));
    let run_task = "exec trimtab run --tune cpu --out out -- sh -c";
    let first = gate("first");
    let script =
        format!("[ $SLURM_LOCALID = 0 ] && {run_task} '{first}'; {}; {run_task} '{second}'", gate("join"));
    let ran = std::thread::scope(|scope| {
        let step = scope.spawn(|| site.srun("-N2 --ntasks-per-node=2", &script));
        for (tasks, next) in [(1, "join"), (2, "second"), (1, "first")] {
            for node in &cluster.nodes {
                until("the tasks share a controller", || {
                    let status = node.agent.status();
                    matches!(&status["jobs"].as_array().unwrap()[..], [only] if only["tasks"] == tasks)
                });
            }
            site.open(next);
        }
        step.join().unwrap()
    });
    assert!(ran.status.code() == Some(7) && ran.stderr.matches("exit code 7").count() == 2, "{ran:?}");
    assert_eq!(ran.stderr.matches("Report: ").count(), 2, "{ran:?}");
    for node in ["node1", "node2"] {
        let summary: Value = serde_json::from_str(&site.text(&format!("out/{node}/summary.json"))).unwrap();
        assert!(summary["exit"]["code"] == 7 && summary["cpu"]["work"] == "progress", "{summary}");
    }

    // The first task is over before the second calls.
    let late = "until [ -e over-$SLURMD_NODENAME ]; do sleep 0.1; done; sleep 0.5";
    let script =
        format!("[ $SLURM_LOCALID = 0 ] || {{ {late}; }}; exec trimtab run -- touch over-$SLURMD_NODENAME");
    let ran = site.srun("-N2 --ntasks-per-node=2", &script).succeeded();
    assert_eq!(ran.stderr.matches("/.local/state/trimtab/runs/").count(), 2, "{ran:?}");
    let nodes: Vec<Value> = site.reports(2).iter().map(|report| report["node"].clone()).collect();
    assert_eq!(nodes, ["node1", "node2"]);

    let wrong_way =
        run(&mut cluster.command(NOBODY, "trimtab run --only . --observe -- srun true")).succeeded();
    assert!(wrong_way.stderr.contains("write `srun trimtab run"), "{wrong_way:?}");
}

fn mpi_jobs_are_traced_and_benchmarked_across_nodes() {
    let site = Site::new("");
    let home = site.cluster.path("home");
    fs::copy(
        testkit::repository().join("crates/trimtab-net/programs/latency.ncptl"),
        home.join("latency.ncptl"),
    )
    .unwrap();
    for (mpi, plugin, library) in
        [(Mpi::OpenMpi, "pmix", "libmpi.so.40"), (Mpi::Mpich, "pmi2", "libmpich.so.12")]
    {
        let srun = |words: &str| {
            let mut command =
                site.cluster.command(NOBODY, &format!("srun -N2 --mpi={plugin} trimtab {words}"));
            mpi::confine(&mut command, &home).env("OMPI_MCA_btl", "self,tcp");
            run(command.envs([("UCX_TLS", "self,tcp"), ("UCX_NET_DEVICES", "lo")])).succeeded()
        };
        srun(&format!(
            "trace record --out {plugin} -- {} 5",
            mpi.compile("pingpong.c", &[], &home).display()
        ));
        let stats = site.cluster.ask(&format!("trimtab trace stats {plugin}"));
        assert!(stats.contains("Lanes: 2. Messages: 10."), "{stats}");
        srun(&format!("net run --mpi-lib {library} latency.ncptl -- --reps 2 --maxbytes 1"));
        let log = site.text("latency-0.log");
        assert_eq!(log.lines().filter(|line| line.starts_with(['0', '1'])).count(), 2, "{log}");
        fs::remove_file(home.join("latency-0.log")).unwrap();
    }
}

pub fn trials() -> Vec<Trial> {
    let mut trials = named(
        &[],
        &[(
            "a_node_has_one_controller_and_one_report_for_all_its_tasks",
            a_node_has_one_controller_and_one_report_for_all_its_tasks,
        )],
    );
    trials.extend(named(
        &Mpi::BOTH.map(Mpi::need),
        &[(
            "mpi_jobs_are_traced_and_benchmarked_across_nodes",
            mpi_jobs_are_traced_and_benchmarked_across_nodes,
        )],
    ));
    trials
}
