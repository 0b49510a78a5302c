//! What a sample stands for.

use std::ops::AddAssign;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Weight {
    /// Nanoseconds or bytes, as the kind of profile has it.
    pub amount: u64,
    /// Among how many things that is shared, such as blocks of memory. Time has none.
    pub objects: u64,
}

impl Weight {
    pub(crate) fn time(self) -> Duration {
        Duration::from_nanos(self.amount)
    }
}

impl From<Duration> for Weight {
    fn from(time: Duration) -> Self {
        Self { amount: time.as_nanos().try_into().unwrap_or(u64::MAX), objects: 0 }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.amount = self.amount.saturating_add(other.amount);
        self.objects = self.objects.saturating_add(other.objects);
    }
}
