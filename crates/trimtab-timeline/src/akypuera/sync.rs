//! Clock readings from `rastro_timesync`: lines of `reference_host reference_ns host host_ns`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::{Error, Input};

const MAX_LINE_BYTES: u64 = 4096;

/// The reference's time and the host's, at one instant.
#[derive(Clone, Copy, Default)]
struct Reading {
    reference: i64,
    local: i64,
}

/// The line through a host's first and last readings. The default changes nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    first: Reading,
    last: Reading,
}

impl Clock {
    /// In integers, because a float cannot hold the nanoseconds since 1970.
    pub fn correct(self, nanos: i64) -> i64 {
        let Clock { first, last } = self;
        let elapsed = i128::from(nanos - first.local);
        let scaled = (elapsed * i128::from(last.reference - first.reference))
            .checked_div((last.local - first.local).into());
        (i128::from(first.reference) + scaled.unwrap_or(elapsed)).clamp(0, i64::MAX.into()) as i64
    }
}

/// Each host's clock, the reference's included.
pub(super) fn read(path: &Path) -> Result<HashMap<String, Clock>, Error> {
    let mut source = BufReader::new(Input::open(path)?.into_reader());
    let mut clocks: HashMap<String, Clock> = HashMap::new();
    for number in 1.. {
        let mut line = String::new();
        let fault = |cause: &str| Error::line(path, number, cause);
        match source
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_line(&mut line)
            .map_err(|error| fault(&error.to_string()))?
        {
            0 => break,
            length if length as u64 == MAX_LINE_BYTES => return Err(fault("the line is too long")),
            _ => {}
        }
        let words: Vec<&str> = line.trim_start_matches('\u{feff}').split_whitespace().collect();
        let nanos = |word: &str| {
            word.parse::<i64>()
                .ok()
                .filter(|&nanos| nanos >= 0)
                .ok_or_else(|| fault("expected whole nanoseconds"))
        };
        match words[..] {
            [] => {}
            [first, ..] if first.starts_with('#') => {}
            [reference_host, reference, host, local] => {
                let reading = Reading { reference: nanos(reference)?, local: nanos(local)? };
                clocks.entry(reference_host.to_owned()).or_default();
                if host != reference_host {
                    let clock =
                        clocks.entry(host.to_owned()).or_insert(Clock { first: reading, last: reading });
                    clock.last = reading;
                    let Clock { first, last } = *clock;
                    if last.local.cmp(&first.local) != last.reference.cmp(&first.reference) {
                        return Err(fault("the two clocks run in opposite directions"));
                    }
                }
            }
            _ => return Err(fault("expected: reference_host reference_ns host host_ns")),
        }
    }
    Ok(clocks)
}
