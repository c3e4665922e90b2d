//! `--progress`: a process between the job and its stdout, which passes every byte on and counts the work.
//!
//! It depends on no other of trimtab's processes, and ends only when the job closes the pipe or the reader leaves.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::time::Duration;

use regex_lite::Regex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use trimtab_host::At;
use trimtab_host::job::signals::Signals;
use trimtab_host::job::{Forked, fork, retitle};
use trimtab_host::progress::Counter;

use super::line::{readable, receive, send};
use super::tuner::is_ending;
use crate::Result;

/// The rest of a longer line is passed on, but not searched.
const LONGEST_LINE: usize = 4096;
/// A captured number is counted in thousandths, so that "12.5%" counts.
const UNITS: f64 = 1000.0;

/// With a group, it captures how far the job has come. Without one, each line that matches is a unit of work.
#[derive(Clone, Debug)]
pub struct ProgressPattern(Regex);

impl FromStr for ProgressPattern {
    type Err = regex_lite::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Regex::new(text).map(ProgressPattern)
    }
}

struct Tally<'a> {
    pattern: &'a Regex,
    line: Vec<u8>,
    reached: Option<f64>,
    work: f64,
}

impl<'a> Tally<'a> {
    fn new(pattern: &'a ProgressPattern) -> Self {
        Tally { pattern: &pattern.0, line: Vec::new(), reached: None, work: 0.0 }
    }

    /// Progress bars end their lines with a carriage return.
    fn feed(&mut self, bytes: &[u8]) {
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(is_end) {
            let ended = piece.last().is_some_and(is_end);
            let text = &piece[..piece.len() - usize::from(ended)];
            self.line.extend(text.iter().take(LONGEST_LINE - self.line.len()));
            if ended && !self.line.is_empty() {
                self.count_line();
                self.line.clear();
            }
        }
    }

    fn count_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line);
        if self.pattern.captures_len() == 1 {
            self.work += f64::from(u8::from(self.pattern.is_match(&line)));
            return;
        }
        let captured = self.pattern.captures(&line).and_then(|groups| groups.iter().skip(1).flatten().next());
        let number =
            captured.and_then(|text| text.as_str().replace([',', '_'], "").trim().parse::<f64>().ok());
        if let Some(now) = number.filter(|number| (0.0..1e15).contains(number)) {
            // A number that falls belongs to a new stage, and so does the first.
            self.work += self.reached.replace(now).map_or(0.0, |before| (now - before).max(0.0)) * UNITS;
        }
    }
}

#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
enum Delivery {
    Complete,
    Failed,
}

pub struct Relay(Forked);

impl Relay {
    /// Makes the calling process's stdout a pipe to the relay, for the job to inherit.
    pub fn start(pattern: &ProgressPattern, counter: Option<&Counter>) -> Result<Relay> {
        let (reader, writer) = io::pipe().during("pipe")?;
        let mut writer = Some(writer);
        let forked = fork(|supervisor| {
            drop(writer.take());
            // Without "trimtab" in its name it survives `pkill trimtab`. Catchable signals are blocked already.
            let _ = retitle(c"tt-relay");
            // It must not keep the job's stdin open.
            let _ = std::fs::File::open("/dev/null").map(rustix::stdio::dup2_stdin);
            match relay(reader, &supervisor, Tally::new(pattern), counter) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    let _ = writeln!(io::stderr(), "trimtab: cannot write the job's output: {error}");
                    send(&supervisor, &Delivery::Failed);
                }
                _ => {}
            }
        })?;
        writer.map(rustix::stdio::dup2_stdout).transpose().during("dup2")?;
        Ok(Relay(forked))
    }

    pub fn pid(&self) -> u32 {
        self.0.pid
    }

    /// Waits until all that has been written so far is passed on. A daemon may keep the pipe open for longer.
    /// A signal ends the wait, since the reader may have stalled. `false` if output could not be written.
    pub fn flush(&self, signals: &Signals, patience: Option<Duration>) -> bool {
        send(&self.0.line, &());
        loop {
            match readable([Some(self.0.line.as_fd()), Some(signals.as_fd())], patience) {
                [true, _] => return receive(&self.0.line, None) != Some(Delivery::Failed),
                [_, true] if !signals.take().is_some_and(|got| is_ending(got.signal)) => {}
                _ => return true,
            }
        }
    }
}

fn relay(
    mut pipe: PipeReader,
    line: &UnixStream,
    mut tally: Tally,
    counter: Option<&Counter>,
) -> io::Result<()> {
    let (mut supervisor, mut bytes) = (Some(line.as_fd()), vec![0; 1 << 16]);
    // The bytes that were in the pipe when the supervisor asked for a flush.
    let mut owed = None;
    loop {
        if owed.take_if(|owed| *owed == 0).is_some() {
            send(line, &Delivery::Complete);
        }
        let [written, asked] = readable([Some(pipe.as_fd()), supervisor], None);
        if asked {
            supervisor = None;
            owed = receive::<()>(line, None).map(|()| rustix::io::ioctl_fionread(&pipe)).transpose()?;
        }
        if written {
            let length = pipe.read(&mut bytes)?;
            if length == 0 {
                return Ok(());
            }
            pass_on(&bytes[..length])?;
            owed = owed.map(|owed| owed.saturating_sub(length as u64));
            tally.feed(&bytes[..length]);
            // The output matters more than the count.
            let _ = counter.map(|counter| counter.set(tally.work as u64));
        }
    }
}

/// Unbuffered, and patient with a stdout that someone has made non-blocking.
fn pass_on(mut bytes: &[u8]) -> io::Result<()> {
    let stdout = rustix::stdio::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(stdout, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None)),
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_the_same_however_the_output_is_cut() {
        let long = format!("{}done\ndone\n", "x".repeat(LONGEST_LINE));
        for (pattern, output, work) in [
            ("^done", &b"done\r\nnot done\n\xff\xfe\ndone a\ndone"[..], 2.0),
            (r"step ([\d,]+)$", b"step 1,000\nnoise\nstep 1,250\nstep 5\nstep 15\n", 260_000.0),
            (r"(\S+)%", b"\r0%\r12.5%\rNaN%\r50%\r", 50_000.0),
            ("done", long.as_bytes(), 1.0),
        ] {
            for size in [1, 7, output.len()] {
                let pattern = pattern.parse().unwrap();
                let mut tally = Tally::new(&pattern);
                output.chunks(size).for_each(|chunk| tally.feed(chunk));
                assert_eq!(tally.work, work, "{pattern:?} in pieces of {size}");
            }
        }
    }
}
