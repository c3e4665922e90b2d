//! Readahead for Slurm's jobs.

use std::time::SystemTime;

use rustix::process::Signal;
use trimtab_host::Process;
use trimtab_host::job::signals;

use super::*;

impl Site {
    /// Gives the first nodes data, and returns a command that reads it at random until it gets SIGUSR1.
    fn with_reader(&self, nodes: usize) -> String {
        for (bed, node) in self.beds.iter().zip(&self.cluster.nodes).take(nodes) {
            write_data(&bed.data(), 256);
            node.confine(bed.limits.folders());
        }
        let reader = self.beds[0].shared_copy(&testkit::c_program("reader", &[]));
        format!("{} random:900 -- /run/scratch/data", reader.display())
    }

    fn readers(&self, count: usize) -> Vec<Process> {
        let is_reading = |reader: &Process| reader.numbered("task").is_ok_and(|threads| threads.len() > 1);
        eventually("the readers have opened their files", || {
            let all = self.cluster.processes("reader").into_iter().filter_map(|pid| Process::find(pid).ok());
            Some(all.filter(is_reading).collect::<Vec<_>>()).filter(|found| found.len() == count)
        })
    }

    #[track_caller]
    fn shows_a_gain(&self) {
        until("a gain is shown", || self.tuned().iter().any(|job| job["streams"][0]["gain"].is_object()));
    }

    #[track_caller]
    fn is_restored(&self) {
        assert_eq!((self.beds[0].disk_value(), self.cluster.nodes[0].agent.journals()), (DEFAULT, 0));
    }
}

fn finish(reader: Process) {
    signals::send(reader.pid, Signal::USR1.as_raw());
    until("the reader ends", || !reader.is_alive());
}

fn scancel_leaves_no_setting_and_harms_no_job() {
    let site = Site::new("readahead.device_scope = true");
    let (cluster, reader) = (&site.cluster, site.with_reader(1));
    let bystander = cluster.sbatch(NOBODY, "-w node1 -p tuned", &format!("{}; echo unharmed", gate("end")));
    let tidy = format!("trap 'echo tidied >tidy' TERM; {reader} & wait");
    let job =
        cluster.sbatch(NOBODY, "-w node1", &format!("srun trimtab run --scope device -- sh -c \"{tidy}\""));
    let running = site.readers(1)[0];
    settles("both are lowered", || value(running, FIRST) < DEFAULT && site.beds[0].disk_value() < DEFAULT);
    site.shows_a_gain();
    let cancel = |flags: &str, job: u32| {
        cluster.ask(&format!("scancel {flags} {job}"));
        until("the job is gone", || cluster.ask("squeue --noheader --format=%A") == bystander.to_string());
        site.is_restored();
    };
    cancel("", job);
    assert_eq!(site.text("tidy"), "tidied\n");
    let report = &site.reports(job)[0];
    assert!(report["restored"] == true && report["readahead"]["streams"][0]["gain"].is_object(), "{report}");

    // Root tunes for itself, and its tuner and guardian are killed with the job.
    for uid in [NOBODY, 0] {
        let script =
            format!("srun trimtab run --only /run/scratch --readahead 16 -- sh -c '{}'", gate("never"));
        let job = cluster.sbatch(uid, "-w node1", &script);
        until("the disk is set", || site.beds[0].disk_value() == 16);
        cancel("--signal=KILL", job);
    }
    site.open("end");
    site.ends_well(bystander);
    assert_eq!(site.text(&format!("{bystander}.out")), "unharmed\n");
}

fn the_prolog_tunes_until_the_user_or_the_operator_takes_over() {
    let site = Site::new("");
    let reader = site.with_reader(1);
    let script = format!(
        "{reader} & {}; srun trimtab run --observe -- sh -c '{}'; wait $!",
        gate("own"),
        gate("back")
    );
    let job = site.cluster.sbatch(NOBODY, "-w node1 -p tuned", &script);
    let running = site.readers(1)[0];
    site.shows_a_gain();
    settles_low(running, FIRST);

    site.open("own");
    site.reaches("back");
    assert_eq!(value(running, FIRST), DEFAULT);
    until(
        "the user's is the only controller",
        || matches!(&site.tuned()[..], [only] if only["origin"] == "user"),
    );
    site.open("back");
    is_lowered(running, FIRST);

    site.cluster.write_policy("enabled = false");
    until("the journal is gone", || site.cluster.nodes[0].agent.journals() == 0 && site.tuned().is_empty());
    assert_eq!(value(running, FIRST), DEFAULT);
    finish(running);
    site.ends_well(job);
    let first = &site.reports(job)[0];
    assert!(first["node"] == "node1" && first["readahead"]["streams"][0]["gain"].is_object(), "{first}");
    let mut stranger = site.cluster.command(4242, &format!("trimtab report --job {job}"));
    run(stranger.arg(site.cluster.nodes[0].agent.path("results"))).refused("Permission denied");
}

