//! Runs tasks. A task that spawns or waits leaves a request and returns `Pending`; only then, with its state at
//! rest in its frame, is it shown to other workers. No stack ever changes threads.
//!
//! # Why no task outlives what it borrows
//!
//! A task ends only after its children, and `block_on` returns only after the first task. A child is accepted
//! only by a task of the same `block_on`, so it runs within the call that its `'env` outlasts.
//!
//! # Why a spawn needs no atomics
//!
//! A child that ends and finds its parent still at the bottom of the deque simply goes on with it. Whoever else
//! takes a parent out of a deque counts one detached child, and only detached children go to a meeting.

use std::any::Any;
use std::cell::Cell;
use std::convert::Infallible;
use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;

use super::frame::{Header, Step, Task};
use crate::Worker;
use crate::job::{FirstPanic, JobRef, attempt};
use crate::latch::{Ending, Latch, Meeting, Promise};

/// Names one call of `block_on`, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RootId(u64);

impl RootId {
    pub(super) const NONE: Self = Self(0);

    pub(super) fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Unwinds a task that awaited one which panicked. The real payload is with the root.
pub(super) struct ChildPanicked;

/// The parent of the first task, on the stack of `block_on`. It alone has no parent.
#[repr(C)]
pub(super) struct Root {
    header: Header,
    done: Latch,
    owner: usize,
    panic: FirstPanic,
}

impl Root {
    /// Runs `task` and its descendants to their end, and returns their first panic.
    ///
    /// # Safety
    /// `task` is new, and the caller gives it up but for its handle.
    pub(super) unsafe fn run(task: Task, worker: &Worker) -> Option<Box<dyn Any + Send>> {
        let root = Root {
            header: Header::blank(),
            done: Latch::new(),
            owner: worker.index(),
            panic: FirstPanic::default(),
        };
        // SAFETY: the task is ours, and `root` lives until `done` is set, which is the tasks' last use of it.
        unsafe {
            task.header().parent.set(Some(Task(NonNull::from(&root).cast())));
            bounce(task, worker);
        }
        worker.work_until(&|| root.done.is_set());
        root.panic.take()
    }
}

/// What the running task wants, in one word: nothing, one of two marks, or a child to start.
#[derive(Clone, Copy, PartialEq)]
struct Request(*mut Header);

impl Request {
    const NONE: Self = Self(std::ptr::null_mut());
    const SYNC: Self = Self(std::ptr::without_provenance_mut(1));
    const WAIT: Self = Self(std::ptr::without_provenance_mut(2));
}

struct Turn {
    root: Cell<RootId>,
    task: Cell<Option<Task>>,
    /// There is room for one. A second future that finds it taken is polled again when the task goes on.
    request: Cell<Request>,
}

thread_local! {
    static TURN: Turn =
        const { Turn { root: Cell::new(RootId::NONE), task: Cell::new(None), request: Cell::new(Request::NONE) } };
}

impl Turn {
    /// Working outside the closure keeps `with` small enough to be inlined.
    #[inline(always)]
    fn current<'a>() -> &'a Self {
        // SAFETY: it has no destructor, so it lasts as long as the thread, which a `&Turn` cannot leave.
        unsafe { &*TURN.with(std::ptr::from_ref) }
    }

    #[inline(always)]
    fn check(&self, root: RootId) {
        assert!(
            self.root.get() == root,
            "a spawn, sync or handle was awaited outside the tasks of its block_on"
        );
    }

