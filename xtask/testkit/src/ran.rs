//! A finished command, with assertions that show its output when they fail.

use std::process::{Command, ExitStatus, Output};

#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end. Panics if it cannot be started.
#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    match command.output() {
        Ok(output) => output.into(),
        Err(error) => panic!("cannot start {command:?}: {error}"),
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Ran {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }

    /// Asserts a clean refusal, not a panic or a signal, whose message holds `cause`.
    #[track_caller]
    pub fn refused(self, cause: &str) -> Self {
        let clean = matches!(self.status.code(), Some(code) if code != 0 && code != 101);
        assert!(
            clean && self.stderr.contains(cause),
            "wanted {cause:?}, got {}\n{}",
            self.status,
            self.stderr
        );
        self
    }
}
