//! POSIX timers on CPU clocks.
//!
//! They are the only source of sampling signals, because `exec` discards a pending timer signal,
//! while one from `setitimer` or `tgkill` survives it and kills the new program.

use std::time::Duration;
use std::{io, mem, ptr};

use libc::{c_int, c_long};

use super::clock::{CpuClock, to_timespec};
use super::signal::Signal;
use super::task::ThreadId;

/// Deleted on drop. It calls the kernel directly, as C libraries differ on `SIGEV_THREAD_ID`.
#[derive(Debug)]
pub(crate) struct CpuTimer(c_int);

impl CpuTimer {
    /// A timer on `thread`'s clock that signals that thread. The signal carries `payload`.
    pub(crate) fn for_thread(thread: ThreadId, signal: Signal, payload: u64) -> io::Result<Self> {
        let mut event = event(libc::SIGEV_THREAD_ID, signal, payload);
        event.sigev_notify_thread_id = thread.0 as c_int;
        Self::create(CpuClock::of_thread(thread), &event)
    }

    /// A timer on the process's clock that signals a thread of the kernel's choice.
    pub(crate) fn for_process(signal: Signal, payload: u64) -> io::Result<Self> {
        Self::create(CpuClock::PROCESS, &event(libc::SIGEV_SIGNAL, signal, payload))
    }

    fn create(clock: CpuClock, event: &libc::sigevent) -> io::Result<Self> {
        let mut id: c_int = 0;
        // SAFETY: the kernel reads `event` and writes `id`.
        check(unsafe { libc::syscall(libc::SYS_timer_create, clock.0, event, &raw mut id) })?;
        Ok(Self(id))
    }

    /// Fires after `first` of CPU time, and then after every `period`. A `first` of zero disarms.
    pub(crate) fn set(&self, first: Duration, period: Duration) -> io::Result<()> {
        let setting =
            libc::itimerspec { it_value: to_timespec(first), it_interval: to_timespec(period) };
        let previous = ptr::null_mut::<libc::itimerspec>();
        // SAFETY: the kernel reads `setting`.
        check(unsafe { libc::syscall(libc::SYS_timer_settime, self.0, 0, &setting, previous) })
    }

    /// False once its thread has ended, even if a new thread has the same id.
    pub(crate) fn is_running(&self) -> bool {
        let zero = to_timespec(Duration::ZERO);
        let mut setting = libc::itimerspec { it_value: zero, it_interval: zero };
        // SAFETY: the kernel writes `setting`.
        unsafe { libc::syscall(libc::SYS_timer_gettime, self.0, &raw mut setting) };
        setting.it_interval.tv_sec != 0 || setting.it_interval.tv_nsec != 0
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

fn event(notify: c_int, signal: Signal, payload: u64) -> libc::sigevent {
    // SAFETY: all zeros is a valid `sigevent`.
    let mut event: libc::sigevent = unsafe { mem::zeroed() };
    event.sigev_notify = notify;
    event.sigev_signo = signal.0;
    event.sigev_value.sival_ptr = ptr::without_provenance_mut(payload as usize);
    event
}

fn check(result: c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
