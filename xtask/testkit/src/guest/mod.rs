//! A stock Debian kernel under QEMU's software emulation, for what the development machine lacks.
//!
//! The guest sees the host's root under a tmpfs overlay, so programs run at their own paths and nothing that
//! they write reaches the host. See docs/guest.md.

mod acpi;
pub(crate) mod cache;
mod kernel;

use std::fs::{self, File};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

pub use acpi::FREQUENCIES_MHZ;
pub use kernel::Kernel;

use crate::{Need, Ran};

/// What a test in an x86 guest needs.
pub const NEEDS: &[Need] = &[
    Need::Program("qemu-system-x86_64"),
    Need::Program("cpio"),
    Need::Program("iasl"),
    Need::Program("apt-get"),
];

#[derive(Clone, Debug)]
pub struct Guest {
    kernel: Kernel,
    sockets: u32,
    cores: u32,
    threads: u32,
    memory_mib: u32,
    cpufreq: bool,
    icount: bool,
    modules: Vec<String>,
    packages: Vec<String>,
    /// Runs before the script, in its shell.
    prelude: &'static str,
    writable: Option<PathBuf>,
    limit: Duration,
}

impl Guest {
    /// One CPU and 1 GiB.
    pub fn new(kernel: Kernel) -> Self {
        Guest {
            kernel,
            sockets: 1,
            cores: 1,
            threads: 1,
            memory_mib: 1024,
            cpufreq: false,
            icount: kernel == Kernel::Arm64,
            modules: Vec::new(),
            packages: Vec::new(),
            prelude: "",
            writable: None,
            limit: Duration::from_secs(1200),
        }
    }

    /// Sockets, cores in each, and threads in each core. Each socket is a NUMA node.
    pub fn cpus(self, sockets: u32, cores: u32, threads: u32) -> Self {
        Guest { sockets, cores, threads, ..self }
    }

    pub fn memory_mib(self, memory_mib: u32) -> Self {
        Guest { memory_mib, ..self }
    }

    /// Loads acpi-cpufreq with [`FREQUENCIES_MHZ`]. `/guest/share/pstates` logs what the driver tells the CPUs.
    pub fn cpufreq(self) -> Self {
        Guest { cpufreq: true, ..self }.modules(["acpi-cpufreq"])
    }

    /// Derives the guest's clock from its instructions, so that timings repeat whatever the host's load.
    pub fn icount(self) -> Self {
        Guest { icount: true, ..self }
    }

    /// Modules to load before the script. Others load on demand, or with `modprobe`.
    pub fn modules(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.modules.extend(names.into_iter().map(Into::into));
        self
    }

    /// Debian packages to lay over the root, with the dependencies that the host lacks. No package script runs.
    pub fn packages(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.packages.extend(names.into_iter().map(Into::into));
        self
    }

    /// Starts an NFS server on the guest's loopback. nfs.sh has the functions that the script may then call.
    pub fn nfs_server(self) -> Self {
        Guest { prelude: include_str!("nfs.sh"), ..self }.packages(["nfs-kernel-server"])
    }

    /// One host folder, by its absolute path, where the guest's writes do reach the host.
    pub fn writable(self, folder: impl Into<PathBuf>) -> Self {
        Guest { writable: Some(folder.into()), ..self }
    }

    pub fn time_limit(self, limit: Duration) -> Self {
        Guest { limit, ..self }
    }