    fn task(&self) -> Task {
        self.task.get().expect("a turn with a root has a task")
    }
}

/// True if the trampoline has taken over `child`.
///
/// # Safety
/// The caller owns `child`, which has not started.
#[inline(always)]
pub(super) unsafe fn request_spawn(child: Task) -> bool {
    let turn = Turn::current();
    // SAFETY: the caller's promise.
    turn.check(unsafe { child.header() }.root);
    if turn.request.get() != Request::NONE {
        std::hint::cold_path();
        return false;
    }
    turn.request.set(Request(child.as_ptr()));
    true
}

#[inline]
pub(super) fn request_sync(root: RootId) -> Poll<()> {
    TURN.with(|turn| {
        turn.check(root);
        if turn.request.get() == Request::NONE {
            // SAFETY: this thread is running that task.
            if unsafe { turn.task().header() }.detached.get() == 0 {
                return Poll::Ready(());
            }
            turn.request.set(Request::SYNC);
        }
        Poll::Pending
    })
}

/// False if `awaited` has ended meanwhile.
///
/// # Safety
/// The caller holds the handle of `awaited`.
#[cold]
pub(super) unsafe fn request_wait(awaited: Task) -> bool {
    // SAFETY: the handle keeps the frame alive.
    let awaited = unsafe { awaited.header() };
    TURN.with(|turn| {
        turn.check(awaited.root);
        if turn.request.get() != Request::NONE {
            return true;
        }
        let enrolled = awaited.promise.enrol(turn.task().0);
        if enrolled {
            turn.request.set(Request::WAIT);
        }
        assert!(enrolled || awaited.promise.ending().is_some(), "two tasks await one handle");
        enrolled
    })
}

/// Hands a panic to the root.
///
/// # Safety
/// `task` has started and has not yet left its parent.
#[cold]
unsafe fn report(mut task: Task, payload: Box<dyn Any + Send>) {
    if payload.is::<ChildPanicked>() {
        return;
    }
    // SAFETY: ancestors outlive their descendants, and the last is a `Root`.
    unsafe {
        while let Some(parent) = task.header().parent.get() {
            task = parent;
        }
        task.0.cast::<Root>().as_ref().panic.keep(payload);
    }
}

/// Ends a task's future with a panic. Returns the task, whose next step does the rest.
///
/// # Safety
/// The caller is running `task`, whose future is still there unless `future_is_gone`.
#[cold]
pub(super) unsafe fn fail(task: Task, payload: Box<dyn Any + Send>, future_is_gone: bool) -> Task {
    // SAFETY: the caller's promise.
    unsafe {
        report(task, payload);
        if !future_is_gone && let Err(payload) = attempt(|| task.drop_future()) {
            report(task, payload);
        }
        task.header().step.set(ended(Ending::Panicked));
    }
    task
}

/// Goes on with a parent that was taken from a deque by anyone but its newest child.
pub(super) unsafe fn resume(job: JobRef, worker: &Worker) {
    let task = Task(job.cast());
    // SAFETY: taking the task out of a deque gave us the right to run it.
    unsafe {
        task.header().detached.update(|count| count + 1);
        bounce(task, worker);
    }
}

/// Runs `task`, and whatever it leads to, until there is nothing to go on with.
///
/// # Safety
/// The caller has the right to run `task`.
unsafe fn bounce(mut task: Task, worker: &Worker) {
    let turn = Turn::current();
    // SAFETY: we have the right to run `task` throughout, and use it no more once we pass that right on.
    unsafe {
        // A task that waits in a `join` may run other tasks on top of itself.
        let outer =
            (turn.root.replace(task.header().root), turn.task.get(), turn.request.replace(Request::NONE));
        loop {
            make_current(task);
            let Some(next) = task.header().step.get()(task, worker) else { break };
            task = next;
        }
        turn.root.set(outer.0);
        turn.task.set(outer.1);
        turn.request.set(outer.2);
    }
}

#[inline(always)]
pub(super) fn make_current(task: Task) {
    Turn::current().task.set(Some(task));
}

/// What to go on with. A step returns straight after a detour, so that its common paths need save no registers.
pub(super) enum Next {
    Plainly(Task),
    ByDetour(Option<Task>),
}

impl Next {
    fn task(self) -> Option<Task> {
        match self {
            Self::Plainly(task) => Some(task),
            Self::ByDetour(task) => task,
        }
    }
}

/// Does what a poll asked for.
///
/// # Safety
/// The caller may run `task`, has just polled it, and uses it no more.
#[inline(always)]
pub(super) unsafe fn advance(task: Task, ending: Option<Ending>, worker: &Worker) -> Next {
    let turn = Turn::current();
    let request = turn.request.get();
    // SAFETY: the caller's promise.
    unsafe {
        match ending {
            None if request.0.addr() > Request::WAIT.0.addr() => {
                turn.request.set(Request::NONE);
                start_child(task, request, worker)
            }
            Some(ending) if request == Request::NONE && task.header().detached.get() == 0 => {
                leave(task, ending, worker)
            }
            _ => Next::ByDetour(serve(task, ending, worker)),
        }
    }
}

/// The step of a task whose future is gone.
pub(super) fn ended(ending: Ending) -> Step {
    unsafe fn step<const RETURNED: bool>(task: Task, worker: &Worker) -> Option<Task> {
        // SAFETY: a step's caller may run the task.
        unsafe {
            advance(task, Some(if RETURNED { Ending::Returned } else { Ending::Panicked }), worker).task()
        }
    }
    match ending {
        Ending::Returned => step::<true>,
        Ending::Panicked => step::<false>,
    }
}

/// # Safety
/// The caller may run `parent`, and `request` holds a child.
#[inline(always)]
unsafe fn start_child(parent: Task, request: Request, worker: &Worker) -> Next {
    #[cold]
    #[inline(never)]
    fn after_push(child: Task, worker: &Worker) -> Option<Task> {
        worker.after_push();
        black_box(Some(child))
    }
    // SAFETY: the caller's promise, and a `&Worker` exists only on the owner's thread. The parent's future is
    // `Send`, and it is at rest.
    unsafe {
        let child = Task(NonNull::new_unchecked(request.0));
        child.header().parent.set(Some(parent));
        parent.header().newest_child.set(Some(child));
        if worker.seat.tasks.push(parent.0.cast()) {
            return Next::ByDetour(after_push(child, worker));
        }
        Next::Plainly(child)
    }
}

/// Everything but a plain spawn or a plain end. A request is honoured even if the future has ended since.
///
/// # Safety
/// The caller may run `task`, and has just polled it.
#[cold]
unsafe fn serve(task: Task, ending: Option<Ending>, worker: &Worker) -> Option<Task> {
    let request = Turn::current().request.replace(Request::NONE);
    // SAFETY: the caller's promise. After a meeting we use the task only if we were the last to arrive.
    unsafe {
        let header = task.as_ptr();
        if let Some(ending) = ending {
            (*header).step.set(ended(ending));
        } else if request == Request::NONE {
            (*header).step.set(refuse_foreign_wait);
            return Some(task);
        }
        match request {
            Request::WAIT => Meeting::host_arrives(&raw const (*header).awaited, 1).then_some(task),
            Request::SYNC | Request::NONE => {
                Meeting::host_arrives(&raw const (*header).children, (*header).detached.take())
                    .then_some(task)
            }
            child => start_child(task, child, worker).task(),
        }
    }
}

unsafe fn refuse_foreign_wait(task: Task, _: &Worker) -> Option<Task> {
    let Err(refusal) =
        attempt::<Infallible>(|| panic!("a task may wait only for a spawn, a handle or a sync"));
    // SAFETY: we are running the task, whose last poll was pending.
    Some(unsafe { fail(task, refusal, false) })
}

/// Ends a task whose children are done.
///
/// # Safety
/// The caller may run `task`.
#[inline(always)]
unsafe fn leave(task: Task, ending: Ending, worker: &Worker) -> Next {
    // SAFETY: the caller's promise. A `&Worker` exists only on the owner's thread.
    unsafe {
        if !worker.seat.tasks.retract() {
            return Next::ByDetour(settle_and_leave(task, ending, worker));
        }
        match rejoin(task, ending, worker) {
            Some(parent) => Next::Plainly(parent),
            None => Next::ByDetour(put_back_and_leave(task, ending, worker)),
        }
    }
}

/// Ends `task` and returns its parent, if that is the job just taken back and was queued for this child's sake.
///
/// # Safety
/// As for `leave`, and a job has just been taken back from the worker's tasks.
#[inline(always)]
unsafe fn rejoin(task: Task, ending: Ending, worker: &Worker) -> Option<Task> {
    // SAFETY: a started task has a parent, whose cells are ours if it is the job that we took.
    unsafe {
        let parent = task.header().parent.get().unwrap_unchecked();
        (worker.seat.tasks.taken_back() == parent.0.cast()
            && parent.header().newest_child.get() == Some(task)
            && Promise::end_unobserved(&raw const (*task.as_ptr()).promise, ending))
        .then_some(parent)
    }
}

/// # Safety
/// As for `leave`, and `retract` has just failed.
#[cold]
#[inline(never)]
unsafe fn settle_and_leave(task: Task, ending: Ending, worker: &Worker) -> Option<Task> {
    // SAFETY: the caller's promise.
    unsafe {
        if !worker.seat.tasks.settle() {
            return leave_detached(task, ending, worker);
        }
        rejoin(task, ending, worker).or_else(|| put_back_and_leave(task, ending, worker))
    }
}

/// # Safety
/// As for `rejoin`, which has just failed.
#[cold]
#[inline(never)]
unsafe fn put_back_and_leave(task: Task, ending: Ending, worker: &Worker) -> Option<Task> {
    // SAFETY: the job returns to the deque that it came from.
    unsafe {
        worker.push_task(worker.seat.tasks.taken_back());
        leave_detached(task, ending, worker)
    }
}

/// # Safety
/// As for `leave`. The parent has gone on without `task`, or will.
#[cold]
unsafe fn leave_detached(task: Task, ending: Ending, worker: &Worker) -> Option<Task> {
    // SAFETY: a started task has a parent.
    let parent = unsafe { task.header().parent.get().unwrap_unchecked() };
    // SAFETY: after `end` we use `task` only if its handle is gone. The parent and the waiter cannot end before
    // we arrive at their meetings, and after that we use them only if we came last.
    unsafe {
        // The address of `task` may be used again, but by then a spawn has replaced `newest_child`.
        let (abandoned, waiter) = Promise::end(&raw const (*task.as_ptr()).promise, ending);
        if abandoned {
            // The output's destructor must not pass for a task and make requests: the task is over.
            let root = Turn::current().root.replace(RootId::NONE);
            if ending == Ending::Returned
                && let Err(payload) = attempt(|| task.drop_output())
            {
                report(parent, payload);
            }
            Turn::current().root.set(root);
            task.free();
        }
        let waiter =
            waiter.filter(|waiter| Meeting::guest_arrives(&raw const (*waiter.as_ptr()).awaited)).map(Task);
        if parent.header().parent.get().is_none() {
            let root = parent.as_ptr().cast::<Root>();
            let owner = (*root).owner;
            Latch::set(&raw const (*root).done);
            worker.registry().notify(owner);
            return None;
        }
        if !Meeting::guest_arrives(&raw const (*parent.as_ptr()).children) {
            return waiter;
        }
        if let Some(waiter) = waiter {
            // It is queued for no child's sake, so undo what `resume` will count.
            waiter.header().newest_child.set(None);
            waiter.header().detached.update(|count| count - 1);
            worker.push_task(waiter.0.cast());
        }
        Some(parent)
    }
}
