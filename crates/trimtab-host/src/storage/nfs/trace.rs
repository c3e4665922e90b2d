//! READ requests, from the nfs module's tracepoints.
//!
//! They are read through perf events, which need no types for the module and leave nothing behind if trimtab
//! is killed. A full buffer drops events, so the cost is bounded however fast the job reads.

use std::ops::Range;
use std::path::Path;

use perf_event::data::Record;
use perf_event::events::Tracepoint;
use perf_event::{Builder, Clock, SampleFlag, Sampler};

use crate::storage::FileId;
use crate::{Error, Result, read_text};

const ROOTS: [&str; 2] = ["/sys/kernel/tracing/events/nfs", "/sys/kernel/debug/tracing/events/nfs"];
/// For one tracepoint, shared among the CPUs.
const BUFFER_BYTES: usize = 2 << 20;
const CPU_BUFFER_BYTES: Range<usize> = 16 << 10..128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub time_ns: u64,
    pub file: FileId,
    pub offset: u64,
    /// Asked for. A completion has none.
    pub bytes: Option<u64>,
}

/// In order of time, and without gaps.
#[derive(Debug, Default)]
pub struct Reads {
    pub sent: Vec<Request>,
    pub completed: Vec<Request>,
}

pub struct Tracer {
    sent: Point,
    completed: Point,
}

impl Tracer {
    /// The error gives the cause and the fix.
    pub fn attach() -> Result<Tracer> {
        if !crate::is_root() {
            return Err(Error::Unavailable("the NFS tracepoints need root; run trimtab under sudo".into()));
        }
        let root = ROOTS.iter().map(Path::new).find(|root| root.exists()).ok_or_else(|| {
            Error::Unavailable(
                "tracefs is not mounted; run `mount -t tracefs none /sys/kernel/tracing`".into(),
            )
        })?;
        Ok(Tracer {
            sent: Point::attach(&root.join("nfs_initiate_read"))?,
            completed: Point::attach(&root.join("nfs_readpage_done"))?,
        })
    }

    /// What happened since the last call, up to the moment when a buffer filled.
    pub fn take(&mut self) -> Reads {
        let mut horizon = u64::MAX;
        let [sent, completed] = [&mut self.sent, &mut self.completed].map(|point| point.drain(&mut horizon));
        let in_order = |mut requests: Vec<Request>| {
            requests.retain(|request| request.time_ns <= horizon);
            requests.sort_by_key(|request| request.time_ns);
            requests
        };
        Reads { sent: in_order(sent), completed: in_order(completed) }
    }
}

struct Point {
    layout: Layout,
    buffers: Vec<Sampler>,
    buffer_bytes: usize,
}

impl Point {
    fn attach(folder: &Path) -> Result<Point> {
        let path = folder.join("format");
        let layout = Layout::parse(&read_text(&path)?)
            .ok_or_else(|| Error::content(&path, "lacks the fields that trimtab reads"))?;
        let cpus = online_cpus(&read_text("/sys/devices/system/cpu/online")?);
        let buffer_bytes = (BUFFER_BYTES / cpus.len().max(1))
            .next_power_of_two()
            .clamp(CPU_BUFFER_BYTES.start, CPU_BUFFER_BYTES.end);
        let open = |cpu: usize| {
            let mut builder = Builder::new(Tracepoint::with_id(layout.id));
            builder.any_pid().one_cpu(cpu).include_kernel().clockid(Clock::MONOTONIC).enabled(true);
            builder.sample_period(1).sample(SampleFlag::TIME | SampleFlag::RAW).build()?.sampled(buffer_bytes)
        };
        let buffers = cpus.into_iter().map(open).collect::<std::io::Result<_>>();
        let buffers = buffers.map_err(|cause| Error::Call { call: "perf_event_open", cause })?;
        Ok(Point { layout, buffers, buffer_bytes })
    }

    fn drain(&mut self, horizon: &mut u64) -> Vec<Request> {
        let mut requests = Vec::new();
        for buffer in &mut self.buffers {
            let mut bytes = 0;
            // Bounded, since a busy job refills the buffer as it is read.
            while bytes < self.buffer_bytes
                && let Some(record) = buffer.next_record()
            {
                // The length leaves out the record's header.
                bytes += record.len() + 8;
                let Ok(Record::Sample(sample)) = record.parse_record() else { continue };
                let read =
                    sample.time().zip(sample.raw()).and_then(|(time, raw)| self.layout.read(time, raw));
                if let Some(request) = read.filter(|_| bytes > self.buffer_bytes / 16 * 15) {
                    *horizon = request.time_ns.min(*horizon);
                }
                requests.extend(read);
            }
        }
        requests
    }
}

/// Reads a list such as `0-3,8`.
fn online_cpus(list: &str) -> Vec<usize> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(span).flatten().collect()
}

/// Where the fields are. Their order and sizes differ between kernels.
struct Layout {
    id: u64,
    device: Range<usize>,
    inode: Range<usize>,
    offset: Range<usize>,
    count: Option<Range<usize>>,
}

impl Layout {
    fn parse(format: &str) -> Option<Layout> {
        let field = |name: &str| {
            let line = format.lines().find(|line| line.contains(&format!(" {name};")))?;
            let number = |key| line.split(';').find_map(|part| part.trim().strip_prefix(key)?.parse().ok());
            let start: usize = number("offset:")?;
            Some(start..start + number("size:")?)
        };
        Some(Layout {
            id: format.lines().find_map(|line| line.strip_prefix("ID: ")?.parse().ok())?,
            device: field("dev")?,
            inode: field("fileid")?,
            offset: field("offset")?,
            count: field("count"),
        })
    }

    fn read(&self, time_ns: u64, raw: &[u8]) -> Option<Request> {
        let number = |place: &Range<usize>| {
            let bytes = raw.get(place.clone())?;
            let narrow = || bytes.try_into().ok().map(u32::from_ne_bytes).map(u64::from);
            bytes.try_into().ok().map(u64::from_ne_bytes).or_else(narrow)
        };
        Some(Request {
            time_ns,
            file: FileId { device: number(&self.device)?, inode: number(&self.inode)? },
            offset: number(&self.offset)?,
            bytes: self.count.as_ref().and_then(number),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_name_whatever_their_order_and_size() {
        let format = "ID: 7\n\tfield:loff_t offset;\toffset:0;\tsize:8;\tsigned:1;\n\
                      \tfield:u32 arg_count;\toffset:20;\tsize:4;\tsigned:0;\n\
                      \tfield:dev_t dev;\toffset:8;\tsize:4;\tsigned:0;\n\
                      \tfield:u64 fileid;\toffset:12;\tsize:8;\tsigned:0;\n";
        let raw = [&4096u64.to_ne_bytes()[..], &52u32.to_ne_bytes(), &9u64.to_ne_bytes()].concat();
        let layout = Layout::parse(format).unwrap();
        let wanted = Request { time_ns: 1, file: FileId { device: 52, inode: 9 }, offset: 4096, bytes: None };
        assert_eq!((layout.id, layout.read(1, &raw), layout.read(1, &raw[..19])), (7, Some(wanted), None));
        assert_eq!(online_cpus("0-2,8\n"), [0, 1, 2, 8]);
    }
}
