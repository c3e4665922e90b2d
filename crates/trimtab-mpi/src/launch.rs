//! Gets the preloaded library into a command and into the ranks that it starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::StatVfsMountFlags;

use crate::settings::{Mode, Settings};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const LIBRARY_NAME: &str = "libtrimtab-mpi.so";

/// Open MPI's list of variables for ranks on other hosts. It refuses this list together with `-x`.
const USERS_LIST: &str = "OMPI_MCA_mca_base_env_list";
/// The list that its `--tune` files fill. It goes with `-x`, but not with the list above.
const TUNE_LIST: &str = "OMPI_MCA_mca_base_env_list_internal";

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("cannot write the MPI library into {}", folder.display())]
    Write { folder: PathBuf, source: io::Error },
    #[error("a library cannot be preloaded from {}: the path holds one of : ; $", .0.display())]
    Separator(PathBuf),
    #[error("a library cannot be preloaded from {}: it is mounted noexec; choose another folder", .0.display())]
    NoExec(PathBuf),
}

/// The library, written out, and what a command needs in its environment to load it.
#[derive(Debug)]
pub struct Preload {
    /// To be added to the environment that the command inherits from this process.
    pub variables: Vec<(OsString, OsString)>,
    pub library: PathBuf,
}

/// Prepares `command` to record a trace in `folder`, which ranks on all hosts must be able to reach.
/// Any number of processes may do this at once.
pub fn for_tracing(
    folder: &Path,
    max_bytes: Option<u64>,
    command: &[OsString],
) -> Result<Preload, LaunchError> {
    let mut preload = prepare(folder, Mode::Trace { max_bytes })?;
    let forwarding = forwarding(&preload.variables, command);
    preload.variables.extend(forwarding);
    Ok(preload)
}

/// Prepares a command to publish its ranks' waiting time in `folder`, for a
/// [`Monitor`](crate::waiting::Monitor). The folder must be on this host, and the job's user must be able to
/// write to it.
pub fn for_waiting(folder: &Path) -> Result<Preload, LaunchError> {
    prepare(folder, Mode::Waiting)
}

fn prepare(folder: &Path, mode: Mode) -> Result<Preload, LaunchError> {
    let failed = |source| LaunchError::Write { folder: folder.to_owned(), source };
    let folder = std::path::absolute(folder).map_err(failed)?;
    let holds = |bytes: &[u8]| folder.as_os_str().as_bytes().iter().any(|byte| bytes.contains(byte));
    if holds(b":;$") {
        return Err(LaunchError::Separator(folder));
    }
    fs::create_dir_all(&folder).map_err(failed)?;
    if rustix::fs::statvfs(&folder).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::NOEXEC)) {
        return Err(LaunchError::NoExec(folder));
    }
    let library = folder.join(LIBRARY_NAME);
    install(&folder, &library).map_err(failed)?;

    // Two copies would each see every call. One serves both modes, and it has to be the trace's, which other
    // hosts can reach.
    let is_ours = |entry: &OsString| Path::new(entry).ends_with(LIBRARY_NAME);
    let (copies, others): (Vec<_>, Vec<_>) = inherited("LD_PRELOAD", b": ").into_iter().partition(is_ours);
    let mut variables = if mode == Mode::Waiting && !copies.is_empty() {
        Vec::new()
    } else if holds(b" ") {
        // LD_PRELOAD is split at spaces, and the search path is not.
        vec![
            path_list("LD_PRELOAD", LIBRARY_NAME.as_ref(), others),
            path_list("LD_LIBRARY_PATH", folder.as_ref(), inherited("LD_LIBRARY_PATH", b"")),
        ]
    } else {
        vec![path_list("LD_PRELOAD", library.as_ref(), others)]
    };
    let settings = Settings { mode, folder };
    variables.push((settings.variable().into(), settings.encode()));
    Ok(Preload { variables, library })
}

/// Never replaces an identical library: over NFS that would pull it from under the ranks that have loaded it.
fn install(folder: &Path, library: &Path) -> io::Result<()> {
    let is_installed = || fs::read(library).is_ok_and(|bytes| bytes == LIBRARY);
    if is_installed() {
        return Ok(());
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(LIBRARY)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(library) {
        Err(refused) if !is_installed() => Ok(refused.file.persist(library).map(drop)?),
        _ => Ok(()),
    }
}

fn inherited(name: &str, separators: &[u8]) -> Vec<OsString> {
    let list = env::var_os(name).unwrap_or_default();
    let entries = list.as_bytes().split(|byte| separators.contains(byte)).filter(|entry| !entry.is_empty());
    entries.map(|entry| OsStr::from_bytes(entry).to_owned()).collect()
}

fn path_list(name: &str, first: &OsStr, mut rest: Vec<OsString>) -> (OsString, OsString) {
    rest.insert(0, first.to_owned());
    (name.into(), rest.join(OsStr::new(":")))
}

/// Slurm and MPICH pass the whole environment to other hosts. Open MPI has to be told what to pass.
fn forwarding(variables: &[(OsString, OsString)], command: &[OsString]) -> Option<(OsString, OsString)> {
    if command.iter().any(|word| word == "mca_base_env_list") {
        return None;
    }
    let (list, delimiter) = match env::var_os(USERS_LIST) {
        Some(_) => (USERS_LIST, env::var_os("OMPI_MCA_mca_base_env_list_delimiter")),
        None => (TUNE_LIST, None),
    };
    let inherited = env::var_os(list).filter(|value| !value.is_empty());
    let names: Vec<&OsStr> =
        inherited.iter().chain(variables.iter().map(|(name, _)| name)).map(AsRef::as_ref).collect();
    Some((list.into(), names.join(delimiter.as_deref().unwrap_or(OsStr::new(";")))))
}
