//! `trace dump`, `trace convert` and `trace view`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use testkit::{Need, Trial, repository, run, shared_data, trial};
use trimtab_timeline::page::{self, Report, Table};
use trimtab_timeline::{Builder, Color, ContainerId, Endpoint, Extra, Field, Scale, Seconds, Trace, paje};

use super::trimtab;

const PJ_DUMP: Need = Need::Program("pj_dump");
const MARKUP: &str = "</script><img src=x onerror=alert(1)>";

pub fn trials() -> Vec<Trial> {
    let browser = [Need::Program("node"), Need::Program("chromium")];
    vec![
        trial("timeline::dump_equals_pj_dump_on_public_traces", &[Need::SharedData, PJ_DUMP], public_traces),
        trial("timeline::rst_sets_give_their_expected_traces", &[Need::SharedData, PJ_DUMP], rst_sets),
        trial("timeline::pj_dump_reads_any_name_that_is_written", &[PJ_DUMP], awkward_names),
        trial("timeline::dump_reads_a_pipe_and_says_what_it_leaves_out", &[], dump_from_a_pipe),
        trial("timeline::convert_writes_each_format", &[], conversions),
        trial("timeline::an_output_never_replaces_an_input", &[], inputs_are_kept),
        trial("timeline::view_places_traces_by_their_clocks", &[], one_axis),
        trial("timeline::the_server_answers_only_its_own_address", &[], server_guards),
        trial("timeline::the_viewer_works_in_chromium", &browser, viewer_in_chromium),
    ]
}

fn trace_command(name: &str) -> Command {
    let mut command = trimtab();
    command.args(["trace", name]);
    command
}

fn sorted_output(command: &mut Command) -> Vec<String> {
    let mut lines: Vec<String> = run(command).succeeded().stdout.lines().map(Into::into).collect();
    lines.sort();
    lines
}

fn written(folder: &TempDir, name: &str, trace: &Trace) -> PathBuf {
    let path = folder.path().join(name);
    paje::write(trace, File::create(&path).unwrap()).unwrap();
    path
}

/// Ten seconds of two ranks and one message, from `start`, where second 0 is `origin` by the wall clock.
fn exchange(start: f64, origin: u64) -> Trace {
    let at = |seconds: f64| Seconds(start + seconds);
    let mut builder = Builder::new();
    builder.set_origin(UNIX_EPOCH + Duration::from_secs(origin));
    let [to, from] =
        ["rank 10", "rank 2"].map(|name| builder.container(ContainerId::ROOT, "Rank", name, at(0.0)));
    let calls = [
        (from, "compute", 0.0, 4.0),
        (from, "send", 4.0, 5.0),
        (to, "recv", 1.0, 6.0),
        (to, MARKUP, 6.0, 10.0),
    ];
    for (rank, call, start, end) in calls {
        let track = builder.states(rank, "Call");
        builder.state(track, at(start), at(end), call, Extra::NONE);
    }
    let (links, size) =
        (builder.links(ContainerId::ROOT, "Message"), builder.extra([("Size", Field::Int(4096))]));
    let (from, to) = (Endpoint { container: from, time: at(4.5) }, Endpoint { container: to, time: at(6.0) });
    builder.link(links, from, to, "=cmd()", size);
    builder.finish()
}

fn tuning() -> Trace {
    let mut builder = Builder::new();
    let file = builder.container(ContainerId::ROOT, "File", "data.db", Seconds(0.0));
    let readahead = builder.variable(file, "Readahead", "KiB", Scale::Log);
    let power = builder.variable(file, "Power", "W", Scale::Linear);
    for (time, kib, watts) in [(0.0, 128.0, 80.0), (3.0, 4096.0, f64::NAN), (8.0, 4.0, 90.0)] {
        builder.sample(readahead, Seconds(time), kib);
        builder.sample(power, Seconds(time), watts);
    }
    let decisions = builder.events(file, "Decision");
    builder.event(decisions, Seconds(3.0), "Kept 4096 KiB: 2.1x the control.", Extra::NONE);
    builder.finish_at(Seconds(10.0))
}

