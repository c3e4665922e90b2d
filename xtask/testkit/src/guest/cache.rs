//! Debian packages, downloaded and unpacked once. Nothing is installed, and apt keeps its state in the cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::checked;

/// Drivers for hardware that no guest has. Leaving them out shortens unpacking and `depmod` several times.
const UNUSED: &[&str] = &[
    "sound",
    "drivers/gpu",
    "drivers/media",
    "drivers/net/ethernet",
    "drivers/net/wireless",
    "drivers/infiniband",
    "drivers/iio",
    "drivers/staging",
    "drivers/usb",
    "drivers/comedi",
];

fn root() -> io::Result<PathBuf> {
    let base = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| std::env::home_dir().map(|home| home.join(".cache")))
        .ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
    Ok(base.join("trimtab-dev"))
}

/// The cache's folder `name`, which `fill` makes on first use. It appears whole or not at all.
pub fn entry(name: &str, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<PathBuf> {
    let root = root()?;
    let done = root.join(name);
    if done.is_dir() {
        return Ok(done);
    }
    fs::create_dir_all(&root)?;
    // One lock for all entries, because they share apt's lists.
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    if !done.is_dir() {
        eprintln!("guest: preparing {}", done.display());
        let partial = root.join("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        fill(&partial)?;
        fs::rename(&partial, &done)?;
    }
    Ok(done)
}

/// Package lists for one architecture, apart from the host's. Use it only while filling an [`entry`].
pub struct Apt {
    state: PathBuf,
}

impl Apt {
    pub fn updated(architecture: &str) -> io::Result<Self> {
        let state = root()?.join(format!("apt-{architecture}"));
        fs::create_dir_all(state.join("lists/partial"))?;
        fs::create_dir_all(state.join("archives/partial"))?;
        let mut config = format!(
            "Dir::State::lists \"{0}/lists\"; Dir::Cache \"{0}\"; Dir::Cache::pkgcache \"pkgcache.bin\";\n\
             APT::Architecture \"{architecture}\"; APT::Sandbox::User \"root\"; Debug::NoLocking \"true\";\n\
             #clear APT::Architectures;\nAPT::Architectures {{ \"{architecture}\"; }};\n\
             #clear APT::Update;\n#clear Acquire::IndexTargets::deb::DEP-11;\nAcquire::Languages \"none\";\n",
            state.display()
        );
        let debian = "/etc/apt/sources.list.d/debian.sources";
        if Path::new(debian).exists() {
            config += &format!("Dir::Etc::sourcelist \"{debian}\"; Dir::Etc::sourceparts \"-\";\n");
        }
        fs::write(state.join("apt.conf"), config)?;
        let apt = Apt { state };
        checked(apt.command("apt-get").arg("update"))?;
        Ok(apt)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("LC_ALL", "C").arg("-c").arg(self.state.join("apt.conf"));
        command
    }

    /// The kernel package that a metapackage stands for today.
    pub fn image_behind(&self, metapackage: &str) -> io::Result<String> {
        checked(self.command("apt-cache").args(["depends", metapackage]))?
            .lines()
            .filter_map(|line| line.trim().strip_prefix("Depends: "))
            .find(|name| name.starts_with("linux-image-"))
            .map(str::to_owned)
            .ok_or_else(|| io::Error::other(format!("{metapackage} names no kernel; guests need Debian 12")))
    }

    /// `packages`, and those of their dependencies that the host lacks.
    pub fn with_dependencies(&self, packages: &[String]) -> io::Result<Vec<String>> {
        let flags = ["install", "--simulate", "--reinstall", "--no-install-recommends"];
        let plan = checked(self.command("apt-get").args(flags).args(packages))?;
        let planned = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        Ok(planned.map(str::to_owned).collect())
    }

    /// Unpacks with /usr merged as on the host, whose links a real `lib` folder would hide in an overlay.
    pub fn unpack(&self, packages: &[String], into: &Path) -> io::Result<()> {
        for name in ["bin", "sbin", "lib"] {
            fs::create_dir_all(into.join("usr").join(name))?;
            std::os::unix::fs::symlink(format!("usr/{name}"), into.join(name))?;
        }
        let downloads = tempfile::tempdir_in(&self.state)?;
        checked(self.command("apt-get").arg("download").args(packages).current_dir(&downloads))?;
        for deb in fs::read_dir(&downloads)? {
            let mut dpkg = Command::new("dpkg-deb")
                .arg("--fsys-tarfile")
                .arg(deb?.path())
                .stdout(Stdio::piped())
                .spawn()?;
            let unpacked = checked(
                Command::new("tar")
                    .args(["-x", "--keep-directory-symlink", "-C"])
                    .arg(into)
                    .args(UNUSED.iter().map(|folder| format!("--exclude=*/kernel/{folder}")))
                    .stdin(dpkg.stdout.take().map_or_else(Stdio::null, Stdio::from)),
            );
            let status = dpkg.wait()?;
            unpacked?;
            if !status.success() {
                return Err(io::Error::other(format!("dpkg-deb ended with {status}")));
            }
        }
        Ok(())
    }
}
