//! The .deb and the RPM, made from the binary under test.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Need, repository, run};

pub const NEEDS: &[Need] = &[Need::Program("dpkg-deb"), Need::Program("rpmbuild"), Need::Program("readelf")];

/// A script of packaging/.
pub fn script(name: &str) -> Command {
    Command::new(repository().join("packaging").join(name))
}

pub struct Packages {
    pub deb: PathBuf,
    pub rpm: PathBuf,
}

impl Packages {
    /// `notices` stands for the licences of the crates in the binary.
    pub fn build(trimtab: &Path, notices: &str, folder: &Path) -> Packages {
        let notices_file = folder.join("notices");
        fs::write(&notices_file, notices).expect("the folder can be written");
        run(script("pack.sh").arg("--uncompressed").args([trimtab, &notices_file, folder])).succeeded();
        let find = |extension: &str| {
            let mut paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            paths.find(|path| path.extension().is_some_and(|found| found == extension)).expect(extension)
        };
        Packages { deb: find("deb"), rpm: find("rpm") }
    }
}
