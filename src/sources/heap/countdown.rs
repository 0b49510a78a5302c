//! Decides which allocations are sampled.
//!
//! Sampling points lie along the bytes that a thread allocates, at exponentially distributed gaps.
//! Such gaps have no memory, so a block of `size` bytes holds a point with the chance
//! `1 - exp(-size / interval)` whatever came before it, and no pattern of sizes can bias the result.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::profile::Kind;
use crate::tally::Weight;

const OFF: u32 = 0;
/// While sampling is off, a thread looks this often whether it has been turned on.
const BYTES_BETWEEN_LOOKS: usize = 1 << 20;

/// The mean gap, or [`OFF`].
static INTERVAL: AtomicU32 = AtomicU32::new(Kind::HEAP_INTERVAL);
static THREADS_SEEN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// It has no destructor, so it is there from a thread's first instruction to its last.
    static COUNTDOWN: Countdown = const { Countdown::new() };
}

/// Counts an allocation. If this is true, [`weigh`] must follow.
#[inline(always)]
pub(crate) fn is_due(size: usize) -> bool {
    COUNTDOWN.with(|countdown| countdown.is_due(size))
}

/// What the allocation that was due stands for, if it is a sample. Starts the next gap.
pub(super) fn weigh(size: usize) -> Option<Weight> {
    COUNTDOWN.with(|countdown| {
        if countdown.random.get() == 0 {
            let place = std::ptr::from_ref(countdown).addr() as u64;
            countdown.random.set(scramble(place) ^ scramble(THREADS_SEEN.fetch_add(1, Relaxed)));
        }
        countdown.weigh(size, INTERVAL.load(Relaxed))
    })
}

/// Sets the mean gap, or turns sampling off. Other threads follow when their present gap ends.
pub(crate) fn set_interval(interval: Option<u32>) {
    INTERVAL.store(interval.unwrap_or(OFF), Relaxed);
    COUNTDOWN.with(|countdown| {
        countdown.left.set(0);
        countdown.interval.set(OFF);
    });
}

/// Whether the program allocates through an [`Allocator`](crate::heap::Allocator).
pub(crate) fn is_installed() -> bool {
    // A thread's first allocation is always due.
    drop(black_box(Box::new(0_u8)));
    THREADS_SEEN.load(Relaxed) != 0
}

struct Countdown {
    /// Bytes before the next point.
    left: Cell<usize>,
    /// The mean that `left` was drawn with. If it is [`OFF`], no point lies there.
    interval: Cell<u32>,
    /// The state of a SplitMix64 generator.
    random: Cell<u64>,
}

impl Countdown {
    const fn new() -> Self {
        Self { left: Cell::new(0), interval: Cell::new(OFF), random: Cell::new(0) }
    }

    #[inline(always)]
    fn is_due(&self, size: usize) -> bool {
        let (left, is_due) = self.left.get().overflowing_sub(size);
        self.left.set(left);
        is_due
    }

    fn weigh(&self, size: usize, next_interval: u32) -> Option<Weight> {
        // Without a gap under way, this allocation gets the same chance as any other.
        if self.interval.get() == OFF {
            self.start_gap(next_interval);
            if next_interval == OFF || !self.is_due(size) {
                return None;
            }
        }
        let weight = weight_of(size, self.interval.get(), self.uniform());
        self.start_gap(next_interval);
        (next_interval != OFF).then_some(weight)
    }

    fn start_gap(&self, interval: u32) {
        self.interval.set(interval);
        self.left.set(match interval {
            OFF => BYTES_BETWEEN_LOOKS,
            _ => (-(1.0 - self.uniform()).ln() * f64::from(interval)) as usize,
        });
    }

    /// From 0 up to 1.
    fn uniform(&self) -> f64 {
        self.random.set(self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15));
        (scramble(self.random.get()) >> 11) as f64 / (1_u64 << 53) as f64
    }
}

/// One sampled block of `size` bytes, divided by its chance of being sampled. `dither`, from 0 to 1,
/// rounds up or down, so that whole numbers are right on average too.
fn weight_of(size: usize, interval: u32, dither: f64) -> Weight {
    let chance = -(-(size as f64) / f64::from(interval)).exp_m1();
    Weight {
        amount: (size as f64 / chance + dither) as u64,
        objects: (chance.recip() + dither) as u64,
    }
}

fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocate(countdown: &Countdown, size: usize, interval: u32) -> Weight {
        countdown
            .is_due(size)
            .then(|| countdown.weigh(size, interval))
            .flatten()
            .unwrap_or_default()
    }

    /// Within four standard deviations, at the largest interval used, and half an object's rounding.
    fn assert_unbiased(estimate: Weight, size: usize, count: u64, interval: u32) {
        let chance = 1.0 - (-(size as f64) / f64::from(interval)).exp();
        let variance = (1.0 - chance) / chance / count as f64;
        let error = |estimate: u64, truth: u64| (estimate as f64 / truth as f64 - 1.0).abs();
        let bytes = error(estimate.amount, count * size as u64);
        assert!(bytes <= 4.0 * variance.sqrt(), "{size} bytes: off by {bytes}");
        let objects = error(estimate.objects, count);
        assert!(objects <= 4.0 * (variance + 0.25 / count as f64).sqrt(), "{size}: {objects}");
    }

    #[test]
    fn a_repeating_pattern_of_sizes_is_estimated_without_bias() {
        const ROUNDS: u64 = 400_000;
        let (countdown, sizes) = (Countdown::new(), [1, 16, 239, 256, 512, 2048, 100 << 20]);
        let mut sums = [Weight::default(); 7];
        for _ in 0..ROUNDS {
            (0..7).for_each(|at| sums[at] += allocate(&countdown, sizes[at], 256));
        }
        (0..7).for_each(|at| assert_unbiased(sums[at], sizes[at], ROUNDS, 256));
    }

    #[test]
    fn threads_that_allocate_once_are_estimated_without_bias() {
        let mut sum = Weight::default();
        for seed in 0..200_000 {
            let countdown = Countdown::new();
            countdown.random.set(scramble(seed));
            sum += allocate(&countdown, 100, 1000);
        }
        assert_unbiased(sum, 100, 200_000, 1000);
    }

    #[test]
    fn a_changing_interval_adds_no_bias() {
        let (countdown, mut sum) = (Countdown::new(), Weight::default());
        (0..1_000_000).for_each(|n| sum += allocate(&countdown, 64, [100, 2000][n / 7 % 2]));
        assert_unbiased(sum, 64, 1_000_000, 2000);
    }

    #[test]
    fn nothing_is_sampled_while_it_is_off() {
        let countdown = Countdown::new();
        let objects = [100, OFF, OFF, 100].map(|mean| allocate(&countdown, 1 << 30, mean).objects);
        assert_eq!(objects, [1, 0, 0, 1]);
    }
}