/// Ranks that work for a second, after `MPI_Init` has taken `init` seconds, and a plot for every twentieth.
fn job(ranks: usize, init: f64) -> Trace {
    let mut builder = Builder::new();
    for number in 0..ranks {
        let rank = builder.container(ContainerId::ROOT, "Rank", &format!("rank {number}"), Seconds(0.0));
        let track = builder.states(rank, "Call");
        for (time, call) in [(0.0, "MPI_Init"), (init, "MPI_Recv"), (init + 1.0, "MPI_Finalize")] {
            builder.set_state(track, Seconds(time), call);
        }
    }
    for number in 0..ranks / 20 {
        let link = builder.container(ContainerId::ROOT, "Link", &format!("link {number}"), Seconds(0.0));
        let load = builder.variable(link, "Load", "", Scale::Linear);
        builder.sample(load, Seconds(0.0), 1.0);
    }
    builder.finish_at(Seconds(init + 3.0))
}

fn assert_same_dump(flags: &str, ours: &Path, theirs: &Path) {
    let flags = || flags.split_whitespace();
    let expected = sorted_output(Command::new("pj_dump").args(flags()).arg(theirs));
    assert_eq!(
        sorted_output(trace_command("dump").args(flags()).arg(ours)),
        expected,
        "{theirs:?} {:?}",
        flags()
    );
}

fn public_traces() {
    let entries = fs::read_dir(shared_data().join("paje")).unwrap().map(|entry| entry.unwrap().path());
    let traces: Vec<_> = entries.filter(|path| path.extension().is_some_and(|it| it == "trace")).collect();
    assert!(traces.len() >= 12);
    let folder = tempdir().unwrap();
    let converted = folder.path().join("converted.paje");
    for path in traces {
        for flags in ["", "-n -z -u -l 9", "-i", "-s 0.5 -e 3"] {
            assert_same_dump(flags, &path, &path);
        }
        run(trace_command("convert").arg(&path).arg("-o").arg(&converted)).succeeded();
        assert_same_dump("-u -e 1e9", &converted, &converted);
        // Sums of variables are made before, not after, their rounding to 32 bits.
        let [before, after] = [&path, &converted].map(|path| {
            let mut lines = sorted_output(Command::new("pj_dump").args(["-u", "-e", "1e9"]).arg(path));
            lines
                .iter_mut()
                .filter(|it| it.starts_with("Variable"))
                .for_each(|it| it.truncate(it.rfind(',').unwrap()));
            lines
        });
        assert_eq!(before, after, "{path:?}");
    }
}

fn rst_sets() {
    for set in ["akypuera-ring", "akypuera-smpi_traced"].map(|name| shared_data().join("paje").join(name)) {
        assert_same_dump("-l 9", &set, &set.join("expected.trace"));
        let files = (0..3).map(|rank| set.join(format!("rastro-{rank}-0.rst")));
        assert_eq!(
            sorted_output(trace_command("dump").args(files)),
            sorted_output(trace_command("dump").arg(&set))
        );
    }
}

fn awkward_names() {
    let long = "x y".repeat(90_000);
    let names = ["a b", "", "\"q\"", "#x", "a\nb\0", "0", "c1", "t1", "%x", "é,<b>", "a b", "Time", &long];
    let mut builder = Builder::new();
    let mut from = Endpoint { container: ContainerId::ROOT, time: Seconds(0.0) };
    for (time, name) in (0..).map(|second| Seconds(f64::from(second))).zip(names) {
        let container = builder.container(ContainerId::ROOT, name, name, time);
        let extra = builder.extra([(name, Field::Text(name)), ("Size", Field::Int(3))]);
        let states = builder.states(container, name);
        builder.color(states, name, Color(1, 2, 3));
        builder.push_state(states, time, name, extra);
        let variable = builder.variable(container, name, name, Scale::Log);
        builder.sample(variable, time, 123_456_789.5);
        builder.sample(variable, time + Seconds(0.5), f64::NAN);
        let events = builder.events(container, name);
        builder.event(events, time, name, extra);
        let (links, to) = (builder.links(ContainerId::ROOT, name), Endpoint { container, time });
        builder.link(links, from, to, name, extra);
        from = to;
    }
    let folder = tempdir().unwrap();
    let path = written(&folder, "t.paje", &builder.finish());
    assert_same_dump("-u", &path, &path);
    assert_eq!(sorted_output(Command::new("pj_dump").arg(&path)).len(), 1 + 6 * names.len());
}

