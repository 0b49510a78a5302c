//! Makes the samples add up to the process's CPU clock.
//!
//! - A sample is worth the periods of its clock, unless [`Lockstep`] doubts it.
//! - A thread's samples in the kernel share the debt that they paid, by the time that each stands for.
//! - Threads that have ended with only their first sample share out what the clocks say all such threads
//!   used. Half of them had no sample, and on a crowded machine most: they run just after a tick.
//! - A thread's samples end a little behind its clock. When threads start by the hundred that adds up,
//!   and their first samples share it.
//! - What is left of the process's clock is unsampled. When samples are ahead of the clock, as the
//!   random phase of a timer allows, nothing is taken back: later remainders are that much smaller.

use std::mem;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::handler::{Cause, Worth};
use super::lockstep::{Lockstep, trust_in_ticks};
use super::states::Ticket;
use crate::os::clock::process_cpu;
use crate::os::pace;
use crate::os::task::{ThreadId, ThreadName};
use crate::profile::Marker;
use crate::tally::{Distinctions, Site, Stack, Tally};

/// A few samples cannot speak for any number of threads. So each is worth at most as many ticks as there
/// are samples, or this many.
const TICKS_FOR_A_LONE_SAMPLE: u32 = 4;

/// With fewer, their share of other threads' time would be mostly chance.
pub(super) const ENOUGH_FIRST_SAMPLES: usize = 64;
/// The most samples that are kept for each purpose.
const MOST_KEPT: usize = 4096;
/// The most ticks by which a thread's samples are taken to be behind its clock.
const USUAL_LAG: u32 = 2;

pub(super) struct Ledger {
    separate: Distinctions,
    cpu_at_start: Duration,
    tick: Duration,
    /// All the CPU time that has been booked since the start, and the unsampled part of it.
    pub accounted: Duration,
    pub unsampled: Duration,
    /// The part of that which is the tick's fault.
    pub misjudged: Duration,
    pub tally: Tally,
    pub lockstep: Lockstep,
    /// At a tick each, until their worth is known.
    first_samples: Vec<(Ticket, Site, Duration)>,
    /// Below zero if threads have ended with less than the tick that their first samples were booked at.
    overdrawn: i64,
    /// The threads that have had a later sample meanwhile.
    lasting: HashSet<Ticket>,
    /// The first samples of lasting threads, which have been booked since the last closing.
    newcomers: Vec<Site>,
    /// Samples whose worth depends on their thread's others.
    held: Vec<(Site, Worth)>,
}

impl Ledger {
    pub(super) fn new(separate: Distinctions, cpu_at_start: Duration, tick: u64) -> Self {
        let (accounted, unsampled, misjudged, tally) = Default::default();
        let (first_samples, overdrawn, lasting, newcomers, held) = Default::default();
        let (lockstep, tick) = (Lockstep::new(tick), Duration::from_nanos(tick));
        Self {
            separate,
            cpu_at_start,
            tick,
            accounted,
            unsampled,
            misjudged,
            tally,
            lockstep,
            first_samples,
            overdrawn,
            lasting,
            newcomers,
            held,
        }
    }

    pub(super) fn add(&mut self, mut site: Site, cpu: Duration) {
        self.accounted += cpu;
        match site.stack.marker() {
            // The agent's own time has no stack anyway, so nothing is missing.
            Some(Marker::Unsampled) if site.is_agents() => site.stack = Stack::profiler(),
            Some(Marker::Unsampled) => self.unsampled += cpu,
            _ => {}
        }
        self.tally.add(site, cpu);
    }

    pub(super) fn add_sample(&mut self, site: Site, worth: Worth) {
        let Worth { nanos, cause, ticket } = worth;
        if cause == Cause::FirstTick {
            return self.first_samples.push((ticket, site, Duration::from_nanos(nanos)));
        }
        self.lasting.insert(ticket);
        if cause == Cause::FirstPeriod {
            self.note_newcomer(&site);
        }
        match cause {
            Cause::Kernel { .. } => self.held.push((site, worth)),
            Cause::Timer { at } if !site.is_agents() && self.lockstep.note(ticket, at, nanos) => {
                self.held.push((site, worth))
            }
            _ => self.add(site, Duration::from_nanos(nanos)),
        }
    }