fn a_job_may_opt_in_or_out_but_not_of_being_only_observed() {
    let site = Site::new("");
    let (cluster, reader) = (&site.cluster, site.with_reader(1));
    let seen = |flags: &str, script: &str| {
        let job = cluster.sbatch(NOBODY, &format!("-w node1 {flags}"), script);
        let running = site.readers(1)[0];
        let stream = eventually("its reading is seen", || {
            let tuned = site.tuned();
            // The one that opted out was announced before.
            assert!(tuned.iter().all(|one| one["slurm_job"] != 2), "{tuned:?}");
            tuned.into_iter().find(|one| one["slurm_job"] == job && one["streams"][0].is_object())
        });
        (running, stream["observe"] == true)
    };
    let wait = |name: &str, flags: &str| {
        let job = cluster.sbatch(NOBODY, &format!("-w node1 {flags}"), &gate(name));
        site.reaches(name);
        job
    };
    wait("misspelt", "-p tuned --comment=trimtab=of");
    cluster.nodes[0].agent.logs("Slurm job 1 is not tuned: trimtab=of is not");
    until("it is observed", || {
        site.tuned().iter().any(|one| one["slurm_job"] == 1 && one["observe"] == true)
    });
    site.open("misspelt");
    until("its report says why", || {
        run(&mut cluster.command(NOBODY, "trimtab report --job 1"))
            .stdout
            .contains("only observed: trimtab=of is not")
    });
    let opted_out = wait("end", "-p tuned --comment=trimtab=off");

    for (flags, wrapper) in [("-p watched --comment=trimtab=time", ""), ("-p watched", "srun trimtab run --")]
    {
        let (running, observed) = seen(flags, &format!("{wrapper} {reader}"));
        settles("nothing is changed", || {
            assert!(observed && value(running, FIRST) == DEFAULT);
            true
        });
        finish(running);
    }
    let (running, _) = seen("--comment=trimtab=time", &reader);
    is_lowered(running, FIRST);
    finish(running);
    site.open("end");
    site.ends_well(opted_out);
    assert!(site.text("4.out").contains("jobs in this partition are only observed"));
    run(&mut cluster.command(NOBODY, &format!("trimtab report --job {opted_out}")))
        .refused("no run of job 2");
}

fn nodes_begin_their_trials_in_the_same_windows() {
    const CYCLE_S: f64 = 12.0;
    const WINDOW_S: f64 = 4.0;
    let site = Site::new("");
    let script =
        format!("srun trimtab run --out out -- sh -c '{}; exec {}'", gate("go"), site.with_reader(2));
    let job = site.cluster.sbatch(NOBODY, "-N2", &script);
    site.reaches("go");
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() % CYCLE_S;
    until("a window has just closed", || (WINDOW_S + 1.0..WINDOW_S + 4.0).contains(&now()));
    site.open("go");
    for node in &site.cluster.nodes {
        until("a trial begins", || node.agent.status()["totals"]["decisions"]["try"].is_number());
    }
    site.readers(2).into_iter().for_each(finish);
    site.ends_well(job);
    for node in ["node1", "node2"] {
        let summary: Value = serde_json::from_str(&site.text(&format!("out/{node}/summary.json"))).unwrap();
        let paje = site.text(&format!("out/{node}/timeline.paje"));
        let origin: f64 =
            paje.lines().find_map(|line| line.strip_prefix("# origin_unix_ns ")).unwrap().parse().unwrap();
        let tries = summary["decisions"].as_array().unwrap().iter().filter(|made| made["action"] == "try");
        // A decision is written down a moment after it is made.
        let starts: Vec<f64> =
            tries.map(|made| (origin / 1e9 + made["time_s"].as_f64().unwrap() + 0.5) % CYCLE_S).collect();
        assert!(
            !starts.is_empty() && starts.iter().all(|start| *start < WINDOW_S + 1.5),
            "{node}: {starts:?}"
        );
    }
}

pub fn trials() -> Vec<Trial> {
    named(
        &[],
        &[
            ("scancel_leaves_no_setting_and_harms_no_job", scancel_leaves_no_setting_and_harms_no_job),
            (
                "the_prolog_tunes_until_the_user_or_the_operator_takes_over",
                the_prolog_tunes_until_the_user_or_the_operator_takes_over,
            ),
            (
                "a_job_may_opt_in_or_out_but_not_of_being_only_observed",
                a_job_may_opt_in_or_out_but_not_of_being_only_observed,
            ),
            ("nodes_begin_their_trials_in_the_same_windows", nodes_begin_their_trials_in_the_same_windows),
        ],
    )
}
