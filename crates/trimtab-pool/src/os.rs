//! Every call into the operating system, with a fallback where there is no Linux.

pub(crate) use imp::*;

#[cfg(all(target_os = "linux", not(miri)))]
mod imp {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::os::unix::thread::JoinHandleExt;
    use std::sync::atomic::AtomicU64;
    use std::thread::JoinHandle;

    const PRIVATE_EXPEDITED: libc::c_int = 1 << 3;
    const REGISTER_PRIVATE_EXPEDITED: libc::c_int = 1 << 4;

    fn call_membarrier(command: libc::c_int) -> bool {
        // SAFETY: the call takes three integers and touches no memory of ours.
        unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
    }

    pub(crate) fn register_membarrier() -> bool {
        call_membarrier(REGISTER_PRIVATE_EXPEDITED) && membarrier()
    }

    pub(crate) fn membarrier() -> bool {
        call_membarrier(PRIVATE_EXPEDITED)
    }

    /// An affinity mask with room for 8192 CPUs, the most that Linux can be built for; `cpu_set_t` stops at 1024.
    #[derive(PartialEq)]
    pub(crate) struct Mask([u64; 128]);

    impl Mask {
        fn read(call: impl FnOnce(usize, *mut libc::cpu_set_t) -> libc::c_int) -> Option<Self> {
            let mut words = [0; 128];
            (call(size_of_val(&words), words.as_mut_ptr().cast()) == 0).then_some(Self(words))
        }

        fn of_task(id: libc::pid_t) -> Option<Self> {
            // SAFETY: the kernel writes at most the given number of bytes, into a buffer of that size.
            Self::read(|bytes, buffer| unsafe { libc::sched_getaffinity(id, bytes, buffer) })
        }

        pub(crate) fn of(thread: &JoinHandle<()>) -> Option<Self> {
            // SAFETY: as in `of_task`. The handle shows that the thread is neither joined nor detached.
            Self::read(|bytes, buffer| unsafe {
                libc::pthread_getaffinity_np(thread.as_pthread_t() as _, bytes, buffer)
            })
        }

        pub(crate) fn of_main_thread() -> Option<Self> {
            Self::of_task(std::process::id().cast_signed())
        }

        /// The CPUs of the caller and of the main thread, either of which may be pinned.
        pub(crate) fn for_a_new_pool() -> Option<Self> {
            let (caller, main) = (Self::of_task(0)?, Self::of_main_thread()?);
            Some(Self(std::array::from_fn(|word| caller.0[word] | main.0[word])))
        }

        pub(crate) fn cpus(&self) -> usize {
            self.0.iter().map(|word| word.count_ones() as usize).sum()
        }

        /// If the kernel refuses, the thread keeps the mask that it has.
        pub(crate) fn give_to(&self, thread: &JoinHandle<()>) {
            // A mask that was asked for no longer widens with the cpuset, so we do not ask without need.
            if Self::of(thread).as_ref() != Some(self) {
                let (bytes, buffer) = (size_of_val(&self.0), self.0.as_ptr().cast());
                // SAFETY: as in `of`, and the buffer is only read.
                unsafe { libc::pthread_setaffinity_np(thread.as_pthread_t() as _, bytes, buffer) };
            }
        }
    }

    /// Maps the first eight bytes of a file for the rest of the process's life.
    pub(crate) fn map_counter(file: &File) -> Option<&'static AtomicU64> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let page =
            unsafe { libc::mmap(std::ptr::null_mut(), 8, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        // SAFETY: the page is aligned and never unmapped, and every process that writes it does so atomically.
        (page != libc::MAP_FAILED).then(|| unsafe { AtomicU64::from_ptr(page.cast()) })
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
mod imp {
    pub(crate) fn register_membarrier() -> bool {
        false
    }

    pub(crate) fn membarrier() -> bool {
        false
    }

    /// There are no masks here.
    pub(crate) enum Mask {}

    impl Mask {
        pub(crate) fn of(_: &std::thread::JoinHandle<()>) -> Option<Self> {
            None
        }

        pub(crate) fn of_main_thread() -> Option<Self> {
            None
        }

        pub(crate) fn for_a_new_pool() -> Option<Self> {
            None
        }

        pub(crate) fn cpus(&self) -> usize {
            match *self {}
        }

        pub(crate) fn give_to(&self, _: &std::thread::JoinHandle<()>) {
            match *self {}
        }
    }

    pub(crate) fn map_counter(_: &std::fs::File) -> Option<&'static std::sync::atomic::AtomicU64> {
        None
    }
}
