//! Builds the programs under `xtask/mpi`, and runs them on this machine alone under either MPI.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Need, repository, run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mpi {
    OpenMpi,
    Mpich,
}

impl Mpi {
    pub const BOTH: [Mpi; 2] = [Mpi::OpenMpi, Mpi::Mpich];

    /// The suffix of its programs in Debian.
    pub fn suffix(self) -> &'static str {
        match self {
            Mpi::OpenMpi => "openmpi",
            Mpi::Mpich => "mpich",
        }
    }

    pub fn need(self) -> Need {
        Need::Program(match self {
            Mpi::OpenMpi => "mpicc.openmpi",
            Mpi::Mpich => "mpicc.mpich",
        })
    }

    /// Compiles a C or Fortran file into `folder`.
    pub fn compile(self, file: &str, flags: &[&str], folder: &Path) -> PathBuf {
        let compiler = if file.ends_with(".c") { "mpicc" } else { "mpif90" };
        compile(&format!("{compiler}.{}", self.suffix()), file, flags, folder)
    }

    /// The launcher, up to where `-n` goes.
    pub fn launcher(self) -> Vec<String> {
        let words = match self {
            Mpi::OpenMpi => "mpirun.openmpi --oversubscribe --allow-run-as-root",
            Mpi::Mpich => "mpirun.mpich -localhost 127.0.0.1",
        };
        words.split(' ').map(str::to_owned).collect()
    }
}

/// Keeps both MPIs on shared memory and loopback, with their scratch files in `folder`, and off busy cores.
pub fn confine<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    command.current_dir(folder).env("TMPDIR", folder).envs([
        ("MPIEXEC_TIMEOUT", "600"),
        ("OMPI_MCA_pml", "ob1"),
        ("OMPI_MCA_btl", "self,vader"),
        ("OMPI_MCA_osc", "sm,pt2pt"),
        ("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
        ("UCX_TLS", "self,posix"),
        ("HWLOC_COMPONENTS", "-gl,-opencl"),
    ])
}

pub fn source(file: &str) -> PathBuf {
    repository().join("xtask/mpi").join(file)
}

pub fn compile(compiler: &str, file: &str, flags: &[&str], folder: &Path) -> PathBuf {
    let program = folder.join(format!("{file}.{compiler}.out"));
    run(Command::new(compiler).current_dir(folder).arg(source(file)).args(flags).arg("-o").arg(&program))
        .succeeded();
    program
}

/// A clock that reads `true time * (1 + drift) + shift`.
#[derive(Clone, Copy, Debug)]
pub struct SkewedClock {
    pub shift_ns: u64,
    pub drift_ppm: u64,
}

impl SkewedClock {
    pub fn reads(self, true_ns: u64) -> u64 {
        true_ns + (u128::from(true_ns) * u128::from(self.drift_ppm) / 1_000_000) as u64 + self.shift_ns
    }

    /// The words to put before a rank's program to give it this clock.
    pub fn prefix(self, folder: &Path) -> Vec<String> {
        let defines = [format!("-DSHIFT_NS={}", self.shift_ns), format!("-DDRIFT_PPM={}", self.drift_ppm)];
        let library =
            compile("cc", "skewed_clock.c", &["-O2", "-shared", "-fPIC", &defines[0], &defines[1]], folder);
        let script = r#"LD_PRELOAD="$0:$LD_PRELOAD" exec "$@""#;
        vec!["sh".into(), "-c".into(), script.into(), library.display().to_string()]
    }
}
