//! Makes the samples add up to the process's CPU clock.
//!
//! - A known thread's sample is worth its periods.
//! - The strays' samples share what the clocks show that strays used while they were being sampled.
//! - What is left of the process's clock is unsampled. When samples are ahead of the clock, as the
//!   random phase of a timer allows, nothing is taken back: later remainders are that much smaller.

use std::mem;
use std::time::Duration;

use super::{Settings, process_cpu};
use crate::label_store::SampleLabels;
use crate::os::task::{ThreadId, ThreadName};
use crate::ring::Header;
use crate::stacks::{Chain, Gap, ImageSet, Place, Tally};

/// CPUs that tick together race for the process timer, so a stray's sample can stand for more than
/// its periods; but not for any amount more.
const MOST_STRAY_SCALE: u32 = 4;

/// Sums since the start.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub samples: u64,
    pub lost: u64,
    pub truncated: u64,
    pub failed: u64,
    /// All the CPU time that has gone into tallies.
    pub cpu: Duration,
    pub unsampled: Duration,
}

/// What happened between two censuses.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Strays {
    pub process_cpu: Duration,
    /// The part of it that no known thread used.
    pub cpu: Duration,
    /// The periods of the samples that were taken of that part.
    pub sampled: Duration,
}

pub(super) struct Ledger {
    settings: Settings,
    cpu_at_start: Duration,
    pub totals: Totals,
    tally: Tally,
    /// By their periods, until their worth is known.
    strays: Tally,
    stray_cpu: Duration,
    /// The process's clock at the last census.
    clock_at_census: Duration,
    sampled_since_census: Duration,
    strays_since_census: Duration,
    /// How far the known threads' clocks, read first, have got ahead of the process's.
    explained_ahead: Duration,
}

impl Ledger {
    pub(super) fn new(settings: Settings, cpu_at_start: Duration) -> Self {
        Self {
            settings,
            cpu_at_start,
            totals: Totals::default(),
            tally: Tally::default(),
            strays: Tally::default(),
            stray_cpu: Duration::ZERO,
            clock_at_census: process_cpu(),
            sampled_since_census: Duration::ZERO,
            strays_since_census: Duration::ZERO,
            explained_ahead: Duration::ZERO,
        }
    }

    pub(super) fn add_sample(&mut self, header: &Header, chain: Chain, cpu: Duration) {
        self.count(&chain);
        self.sampled_since_census += cpu;
        self.book(chain, self.place_of(header), cpu);
    }

    pub(super) fn add_stray(&mut self, header: &Header, chain: Chain) {
        self.count(&chain);
        // With many CPUs, one tick holds many periods.
        let worth = self.stray_worth().max(self.settings.period.saturating_mul(header.periods));
        self.strays_since_census += worth;
        self.strays.add(chain, self.place_of(header), worth);
    }

    /// Some may have been of known threads; the share that they get is bounded all the same.
    pub(super) fn lose_strays(&mut self, samples: u64) {
        self.totals.lost += samples;
        let worth = self.stray_worth().saturating_mul(samples.try_into().unwrap_or(u32::MAX));
        self.strays.add(Chain::empty(Gap::Lost), Place::default(), worth);
    }

    /// Books time of a known thread that has no stack.
    pub(super) fn add_gap(
        &mut self,
        gap: Gap,
        thread: ThreadId,
        name: Option<ThreadName>,
        cpu: Duration,
    ) {
        let thread = self.settings.separate_threads.then_some(thread);
        self.book(Chain::empty(gap), Place { thread_name: name, thread, ..Place::default() }, cpu);
    }

    pub(super) fn cpu_since_census(&self) -> Duration {
        process_cpu().saturating_sub(self.clock_at_census)
    }

    pub(super) fn unexplained_since_census(&self) -> Duration {
        self.cpu_since_census().saturating_sub(self.sampled_since_census + self.strays_since_census)
    }

    /// Ends the stretch in which the known threads used `explained`.
    pub(super) fn close_census(&mut self, explained: Duration, strays_sampled: bool) -> Strays {
        self.close_census_at(process_cpu(), explained, strays_sampled)
    }

    fn close_census_at(
        &mut self,
        clock: Duration,
        explained: Duration,
        strays_sampled: bool,
    ) -> Strays {
        let process_cpu = clock.saturating_sub(mem::replace(&mut self.clock_at_census, clock));
        let explained = explained + self.explained_ahead;
        let cpu = process_cpu.saturating_sub(explained);
        self.explained_ahead = explained.saturating_sub(process_cpu).min(self.settings.period);
        if strays_sampled {
            self.stray_cpu += cpu;
        }
        self.sampled_since_census = Duration::ZERO;
        Strays { process_cpu, cpu, sampled: mem::take(&mut self.strays_since_census) }
    }

