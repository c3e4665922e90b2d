//! What a process does first when a signal, or the loss of its supervisor, ends it.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

static LAST_ACT: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);
/// The signal that is ending the process, or 0.
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Whether the process was told to ignore a signal, as by `nohup`.
fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Has `act` done before a signal ends the process. A process has one such act.
pub fn set_last_act(act: impl FnOnce() + Send + 'static) -> io::Result<()> {
    *LAST_ACT.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(act));
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&it| !is_ignored(it)))?;
    let watch = move || {
        for signal in signals.forever() {
            SIGNAL.store(signal, SeqCst);
            do_last_act();
            yield_to_signal();
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// Returns once the act is done, by this thread or another.
pub fn do_last_act() {
    let mut pending = LAST_ACT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(act) = pending.take() {
        act();
    }
}

/// Ends the process by the signal that came, if one did.
pub fn yield_to_signal() {
    if let signal @ 1.. = SIGNAL.load(SeqCst) {
        let _ = emulate_default_handler(signal);
    }
}
