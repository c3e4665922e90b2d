//! The functions that take the place of MPI's.
//!
//! Each call is exported as `MPI_X` and as `PMPI_X`. The Fortran bindings convert their arguments and then
//! call one of those two, so `mpif.h`, `use mpi` and `use mpi_f08` need no wrappers of their own. Each name
//! leads on to the same name, which keeps another preloaded profiler working.

use std::ffi::c_int;

use crate::intercept::{Counts, Invocation, intercept};
use crate::shared::call::Call;
use crate::symbols::Function;

macro_rules! define {
    ([$($arg:ident)*], $symbol:expr, $name:ident, $counts:ident) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn wrapper($($arg: usize),*) -> c_int {
                static REAL: Function = Function::new($symbol);
                let args = &mut [$($arg),*];
                // SAFETY: these are the arguments that the program meant for the real function.
                intercept(unsafe { Invocation::new(Call::$name, Counts::$counts, &REAL, args) })
            }
        };
    };
}

#[rustfmt::skip]
macro_rules! with_arity {
    (0, $($rest:tt)*) => { define!([], $($rest)*); };
    (1, $($rest:tt)*) => { define!([a], $($rest)*); };
    (2, $($rest:tt)*) => { define!([a b], $($rest)*); };
    (3, $($rest:tt)*) => { define!([a b c], $($rest)*); };
    (4, $($rest:tt)*) => { define!([a b c d], $($rest)*); };
    (5, $($rest:tt)*) => { define!([a b c d e], $($rest)*); };
    (6, $($rest:tt)*) => { define!([a b c d e f], $($rest)*); };
    (7, $($rest:tt)*) => { define!([a b c d e f g], $($rest)*); };
    (8, $($rest:tt)*) => { define!([a b c d e f g h], $($rest)*); };
    (9, $($rest:tt)*) => { define!([a b c d e f g h i], $($rest)*); };
    (10, $($rest:tt)*) => { define!([a b c d e f g h i j], $($rest)*); };
    (12, $($rest:tt)*) => { define!([a b c d e f g h i j k l], $($rest)*); };
    (13, $($rest:tt)*) => { define!([a b c d e f g h i j k l m], $($rest)*); };
}

macro_rules! export {
    ($name:ident, $arity:tt) => {
        with_arity!($arity, concat!("MPI_", stringify!($name)), $name, Int);
        with_arity!($arity, concat!("PMPI_", stringify!($name)), $name, Int);
    };
    ($name:ident, $arity:tt, large) => {
        export!($name, $arity);
        with_arity!($arity, concat!("MPI_", stringify!($name), "_c"), $name, Large);
        with_arity!($arity, concat!("PMPI_", stringify!($name), "_c"), $name, Large);
    };
}

macro_rules! export_all {
    ($($name:ident($arity:tt) $($large:ident)? => $role:expr;)*) => {
        $(export!($name, $arity $(, $large)?);)*
    };
}

crate::with_calls!(export_all);
