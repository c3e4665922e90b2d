//! Inside the guest: runs each workload at each rsize, and prints a row of features and its speed.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use trimtab_host::Process;
use trimtab_host::scratch::{evict, tool};
use trimtab_host::storage::nfs::exports;
use trimtab_runtime::nfs::{FEATURES, Meter};

/// The delay each way, and the rate.
const NETWORKS: [(&str, &str); 2] = [("1ms", "1gbit"), ("4ms", "100mbit")];
const RSIZES_KIB: [u32; 4] = [1024, 128, 32, 8];
/// In KiB, each with the random accesses and the 64 KiB steps of a scan that make a run. Emulation is slow.
const READAHEADS: [(u32, u32, u32); 3] = [(16, 32, 8), (128, 16, 24), (1024, 4, 80)];
/// A phase of the reader, and its threads.
const WORKLOADS: [(&str, u32); 4] = [("random", 1), ("random", 4), ("scan", 1), ("read", 1)];
const FOLDER: &str = "/run/sweep";

fn system(line: &str) -> Result<()> {
    let (program, arguments) = line.split_once(' ').context("a command without arguments")?;
    Ok(tool(Command::new(program).args(arguments.split(' '))).map(drop)?)
}

pub fn run(reader: &Path) -> Result<()> {
    println!("workload,network,readahead_kib,rsize_kib,work_per_s,{}", FEATURES.join(","));
    let (mut meter, own, data) = (Meter::default(), Process::current()?, Path::new(FOLDER).join("data"));
    meter.trace(true);
    std::fs::create_dir_all(FOLDER)?;
    for rsize in RSIZES_KIB {
        system(&format!("mount -t nfs -o vers=4.1,nosharecache,rsize={} 127.0.0.1:/ {FOLDER}", rsize << 10))?;
        let disk = exports(own)?.first().and_then(|export| export.filesystem.disk()).context("no mount")?;
        for (delay, rate) in NETWORKS {
            system(&format!("tc qdisc replace dev lo root netem limit 100000 delay {delay} rate {rate}"))?;
            // The connection must leave its slow start.
            evict(&data)?;
            tool(Command::new(reader).args(["operations=8", "read:60", "--"]).arg(&data))?;
            for ((readahead, accesses, steps), (phase, threads)) in
                READAHEADS.into_iter().flat_map(|size| WORKLOADS.map(|workload| (size, workload)))
            {
                std::fs::write(disk.knob(), readahead.to_string())?;
                evict(&data)?;
                meter.sample(exports(own)?);
                let operations = if phase == "random" { accesses } else { steps } / threads;
                let words = format!("threads={threads} operations={operations} {phase}:60 --");
                let printed = tool(Command::new(reader).args(words.split(' ')).arg(&data))?;
                let (_, interval) = meter.sample(exports(own)?).pop().context("the mount is gone")?;
                interval.traced.with_context(|| format!("nothing was traced: {:?}", meter.limit))?;
                let features: Vec<String> =
                    interval.features().iter().map(|one| format!("{one:.3}")).collect();
                let speed = printed.trim_end_matches(" ops/sec");
                println!(
                    "{phase} x{threads},{delay} {rate},{readahead},{rsize},{speed},{}",
                    features.join(",")
                );
            }
        }
        system(&format!("umount {FOLDER}"))?;
    }
    Ok(())
}
