//! The agent's own threads.
//!
//! They are plain POSIX threads, for two reasons. They must block the host's signals from their
//! first instruction, or one of them could take a SIGTERM that the host waits for with `sigwait`.
//! And the standard library takes a global lock as its threads start and end, which a `fork` at
//! that moment, as in a daemon's start-up, would leave held in the child.

use std::ffi::CStr;
use std::io;

/// Runs `body` on a detached thread that blocks the host's signals. A panic ends only that thread.
/// The kernel keeps 15 bytes of `name`.
#[cfg(sampling)]
pub(crate) fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    use std::ffi::c_void;
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::{mem, ptr};

    type Body = Box<dyn FnOnce() + Send>;
    /// As for Rust's own threads; musl's default is too small for TLS and DWARF.
    const STACK_BYTES: usize = 2 << 20;

    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` made this pointer with `Box::into_raw` and gave it to this thread alone.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        let _ = catch_unwind(AssertUnwindSafe(body));
        ptr::null_mut()
    }

    let body: Body = Box::new(move || {
        // SAFETY: the name is a C string, which the kernel copies.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        body();
    });
    let body = Box::into_raw(Box::new(body));
    // SAFETY: each C structure is initialized by its own function before it is used, and outlives
    // the calls that point to it. `body` goes to the new thread or, if there is none, is freed.
    unsafe {
        let mut attributes = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let (mut blocked, mut callers_mask, mut thread) =
            (mem::zeroed(), mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut callers_mask);
        let failure = libc::pthread_create(&mut thread, &attributes, run, body.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &callers_mask, ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        if failure != 0 {
            drop(Box::from_raw(body));
            return Err(io::Error::from_raw_os_error(failure));
        }
    }
    Ok(())
}

/// Runs `body` on a detached thread.
#[cfg(not(sampling))]
pub(crate) fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.to_string_lossy().into_owned()).spawn(body).map(drop)
}
