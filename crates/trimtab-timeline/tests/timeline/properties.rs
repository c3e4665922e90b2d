//! Seeded round trips and fuzzing. `TRIMTAB_FUZZ_ROUNDS` asks for a longer run.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use trimtab_timeline::export::{csv, perfetto};
use trimtab_timeline::view::{Align, View};
use trimtab_timeline::{Builder, ContainerId, Endpoint, Extra, Field, Scale, Seconds, Trace, page, paje};

use super::{akypuera, lines, load_as};

const NAMES: [&str; 10] = ["a", "two words", "#", "%EventDef", "0x", "c1", "t1", "é,<b>", "=1+1", " edge "];

fn seeds(usual: u64) -> impl Iterator<Item = (u64, Rng)> {
    let rounds = std::env::var("TRIMTAB_FUZZ_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap());
    (0..rounds).map(|seed| (seed, Rng::with_seed(seed)))
}

/// Items in no order, on few distinct times so that many coincide.
fn random_trace(random: &mut Rng) -> Trace {
    let mut builder = Builder::new();
    builder.set_origin(UNIX_EPOCH + Duration::from_nanos(random.u64(..1 << 62)));
    let mut containers = vec![ContainerId::ROOT];
    for _ in 0..random.usize(..80) {
        let [time, other_time] = [(); 2].map(|()| Seconds(f64::from(random.i32(-3..30)) / 7.0));
        let [here, there] = [(); 2].map(|()| containers[random.usize(..containers.len())]);
        let (name, value) = (NAMES[random.usize(..2)], NAMES[random.usize(..NAMES.len())]);
        let fields = [("Size", Field::Int(random.i64(..))), ("Note", Field::Text(value))];
        let extra = if random.bool() {
            Extra::NONE
        } else {
            builder.extra(fields.into_iter().skip(random.usize(..2)))
        };
        let states = builder.states(here, name);
        match random.u8(..10) {
            0 => containers.push(builder.container(here, name, value, time)),
            1 => builder.state(states, time, other_time, value, extra),
            2 => builder.set_state(states, time, value),
            3 | 4 => builder.push_state(states, time, value, extra),
            5 => builder.pop_state(states, time),
            6 => {
                let variable = builder.variable(here, name, "per second", Scale::Log);
                builder.sample(variable, time, [f64::NAN, -0.5, random.f64() * 1e9][random.usize(..3)]);
            }
            7 => {
                let events = builder.events(here, name);
                builder.event(events, time, value, extra);
            }
            8 if here != ContainerId::ROOT => builder.end_container(here, time),
            _ => {
                let links = builder.links(ContainerId::ROOT, name);
                let (from, to) =
                    (Endpoint { container: here, time }, Endpoint { container: there, time: other_time });
                builder.link(links, from, to, value, extra);
            }
        }
    }
    builder.finish()
}

/// A trace's lines, less the keys of links, which the writer may choose.
fn contents(trace: &Trace) -> Vec<String> {
    let mut contents = lines(trace, "", 15);
    contents.retain(|line| !line.starts_with("Link"));
    for track in trace.links() {
        contents.extend(track.items.iter().map(|link| {
            let ends = [link.from, link.to].map(|end| trace.container_name(end));
            let fields: Vec<_> = trace.fields(link.extra).collect();
            format!(
                "{:?}",
                (trace.type_name(track.type_id), link.start, link.end, ends, trace.text(link.value), fields)
            )
        }));
    }
    contents.sort();
    contents
}

fn through_paje(trace: &Trace) -> Trace {
    let mut text = Vec::new();
    paje::write(trace, &mut text).unwrap();
    load_as("t.paje", text).unwrap()
}

#[test]
fn a_trace_survives_being_written_and_read() {
    for (seed, mut random) in seeds(300) {
        let trace = random_trace(&mut random);
        let again = through_paje(&trace);
        assert_eq!(contents(&again), contents(&trace), "seed {seed}");
        assert_eq!((again.origin(), again.warnings()), (trace.origin(), &[][..]), "seed {seed}");
        for track in again.variables() {
            let variable = again.type_of(track.type_id);
            assert_eq!((again.text(variable.unit), variable.scale), ("per second", Scale::Log));
        }
    }
}

/// Whatever loads can be written in every format, and what is written as Paje loads again.
fn fuzz(name: &str, original: &[u8], mutate: fn(&mut Vec<u8>, &mut Rng)) {
    let (mut loaded, mut refused) = (0, 0);
    for (seed, mut random) in seeds(1000) {
        let mut bytes = original.to_vec();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        match load_as(name, bytes) {
            Ok(trace) => {
                loaded += 1;
                assert_eq!(through_paje(&trace).item_count(), trace.item_count(), "seed {seed}");
                lines(&trace, "", 6);
                csv::write(&trace, io::sink()).unwrap();
                perfetto::write(&trace, io::sink()).unwrap();
                page::standalone(&View::new([(String::new(), &trace)], Align::Start));
            }
            Err(error) => {
                refused += 1;
                assert!(error.to_string().contains(name), "seed {seed}: {error}");
            }
        }
    }
    assert!(loaded > 50 && refused > 50, "{loaded} loaded, {refused} refused");
}

fn change_a_byte(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    match random.u8(..4) {
        0 => drop(bytes.remove(at)),
        1 => bytes[at] = 0xff,
        _ => bytes[at] ^= 1 << random.u8(..8),
    }
}

fn change_lines_and_words(bytes: &mut Vec<u8>, random: &mut Rng) {
    const WORDS: [&str; 14] =
        ["0", "-1", "1e29", "nan", "inf", "\"", "\"\"", "a", "b", "S", "P", "7", "9", "10"];
    let mut lines: Vec<Vec<&[u8]>> =
        bytes.split(|&byte| byte == b'\n').map(|line| line.split(|&byte| byte == b' ').collect()).collect();
    let [one, other] = [(); 2].map(|()| random.usize(lines.len() - 24..lines.len()));
    match random.u8(..4) {
        0 => lines.swap(one, other),
        1 => lines.insert(one, lines[other].clone()),
        2 => {
            let word = random.usize(..lines[one].len());
            lines[one][word] = WORDS[random.usize(..WORDS.len())].as_bytes();
        }
        _ => return change_a_byte(bytes, random),
    }
    *bytes = lines.iter().map(|words| words.join(&b' ')).collect::<Vec<_>>().join(&b'\n');
}

#[test]
fn fuzzed_paje_loads_or_is_refused() {
    let text = super::paje::header().replace("# padding\n", "") + super::paje::BODY;
    fuzz("t.paje", text.as_bytes(), change_lines_and_words);
}

#[test]
fn fuzzed_rst_loads_or_is_refused() {
    fuzz("rastro-0-0.rst", &akypuera::sender(), change_a_byte);
}
