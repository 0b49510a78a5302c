//! Wakes one sleeping thread, from anywhere, a signal handler included.
//!
//! A futex rather than a pipe: there is no descriptor for a daemon to close or a child to inherit.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::clock::to_timespec;
use super::syscall;

const QUIET: u32 = 0;
const NOTIFIED: u32 = 1;

pub(crate) struct Wakeup(AtomicU32);

impl Wakeup {
    pub(crate) const fn new() -> Self {
        Self(AtomicU32::new(QUIET))
    }

    /// Ends the current or the next [`wait`](Self::wait). Safe in a signal handler.
    #[inline]
    pub(crate) fn notify(&self) {
        if self.0.swap(NOTIFIED, Ordering::AcqRel) == QUIET {
            self.futex(libc::FUTEX_WAKE, 1, 0);
        }
    }

    /// Sleeps until notified, for at most `timeout`. It may return early.
    pub(crate) fn wait(&self, timeout: Duration) {
        let timeout = to_timespec(timeout);
        self.futex(libc::FUTEX_WAIT, QUIET, &raw const timeout as usize);
        self.0.swap(QUIET, Ordering::AcqRel);
    }

    #[inline]
    fn futex(&self, operation: libc::c_int, value: u32, timeout: usize) {
        let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
        let arguments = [self.0.as_ptr() as usize, operation, value as usize, timeout];
        // SAFETY: waiting and waking only read the word and the timeout.
        unsafe { syscall::raw(libc::SYS_futex, arguments) };
    }
}
