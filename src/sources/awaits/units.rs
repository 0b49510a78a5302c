//! Moments and probabilities, small enough for an atomic.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Nanoseconds since the first reading in this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub u64);

impl Time {
    pub(super) fn now() -> Self {
        static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self::default() + FIRST.elapsed()
    }

    /// Zero if `earlier` is later.
    pub(super) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(time.as_nanos() as u64))
    }
}

/// A probability, in parts of [`Chance::CERTAIN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Chance(pub u32);

impl Chance {
    pub(super) const BITS: u32 = 24;
    pub(super) const CERTAIN: Self = Self(1 << Self::BITS);

    /// `part` of `whole`, or certain if that is more.
    pub(super) fn of(part: f64, whole: f64) -> Self {
        Self(((part / whole).min(1.0) * f64::from(Self::CERTAIN.0)) as u32)
    }

    /// That of either of two independent draws.
    pub(super) fn or(self, other: Self) -> Self {
        let both = (u64::from(self.0) * u64::from(other.0)) >> Self::BITS;
        Self(self.0 + other.0 - both as u32)
    }
}
