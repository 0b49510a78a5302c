//! The bytes behind an `ElfFile`, read by position.
//!
//! A file that can be opened is never mapped: one that someone truncates would raise SIGBUS, and the
//! pages that were touched would count as the host's resident memory.

use std::fs::Metadata;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use super::descriptor::{Descriptor, inode};
use super::{FileOffset, ImageError, Result};
use crate::os::pace;

/// A long read is paced, in steps of this size.
const STEP_BYTES: usize = 128 << 10;
const ENDS_EARLY: ImageError = ImageError::Damaged("the file ends early");

/// What changes when a file is rewritten or replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FileVersion {
    pub size: u64,
    modified: Option<SystemTime>,
    pub(super) inode: Option<u64>,
}

impl FileVersion {
    fn of(metadata: &Metadata) -> Self {
        Self { size: metadata.len(), modified: metadata.modified().ok(), inode: inode(metadata) }
    }
}

#[derive(Debug)]
pub(super) enum Contents {
    File(Arc<Descriptor>, FileVersion),
    Bytes(Box<[u8]>),
    #[cfg(sampling)]
    Mapped(super::mapped::Mapped),
}

impl Contents {
    pub(super) fn file(descriptor: Arc<Descriptor>) -> io::Result<Self> {
        let version = FileVersion::of(&descriptor.metadata()?);
        Ok(Self::File(descriptor, version))
    }

    pub(super) fn version(&self) -> FileVersion {
        match self {
            Self::File(_, version) => *version,
            Self::Bytes(bytes) => FileVersion { size: bytes.len() as u64, ..Default::default() },
            #[cfg(sampling)]
            Self::Mapped(mapped) => FileVersion { size: mapped.size(), ..Default::default() },
        }
    }

    pub(super) fn has_changed(&self) -> bool {
        let Self::File(file, version) = self else { return false };
        !file.metadata().is_ok_and(|now| FileVersion::of(&now) == *version)
    }

    pub(super) fn read_into(&self, offset: FileOffset, out: &mut [u8]) -> Result<()> {
        self.check(offset, out.len() as u64)?;
        match self {
            Self::File(file, _) => file.reader(offset.0).read_exact(out)?,
            Self::Bytes(bytes) => out.copy_from_slice(&bytes[offset.0 as usize..][..out.len()]),
            #[cfg(sampling)]
            Self::Mapped(mapped) => mapped.read_into(offset.0, out).ok_or(ENDS_EARLY)?,
        }
        Ok(())
    }

    pub(super) fn read(&self, offset: FileOffset, len: u64) -> Result<Vec<u8>> {
        self.check(offset, len)?;
        let len = usize::try_from(len).map_err(|_| ImageError::TooLarge)?;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(|_| ImageError::TooLarge)?;
        while bytes.len() < len {
            let done = bytes.len();
            bytes.resize(len.min(done + STEP_BYTES), 0);
            self.read_into(FileOffset(offset.0 + done as u64), &mut bytes[done..])?;
            pace::step();
        }
        Ok(bytes)
    }

    fn check(&self, offset: FileOffset, len: u64) -> Result<()> {
        let end = offset.0.checked_add(len);
        if end.is_some_and(|end| end <= self.version().size) { Ok(()) } else { Err(ENDS_EARLY) }
    }
}
