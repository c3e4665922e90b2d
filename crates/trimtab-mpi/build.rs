//! Compiles the preloaded library, which the crate embeds. Stable Cargo cannot depend on a sibling cdylib.

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-changed=src/shared");
    let library = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("preload.so");
    let mut rustc = Command::new(env::var_os("RUSTC").ok_or("RUSTC is not set")?);
    // Optimised in every profile: the tests then run the code that users get.
    rustc
        .args(["preload/lib.rs", "--crate-name=trimtab_preload", "--crate-type=cdylib", "--edition=2024"])
        .args(["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols", "--cap-lints=allow"])
        .arg(format!("--target={}", env::var("TARGET")?))
        .arg("-o")
        .arg(library);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status()?;
    if status.success() { Ok(()) } else { Err(format!("compiling the MPI tracer: {status}").into()) }
}
