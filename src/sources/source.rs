//! What the sampling thread asks of a source.

use std::time::Duration;

use crate::capture::{Channel, LoadedCode, Record};
use crate::profile::ByKind;
use crate::tally::{Counts, Site};

/// What the sources have counted over the same time.
pub(crate) type Batch = ByKind<Counts>;

/// How much of its counts a source is to hand over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The flows that are at hand, an estimate of the rest, and the levels if they have changed. This is
    /// asked for about once a second, and is all that is left if the process is killed.
    Partial,
    /// Everything up to this moment, with what no sample explains, and the levels in any case.
    Settled,
}

/// A source's sums since the start, for the status.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    /// The sampling thread counts these four, in samples.
    pub taken: u64,
    pub lost: u64,
    pub truncated: u64,
    pub failed: u64,
    /// Samples that found the table of live blocks full.
    pub untracked: u64,
    /// All the time that has been handed over, and the part of it that no sample explains.
    pub accounted: Duration,
    pub unsampled: Duration,
    pub threads: usize,
    /// `None` until the clock has been chosen.
    pub uses_task_clocks: Option<bool>,
}

/// It is made in `start()`. Every method runs on the sampling thread, and must be short.
pub(crate) trait Source: Send {
    /// The channel that its records come through, and how many the ring should hold. The source must
    /// have a forked child [forget](Channel::forget) it.
    fn channel(&self) -> Option<(&'static Channel, usize)> {
        None
    }

    /// Adds a record of its channel, taken at `site`.
    fn count(&mut self, _site: Site, _record: &Record) {}

    /// Does its regular work, and says how soon it is due again. It may be called sooner.
    fn maintain(&mut self, code: &LoadedCode) -> Duration;

    /// Comes before each drain, and before [`prepare`](Self::prepare).
    fn before_drain(&mut self) {}

    /// Comes before the last drain ahead of a handover.
    fn prepare(&mut self, _reach: Reach) {}

    /// Whether its counts should be taken before they are due.
    fn is_half_full(&self) -> bool;

    /// Hands over what it has counted. `earlier` has that of the sources which were started before it.
    fn take(&mut self, reach: Reach, earlier: &Batch) -> Counts;

    /// Fills in the sums that only it knows.
    fn report(&self, _counters: &mut Counters) {}
}
