//! The sensor and the knob themselves, with no controller between them and the test.

use std::os::fd::AsRawFd;
use std::rc::Rc;

use testkit::{Trial, eventually, until};
use trimtab_host::job::signals::{self, SIGCONT, SIGSTOP};
use trimtab_host::journal::{Journal, Store};
use trimtab_host::storage::{Counters, FileId, KiB, LocalStorage, Storage, inspect_open, page_bytes, window};
use trimtab_host::{Process, Target};

use crate::bed::*;

/// Watches this process's descendants. Each test's thread has a sensor of its own, and picks out its own file.
struct Probe {
    storage: LocalStorage,
    inode: u64,
    device: u64,
}

impl Probe {
    fn new(bed: &Bed) -> Probe {
        let journal = Rc::new(Journal::new(Store::at(bed.home.path().join("journals"))).unwrap());
        let mut storage =
            LocalStorage::new(Target::Process(Process::current().unwrap()), journal, &[bed.data()]).unwrap();
        storage.watch().unwrap();
        let mounts = trimtab_host::storage::Mounts::own().unwrap();
        let inode = std::os::unix::fs::MetadataExt::ino(&bed.data().metadata().unwrap());
        let mut probe = Probe { storage, inode, device: mounts.holding(&bed.data()).unwrap().device };
        probe.reset();
        probe
    }

    fn file(&self) -> FileId {
        FileId { device: self.device, inode: self.inode }
    }

    /// Forgets every file, since loop devices and their inode numbers are used again.
    fn reset(&mut self) {
        let all: Vec<FileId> = self.storage.sample().unwrap().into_iter().map(|(file, _)| file).collect();
        self.storage.forget(&all).unwrap();
    }

    fn counters(&mut self) -> Counters {
        let file = self.file();
        self.storage
            .sample()
            .unwrap()
            .into_iter()
            .find(|(id, _)| *id == file)
            .unwrap_or((file, Counters::default()))
            .1
    }

    fn count(&mut self, bed: &Bed, readahead: u32, words: &str) -> Counters {
        bed.disk.set_readahead(KiB(readahead)).unwrap();
        trimtab_host::scratch::evict(&bed.data()).unwrap();
        self.reset();
        testkit::run(&mut bed.command(bed.reader(words))).succeeded();
        self.counters()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.storage.doze();
    }
}

#[track_caller]
fn assert_near(found: u64, wanted: u64, counters: Counters) {
    assert!(found.abs_diff(wanted) * 3 <= wanted, "{found} is not near {wanted}: {counters:?}");
}

fn work_does_not_count_what_readahead_brought() {
    let bed = Bed::new();
    let mut probe = Probe::new(&bed);
    let random = [4, 128].map(|kib| probe.count(&bed, kib, "operations=150 random:900"));
    random.iter().for_each(|counters| assert_near(counters.jumps, 150, *counters));
    assert!(random[1].fetched > 20 * random[0].fetched, "{random:?}");
    for kib in [32, 2048] {
        let mapped = probe.count(&bed, kib, "operations=1200 scan:900");
        assert_near(mapped.covered(), 1200 * 16, mapped);
        let read = probe.count(&bed, kib, "operations=400 read:900");
        assert_near(read.returned, 400 * 16, read);
    }
}

fn interleaved_and_backward_scans_are_not_taken_for_random() {
    let bed = Bed::new();
    let mut probe = Probe::new(&bed);
    let interleaved = probe.count(&bed, 128, "threads=4 operations=100 scan:900");
    let backward = probe.count(&bed, 128, "operations=6400 reverse:900");
    assert!(
        interleaved.jumps < 100 && backward.jumps < 100 && backward.backward > backward.forward,
        "{interleaved:?} {backward:?}"
    );
    assert_near(interleaved.covered(), 6400, interleaved);
    assert_near(backward.covered(), 6400, backward);
}

fn a_lower_value_shrinks_a_scan_in_progress() {
    let bed = Bed::empty(24);
    write_data(&bed.data(), 600);
    bed.disk.set_readahead(KiB(1024)).unwrap();
    let mut probe = Probe::new(&bed);
    let _job = bed.start(&bed.reader("request=4 read:900"));
    until("the scan reads large pieces", || bed.read_size() > 200);
    let file = probe.file();
    probe.storage.describe(&[file]);
    let before = probe.counters().returned;
    probe.storage.set(&[file], Some(KiB(32))).unwrap();
    // By pages read rather than by time: a scan that starts over would shrink in any case.
    eventually("the old windows are used up", || (probe.counters().returned > before + 4096).then_some(()));
    assert!(bed.read_size() <= 32);
}

