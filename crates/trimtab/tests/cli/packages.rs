//! What the packages and crates hold. live/systemd installs them, and `./dev package --check` tries the release.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use testkit::packages::{self, Packages, script};
use testkit::{Need, Trial, repository, run, trial};

use crate::trimtab;

const CRATES_IO_LIMIT: u64 = 10 << 20;
const PROGRAM: &str = "-rwxr-xr-x";
const FILE: &str = "-rw-r--r--";
const FOLDER: &str = "drwxr-xr-x";

fn output(command: &mut Command) -> String {
    run(command).succeeded().stdout
}

/// Each path's mode, from lines that begin with the mode and the owner and have the path at `column`.
fn modes(listing: &str, column: usize) -> BTreeMap<String, String> {
    let entry = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        assert_eq!(words[1], "root/root", "{line}");
        (words[column].trim_start_matches('.').trim_end_matches('/').to_owned(), words[0].to_owned())
    };
    listing.lines().map(entry).collect()
}

fn holds_the_common_files(modes: &BTreeMap<String, String>, own: [&str; 3]) {
    let common = [
        ("/usr/bin/trimtab", PROGRAM),
        ("/etc/trimtab/agent.toml", FILE),
        ("/etc/trimtab/trusted-keys", FOLDER),
        ("/var/lib/trimtab", FOLDER),
        ("/usr/lib/systemd/system/trimtab-agent.service", FILE),
        ("/usr/share/man/man1/trimtab-trace-record.1.gz", FILE),
        ("/usr/share/bash-completion/completions/trimtab", FILE),
        ("/usr/share/fish/vendor_completions.d/trimtab.fish", FILE),
        ("/usr/share/doc/trimtab/docs/install.md", FILE),
    ];
    let mut wanted: Vec<(String, &str)> = common
        .into_iter()
        .chain(own.map(|path| (path, FILE)))
        .map(|(path, mode)| (path.into(), mode))
        .collect();
    for folder in ["slurm", "grafana"] {
        wanted.push((format!("/usr/share/trimtab/{folder}"), FOLDER));
        for entry in fs::read_dir(repository().join("packaging").join(folder)).into_iter().flatten().flatten()
        {
            let mode = match fs::read(entry.path()) {
                Ok(bytes) if bytes.starts_with(b"#!") => PROGRAM,
                Ok(_) => FILE,
                Err(_) => FOLDER,
            };
            wanted.push((format!("/usr/share/trimtab/{folder}/{}", entry.file_name().display()), mode));
        }
    }
    for (path, mode) in wanted {
        assert_eq!(modes.get(&path).map(String::as_str), Some(mode), "{path}");
    }
    assert!(!modes.keys().any(|path| path.contains("demo-job")));
}

fn both_packages_hold_the_program_and_a_manual_that_loads() {
    let notices = output(&mut script("notices.sh"));
    assert!(notices.contains("==== aya v") && notices.contains("Permission is hereby granted"));
    assert!(!notices.contains("==== proptest"), "a crate that only tests use is listed");
    let folder = tempfile::tempdir().unwrap();
    let Packages { deb, rpm } = Packages::build(trimtab().get_program().as_ref(), &notices, folder.path());

    let dpkg = |flag: &str, words: &[&str]| output(Command::new("dpkg-deb").arg(flag).arg(&deb).args(words));
    holds_the_common_files(
        &modes(&dpkg("--contents", &[]), 5),
        [
            "/usr/share/zsh/vendor-completions/_trimtab",
            "/usr/share/doc/trimtab/copyright",
            "/usr/share/doc/trimtab/THIRD-PARTY.txt",
        ],
    );
    assert_eq!(dpkg("--info", &["conffiles"]), "/etc/trimtab/agent.toml\n");
    let depends = dpkg("--field", &["Depends"]);
    assert!(depends.starts_with("libc6 (>= 2.") && depends.contains("e2fsprogs, mount"), "{depends}");

    let query = |words: &[&str]| {
        output(Command::new("rpm").arg("--dbpath").arg(folder.path()).arg("-qp").arg(&rpm).args(words))
    };
    holds_the_common_files(
        &modes(&query(&["--qf", "[%{FILEMODES:perms} %{FILEUSERNAME}/%{FILEGROUPNAME} %{FILENAMES}\n]"]), 2),
        [
            "/usr/share/zsh/site-functions/_trimtab",
            "/usr/share/licenses/trimtab/LICENSE-MIT",
            "/usr/share/licenses/trimtab/THIRD-PARTY.txt",
        ],
    );
    assert_eq!(query(&["--configfiles"]), "/etc/trimtab/agent.toml\n");
    let requires = query(&["--requires"]);
    assert!(["e2fsprogs", "util-linux", "libc.so.6(GLIBC_2."].iter().all(|name| requires.contains(name)));

    let root = folder.path().join("root");
    dpkg("--extract", &[root.to_str().unwrap()]);
    output(script("check/manual.sh").arg(root.join("usr")));
}

