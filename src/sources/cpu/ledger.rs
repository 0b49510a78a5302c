//! Makes the samples add up to the process's CPU clock.
//!
//! - A sample is worth the periods of its timer.
//! - The threads' first samples share what the clocks say those threads used in their first tick. Most
//!   short threads have no other sample, and half of them not even that.
//! - What is left of the process's clock is unsampled. When samples are ahead of the clock, as the
//!   random phase of a timer allows, nothing is taken back: later remainders are that much smaller.

use std::time::Duration;

use crate::os::clock::process_cpu;
use crate::os::task::{ThreadId, ThreadName};
use crate::profile::Marker;
use crate::tally::{Distinctions, Site, Tally};

/// The scheduler can keep short threads out of step with the tick, so a first sample may stand for
/// more than one; but not for any amount more.
const MOST_TICKS_A_SAMPLE: u32 = 4;

pub(super) struct Ledger {
    separate: Distinctions,
    cpu_at_start: Duration,
    /// All the CPU time that has been booked since the start, and the unsampled part of it.
    pub accounted: Duration,
    pub unsampled: Duration,
    pub tally: Tally,
    /// At a tick each, until their worth is known.
    pub first_samples: Tally,
}

impl Ledger {
    pub(super) fn new(separate: Distinctions, cpu_at_start: Duration) -> Self {
        let (accounted, unsampled, tally, first_samples) = Default::default();
        Self { separate, cpu_at_start, accounted, unsampled, tally, first_samples }
    }

    pub(super) fn add(&mut self, site: Site, cpu: Duration) {
        self.accounted += cpu;
        if site.stack.marker() == Some(Marker::Unsampled) {
            self.unsampled += cpu;
        }
        self.tally.add(site, cpu);
    }

    pub(super) fn add_unsampled(&mut self, id: ThreadId, name: Option<ThreadName>, cpu: Duration) {
        let thread = self.separate.threads.then_some(id);
        self.add(Site { thread_name: name, thread, ..Site::missing(Marker::Unsampled) }, cpu);
    }

    /// About how much of the process's time has not been booked. It costs time for each thread.
    pub(super) fn unexplained(&self) -> Duration {
        let pending = self.first_samples.total().time();
        process_cpu().saturating_sub(self.cpu_at_start + self.accounted + pending)
    }

    /// Books the first samples, whose threads used `first_ticks` in their first tick.
    pub(super) fn share_out(&mut self, first_ticks: Duration) {
        let sampled = self.first_samples.total().time();
        let worth = first_ticks.min(sampled * MOST_TICKS_A_SAMPLE);
        for (site, share) in self.first_samples.drain() {
            self.add(site, worth.mul_f64(share.time().div_duration_f64(sampled)));
        }
    }

    /// Books what is left of this reading of the process's clock.
    pub(super) fn close(&mut self, clock: Duration) {
        let remainder = clock.saturating_sub(self.cpu_at_start + self.accounted);
        self.add(Site::missing(Marker::Unsampled), remainder);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn ledger() -> Ledger {
        Ledger::new(Distinctions::default(), Duration::ZERO)
    }

    /// Closes a time that ends at `clock`, in which a long thread's samples were worth `long`, and
    /// short threads used `short` and had these first samples. Lists milliseconds by thread, or `?`.
    fn close(ledger: &mut Ledger, [clock, long, short]: [u32; 3], firsts: &[&str]) -> String {
        let site = |name: &str| Site {
            thread_name: Some(ThreadName::from_bytes(name.as_bytes())),
            ..Site::default()
        };
        ledger.add(site("long"), long * MS);
        firsts.iter().for_each(|name| ledger.first_samples.add(site(name), 10 * MS));
        ledger.share_out(short * MS);
        ledger.close(clock * MS);
        let name = |site: Site| site.thread_name.map_or("?".into(), |name| name.to_string());
        let row = |(site, cpu): (_, crate::tally::Weight)| {
            format!("{}={}", name(site), cpu.time().as_millis())
        };
        let mut rows: Vec<_> = ledger.tally.drain().map(row).collect();
        rows.sort();
        rows.join(" ")
    }

    #[test]
    fn first_samples_share_what_their_threads_used() {
        let rows = close(&mut ledger(), [180, 100, 80], &["a", "a", "a", "b"]);
        assert_eq!(rows, "a=60 b=20 long=100");
    }

    #[test]
    fn what_few_samples_cannot_support_is_unsampled() {
        assert_eq!(close(&mut ledger(), [1000, 0, 1000], &["a"]), "?=960 a=40");
        assert_eq!(close(&mut ledger(), [1000, 300, 700], &[]), "?=700 long=300");
    }

    #[test]
    fn samples_ahead_of_the_clock_come_off_the_next_remainder() {
        let mut ledger = ledger();
        assert_eq!(close(&mut ledger, [95, 100, 0], &[]), "long=100");
        assert_eq!(close(&mut ledger, [220, 100, 0], &[]), "?=20 long=100");
    }
}
