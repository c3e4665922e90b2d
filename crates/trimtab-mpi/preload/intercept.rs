//! Where every exported function arrives, and the choice of what to do with it.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::shared::abi::SUCCESS;
use crate::shared::call::{Call, Role};
use crate::shared::settings::{self, Mode, Settings};
use crate::symbols::Function;
use crate::sys::{now_ns, warn};
use crate::tracer::Tracer;
use crate::waiting::Publisher;

/// The width of a call's counts.
#[derive(Clone, Copy)]
pub enum Counts {
    Int,
    Large,
}

/// A call that the program made and that has yet to reach MPI.
pub struct Invocation<'a> {
    pub call: Call,
    counts: Counts,
    real: &'static Function,
    args: &'a mut [usize],
}

impl<'a> Invocation<'a> {
    /// # Safety
    /// `real` must implement `call`, and `args` must be arguments that the standard allows for it. The rest
    /// of the tracer relies on this when it reads through them.
    pub unsafe fn new(call: Call, counts: Counts, real: &'static Function, args: &'a mut [usize]) -> Self {
        Invocation { call, counts, real, args }
    }

    #[inline]
    pub fn forward(&self) -> c_int {
        // SAFETY: `new` and `replace` require it.
        unsafe { self.real.call(self.args) }
    }

    pub fn word(&self, position: usize) -> usize {
        self.args[position]
    }

    pub fn last(&self) -> usize {
        self.args.len() - 1
    }

    pub fn int(&self, position: usize) -> c_int {
        self.args[position] as c_int
    }

    pub fn count(&self, position: usize) -> u64 {
        match self.counts {
            Counts::Int => self.int(position).try_into().unwrap_or(0),
            Counts::Large => self.args[position] as u64,
        }
    }

    /// # Safety
    /// `word` must be valid in that position for as long as the invocation is used.
    pub unsafe fn replace(&mut self, position: usize, word: usize) {
        self.args[position] = word;
    }

    /// # Safety
    /// The argument must point to more than `index` integers.
    pub unsafe fn int_at(&self, position: usize, index: usize) -> c_int {
        // SAFETY: the caller vouches for it.
        unsafe { *(self.args[position] as *const c_int).add(index) }
    }
}

#[derive(Default)]
struct Observer {
    tracer: Option<Tracer>,
    publisher: Option<Publisher>,
}

impl Observer {
    #[inline]
    fn observe(&self, invocation: &mut Invocation, thread: &Thread) -> c_int {
        let role = invocation.call.role();
        let _waiting = self.publisher.as_ref().and_then(|publisher| publisher.enter(role));
        match &self.tracer {
            Some(tracer) => tracer.trace(invocation, thread.number()),
            None => invocation.forward(),
        }
    }
}

static OBSERVER: OnceLock<Observer> = OnceLock::new();

struct Thread {
    /// MPI calls its own functions, and those calls are part of the outer one.
    inside: Cell<bool>,
    number: Cell<Option<u32>>,
}

thread_local! {
    static THREAD: Thread = const { Thread { inside: Cell::new(false), number: Cell::new(None) } };
}

impl Thread {
    fn number(&self) -> u32 {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        let number = self.number.get().unwrap_or_else(|| THREADS.fetch_add(1, Ordering::Relaxed));
        self.number.set(Some(number));
        number
    }
}

#[inline(never)]
pub fn intercept(mut invocation: Invocation) -> c_int {
    THREAD.with(|thread| {
        if thread.inside.replace(true) {
            let tracer = OBSERVER.get().and_then(|observer| observer.tracer.as_ref());
            if let (Role::CommFree, Some(tracer)) = (invocation.call.role(), tracer) {
                tracer.forget_communicator(&invocation);
            }
            return invocation.forward();
        }
        let result = match OBSERVER.get() {
            Some(observer) => observer.observe(&mut invocation, thread),
            None if invocation.call.role() == Role::Init => initialise(&invocation, thread),
            None => invocation.forward(),
        };
        thread.inside.set(false);
        result
    })
}

#[cold]
fn initialise(invocation: &Invocation, thread: &Thread) -> c_int {
    let start_ns = now_ns();
    let result = invocation.forward();
    if result != SUCCESS {
        return result;
    }
    let asked = [settings::TRACE_VARIABLE, settings::WAITING_VARIABLE]
        .map(|name| Settings::decode(&std::env::var_os(name)?));
    if asked.iter().all(Option::is_none) {
        warn(format_args!("{} did not reach this rank, so it runs untraced", settings::TRACE_VARIABLE));
    }
    thread.number();
    let mut observer = Observer::default();
    for Settings { mode, folder } in asked.into_iter().flatten() {
        match mode {
            Mode::Trace { max_bytes } => match Tracer::start(&folder, max_bytes, invocation.call, start_ns) {
                Ok(tracer) => observer.tracer = Some(tracer),
                Err(cause) => warn(format_args!("{cause}; this rank runs untraced")),
            },
            // Only the tuner's own host has the folder.
            Mode::Waiting if !folder.exists() => {}
            Mode::Waiting => match Publisher::start(&folder) {
                Ok(publisher) => observer.publisher = Some(publisher),
                Err(cause) => warn(format_args!("{cause}; this rank's waiting goes unseen")),
            },
        }
    }
    drop(OBSERVER.set(observer));
    result
}
