//! The operator's limits on the agent, from a TOML file. This is a stored format.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};
use toml::Spanned;
use trimtab_control::{Goal, parse_slowdown};
use trimtab_host::cpu::Knob;
use trimtab_host::storage::KiB;

use crate::plan::{Plan, PowerModel, parse_watts};
use crate::{Error, Result};

pub const FILE: &str = "/etc/trimtab/agent.toml";
const VERSION: u32 = 1;
const LARGEST_FILE: u64 = 1 << 20;
const METRICS_PORT: u16 = 19753;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    pub enabled: bool,
    /// All filesystems if there are none.
    #[serde(deserialize_with = "each_in_place")]
    pub only: Vec<Absolute>,
    pub goals: Vec<Goal>,
    #[serde(deserialize_with = "each_in_place")]
    models: Vec<Spanned<Absolute>>,
    pub max_jobs: usize,
    pub max_jobs_per_user: usize,
    pub readahead: Readahead,
    pub cpu: Cpu,
    pub results: Results,
    pub metrics: Metrics,
    pub slurm: Slurm,
    #[serde(rename = "service", deserialize_with = "each_in_place")]
    pub services: Vec<Service>,
    /// A plan with the operator's models, from which every job's starts.
    #[serde(skip)]
    pub(super) base: Plan,
    #[serde(skip)]
    is_from_file: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ReadaheadTable")]
