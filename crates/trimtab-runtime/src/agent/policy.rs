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
        Ok(policy)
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
mod tests {
    use super::*;

    fn load(bytes: impl AsRef<[u8]>) -> Result<Policy> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        Policy::load(file.path())
    }

    #[test]
    fn every_mistake_names_its_line() {
        for (text, line, cause) in [
            ("enabled = true\nenbled = false", 2, "unknown field `enbled`"),
            ("\n\nenabled = maybe", 3, ""),
            ("goals = [\n\"time\",\n\"speed\"]", 3, "speed"),
            ("only = [\"scratch\"]", 1, "must start with /"),
            ("\n[readahead]\nmin_kib = 64\nmax_kib = 8", 2, "min_kib is above"),
            ("only = [\n\"/a\",\n\"b\"]", 3, "must start with /"),
            ("models = [\n\"a\"]", 2, "must start with /"),
            ("[readahead]\nmax_kib = -1", 2, "-1"),
            ("[cpu]\nknobs = []\nmax_slowdown = 5", 3, "percentage"),
            ("[cpu]\npower_model = \"60\"", 2, "idle watts"),
            ("[[service]]\nunit = \"a\"\n[[service]]\ngoal = \"time\"", 3, "either a unit or a cgroup"),
            ("[metrics]\nlisten = \"localhost:80\"", 2, "an IP address and a port"),
            ("[metrics]\n\nlisten = 9100", 3, "an IP address and a port"),
            ("# later\nversion = 2", 2, "version 1, not 2"),
            ("\nmodels = [\"/no/such.model\"]", 2, "/no/such.model"),
            ("max_jobs = 1\nmax_jobs = 2", 2, "duplicate"),
        ] {
            let error = load(text).unwrap_err().to_string();
            assert!(error.contains(&format!("line {line}: ")) && error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn the_packaged_file_shows_the_defaults() {
        let packaged =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/agent.toml"))
                .unwrap();
        let uncommented =
            |line| str::strip_prefix(line, '#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line);
        let lines: Vec<&str> = packaged.lines().map(uncommented).collect();
        assert_eq!(format!("{:?}", load(lines.join("\n")).unwrap()), format!("{:?}", Policy::default()));
    }

    #[test]
    fn a_file_from_any_editor_reads_the_same() {
        let text = "\u{feff}# größer\r\n[cpu]\r\nmax_slowdown = \"5 %\"\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16, b"# gr\xf6\xdfer\n[cpu]\nmax_slowdown = 0.05"] {
            assert_eq!(load(bytes).unwrap().cpu.max_slowdown, Share(0.05));
        }
    }
}
