//! Locks on files, between processes.
//!
//! They are POSIX record locks, which die with their process. An `flock` would live on in a forked
//! child, which never lets go of what it inherited. But a record lock also ends when the process
//! closes any descriptor of the file, so this module keeps a process from opening one twice.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use foldhash::HashSet;

use super::monitor::lock;
use super::per_process::PerProcess;

/// The device and the inode.
type FileId = (u64, u64);

static HELD: PerProcess<Mutex<HashSet<FileId>>> = PerProcess::new();

/// A file that no other process has locked, nor anyone else in this one. On a file system without locks
/// every process gets it.
#[derive(Debug)]
pub(crate) struct LockedFile {
    path: PathBuf,
    /// `None` only during the drop.
    file: Option<File>,
    id: FileId,
}

impl LockedFile {
    /// Locks a file that the caller has just created.
    pub(crate) fn new(path: PathBuf, file: File) -> io::Result<Self> {
        let id = id_of(&file.metadata()?);
        lock(HELD.get()).insert(id);
        try_lock(&file);
        Ok(Self { path, file: Some(file), id })
    }

    /// `None` if someone else has the file, or it has gone.
    pub(crate) fn open(path: PathBuf) -> io::Result<Option<Self>> {
        let open = || {
            let id = id_of(&path.symlink_metadata()?);
            if !lock(HELD.get()).insert(id) {
                return Ok(None);
            }
            let mut locked = Self { path: path.clone(), file: None, id };
            let file = locked.file.insert(OpenOptions::new().read(true).write(true).open(&path)?);
            // The last holder may have deleted or renamed it between our opening and our locking.
            let is_ours = try_lock(file) && id_of(&path.symlink_metadata()?) == id;
            Ok::<_, io::Error>(is_ours.then_some(locked))
        };
        match open() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome,
        }
    }

    /// False on a file system without locks.
    pub(crate) fn lock_again(&self) -> bool {
        #[cfg(unix)]
        return self.file().and_then(|file| request(file, libc::F_SETLK)).is_ok();
        #[cfg(not(unix))]
        false
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if the descriptor is no longer ours: a daemon closes those that it does not know, and its
    /// next files get the same numbers.
    pub(crate) fn file(&self) -> io::Result<&File> {
        let is_ours = |file: &&File| file.metadata().is_ok_and(|found| id_of(&found) == self.id);
        let file = self.file.as_ref().filter(is_ours);
        file.ok_or_else(|| io::Error::other("the program closed its descriptor"))
    }

    pub(crate) fn rename(&mut self, path: PathBuf) -> io::Result<()> {
        fs::rename(&self.path, &path)?;
        self.path = path;
        Ok(())
    }

    /// Deletes it. One that cannot be reached any more, as after `setuid`, is emptied.
    pub(crate) fn remove(self) {
        if fs::remove_file(&self.path).is_err() {
            let _ = self.file().and_then(|file| file.set_len(0));
        }
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        // Held over the close: before it, another opener's lock would end with ours, and after it, a
        // deleted file's inode may be a new one's.
        let mut held = lock(HELD.get());
        match self.file().is_ok() {
            true => self.file = None,
            false => std::mem::forget(self.file.take()),
        }
        held.remove(&self.id);
    }
}

/// Whether another process has the file locked. It takes no lock, so it disturbs none.
#[cfg(feature = "cli")]
pub(crate) fn is_locked(_file: &File) -> bool {
    #[cfg(unix)]
    return request(_file, libc::F_GETLK)
        .is_ok_and(|found| found.l_type != libc::F_UNLCK as libc::c_short);
    #[cfg(not(unix))]
    false
}

fn try_lock(_file: &File) -> bool {
    #[cfg(unix)]
    return !request(_file, libc::F_SETLK)
        .is_err_and(|error| matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)));
    #[cfg(not(unix))]
    true
}

/// Sets, or asks about, a lock for writing on the whole file.
#[cfg(unix)]
fn request(file: &File, command: libc::c_int) -> io::Result<libc::flock> {
    use std::os::fd::AsRawFd;

    // SAFETY: all zeroes is a valid `flock`, and means the whole file.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    request.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open, and the request outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut request) } {
        0 => Ok(request),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(unix)]
fn id_of(metadata: &Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

/// No agent runs here, so nothing is locked for long.
#[cfg(not(unix))]
fn id_of(_: &Metadata) -> FileId {
    (0, 0)
}

#[cfg(all(test, sampling))]
mod tests {
    use std::io::Write;
    use std::os::fd::{AsRawFd, FromRawFd};

    use super::*;

    #[test]
    fn a_process_holds_a_file_once_and_leaves_a_number_that_the_host_took() {
        let (ours, hosts) =
            (tempfile::NamedTempFile::new().unwrap(), tempfile::tempfile().unwrap());
        let locked = LockedFile::open(ours.path().into()).unwrap().unwrap();
        assert!(LockedFile::open(ours.path().into()).unwrap().is_none());
        let number = locked.file().unwrap().as_raw_fd();
        // SAFETY: the number is taken over, as a host would.
        let mut taken = unsafe { File::from_raw_fd(libc::dup2(hosts.as_raw_fd(), number)) };
        assert!(locked.file().is_err());
        drop(locked);
        assert_eq!(taken.write(b"host").unwrap(), 4);
        assert!(LockedFile::open(ours.path().into()).unwrap().is_some());
    }
}
