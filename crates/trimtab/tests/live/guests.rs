//! Debian's kernels under QEMU: cgroup v2, Yama, the older events, and storage stacks that a build machine lacks.
//! The guest runs this same test program.

use std::ffi::OsString;
use std::process::Command;

use testkit::guest::{Guest, Kernel, NEEDS};
use testkit::{Trial, c_program, run, trial, until};

use crate::bed::*;

const INSIDE: &str = "TRIMTAB_TEST_IN_GUEST";
const STACKS: [&str; 5] = ["partition", "mapper", "raid", "subvolume", "overlay"];

pub fn has_page_cache_events() -> bool {
    std::fs::read("/sys/kernel/btf/vmlinux").is_ok_and(|types| {
        String::from_utf8_lossy(&types[types.len() / 2..]).contains("btf_trace_mm_filemap_get_pages")
    })
}

/// Each folder in `STACKS` gets a filesystem on a stack of that kind. The guest's end cleans up.
const BUILD_STACKS: &str = r#"
device() { truncate -s "$2" "$1.img"; losetup --find --show --partscan "$1.img"; }
ext4() { mkfs.ext4 -q -O ^has_journal "$1"; mkdir "$2"; mount "$1" "$2"; }
truncate -s 64M whole.img; echo , | sfdisk -q whole.img
ext4 "$(device whole 64M)p1" partition
DM_DISABLE_UDEV=1 dmsetup create volume --table "0 131072 linear $(device under-dm 64M) 0"; ext4 /dev/dm-0 mapper
mdadm -q --build /dev/md0 --level=0 --raid-devices=2 "$(device left 32M)" "$(device right 32M)"; ext4 /dev/md0 raid
pool=$(device pool 160M); mkfs.btrfs -q "$pool"; mkdir pool subvolume; mount "$pool" pool
btrfs -q subvolume create pool/inner; mount -o subvol=inner "$pool" subvolume
ext4 "$(device layers 64M)" layers; mkdir layers/lower spare overlay; mount -t tmpfs none spare; mkdir spare/upper spare/work
for folder in partition mapper raid subvolume layers/lower; do head -c 32M /dev/zero >$folder/data; done
mount -t overlay none -o "lowerdir=$PWD/layers/lower,upperdir=$PWD/spare/upper,workdir=$PWD/spare/work" overlay
for knob in /sys/class/bdi/*/read_ahead_kb; do echo 128 >"$knob"; done
sync; echo 1 >/proc/sys/vm/drop_caches
"#;

fn every_stack_is_tuned_on_its_own_disk() {
    let bed = Bed::empty(40);
    let folder = bed.home.path();
    run(Command::new("sh").args(["-ec", BUILD_STACKS]).current_dir(folder)).succeeded();
    let script = format!(
        "for stack in {}; do {} rate=60 random:900 -- $stack/data & done; wait",
        STACKS.join(" "),
        c_program("reader", &[]).display()
    );
    let mut job = bed.start(&bed.limits.around(["sh", "-c", &script].map(OsString::from)));
    let mut waiting = job.all("reader", STACKS.len());
    let readers = waiting.clone();
    until("each has its file", || readers.iter().all(|reader| reader.numbered("task").unwrap().len() > 1));
    let mut tuner = bed.attach(&format!("{} --only {}", job.child.id(), STACKS.join(" --only ")));
    until("each file has been changed", || {
        waiting.retain(|reader| value(*reader, FIRST) == DEFAULT);
        waiting.is_empty()
    });
    let ended = tuner.stop();
    assert!(readers.iter().all(|reader| value(*reader, FIRST) == DEFAULT));
    for (stack, disk) in STACKS.into_iter().zip(["loop", "dm-0", "md0", "btrfs-", "loop"]) {
        let stream = ended
            .streams()
            .iter()
            .find(|stream| stream["example"].as_str().is_some_and(|path| path.contains(stack)));
        assert!(
            stream.is_some_and(|stream| stream["disk"].as_str().unwrap().starts_with(disk)),
            "{stack}: {ended:#?}"
        );
    }
    let mounts = trimtab_host::storage::Mounts::own().unwrap();
    let disks = STACKS.map(|stack| mounts.disks(mounts.holding(&folder.join(stack)).unwrap()).len());
    assert_eq!(disks, [1; 5]);
}

fn in_guest(kernel: Kernel, before: &str, tests: &[&str]) {
    c_program("reader", &[]);
    let program = std::env::current_exe().unwrap();
    let each = tests.iter().map(|test| format!("{INSIDE}=1 {} {test}\n", program.display()));
    let guest = Guest::new(kernel).memory_mib(2048).modules(["loop", "ext4", "dm-mod", "raid0", "btrfs"]);
    let stdout = guest.run(&format!("{before}\n{}", each.collect::<String>())).succeeded().stdout;
    assert_eq!(stdout.matches("ok. 1 passed; 0 failed").count(), tests.len(), "{stdout}");
}

pub fn trials() -> Vec<Trial> {
    if std::env::var_os(INSIDE).is_some() {
        return vec![disk_trial("stacks", &[], every_stack_is_tuned_on_its_own_disk)];
    }
    vec![
        trial("guest::linux_6_1_tunes_every_stack_and_restores", NEEDS, || {
            in_guest(Kernel::V6_1, "", &["::ebpf-older::", "--exact stacks"])
        }),
        trial("guest::linux_6_12_tunes_restores_and_advises_a_user_under_yama", NEEDS, || {
            in_guest(
                Kernel::V6_12,
                "echo 1 >/proc/sys/kernel/yama/ptrace_scope",
                &["::ebpf::", "without_root"],
            );
        }),
    ]
}
