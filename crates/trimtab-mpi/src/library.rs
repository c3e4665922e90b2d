//! Calls an MPI library that is loaded at run time, on `MPI_COMM_WORLD`.
//!
//! MPI's own error handler stays in place, so a call that fails ends the job with MPI's message.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::abi::{Abi, Family, Handle, SUCCESS};
use crate::buffer::Buffer;

/// Twice the largest `MPI_MAX_LIBRARY_VERSION_STRING` in use.
const VERSION_BYTES: usize = 16384;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load MPI: {0}; name the library with --mpi-lib")]
    Load(String),
    #[error("a message of {0} bytes is more than MPI can carry, which is 2 GiB")]
    TooLarge(usize),
    #[error("MPI failed with code {0}")]
    Code(c_int),
}

/// What a reduction adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int,
    Double,
}

/// A job that mpirun or srun started, as its environment describes it.
#[derive(Clone, Copy, Debug)]
pub struct Launcher {
    pub ranks: u32,
    /// The libraries that may belong to it.
    libraries: &'static [&'static str],
}

const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi.so"];
const MPICH: &[&str] = &["libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12", "libmpi.so"];
const ANY: &[&str] = &["libmpi.so", "libmpi.so.40", "libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12"];

impl Launcher {
    pub fn detect() -> Option<Launcher> {
        let from = |variable, libraries| {
            Some(Launcher { ranks: std::env::var(variable).ok()?.parse().ok()?, libraries })
        };
        // An interactive shell under Slurm is a step of one task.
        let slurm = || from("SLURM_STEP_NUM_TASKS", ANY).filter(|launcher| launcher.ranks > 1);
        from("OMPI_COMM_WORLD_SIZE", OPEN_MPI).or_else(slurm).or_else(|| from("PMI_SIZE", MPICH))
    }
}

/// Declares each function's signature, with handles and sentinel addresses as machine words.
macro_rules! functions {
    ($($field:ident = $symbol:literal ($($argument:ty),*);)*) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            /// # Safety
            /// `find` must give the addresses of a loaded MPI library's symbols.
            unsafe fn find(find: impl Fn(&CStr) -> Option<NonNull<c_void>>) -> Option<Self> {
                // SAFETY: these are the signatures of MPI 3.0.
                unsafe {
                    Some(Functions {
                        $($field: std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn($($argument),*) -> c_int>(find($symbol)?),)*
                    })
                }
            }
        }
    };
}

functions! {
    init = c"MPI_Init"(*mut c_int, *mut c_void);
    finalize = c"MPI_Finalize"();
    abort = c"MPI_Abort"(Handle, c_int);
    version = c"MPI_Get_library_version"(*mut c_char, *mut c_int);
    rank = c"MPI_Comm_rank"(Handle, *mut c_int);
    size = c"MPI_Comm_size"(Handle, *mut c_int);
    send = c"MPI_Send"(*const u8, c_int, Handle, c_int, c_int, Handle);
    recv = c"MPI_Recv"(*mut u8, c_int, Handle, c_int, c_int, Handle, usize);
    isend = c"MPI_Isend"(*const u8, c_int, Handle, c_int, c_int, Handle, *mut usize);
    irecv = c"MPI_Irecv"(*mut u8, c_int, Handle, c_int, c_int, Handle, *mut usize);
    waitall = c"MPI_Waitall"(c_int, *mut u8, usize);
    barrier = c"MPI_Barrier"(Handle);
    bcast = c"MPI_Bcast"(*mut u8, c_int, Handle, c_int, Handle);
    reduce = c"MPI_Reduce"(*const u8, *mut u8, c_int, Handle, Handle, c_int, Handle);
    allreduce = c"MPI_Allreduce"(*const u8, *mut u8, c_int, Handle, Handle, Handle);
}

/// An initialised MPI. Its buffers keep it on the thread that made it.
pub struct World {
    abi: Abi,
    calls: Functions,
    /// `MPI_SUM`, `MPI_INT` and `MPI_DOUBLE`.
    arithmetic: [Handle; 3],
    /// The pending requests, packed at the family's width.
    requests: Vec<u8>,
    /// What MPI may read or write until the requests complete.
    lent: Vec<Buffer>,
    pub rank: u32,
    pub ranks: u32,
    /// The first line of the library's own description.
    pub version: String,
}

