//! What Slurm says of a job, and what the job asks of trimtab in its comment.

use std::process::Command;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use trimtab_control::{Goal, parse_slowdown};
use trimtab_host::scratch::tool;

use super::policy;

/// A controller that is slow or down holds no job back for longer.
const PATIENCE: Duration = Duration::from_secs(6);

/// A job on this node, as its prolog sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub job: u32,
    pub uid: u32,
    pub gid: u32,
    pub partition: Option<String>,
    pub comment: Option<String>,
}

impl Allocation {
    /// From the variables that slurmd gives a prolog or an epilog.
    pub fn from_environment() -> Option<Allocation> {
        let text = |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let number = |name: &str| text(name)?.parse().ok();
        Some(Allocation {
            job: number("SLURM_JOB_ID")?,
            uid: number("SLURM_JOB_UID")?,
            gid: number("SLURM_JOB_GID")?,
            partition: text("SLURM_JOB_PARTITION"),
            comment: text("SLURM_JOB_COMMENT"),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Facts {
    pub partition: Option<String>,
    pub comment: Option<String>,
    pub nodes: u32,
    /// The time that is left, and the limit.
    time: Option<(Duration, Duration)>,
}

pub(super) enum Lookup {
    Found(Facts),
    Ended,
    /// With the cause.
    Unknown(String),
}

/// What one of Slurm's commands prints, or why it printed nothing.
pub(super) fn ask(program: &str, arguments: &[&str]) -> Result<String, String> {
    let run = || {
        let mut command = Command::new(program);
        // A person's own defaults would filter the listing.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_"))
        {
            command.env_remove(name);
        }
        tool(command.args(arguments)).map_err(|error| error.to_string())
    };
    let silent = || Err(format!("{program} gave no answer in {} s", PATIENCE.as_secs()));
    trimtab_host::job::within(PATIENCE, run).unwrap_or_else(silent)
}

pub(super) fn look_up(job: u32) -> Lookup {
    match ask("squeue", &["--noheader", "--all", "--format=%A|%P|%D|%L|%l|%k", &format!("--jobs={job}")]) {
        Ok(listing) => {
            listing.lines().find_map(|line| Facts::parse(job, line)).map_or(Lookup::Ended, Lookup::Found)
        }
        Err(cause) if cause.contains("Invalid job id") => Lookup::Ended,
        Err(cause) => Lookup::Unknown(cause),
    }
}

impl Facts {
    /// The id of an array's last task also lists its other tasks.
    fn parse(job: u32, line: &str) -> Option<Facts> {
        let [id, partition, nodes, left, limit, comment] = line.splitn(6, '|').collect::<Vec<_>>()[..] else {
            return None;
        };
        (id.parse() == Ok(job)).then(|| Facts {
            partition: Some(partition.to_owned()),
            comment: Some(comment.to_owned()).filter(|comment| comment != "(null)"),
            nodes: nodes.parse().unwrap_or(1),
            time: duration(left).zip(duration(limit)),
        })
    }

    /// When the last `share` of the time limit begins.
    pub fn race_at(&self, share: f64) -> Option<SystemTime> {
        let (left, limit) = self.time?;
        SystemTime::now().checked_add(left.saturating_sub(limit.mul_f64(share.min(1.0))))
    }
}

/// `[days-][hours:]minutes:seconds`. `UNLIMITED` and the like are none.
fn duration(text: &str) -> Option<Duration> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let add = |sum: u64, part: &str| sum.checked_mul(60)?.checked_add(part.parse::<u32>().ok()?.into());
    let seconds = clock.split(':').try_fold(0, add)?;
    Some(Duration::from_secs(seconds.checked_add(u64::from(days.parse::<u32>().ok()?) * 86_400)?))
}

/// A word `trimtab=off`, `trimtab=observe` or `trimtab=GOAL[:SLOWDOWN]` in a job's comment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wish {
    Off,
    Observe,
    Tune { goal: Goal, max_slowdown: Option<f64> },
}

impl Wish {
    pub fn in_comment(comment: &str) -> Result<Option<Wish>, String> {
        let comment = comment.to_lowercase();
        let mut words = comment.split(|letter: char| letter.is_whitespace() || ",;".contains(letter));
        let Some(wish) = words.find_map(|word| word.strip_prefix("trimtab=")) else { return Ok(None) };
        let unknown = || format!("trimtab={wish} is not off, observe, time, energy or edp, as in energy:5%");
        let (name, slowdown) = wish.split_once(':').map_or((wish, None), |(name, rest)| (name, Some(rest)));
        let max_slowdown = slowdown.map(parse_slowdown).transpose().map_err(|_| unknown())?;
        Ok(Some(match name {
            "off" => Wish::Off,
            "observe" => Wish::Observe,
            "time" => Wish::Tune { goal: Goal::Time, max_slowdown },
            "energy" => Wish::Tune { goal: Goal::Energy, max_slowdown },
            "edp" => Wish::Tune { goal: Goal::Edp, max_slowdown },
            _ => return Err(unknown()),
        }))
    }
}

fn lists(partitions: &[String], partition: &str) -> bool {
    partitions.iter().any(|listed| listed == "*" || listed == partition)
}

impl policy::Slurm {
    /// A partition that is not known may be such a one.
    pub(super) fn observes(&self, partition: Option<&str>) -> bool {
        partition.map_or(!self.observe_partitions.is_empty(), |name| lists(&self.observe_partitions, name))
    }

    /// For a job that says nothing itself.
    pub(super) fn default_wish(&self, partition: Option<&str>) -> Wish {
        match partition {
            Some(name) if lists(&self.observe_partitions, name) => Wish::Observe,
            Some(name) if lists(&self.partitions, name) => Wish::Tune { goal: self.goal, max_slowdown: None },
            _ => Wish::Off,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_squeue_is_read() {
        let facts = Facts::parse(7, "7|batch|2|1-00:00:30|2-00:00:00|a|b").unwrap();
        assert_eq!(facts.time, Some((Duration::from_secs(86_430), Duration::from_secs(172_800))));
        assert_eq!((facts.nodes, facts.comment.as_deref()), (2, Some("a|b")));
        let endless = Facts::parse(7, "7|batch|1|UNLIMITED|UNLIMITED|(null)").unwrap();
        assert_eq!((endless.race_at(0.2), endless.comment), (None, None));
        assert_eq!(Facts::parse(7, "8|batch|1|9:59|10:00|(null)"), None);
    }

    #[test]
    fn a_wish_is_found_among_other_words() {
        let energy = Wish::Tune { goal: Goal::Energy, max_slowdown: Some(0.05) };
        assert_eq!(Wish::in_comment("run 3;Trimtab=Energy:5%, again"), Ok(Some(energy)));
        assert_eq!(Wish::in_comment("trimtab=off"), Ok(Some(Wish::Off)));
        assert_eq!(Wish::in_comment("notrimtab=off"), Ok(None));
        assert!(Wish::in_comment("trimtab=of").is_err() && Wish::in_comment("trimtab=edp:5").is_err());
    }
}
