//! No fault of trimtab's drains a node or fails a job.

use rustix::process::Signal;
use trimtab_host::job::signals::{self, SIGCONT, SIGSTOP};

use super::*;

/// Makes /usr/bin/trimtab this script, or removes it.
fn replace_trimtab(site: &Site, script: Option<&str>) {
    let path = site.cluster.path("trimtab");
    let _ = fs::remove_file(&path);
    if let Some(script) = script {
        // `install` writes it, so that no fork here holds it open.
        fs::write(site.cluster.path("script"), format!("#!/bin/sh\n{script}\n")).unwrap();
        run(std::process::Command::new("install").arg(site.cluster.path("script")).arg(path)).succeeded();
    }
}

fn a_job_runs_on_both_nodes(site: &Site, logged: &str) {
    assert_eq!(site.srun("-N2 -p tuned", "echo fine").succeeded().stdout, "fine\nfine\n");
    site.cluster.is_idle();
    let syslog = fs::read_to_string(site.cluster.path("syslog")).unwrap();
    assert!(syslog.contains(logged), "{syslog}");
}

fn no_node_is_drained_by_a_dead_agent_or_a_broken_program() {
    let mut site = Site::new("");
    site.cluster.nodes[0].agent.end(Signal::TERM);
    site.cluster.nodes[1].agent.end(Signal::KILL);
    a_job_runs_on_both_nodes(&site, "no agent answers");
    replace_trimtab(&site, Some("echo crashing; kill -KILL $$"));
    a_job_runs_on_both_nodes(&site, "crashing");
    replace_trimtab(&site, None);
    a_job_runs_on_both_nodes(&site, "not found");
}

fn no_node_is_drained_by_a_frozen_agent_or_a_hanging_program() {
    let site = Site::new("");
    let frozen = &site.cluster.nodes[0].agent;
    let hang = "echo hanging; trap '' TERM; exec sleep 900";
    let script = format!("[ $SLURMD_NODENAME = node1 ] || {{ {hang}; }}; exec {:?} \"$@\"", frozen.program());
    replace_trimtab(&site, Some(&script));
    signals::send(frozen.pid(), SIGSTOP);
    let outcome = std::panic::catch_unwind(|| a_job_runs_on_both_nodes(&site, "hanging"));
    // nsenter stops with its child.
    let stat = fs::read_to_string(format!("/proc/{}/stat", frozen.pid())).unwrap();
    let parent = stat.rsplit_once(") ").unwrap().1.split(' ').nth(1).unwrap().parse().unwrap();
    [frozen.pid(), parent].into_iter().for_each(|pid| signals::send(pid, SIGCONT));
    outcome.unwrap();
    until("nothing hangs on", || site.cluster.processes("sleep").is_empty());
}

pub fn trials() -> Vec<Trial> {
    named(
        &[],
        &[
            (
                "no_node_is_drained_by_a_frozen_agent_or_a_hanging_program",
                no_node_is_drained_by_a_frozen_agent_or_a_hanging_program,
            ),
            (
                "no_node_is_drained_by_a_dead_agent_or_a_broken_program",
                no_node_is_drained_by_a_dead_agent_or_a_broken_program,
            ),
        ],
    )
}
