//! Stock Debian kernels, each with an initramfs that can mount the host's root.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use super::cache::{self, Apt};
use super::checked;

/// The initramfs only reaches the shared folder. The rest of the boot is read from there, so it is never stale.
const INIT: &str = "#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /share
/busybox mount -t 9p -o trans=virtio,version=9p2000.L guest /share
exec /busybox sh /share/boot.sh
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    V6_1,
    V6_12,
    /// Linux 6.1 with an emulated PMU. The host's programs do not run here: scripts get busybox.
    Arm64,
}

impl FromStr for Kernel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Kernel::V6_1, Kernel::V6_12, Kernel::Arm64]
            .into_iter()
            .find(|kernel| kernel.name() == text)
            .ok_or_else(|| "choose 6.1, 6.12 or arm64".to_owned())
    }
}

impl Kernel {
    pub fn name(self) -> &'static str {
        match self {
            Kernel::V6_1 => "6.1",
            Kernel::V6_12 => "6.12",
            Kernel::Arm64 => "arm64",
        }
    }

    /// A folder with `kernel`, `initrd` and `lib/modules`.
    pub(super) fn prepared(self) -> io::Result<PathBuf> {
        let (architecture, metapackage) = match self {
            Kernel::V6_1 => ("amd64", "linux-image-amd64"),
            Kernel::V6_12 => ("amd64", "linux-image-6.12-amd64"),
            Kernel::Arm64 => ("arm64", "linux-image-arm64"),
        };
        cache::entry(&format!("linux-{}", self.name()), |folder| {
            let apt = Apt::updated(architecture)?;
            let image = apt.image_behind(metapackage)?;
            let release = image.trim_start_matches("linux-image-").to_owned();
            apt.unpack(&[image, "busybox-static".to_owned()], folder)?;
            checked(Command::new("/sbin/depmod").arg("-b").arg(folder).arg(&release))?;
            let packed = folder.join(format!("boot/vmlinuz-{release}"));
            match self {
                Kernel::Arm64 => fs::rename(packed, folder.join("kernel"))?,
                _ => decompress(&packed, &folder.join("kernel"))?,
            }
            initramfs(folder, &release)
        })
    }
}

/// Takes the ELF kernel out of a bzImage. QEMU boots it directly, which spares emulating the decompressor.
fn decompress(packed: &Path, elf: &Path) -> io::Result<()> {
    let image = fs::read(packed)?;
    // The offsets are those of the x86 boot protocol. The payload ends with its unpacked size.
    let payload = || {
        let word = |at: usize| Some(u32::from_le_bytes(image.get(at..at + 4)?.try_into().ok()?) as usize);
        let start = (usize::from(*image.get(0x1f1)?) + 1) * 512 + word(0x248)?;
        image.get(start..start + word(0x24c)?.checked_sub(4)?)
    };
    let payload = payload().ok_or_else(|| io::Error::other("the kernel is not a bzImage"))?;
    fs::write(packed, payload)?;
    let tool = if payload.starts_with(b"\xfd7zXZ") { "xz" } else { "zstd" };
    checked(Command::new(tool).arg("-dc").stdin(File::open(packed)?).stdout(File::create(elf)?))?;
    fs::remove_file(packed)
}

fn initramfs(folder: &Path, release: &str) -> io::Result<()> {
    let tree = tempfile::tempdir_in(folder)?;
    let modules = tree.path().join("modules");
    fs::create_dir(&modules)?;
    let plan = checked(
        Command::new("/sbin/modprobe")
            .args(["--show-depends", "--all", "-C", "/dev/null", "-S", release, "-d"])
            .arg(folder)
            .args(["virtio_pci", "9pnet_virtio", "9p", "overlay"]),
    )?;
    let mut copied = Vec::new();
    for module in plan.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim) {
        if copied.contains(&module) {
            continue;
        }
        let copy = File::create(modules.join(format!("{:02}.ko", copied.len())))?;
        // With -f, xz passes an uncompressed module through.
        checked(Command::new("xz").args(["-dcf", module]).stdout(copy))?;
        copied.push(module);
    }
    fs::copy(folder.join("bin/busybox"), tree.path().join("busybox"))?;
    let init = tree.path().join("init");
    fs::write(&init, INIT)?;
    fs::set_permissions(&init, fs::Permissions::from_mode(0o755))?;
    checked(
        Command::new("sh")
            .args(["-c", "find . | cpio --quiet -o -H newc -R 0:0"])
            .current_dir(&tree)
            .stdout(File::create(folder.join("initrd"))?),
    )?;
    Ok(())
}
