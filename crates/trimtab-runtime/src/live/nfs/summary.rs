//! What the NFS tuner has to say at the end.

use serde::{Deserialize, Serialize};
use trimtab_timeline::page::Table;

use crate::report::table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NfsSensor {
    Tracepoints,
    Mountstats,
}

/// A mount that the job read. The figures are measured while it was busy, and count every program on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NfsSummary {
    pub export: String,
    pub mount_point: String,
    /// Its name in the readahead streams.
    pub disk: Option<String>,
    pub version: String,
    pub sensor: NfsSensor,
    pub rsize_kib: u32,
    pub reads_per_s: f64,
    pub mean_read_kib: f64,
    pub round_trip_ms: f64,
    /// Absent without the tracepoints.
    pub jump_share: Option<f64>,
    /// The median of the model's choices, if there were enough intervals.
    pub advised_rsize_kib: Option<u32>,
    /// Present if that would change the job's requests.
    pub mount_line: Option<String>,
}

impl NfsSummary {
    pub fn lines(&self) -> Vec<String> {
        let NfsSummary { version, mount_point, reads_per_s, mean_read_kib, round_trip_ms, rsize_kib, .. } =
            self;
        let disk = self.disk.as_ref().map(|disk| format!(" ({disk})")).unwrap_or_default();
        let seen = format!(
            "NFS v{version} at {mount_point}{disk}: {reads_per_s:.0} READs a second of {mean_read_kib:.0} KiB, \
             {round_trip_ms:.1} ms each, with an rsize of {rsize_kib} KiB (measured)."
        );
        let advice = self.advised_rsize_kib.zip(self.mount_line.as_ref()).map(|(kib, line)| {
            format!(
                "The model suggests an rsize of {kib} KiB (unverified). Check it with \
                 `trimtab compare --only PATH --cold PATH`, with and without `--rsize {kib}`; \
                 an administrator keeps it with: {line}"
            )
        });
        [seen].into_iter().chain(advice).collect()
    }

    pub(crate) fn table(all: &[NfsSummary]) -> Table {
        let row = |one: &NfsSummary| {
            vec![
                format!("{} (v{})", one.mount_point, one.version),
                format!("{:.0}", one.reads_per_s),
                format!("{:.0} KiB", one.mean_read_kib),
                format!("{:.1} ms", one.round_trip_ms),
                format!("{} KiB", one.rsize_kib),
                one.advised_rsize_kib.map_or("none".into(), |kib| format!("{kib} KiB")),
            ]
        };
        let header = ["Mount", "READs a second", "Mean READ", "Round trip", "rsize", "Model's rsize"];
        table("NFS", &header, all.iter().map(row).collect())
    }
}
