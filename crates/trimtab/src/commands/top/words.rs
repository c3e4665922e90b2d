//! Jobs in words. All that is returned from here is safe to show on a terminal.

use trimtab_runtime::agent::status::{CpuStanding, JobStatus, Origin, Status, StreamStanding, word};
use trimtab_runtime::summary::Action;

use super::feed::Sight;

pub const COLUMNS: [&str; 9] = ["ID", "USER", "JOB", "SLURM", "GOAL", "TIME", "PHASE", "GAIN", "SETTING"];
const LONGEST_NAME: usize = 20;

/// Without the characters that a terminal obeys, or that reorder the text around them.
pub fn clean(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(steers, "?")
}

fn shortened(name: &str) -> String {
    match name.chars().count() > LONGEST_NAME {
        true => name.chars().take(LONGEST_NAME - 1).chain(['+']).collect(),
        false => name.to_owned(),
    }
}

fn clock(seconds: i64) -> String {
    match seconds.max(0) {
        short @ ..3600 => format!("{}:{:02}", short / 60, short % 60),
        long => format!("{}:{:02}:{:02}", long / 3600, long / 60 % 60, long % 60),
    }
}

fn joined(parts: impl IntoIterator<Item = Option<String>>, between: &str) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(between)
}

pub fn totals(status: &Status) -> String {
    let totals = &status.totals;
    let decisions = |action| totals.decisions.get(&action).copied().unwrap_or(0);
    format!(
        "Since its start: {} tried, {} kept, {} undone, {} refused.",
        decisions(Action::Try),
        decisions(Action::Keep),
        decisions(Action::Undo),
        totals.rejected.values().sum::<u64>()
    )
}

/// `None` if all is well.
pub fn faults(status: &Status) -> Option<String> {
    let count = |what: &str, count: u64| (count > 0).then(|| format!("{what}: {count}."));
    let faults = [
        count("Runs NOT restored", status.totals.unrestored),
        count("Tuners lost", status.totals.tuners_lost),
        count("Policy errors", status.totals.policy_errors),
        status.metrics_error.as_ref().map(|cause| format!("Metrics are not served: {cause}.")),
    ];
    Some(clean(&joined(faults, " "))).filter(|text| !text.is_empty())
}

fn readahead(stream: &StreamStanding) -> String {
    match stream.kib == stream.untuned_kib {
        true => format!("{} KiB", stream.kib),
        false => format!("{}->{} KiB", stream.untuned_kib, stream.kib),
    }
}

fn ratios(cpu: &CpuStanding) -> Option<String> {
    let energy = cpu.estimated_energy_ratio.map(|ratio| format!("{ratio:.2}x energy"));
    let time = format!("{:.2}x time (estimated)", cpu.estimated_time_ratio?);
    Some(joined([energy, Some(time)], ", "))
}

/// A cell for each of [`COLUMNS`]. Of several streams it has the one that gains most.
pub fn row(sight: &Sight, job: &JobStatus) -> [String; COLUMNS.len()] {
    let ratio = |stream: &StreamStanding| stream.gain.map_or(0.0, |gain| gain.ratio);
    let stream = job.standing.streams.iter().max_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let cpu = job.standing.cpu.as_ref().filter(|cpu| cpu.phase.is_some());
    let phases = [
        stream.map(|stream| joined([Some(word(stream.manner.pattern)), stream.period.clone()], " ")),
        cpu.map(|cpu| joined([cpu.phase.map(|phase| format!("cpu {phase}")), cpu.period.clone()], " ")),
    ];
    let speed = stream
        .and_then(|stream| stream.gain)
        .map(|gain| format!("{:.2}x speed ({})", gain.ratio, gain.label));
    let saving = cpu.and_then(|cpu| {
        let energy = cpu.estimated_energy_ratio.map(|ratio| format!("{ratio:.2}x energy (estimated)"));
        energy.or_else(|| ratios(cpu))
    });
    let cells = [
        job.id.to_string(),
        shortened(&sight.names.of(job)),
        shortened(&job.name),
        job.slurm_job.map(|id| id.to_string()).unwrap_or_default(),
        if job.observe { "observe".into() } else { word(job.goal) },
        clock(sight.unix_s - job.started_unix_s),
        joined(phases, ", "),
        speed.or(saving).unwrap_or_default(),
        joined([stream.map(readahead), cpu.map(|cpu| cpu.setting.to_string())], " "),
    ];
    cells.map(|cell| if cell.is_empty() { "-".into() } else { clean(&cell) })
}

/// A title, the job's settings, and its latest decisions.
pub fn detail(sight: &Sight, job: &JobStatus) -> Vec<String> {
    let origin = match job.origin {
        Origin::Prolog => "from Slurm's prolog",
        Origin::Service => "a service",
        Origin::User => "at the user's call",
    };
    let title = [
        Some(format!("{} of {}", job.name, sight.names.of(job))),
        Some(origin.into()),
        job.slurm_job.map(|id| format!("Slurm job {id}")),
        (job.tasks > 1).then(|| format!("{} tasks", job.tasks)),
        Some(format!("goal {}", word(job.goal))),
        job.observe.then(|| "observed only".into()),
        Some(format!("tuner {}", job.id)),
    ];
    let (mut lines, standing) = (vec![joined(title, ", ")], &job.standing);
    for stream in &standing.streams {
        let setting = format!("Readahead {} for {} on {}", readahead(stream), stream.manner, stream.disk);
        let gain = stream.gain.map(|gain| format!("{:.2}x as fast ({})", gain.ratio, gain.label));
        lines.push(joined([Some(setting), gain], ": "));
    }
    if let Some(cpu) = &standing.cpu {
        let phase = cpu.phase.map(|phase| format!(" in phase {phase}")).unwrap_or_default();
        lines.push(joined([Some(format!("CPUs {}{phase}", cpu.setting)), ratios(cpu)], ": "));
    }
    lines.extend(standing.energy().map(|energy| {
        let (joules, watts) = (energy.joules, energy.joules / energy.seconds);
        format!("Energy {joules:.0} J, {watts:.1} W on average ({}; {})", energy.label, energy.source)
    }));
    let decisions = standing.latest.iter().chain(&standing.earlier);
    lines.extend(
        decisions.map(|made| format!("{} {}: {}", clock(made.time_s as i64), made.subject, made.text)),
    );
    lines.extend(standing.latest.is_none().then(|| "Nothing was decided yet.".into()));
    lines.iter().map(|line| clean(line)).collect()
}
