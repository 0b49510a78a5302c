//! Keeping descriptors from forked children.
//!
//! `O_CLOEXEC` does nothing for a child that never calls `exec`. A daemon would hold its parent's
//! port for good, or a view of its parent's memory that outlasts the dropping of its privileges.

use std::io;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use super::fork::{self, ChildHook};

const NONE: RawFd = -1;

/// An agent has two such descriptors, and may start while the one before it stops.
static DESCRIPTORS: [AtomicI32; 8] = [const { AtomicI32::new(NONE) }; 8];

/// Owns a descriptor that `fork` closes in the child. Only an agent thread may hold it: those do
/// not exist in the child, so nothing there uses or closes the descriptor again.
pub(crate) struct ClosedInChildren<T: AsRawFd>(ManuallyDrop<T>);

impl<T: AsRawFd> ClosedInChildren<T> {
    /// No fork comes between `open`, which must be brief, and the noting of its descriptor.
    pub(crate) fn open(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        extern "C" fn close_all() {
            let held = DESCRIPTORS.iter().map(|place| place.swap(NONE, SeqCst));
            for descriptor in held.filter(|&descriptor| descriptor != NONE) {
                // SAFETY: its owner stayed behind in the parent, and unregisters it before closing.
                unsafe { libc::close(descriptor) };
            }
        }
        static HOOK: ChildHook = ChildHook::new(close_all);
        HOOK.register();
        fork::postponed(|| {
            let owner = open()?;
            replace(NONE, owner.as_raw_fd());
            Ok(Self(ManuallyDrop::new(owner)))
        })
    }
}

fn replace(old: RawFd, new: RawFd) {
    let _ =
        DESCRIPTORS.iter().any(|place| place.compare_exchange(old, new, SeqCst, SeqCst).is_ok());
}

impl<T: AsRawFd> Deref for ClosedInChildren<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsRawFd> Drop for ClosedInChildren<T> {
    fn drop(&mut self) {
        fork::postponed(|| {
            replace(self.0.as_raw_fd(), NONE);
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.0) };
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_has_none_of_them() {
        let open = || ClosedInChildren::open(|| std::fs::File::open("/dev/null")).unwrap();
        let files = [open(), open()];
        // SAFETY: the child makes only system calls.
        let status = unsafe {
            let open = || files.iter().filter(|it| libc::fcntl(it.as_raw_fd(), libc::F_GETFD) >= 0);
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::_exit(open().count() as i32);
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(open().count(), 2);
            status
        };
        assert_eq!(status, 0);
    }
}
