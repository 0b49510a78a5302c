//! The bytes of a file, read by position.
//!
//! Nothing is mapped: a mapped file that someone truncates raises SIGBUS, and the pages that were
//! touched count as the host's resident memory.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::{FileOffset, ImageError};

/// What changes when a file is rewritten or replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    pub(super) inode: Option<u64>,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = Some(std::os::unix::fs::MetadataExt::ino(metadata));
        #[cfg(not(unix))]
        let inode = None;
        Self { size: metadata.len(), modified: metadata.modified().ok(), inode }
    }
}

#[derive(Debug)]
pub(super) enum Source {
    File { file: File, stamp: Stamp },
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
            .then(|| Self::File { file, stamp: Stamp::of(&metadata) })
            .ok_or_else(not_regular)
    }

    /// The size when the file was opened.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::File { stamp, .. } => stamp.size,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// The stamp when the file was opened.
    pub(super) fn stamp(&self) -> Stamp {
        match self {
            Self::File { stamp, .. } => *stamp,
            Self::Bytes(_) => Stamp::default(),
        }
    }

    pub(super) fn has_changed(&self) -> bool {
        match self {
            Self::File { file, stamp } => {
                !file.metadata().is_ok_and(|now| Stamp::of(&now) == *stamp)
            }
            Self::Bytes(_) => false,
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
