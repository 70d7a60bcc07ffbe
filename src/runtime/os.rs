//! The system calls that the standard library lacks, behind safe signatures.
#![allow(unsafe_code)]

use std::time::Duration;

/// Processor time that this thread has used.
#[cfg(unix)]
pub fn thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

#[cfg(unix)]
fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result. A failure leaves it at zero.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A count that rises at a steady rate, and is the quickest to read.
#[inline]
pub fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    {
        static FIRST: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
        FIRST.elapsed().as_nanos() as u64
    }
}

/// Processor time that the whole process has used.
#[cfg(feature = "flamegraph")]
pub fn process_cpu_time() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Runs the handler of SIGPROF on this thread, now. Without a handler, the signal ends the process.
#[cfg(feature = "flamegraph")]
pub fn raise_profiling_signal() {
    // SAFETY: the call has no arguments that point to memory.
    unsafe { libc::raise(libc::SIGPROF) };
}

/// Wall-clock time stands in where there is no clock for a thread.
#[cfg(not(unix))]
pub fn thread_cpu_time() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Waits until a read of `input` would not block, and fails with `WouldBlock` if that takes longer than `patience`.
pub fn wait_for_input(input: std::os::fd::BorrowedFd, patience: Duration) -> std::io::Result<()> {
    let mut watched = libc::pollfd { fd: std::os::fd::AsRawFd::as_raw_fd(&input), events: libc::POLLIN, revents: 0 };
    // SAFETY: `watched` is the one valid entry that the call is told of.
    match unsafe { libc::poll(&raw mut watched, 1, patience.as_millis() as libc::c_int) } {
        ..0 => Err(std::io::Error::last_os_error()),
        0 => Err(std::io::ErrorKind::WouldBlock.into()),
        _ => Ok(()),
    }
}
