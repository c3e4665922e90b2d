//! Debian's Prometheus on a port of its own. It is unpacked, since installing it would start a service.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::guest::cache::{self, Apt};
use crate::{eventually, run, until};

fn program(name: &str) -> PathBuf {
    let unpacked = cache::entry("prometheus", |folder| {
        let architecture = run(Command::new("dpkg").arg("--print-architecture")).succeeded().stdout;
        Apt::updated(architecture.trim())?.unpack(&["prometheus".to_owned()], folder)
    });
    unpacked.expect("Debian's Prometheus can be unpacked").join("usr/bin").join(name)
}

pub fn promtool() -> Command {
    Command::new(program("promtool"))
}

/// It fails on any status but 2xx, and goes through no proxy.
pub fn curl(address: &str, path: &str) -> Command {
    let mut command = Command::new("curl");
    command.args(["-q", "-sS", "--fail-with-body", "--noproxy", "*", "--max-time", "120"]);
    command.arg(format!("http://{address}{path}"));
    command
}

fn unix_s() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub struct Prometheus {
    child: Child,
    folder: tempfile::TempDir,
    address: String,
    started_unix_s: u64,
}

impl Prometheus {
    /// Scrapes each of `targets` every second.
    pub fn scraping(targets: &[String]) -> Prometheus {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let job = json!({ "job_name": "trimtab", "scrape_interval": "1s", "static_configs": [{ "targets": targets }] });
        let config = json!({ "scrape_configs": [job] }).to_string();
        fs::write(folder.path().join("config.yml"), config).expect("the folder is ours");
        let mut command = Command::new(program("prometheus"));
        command.args([
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]);
        command.current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::null());
        let child = command.stderr(File::create(folder.path().join("log")).expect("a log")).spawn();
        let mut server = Prometheus {
            child: child.expect("Prometheus starts"),
            folder,
            address: String::new(),
            started_unix_s: unix_s(),
        };
        until("Prometheus is ready", || {
            assert!(server.child.try_wait().is_ok_and(|ended| ended.is_none()), "Prometheus has ended");
            server.log().contains("Server is ready")
        });
        server.address = eventually("Prometheus names its port", || {
            let log = server.log();
            Some(log.split_once("msg=\"Listening on\" address=")?.1.split_once('\n')?.0.to_owned())
        });
        server
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// The `data` of a call to `/api/v1/PATH`.
    #[track_caller]
    pub fn ask(&self, path: &str, fields: &[(&str, &str)]) -> Value {
        let mut call = curl(&self.address, &format!("/api/v1/{path}"));
        for (name, value) in fields {
            call.args(["--get", "--data-urlencode", &format!("{name}={value}")]);
        }
        let mut answer: Value = serde_json::from_str(&run(&mut call).succeeded().stdout).expect("JSON");
        answer["data"].take()
    }

    /// Every finite value that `query` has had since the start.
    #[track_caller]
    pub fn values(&self, query: &str) -> Vec<f64> {
        let (start, end) = (self.started_unix_s.to_string(), unix_s().to_string());
        let data =
            self.ask("query_range", &[("query", query), ("start", &start), ("end", &end), ("step", "1")]);
        let series = data["result"].as_array().into_iter().flatten();
        let points = series.filter_map(|series| series["values"].as_array()).flatten();
        points
            .filter_map(|point| point[1].as_str()?.parse().ok())
            .filter(|value: &f64| value.is_finite())
            .collect()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("Prometheus's log:\n{}", self.log());
        }
    }
}