fn dump_from_a_pipe() {
    let mut builder = Builder::new();
    let events = builder.events(ContainerId::ROOT, "E");
    for (time, value) in [(1.0, "a"), (2.0, "b"), (2.0, "c")] {
        builder.event(events, Seconds(time), value, Extra::NONE);
    }
    let folder = tempdir().unwrap();
    let path = written(&folder, "t.paje", &builder.finish());
    let dump =
        |flags: &[&str]| run(trace_command("dump").args(flags).stdin(File::open(&path).unwrap())).succeeded();
    assert!(dump(&[]).stderr.contains("left out 1 of the items at the trace's last instant; --end 3"));
    assert!(dump(&["--end", "3"]).stdout.ends_with("Event, 0, E, 2.000000, c\n"));
    let expected = "Container, Parent, Type, Start, End, Duration, Name\nEvent, Container, Type, Time, Value\n\
        Container, 0, 0, 0, 1.5, 1.5, 0\nEvent, 0, E, 1.0, a\n";
    assert_eq!(dump(&["-h", "-l", "1", "-a", "1.5"]).stdout, expected);
}

fn conversions() {
    let folder = tempdir().unwrap();
    let input = written(&folder, "t.paje", &exchange(0.0, 0));
    let convert = |input: &Path, name: &str| {
        let out = folder.path().join(name);
        run(trace_command("convert").arg(input).arg("--out").arg(&out)).succeeded();
        out
    };
    let packed = convert(&input, "t.paje.gz");
    assert!(fs::read(&packed).unwrap().starts_with(&[0x1f, 0x8b]));

    let table = fs::read_to_string(convert(&packed, "t.csv")).unwrap();
    assert!(table.starts_with(
        "kind,container,container_id,type,start_s,end_s,duration_s,depth,value,unit,to,to_id,key,extra.Size\n"
    ));
    assert!(table.contains("\nstate,rank 2,2,Call,4,5,1,0,send,,,,,\n"), "{table}");
    assert!(table.ends_with("\nlink,rank 2,2,Message,4.5,6,1.5,,'=cmd(),,rank 10,1,0,4096\n"), "{table}");

    let records = |input: &Path| {
        let parsed: Value = serde_json::from_slice(&fs::read(convert(input, "t.json")).unwrap()).unwrap();
        parsed["traceEvents"].as_array().unwrap().clone()
    };
    let find = |records: &[Value], key: &str, value: &str| {
        records.iter().find(|it| it[key] == value).unwrap().clone()
    };
    let exchanged = records(&input);
    let (send, start, finish) =
        (find(&exchanged, "name", "send"), find(&exchanged, "ph", "s"), find(&exchanged, "ph", "f"));
    assert_eq!(json!([send["ts"], send["dur"], start["ts"], finish["ts"]]), json!([4e6, 1e6, 4.5e6, 6e6]));
    assert_eq!((&start["id"], &start["tid"]), (&finish["id"], &send["tid"]));
    assert_eq!(
        find(&records(&written(&folder, "run.paje", &tuning())), "ph", "C")["args"],
        json!({"KiB": 128.0})
    );

    run(trace_command("convert").arg(&input).args(["-o", "t.bin"]).current_dir(&folder)).refused("--to");
}

fn inputs_are_kept() {
    let folder = tempdir().unwrap();
    let input = written(&folder, "timeline.paje", &tuning());
    let before = fs::read(&input).unwrap();
    run(trace_command("convert").arg(&input).args(["--to", "csv", "-o"]).arg(&input)).refused("is an input");
    run(trace_command("view").arg(folder.path()).arg("-o").arg(&input)).refused("is an input");
    run(trace_command("convert").arg(folder.path().join("missing")).arg("-o").arg(&input)).refused("missing");
    assert_eq!(fs::read(&input).unwrap(), before);
    run(trace_command("dump").arg(&input).arg("--sync").arg(&input)).refused("is for Akypuera");
    run(trace_command("view").arg(tempdir().unwrap().path())).refused("not a trace");
}

