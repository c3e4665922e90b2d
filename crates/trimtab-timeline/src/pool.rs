//! Reads the events of trimtab-pool as a lane for each worker and an arrow for each steal.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};

use crate::warnings::quoted;
use crate::{Builder, Color, ContainerId, Endpoint, Error, Extra, Input, Seconds, Trace};

const MAGIC: &str = "trimtab-pool-events";
const VERSION: &str = "1";
const MAX_LINE_BYTES: u64 = 4096;
const STATES: [(&str, Color); 3] = [
    ("busy", Color(0x2e, 0x8b, 0x57)),
    ("searching", Color(0xe6, 0x9f, 0x00)),
    ("asleep", Color(0xc8, 0xcc, 0xd0)),
];

#[derive(Clone, Copy)]
enum Entry {
    State { worker: u16, state: &'static str },
    Steal { thief: u16, victim: u16 },
    End,
}

fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

pub(crate) fn recognises(input: &Input) -> bool {
    trimmed(&String::from_utf8_lossy(&input.head)).starts_with(MAGIC)
}

pub(crate) fn load(input: Input) -> Result<Trace, Error> {
    let path = input.path.clone();
    let mut reader = BufReader::new(input.into_reader());
    let (mut bytes, mut entries, mut has_header) = (Vec::new(), Vec::new(), false);
    for number in 1.. {
        let fault = |cause: String| Error::line(&path, number, cause);
        bytes.clear();
        let read = reader.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut bytes);
        match read.map_err(|error| fault(error.to_string()))? as u64 {
            0 => break,
            length if length > MAX_LINE_BYTES => {
                return Err(fault(format!("a line may have at most {MAX_LINE_BYTES} bytes")));
            }
            _ => {}
        }
        let text = String::from_utf8_lossy(&bytes);
        let line = trimmed(&text);
        // A last line without its end may have lost digits, unless it closes the recording.
        let cut_off = !bytes.ends_with(b"\n") && !line.ends_with("end");
        if line.is_empty() || (has_header && cut_off) {
            continue;
        }
        if has_header {
            entries.push(parse(line, entries.last()).map_err(fault)?);
        } else if line.split_whitespace().eq([MAGIC, VERSION]) {
            has_header = true;
        } else {
            return Err(fault(format!("this trimtab reads \"{MAGIC} {VERSION}\", not {}", quoted(line))));
        }
    }
    let mut builder = Builder::new();
    if !matches!(entries.last(), Some((_, Entry::End))) {
        builder.warn(format!("{}: the recording has no end, and may be cut off", path.display()));
    }
    Ok(build(builder, &entries))
}

/// Nanoseconds, and what happened then.
type Timed = (u64, Entry);

fn parse(line: &str, previous: Option<&Timed>) -> Result<Timed, String> {
    let worker = |word: &str| word.parse().map_err(|_| format!("{} is not a worker's number", quoted(word)));
    let words: Vec<&str> = line.split_whitespace().collect();
    let entry = match words[..] {
        _ if matches!(previous, Some((_, Entry::End))) => {
            return Err("the recording has ended already".into());
        }
        [_, "end"] => Entry::End,
        [_, thief, "steal", victim] => Entry::Steal { thief: worker(thief)?, victim: worker(victim)? },
        [_, who, word] if let Some(&(state, _)) = STATES.iter().find(|(state, _)| *state == word) => {
            Entry::State { worker: worker(who)?, state }
        }
        _ => {
            return Err(format!(
                "expected TIME WORKER busy|searching|asleep|steal VICTIM, not {}",
                quoted(line)
            ));
        }
    };
    let time =
        words[0].parse().map_err(|_| format!("{} is not a whole number of nanoseconds", quoted(words[0])))?;
    if previous.is_some_and(|&(before, _)| time < before) {
        return Err("this event is earlier than the one before it".into());
    }
    Ok((time, entry))
}

fn build(mut builder: Builder, entries: &[Timed]) -> Trace {
    let seconds = |nanoseconds: u64| Seconds(nanoseconds as f64 / 1e9);
    let mut workers = BTreeSet::new();
    for (_, entry) in entries {
        match *entry {
            Entry::State { worker, .. } => workers.extend([worker]),
            Entry::Steal { thief, victim } => workers.extend([thief, victim]),
            Entry::End => {}
        }
    }
    let mut lanes = BTreeMap::new();
    for worker in workers {
        let lane = builder.container(ContainerId::ROOT, "Worker", &format!("worker {worker}"), Seconds(0.0));
        let activity = builder.states(lane, "Activity");
        STATES.into_iter().for_each(|(state, color)| builder.color(activity, state, color));
        lanes.insert(worker, (lane, activity));
    }
    let steals = builder.links(ContainerId::ROOT, "Steal");
    for &(time, entry) in entries {
        let time = seconds(time);
        match entry {
            Entry::State { worker, state } => builder.set_state(lanes[&worker].1, time, state),
            Entry::Steal { thief, victim } => {
                let [from, to] = [victim, thief].map(|worker| Endpoint { container: lanes[&worker].0, time });
                builder.link(steals, from, to, "steal", Extra::NONE);
            }
            Entry::End => {}
        }
    }
    builder.finish_at(seconds(entries.last().map_or(0, |&(time, _)| time)))
}
