//! Every call into the operating system, with a fallback where there is no Linux.

pub(crate) use imp::*;

#[cfg(all(target_os = "linux", not(miri)))]
mod imp {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::sync::atomic::AtomicU64;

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

    fn cpus_in_mask(thread: libc::pid_t) -> Option<usize> {
        // Room for 8192 CPUs, the most that Linux can be built for; `cpu_set_t` stops at 1024.
        let mut mask = [0_u64; 128];
        // SAFETY: the kernel writes at most the given number of bytes, into a buffer of that size.
        let status = unsafe { libc::sched_getaffinity(thread, size_of_val(&mask), mask.as_mut_ptr().cast()) };
        (status == 0).then(|| mask.iter().map(|word| word.count_ones() as usize).sum())
    }

    /// The smaller of this thread's mask and the main thread's, which is all that `taskset -p` changes.
    pub(crate) fn allowed_cpus() -> Option<usize> {
        [0, std::process::id().cast_signed()].into_iter().filter_map(cpus_in_mask).min()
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

    pub(crate) fn allowed_cpus() -> Option<usize> {
        std::thread::available_parallelism().ok().map(usize::from)
    }

    pub(crate) fn map_counter(_: &std::fs::File) -> Option<&'static std::sync::atomic::AtomicU64> {
        None
    }
}
