use std::ptr::NonNull;
use std::sync::Arc;

use crate::latch::{CountLatch, Ending, Latch, Meeting, Promise};
use crate::{Watched, spawn};

pub const MODELS: &[(&str, fn())] = &[
    ("latch: carries a result", latch),
    ("latch: a count carries every result", count),
    ("latch: the last to a meeting goes on", meeting),
    ("latch: a promise carries a result", || promise(Promise::has_returned)),
    ("latch: a promise carries an ending", || promise(|promise| promise.ending().is_some())),
    ("latch: a waiter is resumed or sees the end", enrol),
    ("latch: the last of task and handle frees", abandon),
];

fn latch() {
    let state = Arc::new((Latch::new(), Watched::default()));
    spawn(&state, |(latch, result)| {
        result.bump();
        // SAFETY: the `Arc` keeps it alive, as in all the models here.
        unsafe { Latch::set(latch) };
    });
    assert!(!state.0.is_set() || state.1.get() == 1);
}

fn count() {
    let state = Arc::new((CountLatch::new(), <[Watched; 2]>::default()));
    for job in 0..2 {
        state.0.add();
        spawn(&state, move |(latch, results)| {
            results[job].bump();
            // SAFETY: as above.
            unsafe { CountLatch::finish(latch) }
        });
    }
    assert!(!state.0.is_set() || state.1.iter().all(|result| result.get() == 1));
}

fn meeting() {
    let state = Arc::new((Meeting::new(), <[Watched; 3]>::default()));
    let arrive = |who: usize, (meeting, results): &(Meeting, [Watched; 3])| {
        results[who].bump();
        // SAFETY: as above.
        let last = unsafe {
            if who == 0 { Meeting::host_arrives(meeting, 2) } else { Meeting::guest_arrives(meeting) }
        };
        assert!(!last || results.iter().all(|result| result.get() == 1));
        u32::from(last)
    };
    let guests = [1, 2].map(|who| spawn(&state, move |state| arrive(who, state)));
    let went_on =
        arrive(0, &state) + guests.into_iter().map(|guest| guest.join().expect("it ends")).sum::<u32>();
    assert_eq!(went_on, 1, "the parent must go on exactly once");
}

fn promise(has_ended: fn(&Promise<u64>) -> bool) {
    let state = Arc::new((Promise::<u64>::new(), Watched::default()));
    spawn(&state, move |(promise, output)| assert!(!has_ended(promise) || output.get() == 1));
    state.1.bump();
    // SAFETY: as above.
    assert!(unsafe { Promise::end_unobserved(&state.0, Ending::Returned) });
}

fn enrol() {
    let state = Arc::new((Promise::<u64>::new(), Watched::default()));
    let task = spawn(&state, |(promise, waiters_frame)| {
        // SAFETY: as above.
        let (_, waiter) = unsafe { Promise::end(promise, Ending::Returned) };
        waiter.inspect(|_| waiters_frame.bump()).is_some()
    });
    state.1.bump();
    let enrolled = state.0.enrol(NonNull::dangling());
    assert!(enrolled || state.0.ending().is_some());
    assert_eq!(task.join().expect("it ends"), enrolled, "a waiter must be resumed exactly once");
}

fn abandon() {
    let state = Arc::new((Promise::<u64>::new(), Watched::default()));
    let task = spawn(&state, |(promise, frame)| {
        frame.get();
        // SAFETY: as above.
        if unsafe { Promise::end(promise, Ending::Panicked) }.0 {
            frame.bump();
        }
    });
    state.1.get();
    // SAFETY: as above.
    if unsafe { Promise::abandon(&state.0) }.is_some() {
        state.1.bump();
    }
    task.join().expect("it ends");
    assert_eq!(state.1.get(), 1, "the frame must be freed exactly once");
}
