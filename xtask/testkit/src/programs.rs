//! The C programs of programs/, built on first use.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use crate::{repository, run};

/// Panics if it does not build.
pub fn c_program(name: &str, libraries: &[&str]) -> PathBuf {
    let source = repository().join(format!("xtask/testkit/programs/{name}.c"));
    let mut hasher = DefaultHasher::new();
    fs::read(&source).ok().hash(&mut hasher);
    let folder = repository().join(format!("target/programs/{:x}", hasher.finish()));
    let program = folder.join(name);
    if !program.exists() {
        let built =
            fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder)).and_then(|draft| {
                let output = draft.path().join(name);
                run(Command::new("cc")
                    .args(["-O2", "-Wall", "-pthread", "-o"])
                    .arg(&output)
                    .arg(&source)
                    .args(libraries))
                .succeeded();
                fs::set_permissions(&output, fs::Permissions::from_mode(0o755))?;
                fs::rename(&output, &program)
            });
        assert!(built.is_ok(), "cannot build {name}: {built:?}");
    }
    program
}
