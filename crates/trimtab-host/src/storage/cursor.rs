//! Turns sampled faults into the counters that bpf/demand.h keeps in the kernel.
//! Folio sizes cannot be seen here, so a long step counts when the run before it was long too.

use super::Counters;

const NEAR: u64 = 24;
const LONGEST_STEP: u64 = 1024;
const WAYS: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    at: u64,
    run: u64,
}

/// Where one thread's scans of one file stand, the most recent first.
#[derive(Debug, Default)]
pub struct Cursors([Cursor; WAYS]);

impl Cursors {
    pub fn note_fault(&mut self, counters: &mut Counters, page: u64, file_pages: u64) {
        let longest = (file_pages / 32).min(LONGEST_STEP);
        let moved = page.abs_diff(self.0[0].at);
        let continued = self
            .0
            .iter()
            .position(|cursor| page.abs_diff(cursor.at) <= longest.min(2 * cursor.run).max(NEAR));
        self.0[..=continued.unwrap_or(WAYS - 1)].rotate_right(1);
        let from = self.0[0];
        let run = if continued.is_some() {
            counters.forward += page.saturating_sub(from.at);
            counters.backward += from.at.saturating_sub(page);
            from.run + page.abs_diff(from.at)
        } else {
            counters.jumps += 1;
            if moved <= longest { moved } else { 0 }
        };
        self.0[0] = Cursor { at: page, run };
        counters.faults += 1;
        note_place(counters, page, file_pages, moved);
    }
}

pub fn note_place(counters: &mut Counters, page: u64, file_pages: u64, moved: u64) {
    let place = (page.min(file_pages) << 10) / (file_pages + 1);
    counters.offset_sum += place;
    counters.offset_squares += place * place;
    counters.distance_sum += moved;
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Jumps and pages covered.
    fn check(pages: impl IntoIterator<Item = u64>) -> (u64, u64) {
        let (mut cursors, mut counters) = (Cursors::default(), Counters::default());
        pages.into_iter().for_each(|page| cursors.note_fault(&mut counters, page, 1 << 20));
        (counters.jumps, counters.covered())
    }

    #[test]
    fn a_scan_covers_the_same_pages_however_it_faults() {
        assert_eq!(check((10_000..=18_192).step_by(1)), (1, 8192));
        assert_eq!(check((10_000..=18_192).step_by(16)), (1, 8192));
        assert_eq!(check((10_000..=18_192).rev()), (1, 8192));
        assert_eq!(check((10_000..=18_192).step_by(512)), (2, 8192 - 512));
    }

    #[test]
    fn interleaved_scans_are_scans_and_scattered_faults_are_jumps() {
        assert_eq!(check((0..=100).flat_map(|step| [10_000 + step, 50_000 + step, 90_000 + step])), (3, 300));
        assert_eq!(check((1..=100).map(|step| step * 7919 % 101 * 10_000)), (100, 0));
    }
}