    /// Runs a script with `sh -e` as root in the current folder. Panics if the guest does not see it to its end.
    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        match self.try_run(script) {
            Ok(ran) => ran,
            Err(error) => panic!("guest {}: {error}", self.kernel.name()),
        }
    }

    /// After a failed script, the kernel's console follows the script's own stderr.
    pub fn try_run(&self, script: &str) -> io::Result<Ran> {
        let share = tempfile::tempdir()?;
        let share = share.path();
        let kernel = self.kernel.prepared()?;
        self.write_scripts(share, &kernel, script)?;
        let console = File::create(share.join("console"))?;
        let mut qemu = self.qemu(share, &kernel)?;
        let in_time = self.wait(qemu.stdin(Stdio::null()).stdout(console.try_clone()?).stderr(console))?;

        let text =
            |name| String::from_utf8_lossy(&fs::read(share.join(name)).unwrap_or_default()).into_owned();
        let (stdout, stderr) = (text("stdout"), text("stderr"));
        let with_console = format!("{stderr}\n--- console ---\n{}", text("console"));
        match text("status").trim().parse::<i32>() {
            Ok(0) => Ok(Ran { status: ExitStatus::default(), stdout, stderr }),
            Ok(code) => Ok(Ran { status: ExitStatus::from_raw(code << 8), stdout, stderr: with_console }),
            Err(_) => {
                let cause = if in_time { "stopped before the script ended" } else { "ran out of time" };
                Err(io::Error::other(format!("the guest {cause}\n{stdout}\n{with_console}")))
            }
        }
    }

    fn write_scripts(&self, share: &Path, kernel: &Path, script: &str) -> io::Result<()> {
        let path = |path: &Path| quoted(&path.to_string_lossy());
        let settings = format!(
            "KERNEL={}\nPACKAGES={}\nWRITABLE={}\n",
            path(&kernel.canonicalize()?),
            quoted(&self.packages.join(" ")),
            path(self.writable.as_deref().unwrap_or(Path::new(""))),
        );
        let (shell, modprobe) = match self.kernel {
            Kernel::Arm64 => ("/guest/bin/busybox sh", "modprobe"),
            _ => ("/bin/sh", "/sbin/modprobe"),
        };
        let modules: String =
            self.modules.iter().map(|name| format!("{modprobe} {}\n", quoted(name))).collect();
        let start = format!(
            "set -e\nexport HOME=/root PATH=/usr/sbin:/usr/bin:/usr/local/bin:/guest/bin\n\
             cd {}\n{modules}exec {shell} -e /guest/share/job.sh\n",
            path(&std::env::current_dir()?)
        );
        [
            ("boot.sh", include_str!("boot.sh")),
            ("settings", &settings),
            ("start.sh", &start),
            ("job.sh", &[self.prelude, script].concat()),
        ]
        .into_iter()
        .try_for_each(|(name, text)| fs::write(share.join(name), text))
    }

    fn qemu(&self, share: &Path, kernel: &Path) -> io::Result<Command> {
        let (program, machine, cpu, console) = match self.kernel {
            Kernel::Arm64 => ("qemu-system-aarch64", "virt", "cortex-a57,pmu=on", "ttyAMA0"),
            _ => ("qemu-system-x86_64", "pc", "Nehalem", "ttyS0"),
        };
        let Guest { sockets, cores, threads, .. } = *self;
        let (per_socket, node_mib) = (cores * threads, self.memory_mib / sockets.max(1));
        let mut qemu = Command::new(program);
        // One host thread for all CPUs: on a busy host, separate threads spin while they wait for each other.
        qemu.args(["-accel", "tcg,thread=single", "-M", machine, "-cpu", cpu, "-nodefaults", "-no-reboot"])
            .args(["-nic", "none", "-display", "none", "-serial", "stdio"])
            .args(["-m", &format!("{}M", node_mib * sockets)])
            .args(["-smp", &format!("sockets={sockets},cores={cores},threads={threads}")])
            .arg("-kernel")
            .arg(kernel.join("kernel"))
            .arg("-initrd")
            .arg(kernel.join("initrd"))
            .arg("-append")
            .arg(format!(
                "console={console} quiet panic=-1 mitigations=off cryptomgr.notests nokaslr nowatchdog \
                 no_timer_check init_on_alloc=0 rcupdate.rcu_cpu_stall_suppress=1"
            ));
        for node in (0..sockets).filter(|_| sockets > 1) {
            let (first, last) = (node * per_socket, (node + 1) * per_socket - 1);
            qemu.args(["-object", &format!("memory-backend-ram,id=m{node},size={node_mib}M")])
                .args(["-numa", &format!("node,nodeid={node},cpus={first}-{last},memdev=m{node}")]);
        }
        if self.icount {
            qemu.args(["-icount", "shift=0,sleep=off"]);
        }
        if self.cpufreq {
            let table = acpi::compile(sockets * per_socket, share)?;
            qemu.args(["-acpitable", &format!("file={}", option(&table))])
                .args(["-chardev", &format!("file,id=pstates,path={}", option(&share.join("pstates")))])
                .args(["-device", &format!("isa-debugcon,iobase={},chardev=pstates", acpi::PORT)]);
        }
        let mut export = |tag: &str, folder: &Path, flags: &str| {
            let path = option(folder);
            qemu.args(["-virtfs", &format!("local,path={path},mount_tag={tag},security_model=none{flags}")]);
        };
        export("host", Path::new("/"), ",readonly=on,multidevs=remap");
        export("guest", share, "");
        if let Some(folder) = &self.writable {
            export("writable", folder, "");
        }
        if !self.packages.is_empty() {
            let layer = cache::entry(&format!("packages-{}", self.packages.join("+")), |folder| {
                let apt = cache::Apt::updated("amd64")?;
                apt.unpack(&apt.with_dependencies(&self.packages)?, folder)
            })?;
            export("packages", &layer, ",readonly=on");
        }
        Ok(qemu)
    }

    /// Whether QEMU ended in time. Counting polls, not the clock, leaves out any time that the host was suspended.
    fn wait(&self, qemu: &mut Command) -> io::Result<bool> {
        const POLL: Duration = Duration::from_millis(100);
        let mut child = qemu.spawn().map_err(|error| cannot_start(qemu, &error))?;
        for _ in 0..self.limit.as_millis() / POLL.as_millis() {
            if child.try_wait()?.is_some() {
                return Ok(true);
            }
            std::thread::sleep(POLL);
        }
        child.kill()?;
        child.wait()?;
        Ok(false)
    }
}

/// Script lines that copy programs to /run/bin, first on `PATH`, and read their libraries.
/// Under [`Guest::icount`] the clock leaps while the guest waits for the host's files, which spoils timings.
pub fn into_memory(programs: &[&Path]) -> String {
    let words: Vec<String> = programs.iter().map(|path| quoted(&path.to_string_lossy())).collect();
    format!(
        "mkdir /run/bin\ncp {} /run/bin\nPATH=/run/bin:$PATH\n\
         cat /lib/*-gnu/libc.so.6 /lib/*-gnu/libm.so.6 /lib/*-gnu/libgcc_s.so.1 >/dev/null\n",
        words.join(" ")
    )
}

/// `text` as one word of a shell script.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A path as the value of a QEMU option.
fn option(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

fn cannot_start(command: &Command, error: &io::Error) -> io::Error {
    io::Error::other(format!("cannot start {}: {error}", command.get_program().display()))
}

/// The output of a command that must succeed.
fn checked(command: &mut Command) -> io::Result<String> {
    let ran = Ran::from(command.output().map_err(|error| cannot_start(command, &error))?);
    if ran.status.success() {
        Ok(ran.stdout)
    } else {
        Err(io::Error::other(format!("{command:?} ended with {}\n{}", ran.status, ran.stderr)))
    }
}