pub struct Readahead {
    pub sizes: std::ops::RangeInclusive<KiB>,
    /// Whether users may leave a value on a whole disk.
    pub device_scope: bool,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ReadaheadTable {
    min_kib: u32,
    max_kib: u32,
    device_scope: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cpu {
    pub knobs: BTreeSet<Knob>,
    pub max_slowdown: Share,
    #[serde(deserialize_with = "watts")]
    pub base_power: f64,
    #[serde(deserialize_with = "power_model")]
    pub power_model: Option<PowerModel>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Results {
    pub folder: Absolute,
    pub keep_runs: usize,
    pub keep_mib: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    /// `None` is off.
    #[serde(deserialize_with = "address")]
    pub listen: Option<SocketAddr>,
    /// A younger job has no series of its own.
    pub min_job_s: u32,
    /// Whether whoever reaches the port may learn each job's name, uid and Slurm id.
    pub identify_jobs: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// Jobs in these are tuned unless they opt out. `*` is every partition.
    pub partitions: Vec<String>,
    pub observe_partitions: Vec<String>,
    pub goal: Goal,
    /// The end of a job's time limit, in which its CPUs run untuned.
    pub race_share: Share,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ServiceTable")]
pub struct Service {
    pub which: Which,
    pub goal: Goal,
    pub max_slowdown: Option<Share>,
    pub observe: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Which {
    Unit(String),
    Cgroup(PathBuf),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServiceTable {
    unit: Option<String>,
    cgroup: Option<Absolute>,
    goal: Goal,
    max_slowdown: Option<Share>,
    observe: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct Absolute(pub PathBuf);

/// Written as `"10%"` or `0.1`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Share(pub f64);

/// Where the tables stand in the file.
#[derive(Deserialize)]
struct Tables {
    #[serde(default)]
    service: Vec<Spanned<toml::Table>>,
    slurm: Option<Spanned<toml::Table>>,
}

impl Default for Policy {
    fn default() -> Self {
        Policy {
            version: VERSION,
            enabled: true,
            only: Vec::new(),
            goals: vec![Goal::Time, Goal::Energy, Goal::Edp],
            models: Vec::new(),
            max_jobs: 512,
            max_jobs_per_user: 256,
            readahead: Readahead { sizes: KiB(4)..=KiB(4096), device_scope: false },
            cpu: Cpu::default(),
            results: Results::default(),
            metrics: Metrics::default(),
            slurm: Slurm::default(),
            services: Vec::new(),
            base: Plan::default(),
            is_from_file: false,
        }
    }
}

impl Default for ReadaheadTable {
    fn default() -> Self {
        let Readahead { sizes, device_scope } = Policy::default().readahead;
        ReadaheadTable { min_kib: sizes.start().0, max_kib: sizes.end().0, device_scope }
    }
}

impl Default for Cpu {
    fn default() -> Self {
        let knobs = Knob::ALL.into_iter().filter(|knob| !knob.is_shared()).collect();
        Cpu { knobs, max_slowdown: Share(0.25), base_power: 0.0, power_model: None }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Metrics {
            listen: Some((Ipv4Addr::LOCALHOST, METRICS_PORT).into()),
            min_job_s: 60,
            identify_jobs: false,
        }
    }
}

impl Default for Results {
    fn default() -> Self {
        Results { folder: Absolute("/var/lib/trimtab/results".into()), keep_runs: 1000, keep_mib: 512 }
    }
}

impl Default for Slurm {
    fn default() -> Self {
        Slurm {
            partitions: Vec::new(),
            observe_partitions: Vec::new(),
            goal: Goal::Time,
            race_share: Share(0.2),
        }
    }
}

impl TryFrom<ReadaheadTable> for Readahead {
    type Error = &'static str;

    fn try_from(table: ReadaheadTable) -> Result<Self, Self::Error> {
        if table.min_kib > table.max_kib {
            return Err("in [readahead], min_kib is above max_kib");
        }
        Ok(Readahead { sizes: KiB(table.min_kib)..=KiB(table.max_kib), device_scope: table.device_scope })
    }
}

impl TryFrom<ServiceTable> for Service {
    type Error = &'static str;

    fn try_from(table: ServiceTable) -> Result<Self, Self::Error> {
        let which = match (table.unit, table.cgroup) {
            (Some(unit), None) if !unit.is_empty() => Which::Unit(unit),
            (None, Some(Absolute(path))) => Which::Cgroup(path),
            _ => return Err("a service names either a unit or a cgroup"),
        };
        Ok(Service { which, goal: table.goal, max_slowdown: table.max_slowdown, observe: table.observe })
    }
}

impl TryFrom<PathBuf> for Absolute {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        if path.is_absolute() { Ok(Absolute(path)) } else { Err("a path must start with /") }
    }
}

impl TryFrom<toml::Value> for Share {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        parse_slowdown(&text_of(&value)).map(Share).map_err(|cause| cause.to_string())
    }
}

fn text_of(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Float(number) => number.to_string(),
        _ => String::new(),
    }
}

/// toml blames a list's first line for an item that fails a `try_from`, unless the item is in a newtype.
fn each_in_place<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    struct Item<T>(T);
    Ok(Vec::<Item<T>>::deserialize(from)?.into_iter().map(|item| item.0).collect())
}

fn known_version<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    match u32::deserialize(from)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format_args!("this trimtab reads version {VERSION}, not {other}"))),
    }
}

fn watts<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    parse_watts(&text_of(&toml::Value::deserialize(from)?)).map_err(de::Error::custom)
}

/// Never a host's name, since looking one up could hold the agent up.
fn address<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    match text_of(&toml::Value::deserialize(from)?).as_str() {
        "off" => Ok(None),
        text => text.parse().map(Some).map_err(|_| {
            de::Error::custom(format_args!(
                "listen is \"off\", or an IP address and a port such as \"127.0.0.1:{METRICS_PORT}\""
            ))
        }),
    }
}

fn power_model<'de, D: Deserializer<'de>>(from: D) -> Result<Option<PowerModel>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(de::Error::custom)
}

impl Policy {
    /// A node without the usual file has the default policy. Any other file must be there.
    pub fn load(path: &Path) -> Result<Policy> {
        if path == Path::new(FILE)
            && path.symlink_metadata().is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
        {
            return Ok(Policy::default());
        }
        Policy::of_file(path)
    }

