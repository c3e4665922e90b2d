//! What one step of the CPU tuner costs on a large node.

use std::rc::Rc;
use std::sync::RwLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::sysroot::Sysroot;
use trimtab_control::{Goal, Options, Sample, Space, Steering};
use trimtab_host::cpu::{LocalProcessors, Processors, Setting, Span};
use trimtab_host::journal::{Journal, Store};
use trimtab_host::{Process, Target, Tree};

use super::Args;
use super::stats::{median, verdict};

const CPUS: u32 = 160;
const STEPS: u32 = 40;
const PERIOD: Duration = Duration::from_millis(250);

pub fn measure(_: &Args) -> Result<String> {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write();
        (1..CPUS).for_each(|_| drop(scope.spawn(|| drop(gate.read()))));
        steps()
    })
}

fn steps() -> Result<String> {
    let machine = Sysroot::server(4, 20, 2).cpufreq().rapl().uncore();
    let journal = Rc::new(Journal::new(Store::at(machine.path().join("run")))?);
    let job = Tree::new(Target::Process(Process::current()?));
    let mut processors = LocalProcessors::for_job_on(machine.path(), job, (0..CPUS).collect(), journal)?;
    let abilities = processors.abilities();
    let settings: Vec<_> = abilities.offer.settings().iter().map(Setting::values).collect();
    let count = settings.len();
    let space =
        Space::new(abilities.offer.knobs.keys().map(|knob| knob.name().to_owned()).collect(), settings)?;
    let options = Options { goal: Goal::Energy, max_slowdown: Some(0.1), ..Options::default() };
    let mut steering = Steering::new(space, options, None, &[])?;

    let (mut from, mut sensing, mut deciding) = (processors.sense(), Vec::new(), Vec::new());
    for step in 1..=STEPS {
        thread::sleep(PERIOD);
        machine.write("sys/class/powercap/intel-rapl:0/energy_uj", step * 50_000_000);
        let start = Instant::now();
        let to = processors.sense();
        let span = Span { from: &from, to: &to };
        let features = span.features(CPUS as usize, abilities.nominal_mhz);
        sensing.push(start.elapsed().as_secs_f64() * 1e6);
        let start = Instant::now();
        steering.observe(&Sample { seconds: span.seconds(), work: 1e3, joules: span.joules() }, &features);
        deciding.push(start.elapsed().as_secs_f64() * 1e6);
        from = to;
    }
    let both: Vec<f64> = sensing.iter().zip(&deciding).map(|(a, b)| a + b).collect();
    let mean = |times: &[f64]| times.iter().sum::<f64>() / times.len() as f64;
    let row = |name: &str, times: &[f64]| {
        let longest = times.iter().copied().fold(0.0, f64::max);
        format!("| {name} | {:.0} µs | {:.0} µs | {longest:.0} µs |", median(times), mean(times))
    };
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    let counters = if abilities.counters.is_ok() { "with" } else { "without" };
    Ok(format!(
        "Measured in a {build} build over {STEPS} steps, {PERIOD:?} apart, for a real process of {CPUS} threads, {counters} hardware \
         counters. The machine is a made-up tree of ordinary files: 4 sockets, {CPUS} CPUs, 8 RAPL zones and {count} \
         settings. Real sysfs files and counters cost more to read. The longest steps list the job's processes.\n\n\
         | Part | Median | Mean | Longest | Target: a mean under 1 ms |\n|---|--:|--:|--:|---|\n{} |\n{} |\n{} {} |\n",
        row("Sensing", &sensing),
        row("Deciding", &deciding),
        row("The whole step", &both),
        verdict(mean(&both) < 1000.0)
    ))
}
