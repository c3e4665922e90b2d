//! Since Linux 6.13 a scan in progress keeps its window when the limit falls. Reading the page after the window
//! leaves the next one without its trigger, so the scan misses once and starts again at the new size.
//!
//! That page is charged to trimtab, so a job with a memory limit never evicts it, and would trip on it in every
//! later pass. It is dropped once it has served.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroU64;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};

use super::descriptor::Descriptor;
use super::kernel::{Kernel, OpenState};
use super::mappings::{Mapping, mappings};
use super::page_bytes;
use crate::Process;

/// Each is looked at in every sample, so older ones are left where they are.
const MOST_WIRES: usize = 64;
/// A scan that has not passed the page by now has stopped.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

struct Tripwire {
    descriptor: Descriptor,
    page: u64,
    window_pages: u64,
    laid: Instant,
}

#[derive(Default)]
pub struct Tripwires(VecDeque<Tripwire>);

impl Tripwires {
    /// Lays one if the window of `file` is larger than its readahead.
    pub fn shrink_window(&mut self, descriptor: Descriptor, file: &OwnedFd, state: &OpenState) {
        if state.window_pages <= state.readahead().pages() {
            return;
        }
        let (page, window_pages) = (state.window_end, state.window_pages.into());
        advise_page(file, page, Advice::WillNeed);
        if self.0.len() == MOST_WIRES {
            self.0.pop_front();
        }
        self.0.push_back(Tripwire { descriptor, page, window_pages, laid: Instant::now() });
    }

    /// Drops the pages that their scans have left behind.
    pub fn clear_passed(&mut self, kernel: &Kernel) {
        let mut maps = HashMap::<Process, Vec<Mapping>>::new();
        self.0.retain(|&Tripwire { descriptor, page, window_pages, laid }| {
            let Ok(Some(file)) = descriptor.borrow() else { return false };
            let Ok(state) = kernel.inspect(file.as_fd()) else { return false };
            if state.window_end.abs_diff(page) <= 2 * window_pages && laid.elapsed() < LONGEST_WAIT {
                return true;
            }
            let process = descriptor.process;
            let all = maps.entry(process).or_insert_with(|| mappings(process));
            // On btrfs and overlayfs the two differ in their device.
            let of_file = all.iter().filter(|mapping| mapping.file.inode == descriptor.shown.inode);
            of_file.filter_map(|mapping| mapping.address_of(page)).for_each(|at| page_out(process, at));
            advise_page(&file, page, Advice::DontNeed);
            false
        });
    }
}

fn advise_page(file: &OwnedFd, page: u64, advice: Advice) {
    let _ = fadvise(file, page.saturating_mul(page_bytes()), NonZeroU64::new(page_bytes()), advice);
}

/// fadvise passes over a page that is mapped.
fn page_out(process: Process, address: u64) {
    let Ok(pidfd) = process.pidfd() else { return };
    let page = libc::iovec { iov_base: address as usize as *mut _, iov_len: page_bytes() as usize };
    // SAFETY: the kernel only reads `page`, and this advice changes no memory's contents.
    unsafe {
        libc::syscall(
            libc::SYS_process_madvise,
            pidfd.as_raw_fd(),
            &raw const page,
            1_usize,
            libc::MADV_PAGEOUT,
            0,
        )
    };
}
