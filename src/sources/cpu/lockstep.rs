//! Tells which threads the kernel's tick misjudges, among those that are sampled by timers.
//!
//! Work that a timer starts keeps in step with the tick, which then misses it every time, or finds it
//! at the same place every time. Nothing that spares sleeping threads can sample between two ticks. So
//! this looks for the two signs of it, in threads that sleep often:
//!
//! - The ticks that found the thread are far more, or far fewer, than its exact clock makes likely.
//! - Its samples fall on the same few of every two, three or five ticks.
//!
//! Only *sparse* samples are ever doubted. One that follows closely on the last is from a stretch of
//! work that spans ticks.

use foldhash::HashMap;

use super::states::{Mode, Ticket};
use crate::os::clock::CpuClock;

/// Chance gives a G statistic above this about once in a million times.
const SIGNIFICANT: f64 = 24.0;
/// The same, for one with up to four degrees of freedom.
const SIGNIFICANT_RHYTHM: f64 = 36.0;
/// The G of a sample when all fall on 2.7 of five ticks.
const MARKED_RHYTHM: f64 = 1.2;
const RHYTHMS: [usize; 3] = [2, 3, 5];
/// Evidence is halved when it amounts to this many ticks, so that a thread may change its ways.
const MEMORY: f64 = 400.0;
/// A thread that runs for more ticks than this between sleeps is found at many places in its work.
const LONGEST_BURST: u64 = 5;

pub(super) struct Lockstep {
    tick: u64,
    threads: HashMap<Ticket, Evidence>,
}

#[derive(Default)]
struct Evidence {
    sampled_at: u64,
    /// The sparse samples, by the number of their tick modulo 30.
    places: [f32; 30],
    /// The ticks that found the thread, and those that its exact clock made likely.
    found: f64,
    expected: f64,
    /// The last readings of its count of ticks and of its exact clock.
    clocks: Option<[u64; 2]>,
    /// The last count of its sleeps, and its exact clock then.
    sleeps: [u64; 2],
    sleeps_often: bool,
}

impl Lockstep {
    pub(super) fn new(tick: u64) -> Self {
        Self { tick, threads: HashMap::default() }
    }

    /// Notes a sample that is worth `nanos`, at a time on the monotonic clock. Says if it is sparse.
    pub(super) fn note(&mut self, ticket: Ticket, at: u64, nanos: u64) -> bool {
        self.threads.entry(ticket).or_default().note(at, nanos, self.tick)
    }

    /// The share of their worth that the thread's sparse samples can vouch for.
    pub(super) fn trust(&mut self, ticket: Ticket) -> f64 {
        let (tick, evidence) = (self.tick, self.threads.entry(ticket).or_default());
        // Of a thread that has ended, nothing more can be learned.
        let thread = ticket.state().map(|state| state.thread());
        let now = thread.map_or(0, |thread| CpuClock::of_thread(thread).nanos());
        if let Some(thread) = thread.filter(|_| now > 0) {
            evidence.advance([CpuClock::ticks_of(thread).nanos(), now], tick);
        }
        let trust = evidence.trust();
        // On a crowded machine a thread that never sleeps shows the same signs, but only because the
        // scheduler works by the tick. Where it is in its work has nothing to do with that.
        if trust < 1.0
            && now > evidence.sleeps[1]
            && let Some(sleeps) = thread.and_then(|thread| thread.sleeps())
        {
            let [before, then] = std::mem::replace(&mut evidence.sleeps, [sleeps, now]);
            evidence.sleeps_often =
                sleeps.saturating_sub(before) * LONGEST_BURST * tick > now - then;
        }
        if evidence.sleeps_often { trust } else { 1.0 }
    }

    /// Forgets the threads that have ended or have got a task clock.
    pub(super) fn prune(&mut self) {
        self.threads.retain(|ticket, _| ticket.state().is_some_and(|it| it.mode() == Mode::Timer));
    }
}

impl Evidence {
    fn note(&mut self, at: u64, nanos: u64, tick: u64) -> bool {
        let gap = at.abs_diff(self.sampled_at);
        self.sampled_at = self.sampled_at.max(at);
        let is_sparse = gap > 2 * nanos;
        if is_sparse {
            // Ticks come at whole multiples of their length, and their signals a little later.
            self.places[((at + tick / 4) / tick % 30) as usize] += 1.0;
        }
        is_sparse
    }

