//! What is served. Names and labels are an interface, and docs/monitoring.md lists them.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use trimtab_host::cpu::Knob;

use super::page::{Labels, Page, Sample};
use crate::agent::policy::Policy;
use crate::agent::protocol::Ground;
use crate::agent::status::{CpuStanding, JobStatus, Origin, StreamStanding, Totals, word};
use crate::summary::{Action, Label};

/// Only the oldest jobs have series of their own.
const MOST_JOBS: usize = 64;

pub struct Node<'a> {
    pub policy: &'a Policy,
    pub jobs: Vec<&'a JobStatus>,
    pub totals: &'a Totals,
    pub started_unix_s: i64,
    pub now_unix_s: i64,
}

impl Node<'_> {
    pub fn page(mut self) -> Page {
        let mut page = Page::default();
        self.add_node(&mut page);
        self.add_process(&mut page);
        let youngest = self.now_unix_s - i64::from(self.policy.metrics.min_job_s);
        self.jobs.retain(|job| job.started_unix_s <= youngest);
        self.jobs.sort_by_key(|job| (job.started_unix_s, job.id));
        self.jobs.truncate(MOST_JOBS);
        self.add_jobs(&mut page);
        self.add_readahead(&mut page);
        self.add_cpus(&mut page);
        page
    }

    fn add_node(&self, page: &mut Page) {
        let totals = self.totals;
        let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
        page.add("trimtab_build_info", "The agent's version.", [(version, 1.0)]);
        page.add_one(
            "trimtab_enabled",
            "0 if the policy switches tuning off.",
            f64::from(self.policy.enabled),
        );
        let origins = [Origin::User, Origin::Prolog, Origin::Service];
        let jobs = tally("origin", &origins, self.jobs.iter().map(|job| (&job.origin, &1)));
        page.add("trimtab_jobs", "Jobs that have a tuner now.", jobs);
        page.add_one("trimtab_jobs_ended_total", "Runs that have ended.", totals.jobs_ended as f64);
        let actions = [Action::Phase, Action::Try, Action::Keep, Action::Undo, Action::Settle, Action::Yield];
        page.add(
            "trimtab_decisions_total",
            "Decisions of all jobs.",
            tally("action", &actions, &totals.decisions),
        );
        let grounds = [
            Ground::Malformed,
            Ground::Oversized,
            Ground::NotOwner,
            Ground::OutsidePolicy,
            Ground::UntrustedModel,
            Ground::Unavailable,
            Ground::Declined,
        ];
        page.add(
            "trimtab_refusals_total",
            "Requests turned down.",
            tally("ground", &grounds, &totals.rejected),
        );
        for (name, help, count) in [
            ("trimtab_tuners_lost_total", "Tuners that died or hung.", totals.tuners_lost),
            ("trimtab_unrestored_runs_total", "Runs that left a setting changed.", totals.unrestored),
            ("trimtab_policy_errors_total", "Reloads that found a mistake.", totals.policy_errors),
        ] {
            page.add_one(name, help, count as f64);
        }
        page.add(
            "trimtab_energy_joules_total",
            "The sum of jobs' energy. Jobs that share a meter each count all of it.",
            totals.joules.iter().map(|(label, joules)| (basis(*label), whole(*joules))),
        );
        page.add_one("trimtab_tuners_cpu_seconds_total", "CPU time of all tuners.", totals.tuner_cpu_s);
    }

    fn add_process(&self, page: &mut Page) {
        let statm = fs::read_to_string("/proc/self/statm").ok();
        let pages = statm.and_then(|text| text.split(' ').nth(1)?.parse::<usize>().ok());
        let resident = pages.map(|pages| (pages * rustix::param::page_size()) as f64);
        // The listing holds one itself.
        let open = fs::read_dir("/proc/self/fd").ok().map(|listing| listing.skip(1).count() as f64);
        let most = getrlimit(Resource::Nofile).current.map(|most| most as f64);
        page.add_one(
            "process_cpu_seconds_total",
            "The agent's CPU time.",
            crate::live::cpu_time().as_secs_f64(),
        );
        page.add_one("process_resident_memory_bytes", "The agent's resident memory.", resident);
        page.add_one("process_open_fds", "The agent's open descriptors.", open);
        page.add_one("process_max_fds", "The agent's limit on descriptors.", most);
        page.add_one("process_start_time_seconds", "When the agent started.", self.started_unix_s as f64);
    }

    fn each_job<S: IntoIterator<Item = Sample>>(&self, samples: impl Fn(&JobStatus) -> S) -> Vec<Sample> {
        let of_job = |job: &&JobStatus| {
            let id = vec![("id", job.id.to_string())];
            samples(job).into_iter().map(move |(labels, value)| ([id.clone(), labels].concat(), value))
        };
        self.jobs.iter().flat_map(of_job).collect()
    }

    fn add_jobs(&self, page: &mut Page) {
        let info = self.each_job(|job| {
            let mode = if job.observe { "observe" } else { "tune" };
            let mut labels =
                vec![("origin", word(job.origin)), ("goal", word(job.goal)), ("mode", mode.into())];
            if self.policy.metrics.identify_jobs {
                labels.extend([("name", trimtab_learn::printable(&job.name)), ("uid", job.uid.to_string())]);
                labels.extend(job.slurm_job.map(|id| ("slurm_job", id.to_string())));
            }
            [(labels, 1.0)]
        });
        page.add("trimtab_job_info", "What a job is.", info);
        let start = self.each_job(|job| [(Labels::new(), job.started_unix_s as f64)]);
        page.add("trimtab_job_start_time_seconds", "When its tuning began.", start);
        let energy = self.each_job(|job| {
            job.standing.energy().map(|energy| (basis(energy.label), whole(job.standing.counted_joules)))
        });
        page.add("trimtab_job_energy_joules_total", "Its energy so far.", energy);
    }

    fn add_readahead(&self, page: &mut Page) {
        let each_stream = |sample: &dyn Fn(&StreamStanding) -> Option<Sample>| {
            let of_stream = |stream: &StreamStanding| {
                let (access, pattern) = (word(stream.manner.access), word(stream.manner.pattern));
                let own = vec![("disk", stream.disk.clone()), ("access", access), ("pattern", pattern)];
                sample(stream).map(|(labels, value)| ([own, labels].concat(), value))
            };
            self.each_job(|job| job.standing.streams.iter().filter_map(of_stream).collect::<Vec<_>>())
        };
        let bytes = |kib: u32| Some((Labels::new(), f64::from(kib) * 1024.0));
        page.add("trimtab_job_readahead_bytes", "Readahead now.", each_stream(&|stream| bytes(stream.kib)));
        let untuned = each_stream(&|stream| bytes(stream.untuned_kib));
        page.add("trimtab_job_readahead_untuned_bytes", "Readahead without trimtab.", untuned);
        let gain = each_stream(&|stream| stream.gain.map(|gain| (basis(gain.label), gain.ratio)));
        page.add("trimtab_job_readahead_speedup_ratio", "Rate of work at the kept value over untuned.", gain);
    }

    fn add_cpus(&self, page: &mut Page) {
        let each_cpu = |labels: Labels, value: &dyn Fn(&CpuStanding) -> Option<f64>| {
            self.each_job(|job| Some((labels.clone(), value(job.standing.cpu.as_ref()?)?)))
        };
        let knob = |knob: Knob, labels: &[(&'static str, &str)], unit: f64| {
            let labels = labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
            each_cpu(labels, &|cpu| cpu.setting.get(knob).map(|value| f64::from(value) * unit))
        };
        let phase = each_cpu(Labels::new(), &|cpu| cpu.phase.map(|phase| phase as f64));
        page.add("trimtab_job_phase", "The number of its present CPU phase.", phase);
        let counts =
            [Knob::Sockets, Knob::Cores, Knob::Smt].map(|one| knob(one, &[("knob", one.name())], 1.0));
        page.add("trimtab_job_cpu_limit", "Sockets, cores a socket or threads a core.", counts.concat());
        let domains = [(Knob::FreqMhz, "core"), (Knob::UncoreMhz, "uncore")];
        let hertz = domains.map(|(one, domain)| knob(one, &[("domain", domain)], 1e6));
        page.add("trimtab_job_frequency_limit_hertz", "The ceiling on frequency.", hertz.concat());
        page.add("trimtab_job_power_limit_watts", "The limit on each package.", knob(Knob::CapW, &[], 1.0));
        let time = each_cpu(basis(Label::Estimated), &|cpu| cpu.estimated_time_ratio);
        page.add("trimtab_job_time_ratio", "This phase's time over that with untuned CPUs.", time);
        let energy = each_cpu(basis(Label::Estimated), &|cpu| cpu.estimated_energy_ratio);
        page.add("trimtab_job_energy_ratio", "This phase's energy over that with untuned CPUs.", energy);
    }
}

