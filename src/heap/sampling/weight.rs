//! What a sample stands for.

use std::ops::AddAssign;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// An estimate of some blocks: how many, and their size together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Weight {
    pub objects: u64,
    pub bytes: u64,
}

impl Weight {
    /// One sampled block of `size` bytes, divided by its chance of being sampled. `dither`, from 0
    /// to 1, rounds up or down, so that whole numbers are right on average too.
    pub(super) fn of_sample(size: usize, interval: u32, dither: f64) -> Self {
        let chance = -(-(size as f64) / f64::from(interval)).exp_m1();
        Self {
            objects: (chance.recip() + dither) as u64,
            bytes: (size as f64 / chance + dither) as u64,
        }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.objects = self.objects.saturating_add(other.objects);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// A sum that any thread may add to.
pub(super) struct SharedWeight {
    objects: AtomicU64,
    bytes: AtomicU64,
}

impl SharedWeight {
    pub(super) const fn new() -> Self {
        Self { objects: AtomicU64::new(0), bytes: AtomicU64::new(0) }
    }

    pub(super) fn add(&self, weight: Weight) {
        self.objects.fetch_add(weight.objects, Relaxed);
        self.bytes.fetch_add(weight.bytes, Relaxed);
    }

    pub(super) fn take(&self) -> Weight {
        Weight { objects: self.objects.swap(0, Relaxed), bytes: self.bytes.swap(0, Relaxed) }
    }
}