    /// A file that has vanished is a mistake, and no reason to lift its limits.
    pub(super) fn read_again(&self, path: &Path) -> Result<Policy> {
        if self.is_from_file { Policy::of_file(path) } else { Policy::load(path) }
    }

    /// What may well be a mistake, and need not be.
    pub fn doubts(&self) -> Vec<String> {
        let absent = self.only.iter().filter(|path| !path.0.exists());
        let mut doubts: Vec<String> = absent
            .map(|path| format!("{} under `only` does not exist at present", path.0.display()))
            .collect();
        let mut goals = self.services.iter().map(|service| service.goal).chain([self.slurm.goal]);
        if goals.any(|goal| goal != Goal::Time) && !self.cpu.knobs.contains(&Knob::FreqMhz) {
            doubts.push("without \"freq_mhz\" in the `knobs` of [cpu], only jobs that report their progress can save energy".into());
        }
        doubts
    }

    fn of_file(path: &Path) -> Result<Policy> {
        let text = read(path).map_err(|cause| Error::Refused(format!("{}: {cause}", path.display())))?;
        Policy::parse(&text).map_err(|(offset, cause)| {
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            Error::Refused(format!("{}, line {line}: {cause}", path.display()))
        })
    }

    /// An error comes with its offset.
    fn parse(text: &str) -> Result<Policy, (usize, String)> {
        let located = |error: toml::de::Error| {
            (error.span().map_or(0, |span| span.start), error.message().trim().replace('\n', "; "))
        };
        let mut policy: Policy = toml::from_str(text).map_err(located)?;
        for model in &policy.models {
            policy
                .base
                .use_model(&model.get_ref().0)
                .map_err(|cause| (model.span().start, cause.to_string()))?;
        }
        policy.check_own_jobs(&toml::from_str(text).map_err(located)?)?;
        Ok(Policy { is_from_file: true, ..policy })
    }

    /// The jobs that the policy itself asks for must keep within it.
    fn check_own_jobs(&self, tables: &Tables) -> Result<(), (usize, String)> {
        let mut partitions = self.slurm.partitions.iter().chain(&self.slurm.observe_partitions);
        let in_slurm =
            |cause: &str| Err((tables.slurm.as_ref().map_or(0, |table| table.span().start), cause.into()));
        if partitions.any(|name| name.contains(',')) {
            return in_slurm("in [slurm], each partition is a string of its own, as in [\"batch\", \"gpu\"]");
        } else if self.slurm.race_share.0 > 1.0 {
            return in_slurm("in [slurm], race_share is above 100%");
        }
        let services = self.services.iter().zip(&tables.service);
        let services = services.map(|(service, table)| (service.goal, service.max_slowdown, table));
        let slurm = tables.slurm.iter().filter(|_| !self.slurm.partitions.is_empty());
        for (goal, slowdown, table) in services.chain(slurm.map(|table| (self.slurm.goal, None, table))) {
            let cause = match slowdown {
                _ if !self.goals.contains(&goal) => "this table's goal is not among `goals`",
                _ if goal != Goal::Time && self.cpu.knobs.is_empty() => {
                    "this table's goal needs `knobs` in [cpu]"
                }
                Some(share) if share.0 > self.cpu.max_slowdown.0 => {
                    "this table's max_slowdown is above that of [cpu]"
                }
                _ => continue,
            };
            return Err((table.span().start, cause.into()));
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<String, Box<dyn std::error::Error>> {
    let file =
        File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(path)?;
    let found = file.metadata()?;
    if !found.is_file() || found.len() > LARGEST_FILE {
        return Err("a policy is a plain file of at most 1 MiB".into());
    }
    if found.mode() & 0o002 != 0 {
        return Err("anyone may write to it, so it limits nobody; chmod o-w".into());
    }
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    // A byte-order mark picks the encoding. A stray byte, as in a comment in Latin-1, is replaced.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

#[cfg(test)]
mod tests;
