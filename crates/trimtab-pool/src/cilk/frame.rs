//! A task's memory, and each worker's store of used frames.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::{MaybeUninit, offset_of};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, Waker, ready};

use super::trampoline::{self, Next, RootId};
use crate::Worker;
use crate::job::{Job, attempt};
use crate::latch::{Ending, Meeting, Promise};

/// Frames are recycled in sizes that are multiples of this.
const CLASS_BYTES: usize = 64;
const CLASSES: usize = 32;
/// Frames can move between workers in one direction for ever, so each store is bounded.
const KEPT_PER_CLASS: usize = 128;

/// Runs the current task, and returns what to go on with. Never unwinds.
pub(super) type Step = unsafe fn(Task, &Worker) -> Option<Task>;

/// The cells belong to whoever may run the task. The deque or a meeting passes that right on, with its ordering.
/// `parent`, `root` and `kind` do not change once the task has started.
#[repr(C, align(16))]
pub(super) struct Header {
    job: Job,
    pub(super) step: Cell<Step>,
    kind: &'static Kind,
    /// At most `CLASSES`. It stays with the memory.
    class: usize,
    pub(super) root: RootId,
    pub(super) promise: Promise<Header>,
    /// In a store of used frames, the next one.
    pub(super) parent: Cell<Option<Task>>,
    /// The child for whose sake this task is in a deque.
    pub(super) newest_child: Cell<Option<Task>>,
    /// Children that this task went on without since its last sync. Zero in a free frame, as the meetings are.
    pub(super) detached: Cell<isize>,
    pub(super) children: Meeting,
    /// Where this task meets the one whose handle it awaits.
    pub(super) awaited: Meeting,
}

impl Header {
    pub(super) fn blank() -> Self {
        Self {
            job: Job { execute: trampoline::resume },
            step: Cell::new(trampoline::ended(Ending::Returned)),
            kind: &Frame::<std::future::Ready<()>>::KIND,
            class: CLASSES,
            root: RootId::NONE,
            promise: Promise::new(),
            parent: Cell::new(None),
            newest_child: Cell::new(None),
            detached: Cell::new(0),
            children: Meeting::new(),
            awaited: Meeting::new(),
        }
    }
}

struct Kind {
    /// `CLASSES` or more if such frames are not recycled.
    class: usize,
    layout: Layout,
    drop_future: unsafe fn(Task),
    drop_output: unsafe fn(Task),
}

/// As much of a frame as a handle knows.
#[repr(C)]
struct Front<T> {
    header: Header,
    output: MaybeUninit<T>,
}

#[repr(C)]
struct Frame<F: Future> {
    header: Header,
    output: MaybeUninit<F::Output>,
    future: F,
}

const fn class_layout(class: usize) -> Layout {
    match Layout::from_size_align((class + 1) * CLASS_BYTES, align_of::<Header>()) {
        Ok(layout) => layout,
        Err(_) => panic!("a class is small"),
    }
}

impl<F: Future> Frame<F> {
    const CLASS: usize = if align_of::<Self>() == align_of::<Header>() {
        (size_of::<Self>() - 1) / CLASS_BYTES
    } else {
        CLASSES
    };

    const KIND: Kind = Kind {
        class: Self::CLASS,
        layout: if Self::CLASS < CLASSES { class_layout(Self::CLASS) } else { Layout::new::<Self>() },
        // SAFETY: `Task::drop_future`'s caller promises that the future is there.
        drop_future: |task| unsafe { Self::future(task).drop_in_place() },
        // SAFETY: `Task::drop_output`'s caller promises that the output is there.
        drop_output: |task| unsafe { task.output::<F::Output>().drop_in_place() },
    };

    fn future(task: Task) -> *mut F {
        task.as_ptr().wrapping_byte_add(offset_of!(Self, future)).cast()
    }

    /// Stays here while the tasks are of one type, as in a recursion, which saves a call for each poll.
    unsafe fn step(mut task: Task, worker: &Worker) -> Option<Task> {
        // SAFETY: the caller may run the task, and `advance` passes on the right to run the next. If that has
        // this very function as its step, going round again is the same as calling it.
        unsafe {
            loop {
                let mut future_is_gone = false;
                let next = match attempt(|| Self::poll(task, &mut future_is_gone)) {
                    Ok(Poll::Ready(())) => trampoline::advance(task, Some(Ending::Returned), worker),
                    Ok(Poll::Pending) => trampoline::advance(task, None, worker),
                    Err(payload) => return Some(trampoline::fail(task, payload, future_is_gone)),
                };
                task = match next {
                    Next::Plainly(next) => next,
                    Next::ByDetour(next) => return next,
                };
                if !std::ptr::fn_addr_eq(task.header().step.get(), Self::step as Step) {
                    return Some(task);
                }
                trampoline::make_current(task);
            }
        }
    }

    /// # Safety
    /// The caller may run the task, whose future is there.
    #[inline(always)]
    unsafe fn poll(task: Task, future_is_gone: &mut bool) -> Poll<()> {
        let future = Self::future(task);
        // SAFETY: the caller's promise. The future never moves, and is dropped once, as the task ends.
        unsafe {
            let output =
                ready!(Pin::new_unchecked(&mut *future).poll(&mut Context::from_waker(Waker::noop())));
            *future_is_gone = true;
            future.drop_in_place();
            task.output::<F::Output>().write(output);
        }
        Poll::Ready(())
    }
}

