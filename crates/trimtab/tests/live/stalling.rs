//! Files that trimtab was asked to read or write, on a filesystem that gives no answer.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use testkit::{Trial, run, until};
use trimtab_host::job::signals::{self, SIGTERM};
use trimtab_host::scratch::{ScratchDisk, tool};

use crate::bed::*;
use crate::models::save_network;

struct Frozen<'a>(&'a ScratchDisk);

impl Frozen<'_> {
    fn new(disk: &ScratchDisk) -> Frozen<'_> {
        tool(Command::new("fsfreeze").arg("--freeze").arg(disk.path())).unwrap();
        Frozen(disk)
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = tool(Command::new("fsfreeze").arg("--unfreeze").arg(self.0.path()));
    }
}

fn a_frozen_disk_holds_up_neither_restoring_nor_the_exit() {
    let (bed, other) = (Bed::new(), ScratchDisk::new(64).unwrap());
    let there = |name: &str| other.file(name).display().to_string();
    save_network(&bed, "network", ["1024", "16"]);
    let mut raw = bed.run(&format!("--raw {}", there("raw")), &bed.reader("secret=hunter2 random:900"));
    let reader = raw.reader();
    is_lowered(reader, FIRST);
    let idle = ["sleep", "900"].map(Into::into);
    let mut saving = bed.run(&format!("--model network --save-model {}", there("model")), &idle);
    let mut recording = bed.run(&format!("--record {}", there("rows")), &idle);
    saving.process("sleep");
    recording.process("sleep");

    let frozen = Frozen::new(&other);
    let early = ["--raw", "--record", "--model network --save-model"]
        .map(|flag| bed.run(&format!("{flag} {}", there("late")), &["sh", "-c", "exit 5"].map(Into::into)));
    let writer = raw.process("trimtab-raw");
    until("the writer is stuck", || fs::read_to_string(writer.path("stat")).unwrap().contains(") D "));
    settles_low(reader, FIRST);
    signals::send(raw.process("trimtab-tuner").pid, SIGTERM);
    until("the value is restored", || value(reader, FIRST) == DEFAULT);
    [&raw, &saving, &recording].iter().for_each(|started| started.signal(SIGTERM));
    assert_eq!(raw.wait().says("Raw events are missing from the end").summary["restored"], true);
    saving.wait().says("could not be saved: a file server or disk gave no answer");
    recording.wait().says("could not be written: a file server or disk gave no answer");
    for mut started in early {
        assert_eq!(testkit::eventually("trimtab ends", || started.child.try_wait().unwrap()).code(), Some(5));
        assert!(fs::read_to_string(started.out.path().join("stderr")).unwrap().contains("gave no answer"));
    }
    drop(frozen);

    let kept = trimtab_runtime::raw::Run::read(&other.file("raw")).unwrap();
    assert!(!kept.is_complete && kept.workload.starts_with("sh-") && !kept.workload.contains("hunter2"));
    assert_eq!(other.file("raw").metadata().unwrap().permissions().mode() & 0o077, 0);
}

/// Opening a pipe that nobody writes waits just as a stalled server does.
fn a_model_or_signature_that_never_comes_leaves_the_job_untuned() {
    let bed = Bed::empty(24);
    save_network(&bed, "network", ["1024", "16"]);
    fs::create_dir(bed.home.path().join("keys")).unwrap();
    run(&mut bed.command([TRIMTAB, "model", "keygen", "keys/site", "--no-password"])).succeeded();
    run(&mut bed.command(["mkfifo", "pipe", "network.minisig"])).succeeded();
    let runs = ["pipe", "network"].map(|model| {
        let mut command = bed.trimtab("run", &format!("--model {model}"));
        command.env("TRIMTAB_TRUSTED_KEYS", "keys");
        Started::run(command, &["sh", "-c", "exit 5"].map(Into::into))
    });
    for mut started in runs {
        assert_eq!(testkit::eventually("trimtab ends", || started.child.try_wait().unwrap()).code(), Some(5));
        assert!(
            fs::read_to_string(started.out.path().join("stderr")).unwrap().contains("the job runs untuned")
        );
    }
}

pub fn trials() -> Vec<Trial> {
    vec![
        disk_trial(
            "stalling::a_frozen_disk_holds_up_neither_restoring_nor_the_exit",
            &[],
            a_frozen_disk_holds_up_neither_restoring_nor_the_exit,
        ),
        disk_trial(
            "stalling::a_model_or_signature_that_never_comes_leaves_the_job_untuned",
            &[],
            a_model_or_signature_that_never_comes_leaves_the_job_untuned,
        ),
    ]
}