/// Which pages of the bed's data are in the cache.
fn cached_pages(bed: &Bed) -> Vec<bool> {
    let file = std::fs::File::open(bed.data()).unwrap();
    let bytes = file.metadata().unwrap().len() as usize;
    let mut pages = vec![0; bytes / page_bytes() as usize];
    // SAFETY: the mapping is never read, and `pages` has a byte for each of its pages.
    unsafe {
        let map =
            libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_eq!(libc::mincore(map, bytes, pages.as_mut_ptr()), 0);
        libc::munmap(map, bytes);
    }
    pages.iter().map(|page| page & 1 == 1).collect()
}

/// The job's memory limit does not evict what this process brings into the cache.
fn the_page_that_shrinks_a_scan_does_not_stay(words: &str) {
    let bed = Bed::empty(24);
    write_data(&bed.data(), 300);
    bed.disk.set_readahead(KiB(1024)).unwrap();
    let mut probe = Probe::new(&bed);
    let mut job = bed.start(&bed.reader(words));
    let (reader, file) = (job.reader(), probe.file());
    let at_rest = || {
        let mut seen = Vec::new();
        settles("the reads have ended", || std::mem::replace(&mut seen, cached_pages(&bed)) == seen);
        seen
    };
    // At either end of the file there is no large window to shrink.
    let page = eventually("a page is read to shrink the window", || {
        probe.storage.set(&[file], None).unwrap();
        until("the scan reads large pieces", || bed.read_size() > 200);
        probe.storage.describe(&[file]);
        signals::send(reader.pid, SIGSTOP);
        let before = at_rest();
        probe.storage.set(&[file], Some(KiB(64))).unwrap();
        let after = at_rest();
        signals::send(reader.pid, SIGCONT);
        (0..after.len()).find(|page| after[*page] && !before[*page])
    });
    until("the page is dropped", || {
        probe.counters();
        !cached_pages(&bed)[page]
    });
}

fn only_files_opened_in_the_window_are_repaired() {
    let bed = Bed::new();
    let open = |words: &str| {
        let mut job = bed.start(&bed.reader(&format!("{words} rate=1 spin:900")));
        (job.reader(), job)
    };
    bed.disk.set_readahead(KiB(16)).unwrap();
    let earlier = open("");
    bed.disk.set_readahead(KiB(DEFAULT)).unwrap();
    let journal = Journal::new(Store::at(bed.home.path().join("journals"))).unwrap();
    let mut victims = Vec::new();
    window(&journal, bed.disk.disk(), KiB(16), || {
        // With no advice, RANDOM and SEQUENTIAL.
        victims.extend(["", "advice=1", "advice=2"].map(open));
        assert_eq!(value(victims[0].0, FIRST), 16);
        Default::default()
    })
    .unwrap();
    // Half the disk's value, doubled, is the disk's value: a file with that has nothing to repair.
    let at_default = std::cell::OnceCell::new();
    window(&journal, bed.disk.disk(), KiB(64), || {
        bed.disk.set_readahead(KiB(DEFAULT)).unwrap();
        at_default.get_or_init(|| open(""));
        Default::default()
    })
    .unwrap();
    assert_eq!(value(at_default.get().unwrap().0, FIRST), DEFAULT);
    let states: Vec<_> =
        victims.iter().chain([&earlier]).map(|(reader, _)| inspect_open(*reader, FIRST).unwrap()).collect();
    assert_eq!(states, [(KiB(128), false), (KiB(128), true), (KiB(256), false), (KiB(16), false)]);
}

pub fn trials() -> Vec<Trial> {
    vec![
        disk_trial(
            "sensing::work_does_not_count_what_readahead_brought",
            &[],
            work_does_not_count_what_readahead_brought,
        ),
        disk_trial(
            "sensing::interleaved_and_backward_scans_are_not_taken_for_random",
            &[],
            interleaved_and_backward_scans_are_not_taken_for_random,
        ),
        disk_trial(
            "sensing::a_lower_value_shrinks_a_scan_in_progress",
            &[],
            a_lower_value_shrinks_a_scan_in_progress,
        ),
        disk_trial("sensing::the_page_that_shrinks_a_read_scan_does_not_stay", &[], || {
            the_page_that_shrinks_a_scan_does_not_stay("read:900")
        }),
        disk_trial("sensing::the_page_that_shrinks_a_mapped_scan_does_not_stay", &[], || {
            the_page_that_shrinks_a_scan_does_not_stay("scan:900")
        }),
        disk_trial(
            "sensing::only_files_opened_in_the_window_are_repaired",
            &[],
            only_files_opened_in_the_window_are_repaired,
        ),
    ]
}