/// A pointer to a frame, which does not say who owns it.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(super) struct Task(pub(super) NonNull<Header>);

impl Task {
    #[inline(always)]
    pub(super) fn new<F: Future>(future: F, root: RootId) -> Self {
        let kind = const { &Frame::<F>::KIND };
        let task = FrameCache::take(Frame::<F>::CLASS).unwrap_or_else(|| Self::allocate(kind));
        // SAFETY: the frame is ours, large enough for a `Frame<F>`, and begins with a valid header.
        unsafe {
            let header = &mut *task.as_ptr();
            (header.step, header.kind) = (Cell::new(Frame::<F>::step as Step), kind);
            (header.root, header.promise) = (root, Promise::new());
            Frame::<F>::future(task).write(future);
        }
        task
    }

    /// `extern "C"` cannot unwind, so the caller need not build the future on its stack in order to drop it.
    #[cold]
    #[inline(never)]
    extern "C" fn allocate(kind: &Kind) -> Self {
        // SAFETY: the layout begins with a header, and so is not empty.
        unsafe {
            let memory = NonNull::new(alloc::alloc(kind.layout).cast::<Header>());
            let header = memory.unwrap_or_else(|| alloc::handle_alloc_error(kind.layout));
            header.write(Header { class: kind.class.min(CLASSES), ..Header::blank() });
            Self(header)
        }
    }

    #[inline(always)]
    pub(super) fn as_ptr(self) -> *mut Header {
        self.0.as_ptr()
    }

    /// # Safety
    /// The frame is live for as long as the reference is used.
    #[inline(always)]
    pub(super) unsafe fn header<'a>(self) -> &'a Header {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn output<T>(self) -> *mut T {
        self.as_ptr().wrapping_byte_add(offset_of!(Front<T>, output)).cast()
    }

    /// # Safety
    /// The caller owns the future, which is there and is not used again.
    pub(super) unsafe fn drop_future(self) {
        // SAFETY: the caller's promise.
        unsafe { (self.header().kind.drop_future)(self) }
    }

    /// # Safety
    /// The caller owns the output, which is there and is not used again.
    pub(super) unsafe fn drop_output(self) {
        // SAFETY: the caller's promise.
        unsafe { (self.header().kind.drop_output)(self) }
    }

    /// # Safety
    /// The caller owns the task, which never started.
    #[cold]
    pub(super) unsafe fn cancel(self) {
        // SAFETY: the caller's promise. If the future's destructor panics, the frame leaks.
        unsafe {
            self.drop_future();
            self.free();
        }
    }

    /// # Safety
    /// The caller owns the frame, whose future and output are gone.
    #[inline(always)]
    pub(super) unsafe fn free(self) {
        // SAFETY: the caller's promise. A shelf with room is a worker's, and owns its frames.
        unsafe {
            let shelf = shelf(self.header().class);
            let Some(room) = shelf.room.get().checked_sub(1) else { return self.deallocate() };
            shelf.room.set(room);
            self.header().parent.set(shelf.first.replace(Some(self)));
        }
    }

    /// # Safety
    /// As for `free`.
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn deallocate(self) {
        // SAFETY: the frame was allocated with the layout that every kind of its class has.
        unsafe { alloc::dealloc(self.as_ptr().cast(), self.header().kind.layout) }
    }
}

struct Shelf {
    first: Cell<Option<Task>>,
    /// Zero on a thread that is not a worker, which therefore keeps nothing.
    room: Cell<usize>,
}

thread_local! {
    /// The last is for frames that are not recycled, and never has room.
    static SHELVES: [Shelf; CLASSES + 1] =
        const { [const { Shelf { first: Cell::new(None), room: Cell::new(0) } }; CLASSES + 1] };
}

/// # Safety
/// `class` is at most `CLASSES`.
#[inline(always)]
unsafe fn shelf<'a>(class: usize) -> &'a Shelf {
    // SAFETY: the shelves have no destructor, so they last as long as the thread, which a `&Shelf` cannot leave.
    // Working outside the closure keeps `with` small enough to be inlined.
    unsafe { (*SHELVES.with(std::ptr::from_ref)).get_unchecked(class) }
}

/// While it lives, this thread recycles frames.
pub(crate) struct FrameCache(());

impl FrameCache {
    pub(crate) fn open() -> Self {
        SHELVES.with(|shelves| shelves[..CLASSES].iter().for_each(|shelf| shelf.room.set(KEPT_PER_CLASS)));
        Self(())
    }

    #[inline(always)]
    fn take(class: usize) -> Option<Task> {
        // SAFETY: the class is in range, and the shelf owns its frames.
        unsafe {
            let shelf = shelf(class.min(CLASSES));
            let task = shelf.first.get()?;
            shelf.first.set(task.header().parent.get());
            shelf.room.set(shelf.room.get() + 1);
            Some(task)
        }
    }
}

impl Drop for FrameCache {
    fn drop(&mut self) {
        for class in 0..CLASSES {
            while let Some(task) = Self::take(class) {
                // SAFETY: the frame is ours, and empty.
                unsafe { task.deallocate() };
            }
            SHELVES.with(|shelves| shelves[class].room.set(0));
        }
    }
}
