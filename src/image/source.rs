//! The bytes of a file, read by position.
//!
//! Nothing is mapped: a mapped file that someone truncates raises SIGBUS, and the pages that were
//! touched count as the host's resident memory.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use super::{FileOffset, ImageError};

#[derive(Debug)]
pub(super) enum Source {
    File { file: File, size: u64 },
    Bytes(Box<[u8]>),
}

impl Source {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        // Paths come from profiles and debug info. Opening a FIFO must not wait for a writer.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            libc::O_NONBLOCK | libc::O_NOCTTY,
        );
        let not_regular = || io::Error::other("not a regular file");
        if !path.metadata()?.is_file() {
            return Err(not_regular());
        }
        let file = options.read(true).open(path)?;
        let metadata = file.metadata()?;
        metadata
            .is_file()
            .then(|| Self::File { file, size: metadata.len() })
            .ok_or_else(not_regular)
    }

    /// The size when the file was opened.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    pub(super) fn check(&self, offset: FileOffset, len: u64) -> Result<(), ImageError> {
        match offset.0.checked_add(len) {
            Some(end) if end <= self.size() => Ok(()),
            _ => Err(ImageError::Damaged("the file ends early")),
        }
    }

    pub(super) fn read_into(&self, offset: FileOffset, out: &mut [u8]) -> Result<(), ImageError> {
        self.check(offset, out.len() as u64)?;
        match self {
            Self::File { file, .. } => read_exact_at(file, out, offset.0)?,
            Self::Bytes(bytes) => out.copy_from_slice(&bytes[offset.0 as usize..][..out.len()]),
        }
        Ok(())
    }

    pub(super) fn read(&self, offset: FileOffset, len: u64) -> Result<Vec<u8>, ImageError> {
        self.check(offset, len)?;
        let len = usize::try_from(len).map_err(|_| ImageError::TooLarge)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(|_| ImageError::TooLarge)?;
        bytes.resize(len, 0);
        self.read_into(offset, &mut bytes)?;
        Ok(bytes)
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, out)
}
