//! `trimtab memory`, and the flags that use it.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testkit::{Ran, Trial, run, trial};

fn trimtab(home: &Path, words: &str) -> Ran {
    let mut command = crate::trimtab();
    command.env("XDG_STATE_HOME", home).env("TRIMTAB_RUN_DIR", home.join("journals")).env_remove("SUDO_UID");
    run(command.current_dir(home).args(words.split(' ')))
}

fn jobs_are_listed_and_cleared_and_damage_is_named() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("trimtab/memory");
    let json =
        |words| serde_json::from_str::<Value>(&trimtab(home.path(), words).succeeded().stdout).unwrap();
    trimtab(home.path(), "run --only . -- true").succeeded();
    assert!(!folder.exists());
    assert_eq!(json("memory --json"), json!({"jobs": [], "damaged": []}));

    let id = |number: usize| format!("{number:016x}");
    let job = |version: u32, kib: u32| {
        let kept = json!({"device": "wwid a", "access": "mapped", "pattern": "random", "kib": kib});
        json!({"version": version, "id": id(0), "program": "db\u{1b}", "updated": "2026-01-01T00:00:00Z",
               "readahead": [kept], "launch": null, "nfs": []})
    };
    let files =
        [job(1, 16).to_string(), job(2, 16).to_string(), job(1, 1 << 30).to_string(), " ".repeat(2 << 20)];
    fs::create_dir_all(&folder).unwrap();
    for (number, text) in files.iter().enumerate() {
        fs::write(folder.join(id(number) + ".json"), format!("\u{feff}{text}")).unwrap();
    }
    fs::write(folder.join("notes.json"), "mine").unwrap();
    assert_eq!(json("memory list --json")["jobs"], json!([job(1, 16)]));
    let text = trimtab(home.path(), "memory").succeeded().stdout;
    for part in
        ["db?", "16 KiB for mapped random reads on wwid a", "newer trimtab", "is outside", "at most 1 MiB"]
    {
        assert!(text.contains(part), "{part:?} is not in {text}");
    }

    trimtab(home.path(), &format!("memory clear {} ../runs", id(1))).refused("../runs");
    assert_eq!(json("memory clear db\u{1b} --json")["cleared"], json!([id(0)]));
    assert_eq!(json("memory clear --json")["cleared"], json!([1, 2, 3].map(id)));
    assert!(folder.join("notes.json").exists());
}

fn launch_flags_that_cannot_work_are_refused() {
    let home = tempfile::tempdir().unwrap();
    for (words, cause) in [
        ("run --only . --readahead remembered --no-memory -- true", "does not go with"),
        ("compare --only . --readahead remembered -- true", "does not go with"),
        ("run --only . --readahead soon -- true", "or `remembered`"),
        ("run --only . --rsize 2048 -- true", "4..=1024"),
        ("run --only /proc --rsize 32 -- true", "--rsize needs"),
    ] {
        trimtab(home.path(), words).refused(cause);
    }
}

pub fn trials() -> Vec<Trial> {
    vec![
        trial(
            "memory::jobs_are_listed_and_cleared_and_damage_is_named",
            &[],
            jobs_are_listed_and_cleared_and_damage_is_named,
        ),
        trial(
            "memory::launch_flags_that_cannot_work_are_refused",
            &[],
            launch_flags_that_cannot_work_are_refused,
        ),
    ]
}
