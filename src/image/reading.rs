//! The deadline and the first error of one lookup in an image's files.
//!
//! Every read goes through [`Reading::step`], which fails once the time is up or an earlier read has
//! failed. Parsers see only a short read. Their caller learns the cause from [`Reading::finish`].

use std::cell::RefCell;
use std::io::{self, Read};
use std::time::Instant;

use super::{ElfFile, FileOffset, ImageError, Result};
use crate::os::pace;

#[cfg(test)]
thread_local! {
    /// Lets a test change a file between two reads.
    pub(crate) static BEFORE_READ: RefCell<Box<dyn FnMut()>> = RefCell::new(Box::new(|| {}));
}

pub(crate) struct Reading {
    deadline: Option<Instant>,
    failure: RefCell<Option<ImageError>>,
}

impl Reading {
    pub(crate) fn new(deadline: Option<Instant>) -> Self {
        Self { deadline, failure: RefCell::new(None) }
    }

    /// Runs one short, [paced](pace) step, unless an earlier one failed or the time is up.
    pub(crate) fn step<T>(&self, step: impl FnOnce() -> Result<T>) -> Option<T> {
        if self.has_failed() {
            return None;
        }
        pace::step();
        #[cfg(test)]
        BEFORE_READ.with_borrow_mut(|change| change());
        let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let result = if late { Err(ImageError::Late) } else { step() };
        result.map_err(|error| self.fail(error)).ok()
    }

    /// Ends the reading. The first cause is the one that is kept.
    pub(crate) fn fail(&self, error: ImageError) {
        self.failure.borrow_mut().get_or_insert(error);
    }

    /// A file that was written to puts all that was read in doubt, and explains any other failure.
    pub(crate) fn check_unchanged(&self, file: &ElfFile) {
        if file.contents.has_changed() {
            self.failure.replace(Some(ImageError::Changed));
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }

    /// `len` bytes of a file as a stream.
    pub(super) fn stream<'a>(
        &'a self,
        file: &'a ElfFile,
        offset: FileOffset,
        len: u64,
    ) -> io::BufReader<impl Read + 'a> {
        io::BufReader::with_capacity(32 << 10, Stream { reading: self, file, offset, left: len })
    }
}

struct Stream<'a> {
    reading: &'a Reading,
    file: &'a ElfFile,
    offset: FileOffset,
    left: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.left.min(out.len() as u64);
        let out = &mut out[..len as usize];
        self.reading
            .step(|| self.file.contents.read_into(self.offset, out))
            .ok_or(io::ErrorKind::Other)?;
        self.offset.0 += len;
        self.left -= len;
        Ok(out.len())
    }
}
