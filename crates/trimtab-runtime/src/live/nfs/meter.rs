//! Turns two looks at the mounts into intervals. Live runs and recordings share it.

use std::collections::HashMap;
use std::time::Instant;

use trimtab_host::storage::nfs::{Export, ReadCounters, Tracer};

use super::features::{Interval, Traced};

#[derive(Default)]
pub struct Meter {
    before: HashMap<u64, (ReadCounters, Instant)>,
    tracer: Option<Tracer>,
    /// Why the tracepoints cannot be used, with the fix.
    pub limit: Option<String>,
}

impl Meter {
    /// Attaches to the tracepoints or lets go of them.
    pub fn trace(&mut self, wanted: bool) {
        if !wanted {
            self.tracer = None;
        } else if self.tracer.is_none() && self.limit.is_none() {
            self.tracer = Tracer::attach().inspect_err(|cause| self.limit = Some(cause.to_string())).ok();
        }
    }

    /// An interval for each of these exports that was seen the last time too.
    pub fn sample(&mut self, exports: Vec<Export>) -> Vec<(Export, Interval)> {
        let (now, reads) = (Instant::now(), self.tracer.as_mut().map(Tracer::take));
        let latest =
            exports.iter().map(|export| (export.filesystem.device, (export.counters, now))).collect();
        let before = std::mem::replace(&mut self.before, latest);
        let interval = |export: Export| {
            let (counters, then) = before.get(&export.filesystem.device)?;
            let interval = Interval {
                seconds: (now - *then).as_secs_f64(),
                rsize: export.rsize,
                counters: export.counters.since(*counters),
                traced: reads.as_ref().and_then(|reads| Traced::of(reads, export.filesystem.device)),
            };
            Some((export, interval))
        };
        exports.into_iter().filter_map(interval).collect()
    }
}
