//! Made-up summaries, for clusters that are not at hand.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

/// Race, and a setting with 0.615 of its power and 1.313 of its time (Imes, Hofmeyr and Hoffmann, ICPP 2018).
pub const PUBLISHED_SWEEP: &str =
    "workload,set.freq_mhz,time_s,energy_j\nassembly,3000,1000,200000\nassembly,2000,1313,161499\n";

#[derive(Clone)]
pub struct MadeUp(pub Value);

impl MadeUp {
    /// An untuned run of `solver` that went well, with no meter.
    pub fn run(node: &str, slurm_job: Option<u32>, seconds: f64) -> MadeUp {
        MadeUp(json!({
            "version": 1, "command": ["/opt/solver", "input"], "node": node, "slurm_job": slurm_job,
            "started": "2026-01-31T00:00:00Z", "seconds": seconds, "exit": {"code": 0}, "restored": true,
            "tuner_cpu_s": 0.1, "decisions": [], "notes": [],
        }))
    }

    pub fn with(mut self, key: &str, value: Value) -> MadeUp {
        self.0[key] = value;
        self
    }

    /// Within the first day.
    pub fn starting(self, second: u32) -> MadeUp {
        let time = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
        self.with("started", format!("2026-01-31T{time}Z").into())
    }

    /// `label` is `measured` or `estimated`.
    pub fn drawing(self, watts: f64, label: &str) -> MadeUp {
        let seconds = self.0["seconds"].as_f64().unwrap_or_default();
        let source = if label == "measured" { "RAPL" } else { "the power model" };
        let energy = json!({"joules": watts * seconds, "seconds": seconds, "label": label, "source": source, "base_w": 0});
        self.with("cpu", json!({"goal": "energy", "policy": "verified", "max_slowdown": 0.5, "knobs": [], "energy": energy, "phases": []}))
    }

    /// One phase for the whole of a metered run, with its estimated time and energy against race.
    pub fn tuned(mut self, freq_mhz: u32, estimate: Option<[f64; 2]>) -> MadeUp {
        let (seconds, joules) = (self.0["seconds"].clone(), self.0["cpu"]["energy"]["joules"].clone());
        self.0["cpu"]["knobs"] = json!(["freq_mhz"]);
        self.0["cpu"]["phases"] = json!([{
            "number": 1, "visits": 1, "seconds": seconds, "joules": joules,
            "time_at": [{"setting": {"freq_mhz": freq_mhz}, "seconds": seconds}],
            "estimated_time_ratio": estimate.map(|[time, _]| time),
            "estimated_energy_ratio": estimate.map(|[_, energy]| energy),
        }]);
        self
    }

    pub fn reading(self, kept_kib: u32, gain: f64) -> MadeUp {
        let stream = json!({
            "disk": "sda", "access": "mapped", "pattern": "random", "files": 3, "untuned_kib": 128,
            "kept_kib": kept_kib, "trials": 2, "gain": {"ratio": gain, "periods": 8, "label": "measured"},
            "untouched": [],
        });
        self.with("readahead", json!({"sensor": "ebpf", "streams": [stream]}))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        fs::write(folder.join("summary.json"), format!("{:#}\n", self.0))
    }
}
