//! Tells whether trimtab was started by a launcher, or is about to start one.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

const LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "srun", "orterun", "prterun"];
/// Slurm gives these numbers to the steps that hold a batch script or the shell of `salloc`.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// Whether this process is itself a rank, as in `srun trimtab trace record`.
pub fn is_a_rank(command: &[OsString]) -> bool {
    decide(command, |name| env::var(name).ok(), File::open("/dev/tty").is_ok())
}

/// The shell of `srun --pty bash` has all the variables of a rank, and passes them to what is typed in it.
fn decide(command: &[OsString], variable: impl Fn(&str) -> Option<String>, has_terminal: bool) -> bool {
    let number = |name| variable(name)?.parse::<u32>().ok();
    // Debian's are called mpirun.mpich and the like.
    let is_launcher = |word: &OsString| {
        Path::new(word).file_stem().is_some_and(|stem| LAUNCHERS.iter().any(|name| stem == *name))
    };
    let step = number("SLURM_STEP_ID");
    // Slurm gives a terminal to no other task.
    let is_typed = step.is_some() && has_terminal && number("SLURM_TASK_PID") != Some(std::process::id());
    let is_task = ["PMIX_RANK", "PMI_RANK"].iter().any(|name| variable(name).is_some())
        || step.is_some_and(|step| step < FIRST_SPECIAL_STEP);
    variable("OMPI_COMM_WORLD_RANK").is_some() || (is_task && !is_typed && !command.iter().any(is_launcher))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shell_in_a_slurm_step_is_not_a_rank() {
        let own_task = format!("SLURM_STEP_ID=0 SLURM_TASK_PID={}", std::process::id());
        for (variables, has_terminal, command, is_a_rank) in [
            ("", false, "./app", false),
            ("SLURM_STEP_ID=3 SLURM_PTY_PORT=9", false, "./app", true),
            (&own_task, true, "./app", true),
            ("SLURM_STEP_ID=0 OMPI_COMM_WORLD_RANK=1", true, "./app", true),
            ("PMI_RANK=1", true, "./app", true),
            ("SLURM_STEP_ID=0 PMIX_RANK=0", true, "./job.sh", false),
            ("SLURM_STEP_ID=0 PMI_RANK=0", false, "time /usr/bin/mpirun.mpich ./app", false),
            ("SLURM_STEP_ID=4294967290", false, "./job.sh", false),
        ] {
            let variable = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            let words: Vec<_> = command.split(' ').map(Into::into).collect();
            assert_eq!(super::decide(&words, variable, has_terminal), is_a_rank, "{variables} {command}");
        }
    }
}
