//! The metrics, as Prometheus, the dashboard and ill-behaved clients meet them.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use serde_json::Value;
use testkit::prometheus::{Prometheus, curl, promtool};
use testkit::sysroot::Sysroot;
use testkit::{Need, eventually, repository, run, trial, until};

use super::*;

const ANY_PORT: &str = "metrics.listen = \"127.0.0.1:0\"";

fn address(agent: &Agent) -> Option<String> {
    agent.status()["metrics"].as_str().map(str::to_owned)
}

fn scrape(address: &str) -> String {
    run(&mut curl(address, "/metrics")).succeeded().stdout
}

fn sample(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

fn reload(agent: &Agent, policy: &str) {
    agent.write_policy(policy);
    run(agent.caller(0).args(["agent", "reload"])).succeeded();
}

fn agent_of(machine: &Sysroot, bed: &Bed, policy: &str) -> Agent {
    let policy = format!("{ANY_PORT}\n{policy}");
    Agent::new(TRIMTAB.as_ref(), bed.disk.path(), &policy).with("TRIMTAB_SYSROOT", machine.path()).started()
}

/// A made-up meter that counts 100 W for as long as its machine lasts.
fn spend(machine: &Sysroot) {
    let path = machine.path().join("sys/class/powercap/intel-rapl:0/energy_uj");
    let (meter, began) = (File::options().write(true).open(&path).unwrap(), Instant::now());
    std::thread::spawn(move || {
        while path.exists() {
            meter.write_all_at(format!("{:020}\n", began.elapsed().as_micros() * 100).as_bytes(), 0).unwrap();
            std::thread::sleep(Duration::from_millis(20));
        }
    });
}

fn queries_in(part: &Value) -> Vec<String> {
    match part {
        Value::Array(items) => items.iter().flat_map(queries_in).collect(),
        Value::Object(fields) => {
            let own = fields.get("expr").and_then(Value::as_str).map(str::to_owned);
            own.into_iter().chain(fields.values().flat_map(queries_in)).collect()
        }
        _ => Vec::new(),
    }
}

/// A reader for which a value has been kept. If load spoils a job's first trials, the next are a minute away, so
/// another job is started.
pub fn gaining_reader(agent: &Agent, bed: &Bed) -> Started {
    eventually("a reader gains", || {
        until("the last reader has gone", || agent.status()["jobs"][0].is_null());
        let started = run_reader(agent, bed, "--no-memory", "random:900");
        let has_gain = |job: &Value| !job["streams"][0]["gain"].is_null();
        let job = eventually("its first trials are over", || {
            Some(agent.status()["jobs"][0].clone())
                .filter(|job| has_gain(job) || !job["decisions"]["settle"].is_null())
        });
        has_gain(&job).then_some(started)
    })
}

fn prometheus_answers_every_query_of_the_dashboard() {
    let bed = Bed::new();
    // Two nodes. A meter on a loaded machine has gaps, and a phase with a gap gets no energy ratio.
    let (metered, modelled) = (Sysroot::of_own_cpus(2).cpufreq().rapl(), Sysroot::of_own_cpus(1).cpufreq());
    spend(&metered);
    let policy = "metrics.min_job_s = 0\nmetrics.identify_jobs = true\ncpu.knobs = [\"freq_mhz\"]";
    let agents = [
        agent_of(&metered, &bed, policy),
        agent_of(&modelled, &bed, &format!("{policy}\ncpu.power_model = \"60,20\"")),
    ];
    let addresses = agents.each_ref().map(|agent| address(agent).unwrap());
    let prometheus = Prometheus::scraping(&addresses);

    let _reader = gaining_reader(&agents[0], &bed);
    let odd_name = "a\"} 1\\,{é";
    let odd = bed.home.path().join(odd_name);
    std::os::unix::fs::symlink("/bin/sh", &odd).unwrap();
    let stepping = [odd.into(), "-c".into(), "while echo step; do sleep 0.05; done".into()];
    let _steppers = agents.each_ref().map(|agent| {
        Started::run(call(agent, &bed, NOBODY, "run", "--goal energy --progress step"), &stepping)
    });

    let dashboard = fs::read(repository().join("packaging/grafana/trimtab.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    let variable = dashboard["templating"]["list"][1]["definition"].as_str().unwrap();
    let (metric, label) =
        variable.strip_prefix("label_values(").unwrap().trim_end_matches(')').split_once(", ").unwrap();
    let values_of = |label: &str, metric: &str| -> Vec<String> {
        serde_json::from_value(prometheus.ask(&format!("label/{label}/values"), &[("match[]", metric)]))
            .unwrap()
    };
    let nodes = eventually("both nodes are offered", || {
        Some(values_of(label, metric)).filter(|nodes| nodes.len() == 2)
    });
    let queries = queries_in(&dashboard);
    assert!(queries.len() >= 20, "{queries:?}");
    for query in queries {
        let query = query
            .replace("$node", &nodes.join("|"))
            .replace("$__rate_interval", "1m")
            .replace("$__range", "1h");
        until(&format!("{query} gives data"), || {
            std::thread::sleep(Duration::from_millis(100));
            !prometheus.values(&query).is_empty()
        });
    }
    for query in ["trimtab_job_readahead_speedup_ratio > 1", "trimtab_job_readahead_bytes < 128 * 1024"] {
        until(query, || !prometheus.values(query).is_empty());
    }
    assert_eq!(values_of("name", "trimtab_job_info"), [odd_name, "reader"]);

    let file = bed.home.path().join("checked");
    for address in &addresses {
        fs::write(&file, scrape(address)).unwrap();
        run(promtool().args(["check", "metrics"]).stdin(File::open(&file).unwrap())).succeeded();
    }
    let manual = fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    let rules = &manual[manual.find("groups:").unwrap()..].split("```").next().unwrap();
    fs::write(&file, rules).unwrap();
    run(promtool().args(["check", "rules"]).arg(&file)).succeeded();
    for name in
        rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("trimtab_"))
    {
        assert!(!prometheus.values(name).is_empty(), "an alert watches {name}, which is not served");
    }
}

fn totals_outlive_short_jobs_which_leave_no_series() {
    let (bed, machine) = (Bed::empty(24), Sysroot::of_own_cpus(1).cpufreq());
    let agent = agent_of(&machine, &bed, "cpu.power_model = \"100,1\"");
    let address = address(&agent).unwrap();
    assert!(!scrape(&address).contains("joules"));
    for _ in 0..3 {
        run(&mut call(&agent, &bed, NOBODY, "run", "--goal energy -- sleep 0.2")).succeeded();
    }
    run(agent.caller(NOBODY).args(["agent", "reload"])).refused("only root");
    let mut orphan = Started::run(call(&agent, &bed, NOBODY, "run", ""), &["sleep".into(), "900".into()]);
    orphan.process("sleep");
    let tuner = eventually("the job is listed", || agent.status()["jobs"][0]["id"].as_u64());
    trimtab_host::job::signals::send(tuner as u32, libc::SIGKILL);
    agent.write_policy("enabled = 1");
    run(agent.caller(0).args(["agent", "reload"])).refused("line 3");

    let counts = [
        ("trimtab_jobs_ended_total", 3.0),
        ("trimtab_refusals_total{ground=\"not_owner\"}", 1.0),
        ("trimtab_tuners_lost_total", 1.0),
        ("trimtab_policy_errors_total", 1.0),
        ("trimtab_jobs{origin=\"user\"}", 0.0),
    ];
    let page = eventually("all is counted", || {
        Some(scrape(&address))
            .filter(|page| counts.iter().all(|(series, count)| sample(page, series) == Some(*count)))
    });
    assert!(sample(&page, "trimtab_energy_joules_total{basis=\"estimated\"}") >= Some(60.0), "{page}");
    assert!(!page.contains("trimtab_job_") && !page.contains("measured\""), "{page}");
}

fn a_port_in_use_stops_nothing_and_a_reload_moves_it() {
    let (bed, squatter) = (Bed::empty(24), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = squatter.local_addr().unwrap().port();
    let wanted = format!("127.0.0.1:{port}");
    let agent = agent_on(&bed, &format!("metrics.listen = \"{wanted}\""));
    let said = run(agent.caller(0).args(["agent", "status"])).succeeded().stdout;
    assert!(said.contains(&format!("Metrics are not served: {wanted}: Address already in use")), "{said}");
    assert!(run(&mut call(&agent, &bed, NOBODY, "run", "-- true")).succeeded().stderr.contains("Report: "));
    drop(squatter);
    agent.logs(&format!("metrics are at http://{wanted}/metrics"));
    assert_eq!(agent.log().matches("not served").count(), 1);
    assert_eq!(sample(&scrape(&wanted), "trimtab_jobs_ended_total"), Some(1.0));

    // A worker that was forked while the port was open must not keep it.
    let mut job = Started::run(call(&agent, &bed, NOBODY, "run", ""), &["sleep".into(), "900".into()]);
    job.process("sleep");
    reload(&agent, "metrics.listen = \"off\"");
    assert_eq!(address(&agent), None);
    until("the port is free", || TcpListener::bind(&wanted).is_ok());
    reload(&agent, &format!("{ANY_PORT}\nmetrics.min_job_s = 0"));
    let moved = address(&agent).unwrap();
    let page =
        eventually("the job has series", || Some(scrape(&moved)).filter(|page| page.contains("job_info")));
    assert!(!page.contains("sleep") && !page.contains("uid"), "{page}");
}

fn slow_and_wrong_clients_hold_nobody_up() {
    let bed = Bed::empty(24);
    let agent = agent_on(&bed, ANY_PORT);
    let address = address(&agent).unwrap();
    let open = |bytes: &[u8]| {
        let mut client = TcpStream::connect(&address).unwrap();
        // The agent may have hung up already.
        let _ = client.write_all(bytes);
        client
    };
    let answer = |mut client: TcpStream| {
        let mut bytes = Vec::new();
        let _ = client.read_to_end(&mut bytes);
        String::from_utf8(bytes).unwrap()
    };
    let long = format!("GET /metrics HTTP/1.1\r\nA: {}", "a".repeat(9000));
    let many = format!("GET /metrics HTTP/1.1\r\n{}\r\n", "A: a\r\n".repeat(100));
    for (request, status) in [
        (&b"GET /metrics?x=1 HTTP/1.0\n\n"[..], "200"),
        (b"GET /../etc/passwd HTTP/1.1\r\n\r\n", "404"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n", "405"),
        (b"\x16\x03\x01\x00\xff", "400"),
        (long.as_bytes(), "431"),
        (many.as_bytes(), "431"),
    ] {
        let answer = answer(open(request));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "wanted {status}: {answer}");
    }
    assert!(answer(open(b"HEAD /metrics HTTP/1.1\r\n\r\n")).ends_with("close\r\n\r\n"));
    let mut in_pieces = open(b"GET /met");
    in_pieces.write_all(b"rics HTTP/1.1\r\n\r\n").and_then(|()| in_pieces.shutdown(Shutdown::Write)).unwrap();
    assert!(answer(in_pieces).contains("trimtab_enabled 1"));

    let descriptors = || fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap().count();
    let before = descriptors();
    let slow: Vec<TcpStream> = (0..100).map(|_| open(b"GET /metrics HTTP/1.1\r\nA:")).collect();
    assert!(scrape(&address).contains("trimtab_enabled 1"));
    assert!(descriptors() <= before + 33);
    assert!(run(&mut call(&agent, &bed, NOBODY, "run", "-- true")).succeeded().stderr.contains("Report: "));
    until("the slow are dropped", || descriptors() <= before);
    assert!(slow.into_iter().all(|client| answer(client).is_empty()));
}

pub fn trials() -> Vec<Trial> {
    let tests: [(&str, fn()); 3] = [
        ("totals_outlive_short_jobs_which_leave_no_series", totals_outlive_short_jobs_which_leave_no_series),
        (
            "a_port_in_use_stops_nothing_and_a_reload_moves_it",
            a_port_in_use_stops_nothing_and_a_reload_moves_it,
        ),
        ("slow_and_wrong_clients_hold_nobody_up", slow_and_wrong_clients_hold_nobody_up),
    ];
    let programs = ["setpriv", "curl", "apt-get"];
    let needs = [&DISK_NEEDS[..], &programs.map(Need::Program), &[Need::TwoCpus]].concat();
    let name = "agent::metrics::prometheus_answers_every_query_of_the_dashboard";
    let others =
        tests.map(|(name, body)| disk_trial(&format!("agent::metrics::{name}"), &programs[..2], body));
    [trial(name, &needs, prometheus_answers_every_query_of_the_dashboard)].into_iter().chain(others).collect()
}
