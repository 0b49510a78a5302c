//! Locks on files, between processes.

use std::fs::File;

/// Takes the lock on a file that is open for writing, unless another process holds it.
///
/// This is a POSIX record lock: it ends when the process closes any descriptor of the file, or
/// dies. An `flock` would live on in a forked child, which never lets go of what it inherited.
/// On a file system without locks everyone succeeds.
#[cfg(unix)]
pub(crate) fn try_lock(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    // SAFETY: all zeroes is a valid `flock`, and means the whole file.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    request.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open, and the request outlives the call.
    let locked = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &request) } == 0;
    locked
        || !matches!(
            std::io::Error::last_os_error().raw_os_error(),
            Some(libc::EAGAIN | libc::EACCES)
        )
}

#[cfg(not(unix))]
pub(crate) fn try_lock(_: &File) -> bool {
    true
}
