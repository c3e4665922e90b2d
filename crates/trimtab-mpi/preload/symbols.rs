//! Finds the real MPI library's symbols, and calls its functions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::sys::warn;

const RTLD_DEFAULT: *mut c_void = ptr::null_mut();
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
const RTLD_LAZY_NOLOAD: c_int = 0x1 | 0x4;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedObject {
    base: usize,
    name: *const c_char,
}

type Visit = extern "C" fn(&LoadedObject, usize, &mut Vec<CString>) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlclose(handle: *mut c_void) -> c_int;
    fn dl_iterate_phdr(visit: Visit, names: *mut c_void) -> c_int;
}

/// Looks a symbol up in the MPI library, never in this one.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // A program that names one of Open MPI's objects holds its own copy, and that copy is the live one.
    let scope = if name.to_bytes().starts_with(b"ompi_") { RTLD_DEFAULT } else { RTLD_NEXT };
    // SAFETY: the name is a C string and the scope is one of dlsym's own.
    NonNull::new(unsafe { dlsym(scope, name.as_ptr()) }).or_else(|| find_in_private_libraries(name))
}

/// Python loads MPI with `RTLD_LOCAL`, out of sight of `RTLD_NEXT`.
fn find_in_private_libraries(name: &CStr) -> Option<NonNull<c_void>> {
    extern "C" fn collect(object: &LoadedObject, _size: usize, names: &mut Vec<CString>) -> c_int {
        if !object.name.is_null() {
            // SAFETY: the loader's names are C strings.
            names.push(unsafe { CStr::from_ptr(object.name) }.to_owned());
        }
        0
    }
    let mut libraries = Vec::<CString>::new();
    // SAFETY: the pointer is to the vector that `collect` expects.
    unsafe { dl_iterate_phdr(collect, (&raw mut libraries).cast()) };
    // SAFETY: NOLOAD only gives handles to what is loaded already. The one that holds the symbol stays open.
    libraries.iter().filter(|path| !path.is_empty()).find_map(|path| unsafe {
        let library = NonNull::new(dlopen(path.as_ptr(), RTLD_LAZY_NOLOAD))?.as_ptr();
        let is_this_one = !dlsym(library, c"TRIMTAB_MPI_TRACER".as_ptr()).is_null();
        let found = NonNull::new(dlsym(library, name.as_ptr())).filter(|_| !is_this_one);
        if found.is_none() {
            dlclose(library);
        }
        found
    })
}

/// Marks this library, and any other copy of it.
#[unsafe(no_mangle)]
static TRIMTAB_MPI_TRACER: u8 = 1;

/// A function of the real library, looked up at its first use.
pub struct Function {
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Function {
    pub const fn new(name: &'static str) -> Function {
        Function { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    #[cold]
    fn resolve(&self) -> *mut c_void {
        let Some(address) = CString::new(self.name).ok().and_then(|name| find(&name)) else {
            // The dynamic loader would have ended the program in the same way.
            warn(format_args!("the program calls {}, which its MPI library does not have", self.name));
            std::process::exit(127);
        };
        // Relaxed: every thread finds the same address, and nothing else is published with it.
        self.address.store(address.as_ptr(), Ordering::Relaxed);
        address.as_ptr()
    }

    /// Calls the function. Every argument in MPI's C interface is an integer or a pointer, and takes one word.
    ///
    /// # Safety
    /// `args` must be valid arguments of this function.
    #[inline]
    pub unsafe fn call(&self, args: &[usize]) -> c_int {
        let known = self.address.load(Ordering::Relaxed);
        let address = if known.is_null() { self.resolve() } else { known };
        macro_rules! by_arity {
            ($([$($arg:ident)*])*) => {
                match *args {
                    $([$($arg),*] => {
                        // SAFETY: the caller vouches for the number and meaning of the arguments.
                        unsafe {
                            let function: unsafe extern "C" fn($($arg: usize),*) -> c_int =
                                std::mem::transmute(address);
                            function($($arg),*)
                        }
                    })*
                    _ => unreachable!("no MPI function has more than 13 arguments"),
                }
            };
        }
        by_arity! {
            [] [a] [a b] [a b c] [a b c d] [a b c d e] [a b c d e f] [a b c d e f g] [a b c d e f g h]
            [a b c d e f g h i] [a b c d e f g h i j] [a b c d e f g h i j k] [a b c d e f g h i j k l]
            [a b c d e f g h i j k l m]
        }
    }
}
