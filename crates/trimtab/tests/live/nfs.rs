//! NFS against a real server, in a guest.

use std::path::Path;

use serde_json::Value;
use testkit::guest::{Guest, Kernel, NEEDS, into_memory};
use testkit::{Trial, c_program, trial};

use crate::bed::TRIMTAB;

fn every_version_is_tuned_and_a_stall_holds_nothing_up() {
    let script = into_memory(&[Path::new(TRIMTAB), &c_program("reader", &[])]) + include_str!("nfs.sh");
    let printed = Guest::new(Kernel::V6_12).icount().nfs_server().run(&script).succeeded().stdout;
    // Shown if an assertion fails.
    println!("{printed}");
    let fact =
        |name: &str| printed.lines().find_map(|line| line.strip_prefix(&format!("{name}="))).expect(name);
    let holds = |name: &str, parts: &[&str]| {
        parts.iter().for_each(|part| assert!(fact(name).contains(part), "{name} lacks {part:?}"));
    };

    let summary: Value = serde_json::from_str(fact("summary")).unwrap();
    for version in ["3", "4.1", "4.2"] {
        let kib = |name: &str| fact(&format!("{name}-{version}")).parse::<u32>().unwrap();
        assert!(kib("tuned") <= 64 && kib("restored") > 80 && kib("knob") == 128, "{version}");
        let mount =
            summary["nfs"].as_array().unwrap().iter().find(|mount| mount["version"] == version).unwrap();
        assert_eq!(mount["sensor"], "tracepoints");
        assert!(mount["jump_share"].as_f64().unwrap() > 0.5, "{mount}");
    }
    assert_eq!(summary["restored"], true);

    holds(
        "advised",
        &["mountstats alone", "READs a second of 8 KiB", "mount -t nfs -o nosuid,vers=4.1,rsize="],
    );
    let advised = fact("advised").split([',', ' ']).find(|option| option.starts_with("rsize=")).unwrap();
    assert_ne!(advised, "rsize=8192");
    holds("own", &[" ro,nosuid", &format!("{advised},")]);
    assert_eq!(fact("own-readahead"), "16");
    holds("outside", &[" rw,nosuid", "rsize=8192,"]);
    assert_eq!([fact("relative"), fact("report")], ["read-only", "3"]);

    assert_eq!(["stalled", "stalled-path", "stalled-report"].map(|name| &fact(name)[..1]), ["7", "5", "6"]);
    holds("stalled-path", &["the job runs untuned: a file server or disk gave no answer"]);
    holds("stalled-report", &["The report could not be written: a file server or disk gave no answer"]);
}

pub fn trials() -> Vec<Trial> {
    let name = "guest::nfs_of_every_version_is_tuned_and_a_stall_holds_nothing_up";
    vec![trial(name, NEEDS, every_version_is_tuned_and_a_stall_holds_nothing_up)]
}