#[inline]
fn checked(code: c_int) -> Result<(), Error> {
    if code == SUCCESS { Ok(()) } else { Err(Error::Code(code)) }
}

#[inline]
fn length(data: &[u8]) -> Result<c_int, Error> {
    data.len().try_into().map_err(|_| Error::TooLarge(data.len()))
}

fn open(path: &Path) -> Result<NonNull<c_void>, Error> {
    let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| Error::Load(error.to_string()))?;
    // SAFETY: the name ends in a zero, and after a failure dlerror gives a string. MPI's plug-ins need its
    // symbols to be global.
    unsafe {
        NonNull::new(libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL))
            .ok_or_else(|| Error::Load(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned()))
    }
}

impl World {
    /// Loads `library`, or else the launcher's, and initialises it. A process can do this once.
    pub fn init(library: Option<&Path>, launcher: Option<Launcher>) -> Result<World, Error> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        if STARTED.swap(true, Ordering::Relaxed) {
            return Err(Error::Load("it has been started already".into()));
        }
        let names = launcher.map_or(ANY, |launcher| launcher.libraries);
        let handle = match library {
            Some(path) => open(path)?,
            None => (names.iter().find_map(|name| open(Path::new(name)).ok()))
                .ok_or_else(|| Error::Load(format!("found none of {}", names.join(", "))))?,
        };
        // SAFETY: the library is never closed.
        let find = |name: &CStr| NonNull::new(unsafe { libc::dlsym(handle.as_ptr(), name.as_ptr()) });
        let unknown = || Error::Load("the library is neither Open MPI nor of the MPICH family".into());
        // SAFETY: `find` looks in the library, and anything but an MPI lacks the symbols.
        let (abi, calls) = unsafe { Abi::detect(find).zip(Functions::find(find)) }.ok_or_else(unknown)?;
        let object = |name| find(name).map(|address| Handle(address.as_ptr() as usize)).ok_or_else(unknown);
        let arithmetic = match abi.family {
            Family::OpenMpi => {
                [object(c"ompi_mpi_op_sum")?, object(c"ompi_mpi_int")?, object(c"ompi_mpi_double")?]
            }
            Family::Mpich => [0x5800_0003, 0x4c00_0405, 0x4c00_080b].map(Handle),
        };
        let (mut rank, mut ranks, mut text, mut text_length) = (0, 0, vec![0_u8; VERSION_BYTES], 0);
        // SAFETY: MPI_Init takes null arguments, and the other pointers are to room for the answers.
        unsafe {
            checked((calls.init)(ptr::null_mut(), ptr::null_mut()))?;
            checked((calls.rank)(abi.comm_world, &mut rank))?;
            checked((calls.size)(abi.comm_world, &mut ranks))?;
            checked((calls.version)(text.as_mut_ptr().cast(), &mut text_length))?;
        }
        let text = String::from_utf8_lossy(&text);
        let words = text.split(['\n', '\0', ',']).next().unwrap_or_default().split_whitespace();
        let version = words.collect::<Vec<_>>().join(" ");
        let (requests, lent) = Default::default();
        Ok(World { abi, calls, arithmetic, requests, lent, rank: rank as u32, ranks: ranks as u32, version })
    }

    #[inline]
    pub fn send(&mut self, to: u32, tag: u32, data: &[u8]) -> Result<(), Error> {
        let Abi { byte, comm_world, .. } = self.abi;
        // SAFETY: the data is borrowed until the call returns.
        checked(unsafe {
            (self.calls.send)(data.as_ptr(), length(data)?, byte, to as _, tag as _, comm_world)
        })
    }

    #[inline]
    pub fn recv(&mut self, from: u32, tag: u32, data: &mut [u8]) -> Result<(), Error> {
        let (Abi { byte, comm_world, status_ignore, .. }, length) = (self.abi, length(data)?);
        // SAFETY: the data is borrowed until the call returns, and MPI writes at most `length` bytes.
        checked(unsafe {
            (self.calls.recv)(data.as_mut_ptr(), length, byte, from as _, tag as _, comm_world, status_ignore)
        })
    }

    pub fn isend(&mut self, to: u32, tag: u32, data: Buffer) -> Result<(), Error> {
        let (Abi { byte, comm_world, .. }, length, mut request) = (self.abi, length(&data)?, 0);
        // SAFETY: `lend` keeps the memory alive, and its clones copy it before they write.
        let code = unsafe {
            (self.calls.isend)(data.as_ptr(), length, byte, to as _, tag as _, comm_world, &mut request)
        };
        checked(code).map(|()| self.lend(data, request))
    }

    pub fn irecv(&mut self, from: u32, tag: u32, mut data: Buffer) -> Result<(), Error> {
        let (Abi { byte, comm_world, .. }, length, mut request) = (self.abi, length(&data)?, 0);
        // SAFETY: borrowing the buffer mutably leaves it without clones, and `lend` keeps it alive and unread.
        let code = unsafe {
            (self.calls.irecv)(data.as_mut_ptr(), length, byte, from as _, tag as _, comm_world, &mut request)
        };
        checked(code).map(|()| self.lend(data, request))
    }

    /// MPI wrote the handle to the first bytes of `request`.
    fn lend(&mut self, data: Buffer, request: usize) {
        self.requests.extend_from_slice(&request.to_ne_bytes()[..self.abi.handle_size]);
        self.lent.push(data);
    }

    /// Completes every request, and gives back the buffers in the order of posting.
    pub fn wait_all(&mut self, done: &mut Vec<Buffer>) -> Result<(), Error> {
        if self.lent.is_empty() {
            return Ok(());
        }
        let count = self.lent.len().try_into().map_err(|_| Error::TooLarge(self.lent.len()))?;
        // SAFETY: there are `count` handles, and malloc aligns them for any type.
        checked(unsafe { (self.calls.waitall)(count, self.requests.as_mut_ptr(), self.abi.status_ignore) })?;
        self.requests.clear();
        done.append(&mut self.lent);
        Ok(())
    }

    pub fn barrier(&mut self) -> Result<(), Error> {
        // SAFETY: MPI is initialised.
        checked(unsafe { (self.calls.barrier)(self.abi.comm_world) })
    }

    pub fn broadcast(&mut self, root: u32, data: &mut [u8]) -> Result<(), Error> {
        let (Abi { byte, comm_world, .. }, length) = (self.abi, length(data)?);
        // SAFETY: the data is borrowed until the call returns.
        checked(unsafe { (self.calls.bcast)(data.as_mut_ptr(), length, byte, root as _, comm_world) })
    }

    /// Sums `data` over all ranks into `sum`, at `root` or else at every rank.
    pub fn sum(
        &mut self,
        root: Option<u32>,
        element: Element,
        data: &[u8],
        sum: &mut [u8],
    ) -> Result<(), Error> {
        let ([add, int, double], world) = (self.arithmetic, self.abi.comm_world);
        let (datatype, width) = if element == Element::Int { (int, 4) } else { (double, 8) };
        let count = length(data)?.min(length(sum)?) / width;
        let (data, sum) = (data.as_ptr(), sum.as_mut_ptr());
        // SAFETY: both buffers hold `count` elements, and are borrowed until the call returns.
        checked(unsafe {
            match root {
                Some(root) => (self.calls.reduce)(data, sum, count, datatype, add, root as _, world),
                None => (self.calls.allreduce)(data, sum, count, datatype, add, world),
            }
        })
    }

    pub fn finalize(self) -> Result<(), Error> {
        // SAFETY: MPI is initialised, and no call can follow.
        checked(unsafe { (self.calls.finalize)() })
    }

    /// Ends the whole job with status 1.
    pub fn abort(self) -> ! {
        // SAFETY: MPI is initialised.
        unsafe { (self.calls.abort)(self.abi.comm_world, 1) };
        std::process::exit(1)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // MPI may still be using these.
        std::mem::forget(std::mem::take(&mut self.lent));
    }
}
