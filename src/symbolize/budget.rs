//! The memory that the symbolizer may use, and who holds it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::image::ImageError;

/// What page caches, parsers and a decompressor take while a lookup runs.
const WORKING_BYTES: u64 = 2 << 20;

/// A budget, split by what happens when a part runs out.
pub(super) struct Budget {
    /// For answers. The ones that were not asked for in a while are forgotten.
    pub answers: u64,
    /// For outlines of compilation units, which are forgotten likewise.
    pub outlines: Allowance,
    /// For what an image needs as a whole. One that does not fit gets names only.
    pub indexes: Allowance,
}

impl Budget {
    pub(super) fn new(bytes: u64) -> Self {
        let (answers, outlines) = (bytes / 16, bytes / 4);
        let indexes = (bytes - answers - outlines).saturating_sub(WORKING_BYTES);
        Self { answers, outlines: Allowance::new(outlines), indexes: Allowance::new(indexes) }
    }
}

pub(super) struct Allowance {
    total: u64,
    used: Arc<AtomicU64>,
}

/// Bytes taken from an allowance until this is dropped.
pub(super) struct Charge {
    bytes: u64,
    used: Arc<AtomicU64>,
}

impl Allowance {
    fn new(total: u64) -> Self {
        Self { total, used: Arc::default() }
    }

    pub(super) fn total(&self) -> u64 {
        self.total
    }

    pub(super) fn room(&self) -> u64 {
        self.total - self.used.load(Relaxed)
    }

    pub(super) fn charge(&self, bytes: u64) -> Result<Charge, ImageError> {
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
