//! A signal of the benchmarks' own, and a timer on the calling thread's CPU clock that sends it.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

pub type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Every profiler samples this often.
pub const FREQUENCY: u32 = 99;

pub fn signal() -> c_int {
    libc::SIGRTMIN() + 1
}

/// Has `handler` run for [`signal`], with all other signals blocked.
pub fn install(handler: Handler) {
    // SAFETY: zeros are a valid action, and the handler takes the signal's details.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigfillset(&mut action.sa_mask);
        libc::sigaction(signal(), &action, ptr::null_mut());
    }
}

/// Sends the calling thread [`signal`], [`FREQUENCY`] times in each CPU second of `work`.
pub fn during<T>(work: impl FnOnce() -> T) -> T {
    let period = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000_000 / i64::from(FREQUENCY) };
    let times = libc::itimerspec { it_interval: period, it_value: period };
    // SAFETY: zeros are a valid event, and the timer is used only between its creation and its end.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, _) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal());
        event.sigev_notify_thread_id = libc::gettid();
        assert_eq!(libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer), 0);
        libc::timer_settime(timer, 0, &times, ptr::null_mut());
        let result = work();
        libc::timer_delete(timer);
        result
    }
}
