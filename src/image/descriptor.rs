//! A read-only descriptor that the host may close behind our back.
//!
//! A daemon closes every descriptor that it does not know, and its next files get the same numbers.
//! So ours are opened with a flag that no other reader sets, and each read and the close first check
//! that the number still has it. Reads are by position, and never move a file's offset.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::path::Path;

/// Makes writes synchronous, so it has no effect on a reader.
#[cfg(sampling)]
const MARK: libc::c_int = libc::O_DSYNC;
#[cfg(all(unix, not(sampling)))]
const MARK: libc::c_int = 0;

#[derive(Debug)]
pub(super) struct Descriptor {
    /// `None` only during the drop.
    file: Option<File>,
    inode: Option<u64>,
}

impl Descriptor {
    /// Paths come from profiles and debug info, so this opens no device and waits for no FIFO.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            libc::O_NONBLOCK | libc::O_NOCTTY | MARK,
        );
        let regular = |metadata: Metadata| match metadata.is_file() {
            true => Ok(metadata),
            false => Err(io::Error::other("not a regular file")),
        };
        regular(path.metadata()?)?;
        let mut opened = Self { file: Some(options.read(true).open(path)?), inode: None };
        let metadata = opened.file()?.metadata()?;
        opened.inode = inode(&metadata);
        regular(metadata).map(|_| opened)
    }

    /// Fails if the number has gone to another file, even one of ours.
    pub(super) fn metadata(&self) -> io::Result<Metadata> {
        let metadata = self.file()?.metadata()?;
        let is_same = self.inode.is_none() || inode(&metadata) == self.inode;
        if is_same { Ok(metadata) } else { Err(closed()) }
    }

    /// The bytes from `offset` on.
    pub(super) fn reader(&self, offset: u64) -> impl io::Read {
        Reader { descriptor: self, offset }
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().filter(|file| has_mark(file)).ok_or_else(closed)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.metadata().is_err() {
            std::mem::forget(self.file.take());
        }
    }
}

struct Reader<'a> {
    descriptor: &'a Descriptor,
    offset: u64,
}

impl io::Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let len = std::os::unix::fs::FileExt::read_at(self.descriptor.file()?, out, self.offset)?;
        #[cfg(not(unix))]
        let len = {
            let mut file = self.descriptor.file()?;
            io::Seek::seek(&mut file, io::SeekFrom::Start(self.offset))?;
            file.read(out)?
        };
        self.offset += len as u64;
        Ok(len)
    }
}

pub(super) fn inode(_metadata: &Metadata) -> Option<u64> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::MetadataExt::ino(_metadata));
    #[cfg(not(unix))]
    None
}

#[cfg(sampling)]
fn has_mark(file: &File) -> bool {
    // SAFETY: no memory is involved, and any number may be asked about.
    let flags = unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), libc::F_GETFL) };
    flags & (libc::O_ACCMODE | libc::O_NONBLOCK | MARK) == libc::O_RDONLY | libc::O_NONBLOCK | MARK
}

/// Where there is no agent, there is no host.
#[cfg(not(sampling))]
fn has_mark(_: &File) -> bool {
    true
}

fn closed() -> io::Error {
    io::Error::other("the program closed its descriptor")
}

#[cfg(all(test, sampling))]
mod tests {
    use std::io::Read;
    use std::os::fd::{AsRawFd, FromRawFd};

    use super::*;

    #[test]
    fn a_number_that_the_host_took_is_neither_read_nor_closed_even_for_the_same_file() {
        let path = std::env::current_exe().unwrap();
        let (ours, hosts) = (Descriptor::open(&path).unwrap(), File::open(&path).unwrap());
        assert_eq!(ours.reader(1).read(&mut [0; 3]).unwrap(), 3);
        let number = ours.file().unwrap().as_raw_fd();
        // SAFETY: the number is taken over, as a host would.
        let mut taken = unsafe { File::from_raw_fd(libc::dup2(hosts.as_raw_fd(), number)) };
        assert!(ours.reader(1).read(&mut [0; 3]).is_err() && ours.metadata().is_err());
        drop(ours);
        assert_eq!(taken.read(&mut [0; 4]).unwrap(), 4);
    }
}
