//! Keeping a listening socket from forked children.
//!
//! `O_CLOEXEC` does nothing for a child that never calls `exec`. A daemon would hold its parent's
//! port for good, answer nobody on it, and be unable to listen there itself.

use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

const NONE: RawFd = -1;

/// A process has one agent, and an agent one such socket.
static DESCRIPTOR: AtomicI32 = AtomicI32::new(NONE);

/// Owns a descriptor that `fork` closes in the child. Only an agent thread may hold it: those do
/// not exist in the child, so nothing there uses or closes the descriptor again.
pub(crate) struct ClosedInChildren<T: AsRawFd>(T);

impl<T: AsRawFd> ClosedInChildren<T> {
    pub(crate) fn new(owner: T) -> Self {
        extern "C" fn in_child() {
            let descriptor = DESCRIPTOR.swap(NONE, SeqCst);
            if descriptor != NONE {
                // SAFETY: its owner stayed behind in the parent, and unregisters it before closing.
                unsafe { libc::close(descriptor) };
            }
        }
        static IS_HOOKED: AtomicBool = AtomicBool::new(false);
        if !IS_HOOKED.swap(true, SeqCst) {
            // SAFETY: the hook only uses an atomic and `close`, which is sound after a fork.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
        DESCRIPTOR.store(owner.as_raw_fd(), SeqCst);
        Self(owner)
    }
}

impl<T: AsRawFd> Deref for ClosedInChildren<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsRawFd> Drop for ClosedInChildren<T> {
    fn drop(&mut self) {
        let _ = DESCRIPTOR.compare_exchange(self.0.as_raw_fd(), NONE, SeqCst, SeqCst);
    }
}