fn every_crate_packs_with_its_licences_and_what_it_embeds() {
    let cargo = |words: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(words.split(' ')).arg("--locked").current_dir(repository());
        cargo
    };
    let metadata: Value =
        serde_json::from_str(&output(&mut cargo("metadata --no-deps --format-version 1"))).unwrap();
    let published: Vec<&Value> = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|package| package["publish"].is_null())
        .collect();
    assert!(published.iter().any(|package| package["name"] == "trimtab"));
    for package in published {
        let name = package["name"].as_str().unwrap();
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let mut needed =
            package["dependencies"].as_array().unwrap().iter().filter(|one| one["kind"] != "dev");
        assert!(needed.all(|one| one["req"] != "*"), "a dependency of {name} has no version");

        let listing = output(&mut cargo(&format!("package --list --offline --allow-dirty --package {name}")));
        let files: Vec<&str> = listing.lines().collect();
        for wanted in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            assert!(files.contains(&wanted), "{name} lacks {wanted}");
        }
        let bytes: u64 =
            files.iter().filter_map(|file| fs::metadata(folder.join(file)).ok()).map(|it| it.len()).sum();
        assert!(bytes < CRATES_IO_LIMIT, "{name} has {bytes} bytes");

        let packed: Vec<_> = files.iter().filter_map(|file| folder.join(file).canonicalize().ok()).collect();
        for source in packed.iter().filter(|file| file.starts_with(folder.join("src"))) {
            for path in embedded_in(&fs::read_to_string(source).unwrap_or_default()) {
                let file = source.with_file_name(path).canonicalize().unwrap();
                assert!(packed.contains(&file), "{name} embeds {file:?}, and does not pack it");
            }
        }
    }
}

/// The plain paths in `include_str!`, `include_bytes!` and their kin.
fn embedded_in(source: &str) -> impl Iterator<Item = &str> {
    source.split("include_").skip(1).filter_map(|rest| {
        let (kind, rest) = rest.split_once("!(")?;
        let path = rest.trim_start().strip_prefix('"')?.split('"').next()?;
        ["str", "bytes", "bytes_aligned"].contains(&kind).then_some(path)
    })
}

fn the_manual_names_what_it_cannot_do() {
    run(trimtab().args(["completions", "tcsh"])).refused("bash, zsh, fish");
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), "").unwrap();
    run(trimtab().arg("man").arg(folder.path().join("file/man1"))).refused("cannot create");
    fs::create_dir(folder.path().join("trimtab-run.1")).unwrap();
    run(trimtab().arg("man").arg(folder.path())).refused("trimtab-run.1");
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    run(trimtab().args(["completions", "zsh"]).stdout(full)).refused("No space left");
}

pub fn trials() -> Vec<Trial> {
    let readers = ["man", "zsh", "fish", "jq"].map(Need::Program);
    vec![
        trial(
            "packages::both_hold_the_program_and_a_manual_that_loads",
            &[packages::NEEDS, &readers].concat(),
            both_packages_hold_the_program_and_a_manual_that_loads,
        ),
        trial(
            "packages::every_crate_packs_with_its_licences_and_what_it_embeds",
            &[],
            every_crate_packs_with_its_licences_and_what_it_embeds,
        ),
        trial("packages::the_manual_names_what_it_cannot_do", &[], the_manual_names_what_it_cannot_do),
    ]
}
