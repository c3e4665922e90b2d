//! What differs between the binary interfaces of Open MPI and the MPICH family.
//!
//! Handles are pointers in one and `int`s in the other. Both travel in one machine word in the C calling
//! conventions of 64-bit Linux, so one signature serves both.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;

/// `MPI_SUCCESS`.
pub const SUCCESS: c_int = 0;

/// A family of MPI libraries that share a binary interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OpenMpi,
    Mpich,
}

/// A communicator, datatype, request or any other MPI object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// Room for an `MPI_Status` of either family.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(8))]
pub struct StatusBuffer([c_int; 6]);

/// What an `MPI_Status` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub bytes: u64,
    pub cancelled: bool,
}

/// What an error code says about a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// It took a message that was longer than its buffer.
    Truncated,
    /// Each request has a code of its own, in its status.
    InStatus,
    Pending,
    Failed,
}

/// The constants of the MPI library in this process.
#[derive(Clone, Copy, Debug)]
pub struct Abi {
    pub family: Family,
    pub comm_world: Handle,
    pub comm_null: Handle,
    pub byte: Handle,
    pub any_source: c_int,
    pub proc_null: c_int,
    pub any_tag: c_int,
    /// The address that `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE` stand for.
    pub status_ignore: usize,
    pub status_size: usize,
    pub handle_size: usize,
}

const MPICH: Abi = Abi {
    family: Family::Mpich,
    comm_world: Handle(0x4400_0000),
    comm_null: Handle(0x0400_0000),
    byte: Handle(0x4c00_010d),
    any_source: -2,
    proc_null: -1,
    any_tag: -1,
    status_ignore: 1,
    status_size: 20,
    handle_size: 4,
};

/// How the members of the MPICH ABI initiative name themselves.
const MPICH_NAMES: [&str; 3] = ["MPICH", "MVAPICH", "Intel(R) MPI"];

/// Twice the largest `MPI_MAX_LIBRARY_VERSION_STRING` in use.
const VERSION_BYTES: usize = 16384;

impl Abi {
    /// Recognises the library whose symbols `find` looks up. This may precede `MPI_Init`.
    ///
    /// # Safety
    /// `find` must give the addresses of a loaded MPI library's symbols.
    pub unsafe fn detect(find: impl Fn(&CStr) -> Option<NonNull<c_void>>) -> Option<Abi> {
        if let Some(function) = find(c"PMPI_Abi_get_version") {
            let (mut major, mut minor) = (-1, -1);
            // SAFETY: this is the function's signature in MPI 5.0.
            unsafe {
                let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int =
                    std::mem::transmute(function);
                version(&mut major, &mut minor);
            }
            // A build for the standard ABI keeps its vendor's name but none of its constants.
            if major > 0 {
                return None;
            }
        }
        let object = |name| find(name).map(|address| Handle(address.as_ptr() as usize));
        if let Some(comm_world) = object(c"ompi_mpi_comm_world") {
            return Some(Abi {
                family: Family::OpenMpi,
                comm_world,
                comm_null: object(c"ompi_mpi_comm_null")?,
                byte: object(c"ompi_mpi_byte")?,
                any_source: -1,
                proc_null: -2,
                any_tag: -1,
                status_ignore: 0,
                status_size: 24,
                handle_size: 8,
            });
        }
        let function = find(c"PMPI_Get_library_version")?;
        let (mut text, mut length) = (vec![0_u8; VERSION_BYTES], 0);
        // SAFETY: this is the function's signature in MPI 3.0, and the buffer is longer than its answer.
        unsafe {
            let version: unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int =
                std::mem::transmute(function);
            version(text.as_mut_ptr().cast(), &mut length);
        }
        let text = String::from_utf8_lossy(&text);
        MPICH_NAMES.iter().any(|name| text.contains(name)).then_some(MPICH)
    }

    /// The handle in an argument word. The upper half of a word that carries an `int` is undefined.
    pub fn handle(&self, word: usize) -> Handle {
        match self.family {
            Family::OpenMpi => Handle(word),
            Family::Mpich => Handle(word as u32 as usize),
        }
    }

    /// Reads an element of an array of handles.
    ///
    /// # Safety
    /// `array` must be the address of more than `index` handles of this family.
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        let address = array + index * self.handle_size;
        // SAFETY: the caller vouches for the address, and the width is this family's.
        unsafe {
            match self.family {
                Family::OpenMpi => Handle(*(address as *const usize)),
                Family::Mpich => Handle(*(address as *const u32) as usize),
            }
        }
    }

    pub fn outcome(&self, code: c_int) -> Outcome {
        // MPICH keeps an error's class in the low bits of its code, and numbers these classes one lower.
        let class = if self.family == Family::Mpich { (code & 0x7f) + 1 } else { code };
        match class {
            _ if code == SUCCESS => Outcome::Success,
            15 => Outcome::Truncated,
            18 => Outcome::InStatus,
            19 => Outcome::Pending,
            _ => Outcome::Failed,
        }
    }

    /// Reads the error code in an element of an array of statuses.
    ///
    /// # Safety
    /// As for [`status_at`](Self::status_at).
    pub unsafe fn error_at(&self, array: usize, index: usize) -> c_int {
        let position = if self.family == Family::Mpich { 4 } else { 2 };
        // SAFETY: the caller vouches for the address, and the offset is that of the family's mpi.h.
        unsafe { *((array + index * self.status_size) as *const c_int).add(position) }
    }

    /// Reads an element of an array of statuses.
    ///
    /// # Safety
    /// `array` must be the address of more than `index` statuses of this family.
    pub unsafe fn status_at(&self, array: usize, index: usize) -> Status {
        let fields = (array + index * self.status_size) as *const c_int;
        // SAFETY: the caller vouches for the address, and the offsets are those of each family's mpi.h.
        unsafe {
            match self.family {
                Family::OpenMpi => Status {
                    source: *fields,
                    tag: *fields.add(1),
                    cancelled: *fields.add(3) != 0,
                    // A status that Fortran owns is only aligned as an integer.
                    bytes: fields.add(4).cast::<u64>().read_unaligned(),
                },
                Family::Mpich => {
                    let (low, high) = (*fields as u32, *fields.add(1) as u32);
                    Status {
                        source: *fields.add(2),
                        tag: *fields.add(3),
                        cancelled: high & 1 != 0,
                        bytes: u64::from(high >> 1) << 32 | u64::from(low),
                    }
                }
            }
        }
    }
}
