//! Makes the agent take samples when we say, by passing for its timers.

use std::ffi::{c_int, c_void};
use std::time::Duration;
use std::{fs, mem, ptr};

use crate::system::Handler;

/// Those of its timers and of its task clocks.
pub const SAMPLING_SIGNALS: [c_int; 2] = [libc::SIGPROF, libc::SIGURG];
/// Set in the value if the timer only looks for time in the kernel.
const FOR_KERNEL_TIME: usize = 1 << 63;

/// What the agent's timer for one thread puts in its signals.
#[derive(Clone, Copy)]
pub struct Ticket {
    thread: c_int,
    payload: usize,
}

impl Ticket {
    /// Waits until the agent has found this thread, and overhears one of its signals. The thread
    /// blocks the [`SAMPLING_SIGNALS`] from then on, unless it calls [`Self::flood`].
    pub fn of_this_thread() -> Self {
        crate::system::block(SAMPLING_SIGNALS);
        let (set, at_once) =
            (crate::system::signal_set([libc::SIGPROF]), libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: a zeroed `siginfo_t` is valid, and a timer's has a value.
        unsafe {
            let mut info = mem::zeroed();
            while libc::sigtimedwait(&set, &mut info, &at_once) != libc::SIGPROF {
                crate::work::spin(10_000);
            }
            Self {
                thread: libc::syscall(libc::SYS_gettid) as c_int,
                payload: info.si_value().sival_ptr as usize & !FOR_KERNEL_TIME,
            }
        }
    }

    /// Sends this thread a sampling signal after every `period` of real time, until the result is
    /// dropped.
    pub fn flood(self, period: Duration) -> impl Drop {
        struct Timer(c_int);
        impl Drop for Timer {
            fn drop(&mut self) {
                // SAFETY: the timer is ours.
                unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
            }
        }
        let period = libc::timespec { tv_sec: 0, tv_nsec: period.subsec_nanos().into() };
        let setting = libc::itimerspec { it_value: period, it_interval: period };
        let mut timer = Timer(0);
        // SAFETY: a zeroed `sigevent` is valid; the kernel reads the structures and writes the id.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_notify_thread_id) =
                (libc::SIGEV_THREAD_ID, self.thread);
            (event.sigev_signo, event.sigev_value.sival_ptr) = (libc::SIGPROF, self.payload as _);
            assert_eq!(
                libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer.0),
                0
            );
            assert_eq!(libc::syscall(libc::SYS_timer_settime, timer.0, 0, &setting, 0), 0);
        }
        SAMPLING_SIGNALS.into_iter().for_each(crate::system::unblock);
        timer
    }

    /// Calls the agent's handler as if its signal had interrupted `context`.
    ///
    /// # Safety
    /// `context` must be that of a handler running on the ticket's thread.
    pub unsafe fn sample(self, context: *mut c_void) {
        // SAFETY: a timer's value is the fourth word of a `siginfo_t`. The agent's handler takes
        // three arguments.
        unsafe {
            let (mut info, mut action): (libc::siginfo_t, libc::sigaction) = mem::zeroed();
            (info.si_signo, info.si_code) = (libc::SIGPROF, libc::SI_TIMER);
            (&raw mut info).cast::<usize>().add(3).write(self.payload);
            libc::sigaction(libc::SIGPROF, ptr::null(), &mut action);
            mem::transmute::<usize, Handler>(action.sa_sigaction)(
                libc::SIGPROF,
                &mut info,
                context,
            );
        }
    }
}

/// The POSIX timers that signal the process, for `pid.`, or any one, for `id.`.
pub fn count_timers(target: &str) -> usize {
    fs::read_to_string("/proc/self/timers").unwrap().matches(target).count()
}