    fn advance(&mut self, clocks: [u64; 2], tick: u64) {
        let ticks = |nanos: u64| nanos as f64 / tick as f64;
        // A young thread is judged from its start, so that even its first samples are.
        let is_young = ticks(clocks[1]) < MEMORY / 4.0;
        let before = self.clocks.replace(clocks).unwrap_or(if is_young { [0; 2] } else { clocks });
        if self.found.max(self.expected) > MEMORY {
            let kept = MEMORY / 2.0 / self.found.max(self.expected);
            (self.found, self.expected) = (self.found * kept, self.expected * kept);
            self.places.iter_mut().for_each(|count| *count *= kept as f32);
        }
        self.found += ticks(clocks[0].saturating_sub(before[0]));
        self.expected += ticks(clocks[1].saturating_sub(before[1]));
    }

    fn trust(&self) -> f64 {
        let samples = f64::from(self.places.iter().sum::<f32>());
        let has_rhythm = RHYTHMS.iter().any(|&length| {
            let count =
                |place| f64::from(self.places.iter().skip(place).step_by(length).sum::<f32>());
            let g: f64 = (0..length).map(|place| g(count(place), samples / length as f64)).sum();
            g > SIGNIFICANT_RHYTHM.max(MARKED_RHYTHM * samples)
        });
        if has_rhythm { 0.0 } else { trust_in_ticks(self.found, self.expected) }
    }
}

/// The share of their worth that samples can vouch for, if ticks `found` the work where chance would
/// have `expected` so many. With too few, the samples stand for no more than those ticks.
pub(super) fn trust_in_ticks(found: f64, expected: f64) -> f64 {
    match found / expected {
        _ if g(found, expected) < SIGNIFICANT => 1.0,
        ratio if ratio > 1.5 => 0.0,
        ratio if ratio < 0.5 => ratio,
        _ => 1.0,
    }
}

/// The G statistic of a count: twice the log of its likelihood ratio.
fn g(count: f64, expected: f64) -> f64 {
    let surprise = if count > 0.0 { count * (count / expected).ln() } else { 0.0 };
    2.0 * (surprise - count + expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Plays a 250 Hz kernel and a 100 Hz timer, for 20 s of bursts that `start` at these microseconds.
    /// Returns the mean trust over the seconds.
    fn trust(length: u64, mut start: impl FnMut(u64) -> u64) -> f64 {
        let (mut evidence, [mut found, mut exact, mut booked]) = (Evidence::default(), [0; 3]);
        let (mut second, mut sum) = (0, 0.0);
        for began in (0..).map(|index| start(index) * 1000).take_while(|&at| at < 20_000 * MS) {
            for tick in (began.next_multiple_of(4 * MS)..began + length).step_by(4 * MS as usize) {
                found += 4 * MS;
                let worth = (exact + tick - began - booked) / (10 * MS) * (10 * MS);
                booked += worth;
                (worth > 0).then(|| evidence.note(tick + 20_000, worth, 4 * MS));
            }
            exact += length;
            if began / (1000 * MS) > second {
                evidence.advance([found, exact], 4 * MS);
                (second, sum) = (second + 1, sum + evidence.trust());
            }
        }
        sum / second as f64
    }

    #[test]
    fn work_that_a_timer_starts_is_not_trusted_at_any_phase() {
        for (length, every) in [(1, 4), (1, 5), (1, 10), (2, 10), (1, 20), (4, 20), (8, 100)] {
            for phase in (50..4000).step_by(300) {
                let trust = trust(length * MS, |index| index * every * 1000 + phase);
                assert!(trust < 0.25, "{length} ms in {every} at {phase} µs: {trust}");
            }
        }
    }

    #[test]
    fn work_that_comes_at_random_is_trusted() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [200, 1000, 3000, 9000].repeat(20) {
            let mut at = 0;
            let next = |_| (at += length + random.u64(..20 * length), at).1;
            assert_eq!(trust(length * 1000, next), 1.0, "{length} µs");
        }
    }
}
