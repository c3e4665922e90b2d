use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use trimtab_host::storage::KiB;

use super::store::MOST_JOBS;
use super::*;
use crate::live::readahead::features::{Access, Manner, Pattern};

const RANDOM: Manner = Manner { access: Access::Mapped, pattern: Pattern::Random };

fn job(number: usize) -> Job {
    let mut job = Job { version: 1, id: format!("{number:016x}"), ..Job::default() };
    job.keep("disk", RANDOM, Some(KiB(16)));
    job
}

#[test]
fn a_command_is_known_by_its_words_and_shown_without_its_arguments() {
    let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
    assert_ne!(id(&words(&["a", "bc"])), id(&words(&["ab", "c"])));
    // The start of `printf 'true\0' | sha256sum`. Another hash would orphan every stored job.
    assert_eq!(id(&words(&["true"])), "debc2f07db78d52d");
    assert_eq!(program(&words(&["/usr/bin/server --key=a/secret", "more"])), "server");
}

#[test]
fn values_belong_to_a_device_and_a_manner() {
    let mut job = job(1);
    let scan = Manner { pattern: Pattern::Scan, ..RANDOM };
    let kept = [("disk", RANDOM), ("other", RANDOM), ("disk", scan)].map(|(on, how)| job.kept(on, how));
    assert_eq!(kept, [Some(KiB(16)), None, None]);
    (0..100).for_each(|number| job.keep(&number.to_string(), RANDOM, Some(KiB(8))));
    assert_eq!((job.readahead.len(), job.kept("99", RANDOM)), (32, Some(KiB(8))));
}

#[test]
fn a_guess_does_not_replace_a_chosen_launch_value() {
    let mut job = Job::default();
    let mut offer = |kib, source| {
        job.launch_with(Launch { device: "disk".into(), kib, source, guessed_by: Default::default() });
        job.launch.as_ref().unwrap().kib
    };
    let offers = [(8, Source::Model), (16, Source::Given), (32, Source::Model), (64, Source::Verified)];
    assert_eq!(offers.map(|(kib, source)| offer(kib, source)), [8, 16, 16, 64]);
}

#[test]
fn a_full_store_forgets_the_oldest_job_and_keeps_a_damaged_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = |number: usize| folder.path().join(format!("{number:016x}.json"));
    for number in 0..MOST_JOBS {
        let text = if number == 0 { "{".into() } else { serde_json::to_string(&job(number)).unwrap() };
        fs::write(path(number), text).unwrap();
        let written = SystemTime::UNIX_EPOCH + Duration::from_secs(number as u64);
        File::open(path(number)).unwrap().set_modified(written).unwrap();
    }
    Store(folder.path().into()).write(&job(MOST_JOBS)).unwrap();
    assert_eq!([0, 1, 2, MOST_JOBS].map(|number| path(number).exists()), [true, false, true, true]);
}

#[test]
fn every_truncation_of_a_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (store, job) = (Store(folder.path().into()), job(1));
    let text = serde_json::to_string(&job).unwrap();
    for length in 0..=text.len() {
        fs::write(folder.path().join(format!("{}.json", job.id)), &text[..length]).unwrap();
        assert_eq!(store.read(&job.id).ok(), (length == text.len()).then(|| job.clone()));
    }
}