    fn note_newcomer(&mut self, site: &Site) {
        self.newcomers.extend((self.newcomers.len() < MOST_KEPT).then(|| site.clone()));
    }

    /// How many threads' first samples are waiting for [`share_out`](Self::share_out).
    pub(super) fn first_samples(&self) -> usize {
        self.first_samples.len()
    }

    /// Whether it cannot wait any longer for that, and for [`book_held`](Self::book_held).
    pub(super) fn is_full(&self) -> bool {
        self.first_samples.len().max(self.lasting.len()).max(self.held.len()) >= MOST_KEPT
    }

    /// Books the samples that were waiting for their thread's others.
    pub(super) fn book_held(&mut self) {
        let (held, mut kernel) = (mem::take(&mut self.held), HashMap::<_, [u64; 2]>::default());
        for (_, worth) in &held {
            if let Cause::Kernel { stands_for } = worth.cause {
                let [paid, whole] = kernel.entry(worth.ticket).or_default();
                (*paid, *whole) = (*paid + worth.nanos, *whole + stands_for);
            }
        }
        let mut trusts = HashMap::default();
        for (site, Worth { nanos, cause, ticket }) in held {
            pace::step();
            if let Cause::Kernel { stands_for } = cause {
                let [paid, whole] = kernel[&ticket];
                self.add(
                    site,
                    Duration::from_nanos(paid).mul_f64(stands_for as f64 / whole.max(1) as f64),
                );
            } else {
                let trust = *trusts.entry(ticket).or_insert_with(|| self.lockstep.trust(ticket));
                self.add_trusted(site, Duration::from_nanos(nanos), trust);
            }
        }
    }

    /// Books the share `trust` of a sample at its site, and the rest as its thread's unsampled time.
    fn add_trusted(&mut self, site: Site, cpu: Duration, trust: f64) {
        let (doubted, Site { thread_name, thread, .. }) =
            (cpu.mul_f64(1.0 - trust).min(cpu), &site);
        let (thread_name, thread) = (*thread_name, *thread);
        self.misjudged += doubted;
        self.add(Site { thread_name, thread, ..Site::missing(Marker::Unsampled) }, doubted);
        self.add(site, cpu - doubted);
    }

    pub(super) fn add_unsampled(&mut self, id: ThreadId, name: Option<ThreadName>, cpu: Duration) {
        let thread = self.separate.threads.then_some(id);
        self.add(Site { thread_name: name, thread, ..Site::missing(Marker::Unsampled) }, cpu);
    }

    /// About how much of the process's time has not been booked. It costs time for each thread.
    pub(super) fn unexplained(&self) -> Duration {
        self.unexplained_of(process_cpu())
    }

    /// About how much of this reading of the process's clock has not been booked.
    pub(super) fn unexplained_of(&self, clock: Duration) -> Duration {
        let held = self.held.iter().map(|(_, worth)| Duration::from_nanos(worth.nanos));
        let pending = self.first_samples.iter().map(|&(.., tick)| tick).chain(held).sum();
        clock.saturating_sub(self.cpu_at_start + self.accounted + pending)
    }

    /// About what closing would book. The remainder counts only in whole steps, if any is given, so that the estimate of an
    /// idle process stays the same.
    pub(super) fn unsettled(&self, step: Option<Duration>) -> Tally {
        let mut tally = Tally::default();
        self.first_samples.iter().for_each(|(_, site, tick)| tally.add(site.clone(), *tick));
        if let Some(step) = step {
            let steps = self.unexplained().div_duration_f64(step) as u32;
            tally.add(Site::missing(Marker::Unsampled), step * steps);
        }
        tally
    }