    /// Hands over everything up to this reading of the process's clock.
    pub(super) fn settle(&mut self, clock: Duration, loaded: &ImageSet) -> Tally {
        let strays = mem::take(&mut self.strays);
        let sampled = strays.total();
        let worth = mem::take(&mut self.stray_cpu).min(sampled * MOST_STRAY_SCALE);
        for ((chain, place), share) in strays.into_entries() {
            self.book(chain, place, worth.mul_f64(share.div_duration_f64(sampled)));
        }
        let remainder = clock.saturating_sub(self.cpu_at_start + self.totals.cpu);
        self.book(Chain::empty(Gap::Unsampled), Place::default(), remainder);
        self.tally.loaded = loaded.clone();
        self.tally.take()
    }

    pub(super) fn is_full(&self) -> bool {
        self.tally.is_full() || self.strays.is_full()
    }

    fn book(&mut self, chain: Chain, place: Place, cpu: Duration) {
        self.totals.cpu += cpu;
        if chain.gap == Some(Gap::Unsampled) {
            self.totals.unsampled += cpu;
        }
        self.tally.add(chain, place, cpu);
    }

    fn count(&mut self, chain: &Chain) {
        self.totals.samples += 1;
        self.totals.truncated += u64::from(chain.gap == Some(Gap::Truncated));
        self.totals.failed += u64::from(chain.gap == Some(Gap::UnwindFailed));
    }

    /// No sample comes sooner than the kernel's tick, which is 10 ms at the longest.
    fn stray_worth(&self) -> Duration {
        self.settings.period.max(Duration::from_millis(10))
    }

    fn place_of(&self, header: &Header) -> Place {
        Place {
            thread_name: Some(header.name),
            thread: self.settings.separate_threads.then_some(header.thread),
            cpu: self.settings.separate_cpus.then_some(header.cpu),
            // SAFETY: each record is booked once.
            labels: unsafe { SampleLabels::of_stamp(header.labels) },
            activity: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ring::{Ending, Generation, Origin};

    const MS: Duration = Duration::from_millis(1);

    fn ledger() -> Ledger {
        let settings = Settings {
            period: 10 * MS,
            max_stack: 8,
            separate_threads: false,
            separate_cpus: false,
        };
        Ledger { clock_at_census: Duration::ZERO, ..Ledger::new(settings, Duration::ZERO) }
    }

    fn sample(name: &str) -> (Header, Chain) {
        let header = Header {
            thread: ThreadId(1),
            name: ThreadName::from_bytes(name.as_bytes()),
            cpu: 0,
            periods: 1,
            generation: Generation(0),
            origin: Origin::ThreadTimer,
            ending: Ending::Root,
            labels: Default::default(),
        };
        (header, Chain { gap: None, ..Chain::empty(Gap::Lost) })
    }

    /// Settles a stretch that ends at `clock`, and lists milliseconds by thread name, or `?`.
    fn settle(ledger: &mut Ledger, clock: u32, known: u32, strays: &[&str]) -> String {
        let (header, chain) = sample("known");
        ledger.add_sample(&header, chain, known * MS);
        for (header, chain) in strays.iter().map(|name| sample(name)) {
            ledger.add_stray(&header, chain);
        }
        ledger.close_census_at(clock * MS, known * MS, !strays.is_empty());
        let tally = ledger.settle(clock * MS, &ImageSet::default());
        let name = |place: &Place| place.thread_name.map_or("?".into(), |name| name.to_string());
        let mut rows: Vec<_> = tally
            .entries()
            .map(|(_, place, cpu)| format!("{}={}", name(place), cpu.as_millis()))
            .collect();
        rows.sort();
        rows.join(" ")
    }

    #[test]
    fn strays_share_the_remainder_once() {
        let mut ledger = ledger();
        assert_eq!(settle(&mut ledger, 180, 100, &["a", "a", "a", "b"]), "a=60 b=20 known=100");
        assert_eq!(settle(&mut ledger, 280, 100, &["a"]), "known=100");
    }

    #[test]
    fn what_few_samples_cannot_support_is_unsampled() {
        assert_eq!(settle(&mut ledger(), 1000, 0, &["a"]), "?=960 a=40");
        assert_eq!(settle(&mut ledger(), 1000, 300, &[]), "?=700 known=300");
    }

    #[test]
    fn samples_ahead_of_the_clock_come_off_the_next_remainder() {
        let mut ledger = ledger();
        assert_eq!(settle(&mut ledger, 95, 100, &[]), "known=100");
        assert_eq!(settle(&mut ledger, 220, 100, &[]), "?=20 known=100");
    }
}