fn basis(label: Label) -> Labels {
    vec![("basis", word(label))]
}

/// The kernel keeps fine readings of energy from users, since they tell of others' work.
fn whole(joules: f64) -> f64 {
    joules.floor()
}

/// Each of `known` is there from 0, or `increase` would miss its first event.
fn tally<'a, K: Copy + Ord + Serialize + 'a>(
    label: &'static str,
    known: &[K],
    counts: impl IntoIterator<Item = (&'a K, &'a u64)>,
) -> Vec<Sample> {
    let mut sums: BTreeMap<K, u64> = known.iter().map(|key| (*key, 0)).collect();
    counts.into_iter().for_each(|(key, count)| *sums.entry(*key).or_default() += count);
    sums.into_iter().map(|(key, sum)| (vec![(label, word(key))], sum as f64)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: i64 = 100_000;

    /// With every sensor and knob.
    fn job(id: u32, age_s: i64, joules: Option<f64>) -> JobStatus {
        let energy = joules.map(
            |joules| json!({ "joules": joules, "seconds": 1, "label": "measured", "source": "", "base_w": 0 }),
        );
        let job = json!({
            "id": id, "name": "secret\"} 1\n\\", "uid": 4242, "origin": "user", "slurm_job": 777, "goal": "edp",
            "observe": false, "tasks": 1, "started_unix_s": NOW - age_s, "decisions": { "try": 2 },
            "streams": [{
                "disk": "sda", "access": "mapped", "pattern": "random", "untuned_kib": 128, "kib": 8,
                "gain": { "ratio": 2.5, "periods": 6, "label": "measured" },
            }],
            "cpu": {
                "phase": 2, "setting": { "cores": 4, "freq_mhz": 1600, "cap_w": 90 }, "energy": energy,
                "estimated_time_ratio": 1.1, "estimated_energy_ratio": joules.map(|_| 0.8),
            },
        });
        serde_json::from_value(job).unwrap()
    }

    fn page(jobs: &mut [JobStatus], identify_jobs: bool) -> Page {
        let (mut policy, mut totals) = (Policy::default(), Totals::default());
        policy.metrics.identify_jobs = identify_jobs;
        jobs.iter_mut().for_each(|job| totals.advance(&Default::default(), &mut job.standing));
        Node {
            policy: &policy,
            jobs: jobs.iter().collect(),
            totals: &totals,
            started_unix_s: 0,
            now_unix_s: NOW,
        }
        .page()
    }

    #[test]
    fn the_manual_lists_every_metric_with_its_labels() {
        let row = |family: &super::super::page::Family| {
            let labels: Vec<&str> = family.samples[0].0.iter().map(|(name, _)| *name).collect();
            (family.name.to_owned(), labels.join(", "))
        };
        let served: BTreeMap<_, _> = page(&mut [job(1, 60, Some(5.0))], true).0.iter().map(row).collect();
        let manual =
            fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/monitoring.md")).unwrap();
        let rows =
            manual.lines().filter(|line| line.starts_with("| `trimtab_") || line.starts_with("| `process_"));
        let cells =
            rows.map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>());
        assert_eq!(served, cells.map(|cells| (cells[1].to_owned(), cells[2].to_owned())).collect());
    }

    #[test]
    fn values_are_in_base_units_and_say_where_they_come_from() {
        let text = page(&mut [job(1, 60, Some(5.7))], false).into_text();
        for line in [
            r#"trimtab_job_readahead_bytes{id="1",disk="sda",access="mapped",pattern="random"} 8192.0"#,
            r#"trimtab_job_frequency_limit_hertz{id="1",domain="core"} 1600000000.0"#,
            r#"trimtab_job_energy_joules_total{id="1",basis="measured"} 5.0"#,
            r#"trimtab_job_energy_ratio{id="1",basis="estimated"} 0.8"#,
            r#"trimtab_refusals_total{ground="not_owner"} 0.0"#,
        ] {
            assert!(text.lines().any(|served| served == line), "{line} is not in:\n{text}");
        }
    }

    #[test]
    fn a_missing_sensor_or_knob_is_absent() {
        let text = page(&mut [job(1, 60, None)], false).into_text();
        assert!(!text.contains("energy") && !text.contains("uncore"), "{text}");
    }

    #[test]
    fn a_job_is_identified_only_if_the_policy_says_so_and_its_name_stays_text() {
        let info = |identify_jobs| {
            let text = page(&mut [job(1, 60, None)], identify_jobs).into_text();
            assert_eq!(text.matches("secret").count(), usize::from(identify_jobs));
            text.lines().find(|line| line.starts_with("trimtab_job_info")).unwrap().to_owned()
        };
        let start = r#"trimtab_job_info{id="1",origin="user",goal="edp",mode="tune""#;
        assert_eq!(info(false), format!("{start}}} 1.0"));
        assert_eq!(info(true), format!(r#"{start},name="secret\"}} 1�\\",uid="4242",slurm_job="777"}} 1.0"#));
    }

    #[test]
    fn short_jobs_add_no_series_and_long_ones_a_bounded_number() {
        let series = |count: u32, age_s| {
            let mut jobs: Vec<_> = (0..count).map(|id| job(id, age_s, Some(1.0))).collect();
            page(&mut jobs, true).0.iter().map(|family| family.samples.len()).sum::<usize>()
        };
        assert_eq!(series(10_000, 59), series(1, 59));
        assert!(series(63, 60) < series(64, 60));
        assert_eq!(series(512, 60), series(64, 60));
    }

    #[test]
    fn joules_are_counted_once_though_a_total_falls_or_is_lost_for_a_time() {
        let (mut totals, mut before) = (Totals::default(), Default::default());
        for (joules, sum) in [(Some(10.0), 10.0), (Some(8.0), 10.0), (None, 10.0), (Some(15.0), 15.0)] {
            let mut now = job(1, 0, joules).standing;
            totals.advance(&before, &mut now);
            assert_eq!((totals.joules[&Label::Measured], totals.decisions[&Action::Try]), (sum, 2));
            before = now;
        }
    }
}
