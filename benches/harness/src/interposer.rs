//! Times a profiler's handler, by calling it from a handler of our own.
//!
//! The kernel's part of a signal takes microseconds and varies by more than our whole handler, so it
//! is left out here and measured apart.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Instant;
use std::{mem, ptr};

use crate::timer::{self, Handler};

static TARGET: OnceLock<(Handler, [u64; 16])> = OnceLock::new();
static NANOS: [AtomicI64; 4096] = [const { AtomicI64::new(0) }; 4096];
static CALLS: AtomicUsize = AtomicUsize::new(0);

/// From now on [`timer::signal`] runs the handler of SIGPROF, as if that had come with `info`.
pub(crate) fn install(info: libc::siginfo_t) {
    // SAFETY: every profiler's handler takes the signal's details, which are plain bytes.
    let target = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPROF, ptr::null(), &mut action);
        assert!(action.sa_sigaction > libc::SIG_IGN, "the profiler has no handler");
        mem::transmute::<(usize, libc::siginfo_t), (Handler, [u64; 16])>((
            action.sa_sigaction,
            info,
        ))
    };
    assert!(TARGET.set(target).is_ok());
    timer::install(on_signal);
}

/// The nanoseconds above an empty handler, of each call since the last time.
pub(crate) fn take_times() -> Vec<f64> {
    NANOS.iter().take(CALLS.swap(0, Relaxed)).map(|nanos| nanos.load(Relaxed) as f64).collect()
}

unsafe extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    unsafe extern "C" fn empty(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {}
    let Some(&(handler, mut info)) = TARGET.get() else { return };
    let mut time = |handler: Handler| {
        let began = Instant::now();
        // SAFETY: the arguments are like the kernel's.
        unsafe { black_box(handler)(libc::SIGPROF, info.as_mut_ptr().cast(), context) };
        began.elapsed().as_nanos() as i64
    };
    // The first call only warms the clock's own code.
    let [_, floor, whole] = [time(empty), time(empty), time(handler)];
    if let Some(nanos) = NANOS.get(CALLS.fetch_add(1, Relaxed)) {
        nanos.store(whole - floor, Relaxed);
    }
}
