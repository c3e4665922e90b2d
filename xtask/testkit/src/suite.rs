//! Tests that state what they need, and are reported as skipped without it.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};

/// Something that a test cannot run without.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Root,
    TwoCpus,
    /// A device or kernel interface, by its path.
    Device(&'static str),
    /// The public data sets, which are kept outside the repository.
    SharedData,
    /// An environment variable that names files which are kept outside the repository.
    Variable(&'static str),
    /// A program that `./dev test` installs. In CI its absence fails the test.
    Program(&'static str),
    /// Rust's standard library for another target, from `rustup target add`.
    RustTarget(&'static str),
}

impl Need {
    fn skip_reason(self) -> Option<String> {
        match self {
            Need::Root => (!rustix::process::geteuid().is_root()).then(|| "needs root".to_owned()),
            Need::TwoCpus => (crate::sysroot::own_cpus().len() < 2).then(|| "needs two CPUs".to_owned()),
            Need::RustTarget(target) => {
                let asked =
                    Command::new("rustc").args(["--print", "target-libdir", "--target", target]).output();
                let found = asked
                    .is_ok_and(|asked| Path::new(String::from_utf8_lossy(&asked.stdout).trim()).is_dir());
                (!found).then(|| format!("needs rustup target add {target}"))
            }
            Need::Device(path) => (!Path::new(path).exists()).then(|| format!("needs {path}")),
            Need::SharedData => (!shared_data().is_dir()).then(|| "needs ../shared/data".to_owned()),
            Need::Variable(name) => std::env::var_os(name).is_none().then(|| format!("needs ${name}")),
            Need::Program(name) => {
                (std::env::var_os("CI").is_none() && program(name).is_none()).then(|| format!("needs {name}"))
            }
        }
    }
}

/// A test that fails by panicking.
pub fn trial(name: &str, needs: &[Need], body: impl FnOnce() + Send + 'static) -> Trial {
    let test = Trial::test(name, move || {
        body();
        Ok(())
    });
    // `./dev test` runs as you first, and then as root for what is left.
    let has_run = std::env::var_os("TESTKIT_ROOT_ONLY").is_some()
        && !needs.iter().any(|need| matches!(need, Need::Root));
    let skipped = has_run.then(|| "needs no root".to_owned());
    match skipped.or_else(|| needs.iter().find_map(|need| need.skip_reason())) {
        Some(reason) => test.with_ignored_flag(true).with_kind(reason),
        None => test,
    }
}

/// The `main` of a test binary.
pub fn run_suite(trials: Vec<Trial>) -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// The same for tests that mostly wait, so that more can run at once than there are CPUs.
pub fn run_suite_on(threads: usize, trials: Vec<Trial>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(threads);
    libtest_mimic::run(&arguments, trials).exit_code()
}

pub fn repository() -> PathBuf {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here).to_owned()
}

pub fn shared_data() -> PathBuf {
    repository().join("../shared/data")
}

/// Finds a program on `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|dir| dir.join(name)).find(|path| path.is_file())
}
