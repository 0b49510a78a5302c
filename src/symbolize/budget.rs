//! The symbolizer's memory budget. Whatever keeps an index holds a [`Charge`] for it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::image::{ImageError, Result};

/// What page caches, parsers and a decompressor take while a lookup runs.
const WORKING_BYTES: u64 = 2 << 20;

/// A budget, split by what happens when a part runs out.
pub(super) struct Budget {
    /// For the frames of known addresses. Those that were unused for longest are forgotten.
    pub cache: u64,
    /// For the indexes of compilation units, which are forgotten likewise.
    pub units: Allowance,
    /// For what an image needs as a whole. One that does not fit gets names only.
    pub images: Allowance,
}

/// For the offline symbolizer: a bound for damaged files. Real ones take a small part of it.
impl Default for Budget {
    fn default() -> Self {
        Self::new(4 << 30)
    }
}

impl Budget {
    pub(super) fn new(bytes: u64) -> Self {
        let allowance = |total| Allowance { total, used: Arc::default() };
        let images = allowance((bytes / 2).saturating_sub(WORKING_BYTES));
        Self { cache: bytes / 4, units: allowance(bytes / 4), images }
    }
}

pub(super) struct Allowance {
    pub total: u64,
    used: Arc<AtomicU64>,
}

/// Bytes taken from an allowance until this is dropped.
pub(super) struct Charge {
    bytes: u64,
    used: Arc<AtomicU64>,
}

impl Allowance {
    pub(super) fn room(&self) -> u64 {
        self.total - self.used.load(Relaxed)
    }

    pub(super) fn charge(&self, bytes: u64) -> Result<Charge> {
        if bytes > self.room() {
            return Err(ImageError::TooLarge);
        }
        self.used.fetch_add(bytes, Relaxed);
        Ok(Charge { bytes, used: Arc::clone(&self.used) })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}
