//! Makes the samples add up to the process's CPU clock.
//!
//! - A sample is worth the periods of its timer.
//! - Threads that have ended with only their first sample share out what the clocks say all such threads
//!   used. Half of them had no sample, and on a crowded machine most: they run just after a tick.
//! - What is left of the process's clock is unsampled. When samples are ahead of the clock, as the
//!   random phase of a timer allows, nothing is taken back: later remainders are that much smaller.

use std::mem;
use std::time::Duration;

use foldhash::HashSet;

use super::handler::Worth;
use super::states::Ticket;
use crate::os::clock::process_cpu;
use crate::os::task::{ThreadId, ThreadName};
use crate::profile::Marker;
use crate::tally::{Distinctions, Site, Tally};

/// A few samples cannot speak for any number of threads. So each is worth at most as many ticks as there
/// are samples, or this many.
const TICKS_FOR_A_LONE_SAMPLE: u32 = 4;

pub(super) struct Ledger {
    separate: Distinctions,
    cpu_at_start: Duration,
    /// All the CPU time that has been booked since the start, and the unsampled part of it.
    pub accounted: Duration,
    pub unsampled: Duration,
    pub tally: Tally,
    /// At a tick each, until their worth is known.
    first_samples: Vec<(Ticket, Site, Duration)>,
    /// The threads that have had a later sample meanwhile.
    lasting: HashSet<Ticket>,
}

impl Ledger {
    pub(super) fn new(separate: Distinctions, cpu_at_start: Duration) -> Self {
        let (accounted, unsampled, tally, first_samples, lasting) = Default::default();
        Self { separate, cpu_at_start, accounted, unsampled, tally, first_samples, lasting }
    }

    pub(super) fn add(&mut self, site: Site, cpu: Duration) {
        self.accounted += cpu;
        if site.stack.marker() == Some(Marker::Unsampled) {
            self.unsampled += cpu;
        }
        self.tally.add(site, cpu);
    }

    pub(super) fn add_sample(&mut self, site: Site, Worth { nanos, is_first_tick, ticket }: Worth) {
        if is_first_tick {
            self.first_samples.push((ticket, site, Duration::from_nanos(nanos)));
        } else {
            self.lasting.insert(ticket);
            self.add(site, Duration::from_nanos(nanos));
        }
    }

    /// How many threads are waiting for [`share_out`](Self::share_out), with a first sample or a later one.
    pub(super) fn waiting(&self) -> [usize; 2] {
        [self.first_samples.len(), self.lasting.len()]
    }

    pub(super) fn add_unsampled(&mut self, id: ThreadId, name: Option<ThreadName>, cpu: Duration) {
        let thread = self.separate.threads.then_some(id);
        self.add(Site { thread_name: name, thread, ..Site::missing(Marker::Unsampled) }, cpu);
    }

    /// About how much of the process's time has not been booked. It costs time for each thread.
    pub(super) fn unexplained(&self) -> Duration {
        let pending = self.first_samples.iter().map(|&(.., tick)| tick).sum();
        process_cpu().saturating_sub(self.cpu_at_start + self.accounted + pending)
    }

    /// About what closing would book. The remainder counts in whole `steps`, so that the estimate of an
    /// idle process stays the same.
    pub(super) fn unsettled(&self, step: Duration) -> Tally {
        let mut tally = Tally::default();
        self.first_samples.iter().for_each(|(_, site, tick)| tally.add(site.clone(), *tick));
        let steps = self.unexplained().div_duration_f64(step) as u32;
        tally.add(Site::missing(Marker::Unsampled), step * steps);
        tally
    }

    /// Books the first samples, whose threads used `first_ticks` in their first tick.
    pub(super) fn share_out(&mut self, mut first_ticks: Duration) {
        let (lasting, mut short) = (mem::take(&mut self.lasting), Vec::new());
        for (ticket, site, tick) in mem::take(&mut self.first_samples) {
            if lasting.contains(&ticket) || ticket.state().is_some() {
                first_ticks = first_ticks.saturating_sub(tick);
                self.add(site, tick);
            } else {
                short.push((site, tick));
            }
        }
        let count = short.len() as u32;
        for (site, tick) in short {
            self.add(site, (first_ticks / count).min(tick * count.max(TICKS_FOR_A_LONE_SAMPLE)));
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
        let worth = |millis: u32, is_first_tick, ticket| Worth {
            nanos: (millis * MS).as_nanos() as u64,
            is_first_tick,
            ticket: Ticket(ticket),
        };
        ledger.add_sample(site("long"), worth(long, false, 1));
        for (&name, ticket) in firsts.iter().zip(2..) {
            ledger.add_sample(site(name), worth(10, true, if name == "long" { 1 } else { ticket }));
        }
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
        let rows = close(&mut ledger(), [190, 100, 90], &["a", "a", "a", "b", "long"]);
        assert_eq!(rows, "a=60 b=20 long=110");
    }

    #[test]
    fn what_few_samples_cannot_support_is_unsampled() {
        assert_eq!(close(&mut ledger(), [1000, 0, 1000], &["a"]), "?=960 a=40");
        assert_eq!(close(&mut ledger(), [1000, 0, 1000], &["a"; 8]), "?=360 a=640");
        assert_eq!(close(&mut ledger(), [1000, 300, 700], &[]), "?=700 long=300");
    }

    #[test]
    fn samples_ahead_of_the_clock_come_off_the_next_remainder() {
        let mut ledger = ledger();
        assert_eq!(close(&mut ledger, [95, 100, 0], &[]), "long=100");
        assert_eq!(close(&mut ledger, [220, 100, 0], &[]), "?=20 long=100");
    }
}