    /// Books the first samples, whose threads used `first_ticks` nanoseconds in their first tick.
    /// `ended` is as in [`ENDED`](super::states::ENDED), and `clock` reads the process's, which costs time for each thread.
    pub(super) fn share_out(
        &mut self,
        mut first_ticks: i64,
        ended: [Duration; 2],
        clock: impl FnOnce() -> Duration,
    ) {
        let (lasting, mut short) = (mem::take(&mut self.lasting), Vec::new());
        for (ticket, site, tick) in mem::take(&mut self.first_samples) {
            if lasting.contains(&ticket) || ticket.state().is_some() {
                first_ticks -= tick.as_nanos() as i64;
                self.note_newcomer(&site);
                self.add(site, tick);
            } else {
                short.push(site);
            }
        }
        first_ticks += self.overdrawn;
        self.overdrawn = first_ticks.min(0);
        let (mut first_ticks, count) =
            (Duration::from_nanos(first_ticks.max(0) as u64), short.len() as u32);
        // Where threads work in bursts, later samples have covered some of the first tick too.
        if !first_ticks.is_zero() {
            first_ticks =
                first_ticks.min(clock().saturating_sub(self.cpu_at_start + self.accounted));
        }
        let each = (first_ticks / count.max(1)).min(self.tick * count.max(TICKS_FOR_A_LONE_SAMPLE));
        self.misjudged += first_ticks - each * count;
        // Ticks find threads too often only if a timer starts them.
        let [found, expected] = ended.map(|time| time.div_duration_f64(self.tick));
        let trust = trust_in_ticks(found, expected.min(found));
        short.into_iter().for_each(|site| self.add_trusted(site, each, trust));
    }

    /// Books what is left of this reading of the process's clock. Returns what stays unsampled of that.
    pub(super) fn close(&mut self, clock: Duration) -> Duration {
        let mut remainder = clock.saturating_sub(self.cpu_at_start + self.accounted);
        let newcomers = mem::take(&mut self.newcomers);
        if newcomers.len() >= ENOUGH_FIRST_SAMPLES {
            let each = (remainder / newcomers.len() as u32).min(self.tick * USUAL_LAG);
            remainder -= each * newcomers.len() as u32;
            for site in newcomers {
                pace::step();
                self.add(site, each);
            }
        }
        self.add(Site::missing(Marker::Unsampled), remainder);
        self.lockstep.prune();
        self.overdrawn = 0;
        remainder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn ledger() -> Ledger {
        Ledger::new(Distinctions::default(), Duration::ZERO, 10_000_000)
    }

    /// Closes a time that ends at `clock`, in which a long thread's samples were worth `long`, and
    /// short threads used `short` and had these first samples. Lists milliseconds by thread, or `?`.
    fn close(ledger: &mut Ledger, [clock, long, short]: [u32; 3], firsts: &[&str]) -> String {
        let site = |name: &str| Site {
            thread_name: Some(ThreadName::from_bytes(name.as_bytes())),
            ..Site::default()
        };
        let worth = |millis: u32, is_first_tick: bool, ticket| Worth {
            nanos: (millis * MS).as_nanos() as u64,
            cause: if is_first_tick { Cause::FirstTick } else { Cause::TaskClock },
            ticket: Ticket(ticket),
        };
        ledger.add_sample(site("long"), worth(long, false, 1));
        for (&name, ticket) in firsts.iter().zip(2..) {
            ledger.add_sample(site(name), worth(10, true, if name == "long" { 1 } else { ticket }));
        }
        ledger.share_out(
            (short * MS).as_nanos() as i64,
            [firsts.len() as u32 * 10 * MS, short * MS],
            || clock * MS,
        );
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
    fn short_threads_that_every_tick_finds_are_unsampled() {
        let mut ledger = ledger();
        close(&mut ledger, [100, 0, 100], &["a"; 100]);
        assert_eq!([ledger.unsampled, ledger.misjudged], [100 * MS; 2]);
    }

    #[test]
    fn the_agents_own_threads_are_never_unsampled() {
        let mut ledger = ledger();
        crate::os::thread::spawn(c"pilotlight-test", || {}).unwrap();
        for (name, millis) in [("pilotlight-test", 70), ("worker", 5)] {
            let name = ThreadName::from_bytes(name.as_bytes());
            ledger.add_unsampled(ThreadId(1), Some(name), millis * MS);
        }
        let own = ledger.tally.iter().find(|(site, _)| site.stack.is_profiler());
        assert_eq!((own.unwrap().1.time(), ledger.unsampled), (70 * MS, 5 * MS));
    }

    #[test]
    fn samples_ahead_of_the_clock_come_off_the_next_remainder() {
        let mut ledger = ledger();
        assert_eq!(close(&mut ledger, [95, 100, 0], &[]), "long=100");
        assert_eq!(close(&mut ledger, [220, 100, 0], &[]), "?=20 long=100");
    }
}
