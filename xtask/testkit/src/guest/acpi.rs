//! An ACPI table that gives every CPU performance states, so that the real acpi-cpufreq driver binds.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::checked;

/// The frequencies of a guest with [`super::Guest::cpufreq`].
pub const FREQUENCIES_MHZ: [u32; 4] = [2400, 2000, 1600, 1200];

/// The port of QEMU's debug console, which logs each byte that the driver writes: MHz / 100.
pub const PORT: &str = "0xE9";

pub fn compile(cpus: u32, folder: &Path) -> io::Result<PathBuf> {
    let states = FREQUENCIES_MHZ
        .map(|mhz| format!("Package () {{ {mhz}, {}, 10, 10, {code}, {code} }}", mhz * 10, code = mhz / 100))
        .join(", ");
    let register = format!("ResourceTemplate () {{ Register (SystemIO, 8, 0, {PORT}) }}");
    let scopes: String = (0..cpus)
        .map(|cpu| {
            format!(
                "External (\\_SB.CPUS.C{cpu:03X}, ProcessorObj)\nScope (\\_SB.CPUS.C{cpu:03X}) {{\n\
                 Name (_PCT, Package () {{ {register}, {register} }})\n\
                 Name (_PSS, Package () {{ {states} }})\nName (_PPC, 0)\n}}\n"
            )
        })
        .collect();
    let source = folder.join("pstates.asl");
    std::fs::write(
        &source,
        format!("DefinitionBlock (\"\", \"SSDT\", 2, \"TRIMTB\", \"PSTATES\", 1) {{\n{scopes}}}\n"),
    )?;
    checked(Command::new("iasl").arg(&source))?;
    Ok(source.with_extension("aml"))
}
