//! A sweep as a job array.

use super::*;

fn a_sweep_survives_a_lost_task() {
    let site = Site::new("");
    let cluster = &site.cluster;
    let before: Vec<_> = cluster.nodes.iter().map(|node| node.machine.settings()).collect();
    let limit = format!("/run/machine/{}", cluster.nodes[0].machine.policy_file("scaling_max_freq"));
    // The second share hangs in its third run.
    let hang = "[ $SLURM_ARRAY_TASK_ID != 2 ] || [ x$(grep -cs ^2 runs) != x2 ] || [ -e lost ]";
    let workload = format!(
        "w={hang} || {{ echo $SLURMD_NODENAME >lost; sleep 900; }}; echo $SLURM_ARRAY_TASK_ID $(cat {limit}) >>runs"
    );
    let script = format!(
        "TRIMTAB_SYSROOT=/run/machine trimtab sweep --knobs freq_mhz --share $SLURM_ARRAY_TASK_ID/3 --out shares --workload '{workload}'"
    );
    let job = cluster.sbatch(0, "--exclusive --array=1-3", &script);
    let lost_on =
        eventually("the task hangs", || Some(site.text("lost")).filter(|node| node.ends_with('\n')));
    cluster.ask(&format!("scancel --signal=KILL {job}_2"));
    cluster.is_idle();
    assert!(cluster.nodes.iter().map(|node| node.machine.settings()).eq(before));
    let said = cluster.ask("trimtab sweep merge shares");
    assert!(
        said.contains("7 rows from") && said.contains("lacks 1 run. Submit the same command with --array=2,"),
        "{said}"
    );

    let earlier = site.text("runs");
    cluster.sbatch(0, &format!("--exclusive --array=1-2 --exclude={lost_on}"), &script);
    cluster.is_idle();
    let all = site.text("runs");
    let again: Vec<&str> = all[earlier.len()..].lines().collect();
    assert!(matches!(again[..], ["2 3000000", missing] if !earlier.contains(missing)), "{all}");
    let merged: Value = serde_json::from_str(&cluster.ask("trimtab sweep merge shares --json")).unwrap();
    assert!(merged["rows"] == 8 && merged["remaining_runs"] == 0, "{merged}");
    cluster.ask("trimtab train shares/sweep.csv --out model");
    assert!(cluster.ask("trimtab replay shares/sweep.csv --goal time --cold --json").contains("replayed"));
}

pub fn trials() -> Vec<Trial> {
    named(&[], &[("a_sweep_survives_a_lost_task", a_sweep_survives_a_lost_task)])
}
