//! What the readahead tuner has to say at the end.

use std::path::Path;

use serde::{Deserialize, Serialize};
use trimtab_host::Activity;
use trimtab_host::storage::{Abilities, Bypass, KiB, Reach, Sensor};
use trimtab_timeline::page::Table;

use super::features::{Access, Manner};
use super::stream::Stream;
use crate::report::table;
use crate::summary::{Label, counted};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadaheadSummary {
    /// Absent if the job read too little from a disk for a sensor to be loaded.
    pub sensor: Option<Sensor>,
    pub streams: Vec<StreamSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamSummary {
    pub disk: String,
    #[serde(flatten)]
    pub manner: Manner,
    pub files: usize,
    pub example: Option<String>,
    pub untuned_kib: u32,
    pub kept_kib: u32,
    /// The model's first proposal.
    pub suggested_kib: Option<u32>,
    pub trials: usize,
    /// Present if a value was kept.
    pub gain: Option<Gain>,
    /// Files that were left alone, by cause.
    pub untouched: Vec<Untouched>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gain {
    /// The rate of work at the kept value over that at the untuned one.
    pub ratio: f64,
    pub periods: usize,
    pub label: Label,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Untouched {
    pub cause: Reach,
    pub files: usize,
}

impl StreamSummary {
    pub(super) fn of(stream: &Stream) -> Self {
        let example = stream.files.values().find_map(|tally| tally.example.as_deref());
        let untouched = stream.files.iter().filter(|(reach, _)| **reach != Reach::Open);
        StreamSummary {
            disk: stream.key.disk.to_string(),
            manner: stream.key.manner,
            files: stream.files.values().map(|tally| tally.count()).sum(),
            example: example.map(|path| path.display().to_string()),
            untuned_kib: stream.untuned.0,
            kept_kib: stream.kept().0,
            suggested_kib: stream.suggested.map(|size| size.0),
            trials: stream.trials,
            gain: stream.verified_gain(),
            untouched: untouched
                .map(|(cause, tally)| Untouched { cause: *cause, files: tally.count() })
                .collect(),
        }
    }

    fn line(&self) -> String {
        let name =
            self.example.as_deref().and_then(|path| Path::new(path).file_name()).filter(|_| self.files == 1);
        let files = name.map_or_else(|| counted(self.files, "file"), |name| name.display().to_string());
        let (subject, untuned) =
            (format!("{} of {files} on {}", self.manner, self.disk), KiB(self.untuned_kib));
        match (self.gain, self.trials) {
            (Some(Gain { ratio, periods, label }), _) => format!(
                "Readahead {} -> {} for {subject}: {ratio:.2}x as fast ({label}, from {periods} alternating periods).",
                self.untuned_kib,
                KiB(self.kept_kib)
            ),
            (None, 0) => format!("Readahead was left at {untuned} for {subject}."),
            (None, trials) => format!(
                "Readahead stays at {untuned} for {subject}: {} found no clear gain.",
                counted(trials, "trial")
            ),
        }
    }
}

impl ReadaheadSummary {
    pub fn lines(&self) -> Vec<String> {
        if self.streams.is_empty() {
            return vec![
                "Readahead was left alone: no sustained reading through the page cache was seen.".into(),
            ];
        }
        self.streams.iter().map(StreamSummary::line).collect()
    }

    pub(crate) fn table(&self) -> Table {
        let size = |kib: u32| KiB(kib).to_string();
        let row = |stream: &StreamSummary| {
            vec![
                format!("{} on {}", stream.manner, stream.disk),
                stream.files.to_string(),
                size(stream.untuned_kib),
                stream.suggested_kib.map_or("none".into(), size),
                size(stream.kept_kib),
                stream.gain.map_or("none".into(), |gain| format!("{:.2}x ({})", gain.ratio, gain.label)),
            ]
        };
        table(
            "Readahead",
            &["Stream", "Files", "Untuned", "Model's guess", "Kept", "Gain"],
            self.streams.iter().map(row).collect(),
        )
    }
}

/// Why a stream's files were left alone, and what would serve them.
pub(super) fn advice(
    stream: &Stream,
    abilities: Option<&Abilities>,
    observing: bool,
    at_launch: bool,
) -> Vec<String> {
    if stream.needless {
        return vec![
            "Random read() calls get no readahead at any value, so there was nothing to try.".into(),
        ];
    }
    let better = Some(stream.kept())
        .filter(|kept| *kept != stream.untuned)
        .or(stream.suggested)
        .filter(|size| *size != stream.untuned);
    let rule = |size: KiB| format!("this udev rule: {}", stream.key.disk.udev_rule(size));
    let explain = |reach: Reach, files: String| {
        Some(match reach {
            Reach::Open => format!(
                "The model would try {} for {files}; it is a guess until a tuned run verifies it.",
                better.filter(|_| observing)?
            ),
            Reach::Advised => format!("The job gave its own advice for {files}, which stands."),
            Reach::AdviceUnknown => {
                format!("Without eBPF the job's own advice cannot be seen, so trimtab left {files} alone.")
            }
            Reach::Locked => format!("The job locked {files} and closed again too soon for a safe change."),
            Reach::RemoteWritable => {
                format!("Changing {files} open for writing over the network could block; use --readahead.")
            }
            Reach::AnotherTuner => format!("Another trimtab is tuning {files}."),
            Reach::NoDisk => format!("No readahead setting reaches {files}."),
            Reach::Denied => {
                let cause = abilities.and_then(|abilities| abilities.cannot_act.as_deref());
                let fix = better.map(|size| {
                    format!(
                        " The model suggests {size} (unverified); an administrator can try {}",
                        rule(size)
                    )
                });
                format!(
                    "Not tuned: {}.{}",
                    cause.unwrap_or("the job's descriptors are closed to trimtab"),
                    fix.unwrap_or_default()
                )
            }
            Reach::Closed => {
                let size = better.filter(|_| !at_launch)?;
                let (what, flag) = match stream.key.manner.access {
                    Access::Mapped => {
                        ("closed its descriptor after mapping", format!("--readahead {}", size.0))
                    }
                    Access::Read => ("was too quickly done with", "--scope device".into()),
                };
                format!("The job {what} {files}. To serve such files, pass `{flag}`, or add {}", rule(size))
            }
            Reach::Executable | Reach::Outside => return None,
        })
    };
    // A few short-lived files beside many tuned ones are not worth a line.
    let tuned = stream.files.get(&Reach::Open).map_or(0, |tally| tally.count());
    let notable =
        stream.files.iter().filter(|(reach, tally)| **reach != Reach::Closed || tally.count() >= tuned);
    notable.filter_map(|(reach, tally)| explain(*reach, counted(tally.count(), "file"))).collect()
}

/// What /proc alone can tell an administrator, where not even page faults may be sampled.
pub(super) fn fault_note(activity: Activity) -> Option<String> {
    let kib = activity.disk_bytes? / activity.major_faults.max(1) / 1024;
    (activity.major_faults >= 100 && kib >= 32).then(|| {
        format!(
            "The job waited for {} page faults, with {kib} KiB read for each (measured). If its access is random, a smaller \
             read_ahead_kb would spare most of that; an administrator can check with `sudo trimtab compare -- COMMAND`.",
            activity.major_faults
        )
    })
}

pub(super) fn bypass_note(bypass: &Bypass) -> String {
    let kind = match bypass {
        Bypass::Filesystem(kind) => kind,
        Bypass::Direct { example } => {
            return format!(
                "{} is opened with O_DIRECT, which bypasses readahead; the knob is the job's own request size and depth.",
                example.display()
            );
        }
    };
    let knob = match kind.as_str() {
        "lustre" => "`lctl set_param llite.*.max_read_ahead_per_file_mb`",
        "gpfs" => "`mmchconfig prefetchPct` and `prefetchAggressiveness`",
        "beegfs" => "`tuneFileCacheType` and `tuneFileCacheBufSize` in beegfs-client.conf",
        _ => "the dataset's `recordsize`, and the module's `zfetch_max_distance`",
    };
    format!(
        "The job has files on {kind}, which prefetches by its own rules, so they are only observed; the knob is {knob}."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_parallel_filesystem_names_its_own_knob() {
        for (kind, knob) in
            [("lustre", "llite"), ("gpfs", "prefetchPct"), ("beegfs", "tuneFileCache"), ("zfs", "recordsize")]
        {
            assert!(bypass_note(&Bypass::Filesystem(kind.into())).contains(knob), "{kind}");
        }
    }
}