fn one_axis() {
    let folder = tempdir().unwrap();
    written(&folder, "timeline.paje", &tuning());
    let page = run(trace_command("view").arg(folder.path()).arg("--json")).succeeded().stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&page).unwrap(),
        json!({"file": folder.path().join("view.html")})
    );

    run(Command::new("gzip").arg(folder.path().join("timeline.paje"))).succeeded();
    run(trace_command("view").arg(folder.path())).succeeded();

    let inputs = [written(&folder, "a", &exchange(0.0, 100)), written(&folder, "b", &exchange(2.0, 130))];
    for (flags, axis) in
        [(&[][..], r#""start":0.0,"end":42.0"#), (&["--compare"], r#""start":0.0,"end":10.0"#)]
    {
        let page =
            run(trace_command("view").args(&inputs).args(flags).current_dir(&folder)).succeeded().stdout;
        assert!(fs::read_to_string(page.trim_end()).unwrap().contains(axis), "{flags:?}");
    }

    let inputs = [written(&folder, "a", &job(2, 9.0)), written(&folder, "b", &job(2, 4.0))];
    run(trace_command("view").args(&inputs).arg("--compare").current_dir(&folder)).succeeded();
    let page = fs::read_to_string(folder.path().join("view.html")).unwrap();
    assert!(page.contains(r#""start":-9.0,"end":3.0,"focus":[0.0,1.0]"#), "runs meet where MPI_Init ends");

    run(trace_command("view").arg(&inputs[1]).arg(folder.path()).current_dir(&folder)).succeeded();
    let page = fs::read_to_string(folder.path().join("view.html")).unwrap();
    assert!(page.contains(r#""start":0.0,"end":10.0,"focus":[4.0,5.0]"#), "a job within a run of the tuner");
}

struct Served {
    child: Child,
    url: String,
}

impl Served {
    fn start(command: &mut Command) -> Self {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut served = Served { child, url: String::new() };
        served.url = BufReader::new(served.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        served
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn server_guards() {
    let folder = tempdir().unwrap();
    let served = Served::start(trace_command("view").arg(written(&folder, "t", &tuning())).arg("--serve"));
    let (address, secret) = served.url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let status = |method: &str, path: &str, host: &str, body: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let request = format!(
            "{method} /{path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().to_owned()
    };
    assert_eq!(status("GET", secret, address, ""), "200");
    assert_eq!(status("GET", secret, "localhost:8000", ""), "200");
    assert_eq!(status("GET", secret, "localhost.example", ""), "403");
    assert_eq!(status("GET", "", address, ""), "404");
    let scene = format!("{secret}scene");
    assert_eq!(status("POST", &scene, address, "{"), "400");
    for (from, to) in [(5.0, 5.0), (9.0, 1.0), (-1e308, 1e308)] {
        let query = json!({"from": from, "to": to, "columns": u64::MAX, "exact": 0, "arrows": 1});
        assert_eq!(status("POST", &scene, address, &query.to_string()), "200");
    }
}

fn viewer_in_chromium() {
    let folder = tempdir().unwrap();
    let inputs = [written(&folder, "a", &exchange(0.0, 0)), written(&folder, "b", &exchange(50.0, 0))];
    let file_url = |name: &str| format!("file://{}", folder.path().join(name).display());
    run(trace_command("view").arg(&inputs[0]).current_dir(&folder)).succeeded();
    run(trace_command("view").args(&inputs).arg("--compare").current_dir(&folder)).succeeded();

    let mut builder = Builder::new();
    let rank = builder.container(ContainerId::ROOT, "Rank", "rank 0", Seconds(0.0));
    let track = builder.states(rank, "Call");
    for millisecond in 0..=page::MAX_EXACT_ITEMS as i64 / 2 {
        let at = |micros: i64| Seconds::from_nanos((millisecond * 1000 + micros) * 1000);
        builder.set_state(track, at(0), "compute");
        builder.set_state(track, at(750), if millisecond == 77_777 { "needle" } else { "wait" });
    }
    let large = Served::start(
        trace_command("view").arg(written(&folder, "large", &builder.finish())).current_dir(&folder),
    );

    let text = || MARKUP.to_owned();
    let table = Table { caption: text(), header: vec![text()], rows: vec![vec![text()]] };
    let report = Report { title: text(), lead: vec![text()], tables: vec![table] };
    fs::write(folder.path().join("report.html"), page::report(&report, &tuning())).unwrap();

    run(trace_command("view").arg(written(&folder, "crowd", &job(2000, 9.0))).current_dir(&folder))
        .succeeded();

    let script = repository().join("crates/trimtab-timeline/browser/check.mjs");
    let pages = [
        file_url("a.html"),
        file_url("view.html"),
        large.url.clone(),
        file_url("report.html"),
        file_url("crowd.html"),
    ];
    run(Command::new("node").arg(script).args(pages)).succeeded();
}
