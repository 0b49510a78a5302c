//! The CPU source as the sampling thread drives it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::census::{self, Census};
use super::clock::Clock;
use super::handler::{CHANNEL, LOST_TIME, Worth};
use super::ledger::{ENOUGH_FIRST_SAMPLES, Ledger};
use super::long_polls::LongPolls;
use super::pace::Pace;
use super::signals::SampleSignal;
use super::states::{self, CLOCK, ENDED, FIRST_TICKS};
use super::task_clocks::{TaskClockUse, TaskClocks};
use super::thread_start;
use crate::capture::{Channel, LoadedCode, Publisher, Record};
use crate::diagnostics::Notices;
use crate::os::clock::process_cpu;
use crate::os::fork::ChildHook;
use crate::os::task_clock::SHORTEST_PERIOD;
use crate::os::{probe, process};
use crate::profile::Marker;
use crate::sources::source::{Batch, Counters, Reach, Source};
use crate::tally::{Counts, Distinctions, Site, Stack};

/// A window warns of the time that the tick misjudged, if that is this share of it and this many periods.
const MATERIAL: (f64, u32) = (0.05, 5);

pub(crate) struct CpuSettings {
    /// CPU time from one sample of a thread to the next.
    pub period: Duration,
    pub separate: Distinctions,
    /// Whether a new thread gives itself a timer.
    pub times_from_start: bool,
    pub task_clocks: TaskClockUse,
    /// What the process had used when `start()` was called.
    pub cpu_at_start: Duration,
}

pub(crate) struct CpuSource {
    signal: SampleSignal,
    notices: Arc<Notices>,
    /// `None` once the host has left no signal for us.
    clock: Option<Clock>,
    period: Duration,
    publisher: Publisher<'static, Clock>,
    census: Census,
    ledger: Ledger,
    long_polls: LongPolls,
    pace: Pace,
    /// What had been accounted for at the last settling.
    settled: Duration,
    /// The process's clock just before the last drain for a settling, which may then take a while.
    settling_to: Duration,
}

impl CpuSource {
    /// Samples the calling thread from now on, and those that start. The census finds the others.
    pub(crate) fn new(settings: CpuSettings, signal: SampleSignal, notices: Arc<Notices>) -> Self {
        extern "C" fn leave_the_parents_agent() {
            thread_start::enable(false);
            // SAFETY: a new child has one thread, which is in `fork` and not in our handler.
            unsafe { (CLOCK.forget(), CHANNEL.forget()) };
        }
        static HOOK: ChildHook = ChildHook::new(leave_the_parents_agent);
        HOOK.register();

        // Both are worked out at their first call, which must not be the handler's.
        process::main_stack_top();
        if !probe::works() {
            notices.warn(
                "this kernel cannot say which memory is readable, so samples have no callers",
            );
        }
        let clock = Clock::new(signal.get(), settings.period);
        let census = Census::new(TaskClocks::new(settings.task_clocks), notices.clone());
        let mut pace = Pace::new(Instant::now());
        let mut publisher = Publisher::new(&CLOCK);
        LOST_TIME.store(0, Relaxed);
        publisher.publish(Some(clock));
        thread_start::enable(settings.times_from_start);
        if !settings.times_from_start {
            notices.note(
                "threads are timed only once they are found, so the shortest show as [unsampled]",
            );
            pace.hurry(Instant::now());
        } else if process::is_in_a_library() {
            notices.note("threads that this library did not start are timed only once they are found, so the shortest show as [unsampled]");
            pace.hurry(Instant::now());
        }
        // If this fails, so will the census, which tells the user why.
        let _ = census::adopt_this_thread(&clock);
        let ledger = Ledger::new(settings.separate, settings.cpu_at_start, clock.tick);
        let (clock, period) = (Some(clock), settings.period);
        Self {
            signal,
            notices,
            clock,
            period,
            publisher,
            census,
            ledger,
            long_polls: LongPolls::default(),
            pace,
            settled: Duration::ZERO,
            settling_to: Duration::ZERO,
        }
    }

    fn share_out(&mut self) {
        let ended = ENDED.each_ref().map(|nanos| Duration::from_nanos(nanos.swap(0, Relaxed)));
        self.ledger.share_out(FIRST_TICKS.swap(0, Relaxed), ended, process_cpu);
    }

    /// Whether task clocks take samples, once that is known.
    fn uses_task_clocks(&self) -> Option<bool> {
        let clocks = &self.census.task_clocks;
        (clocks.count() > 0 || clocks.obstacle().is_some()).then(|| clocks.count() > 0)
    }

    /// Tells the user if the clock in use cannot keep up with the frequency.
    fn check_rate(&self, clock: &Clock) {
        let (limit, shortest) = match self.uses_task_clocks() {
            Some(true) => ("task clocks fire at most", SHORTEST_PERIOD.as_nanos() as u64),
            Some(false) => ("CPU timers fire on the kernel's tick,", clock.tick),
            None => return,
        };
        if shortest > clock.period {
            self.notices.note(format!(
                "{limit} {:.0} times a second, so totals are right but come from fewer stacks than asked for",
                1e9 / shortest as f64
            ));
        }
    }

    /// Books all the time up to now. Returns a warning if the tick has misjudged much of it.
    fn settle(&mut self) -> Option<String> {
        if let Some(clock) = &self.clock {
            let missed = self.census.settle(clock, &mut self.ledger, self.settling_to);
            self.pace.note_missed(missed, Instant::now());
        }
        let (remainder, clocks) = (self.ledger.close(self.settling_to), &self.census.task_clocks);
        let mut misjudged = mem::take(&mut self.ledger.misjudged);
        // None of them is far enough behind its clock to be judged by itself.
        if states::count() > clocks.count() + census::FEW {
            misjudged += remainder;
        }
        let whole = self.ledger.accounted - mem::replace(&mut self.settled, self.ledger.accounted);
        if misjudged < whole.mul_f64(MATERIAL.0).max(self.period * MATERIAL.1) {
            return None;
        }
        let why = clocks.obstacle().unwrap_or("the threads end before they can be given one");
        let warning = format!(
            "some work keeps in step with the kernel's tick, so timers cannot sample it fairly and it shows as [unsampled]. Task clocks could, but {why}"
        );
        self.notices.note(&warning);
        Some(format!("warning: {warning}"))
    }

    /// Makes every timer anew if the host has taken our signal, or has reset it.
    fn follow_signal(&mut self) {
        if self.clock.is_none() || self.signal.is_intact() {
            return;
        }
        self.publisher.withdraw();
        self.census.task_clocks.reset();
        self.clock = self.signal.renew(&self.notices).map(|signal| Clock::new(signal, self.period));
        for (ticket, state) in states::all() {
            // The id of a thread that has ended may be another's by now.
            let clock = self.clock.as_ref().filter(|_| !state.timer().has_stopped());
            if clock.is_none_or(|clock| state.restart(ticket, clock).is_err()) {
                ticket.release();
            }
        }
        self.publisher.publish(self.clock);
    }
}

impl Source for CpuSource {
    /// Room for two seconds of samples from every CPU, since the ring wakes the thread when half full.
    fn channel(&self) -> Option<(&'static Channel, usize)> {
        /// No kernel ticks faster.
        const FASTEST: Duration = Duration::from_millis(1);
        let each = self.period.max(FASTEST).as_secs_f64().recip() as usize;
        Some((&CHANNEL, (2 * each * process::cpus()).max(128)))
    }

    fn count(&mut self, mut site: Site, record: &Record) {
        // Naming the agent's own frames would be work that brings more of them.
        if site.is_agents() {
            site.stack = Stack::profiler();
        }
        if !record.is_inherited {
            let worth = Worth::from_payload(record.payload);
            if let Some(poll) = record.poll {
                self.long_polls.add(record.thread, poll, &site, &worth);
            }
            self.ledger.add_sample(site, worth);
        }
        // Only if the profile thread is far behind, or threads come and go by the thousand.
        if self.ledger.is_full() {
            self.ledger.book_held();
            self.share_out();
        }
    }

    fn maintain(&mut self, _: &LoadedCode) -> Duration {
        self.follow_signal();
        let Some(clock) = &self.clock else { return Duration::MAX };
        self.pace.note_missed(self.census.maintain(clock, &mut self.ledger), Instant::now());
        let soonest = self.census.task_clocks.maintain(clock);
        self.check_rate(clock);
        self.pace.next(Instant::now()).min(soonest)
    }

    fn prepare(&mut self, reach: Reach) {
        if reach == Reach::Settled {
            self.settling_to = process_cpu();
        }
    }

    fn is_half_full(&self) -> bool {
        self.ledger.tally.is_half_full()
    }

    fn take(&mut self, reach: Reach, _: &Batch) -> Counts {
        let lost = Duration::from_nanos(LOST_TIME.swap(0, Relaxed));
        self.ledger.add(Site::missing(Marker::Lost), lost);
        self.ledger.book_held();
        if reach == Reach::Settled || self.ledger.first_samples() >= ENOUGH_FIRST_SAMPLES {
            self.share_out();
        }
        let is_settling = reach == Reach::Settled;
        let clock = self.uses_task_clocks().or(is_settling.then_some(false));
        let clock =
            clock.map(|is_task| format!("clock: {}", if is_task { "task" } else { "timer" }));
        let comments =
            clock.into_iter().chain(is_settling.then(|| self.settle()).flatten()).collect();
        let unsettled = match reach {
            // The process's clock costs time for each thread, which an idle process with hundreds is spared.
            Reach::Partial => {
                let is_idle = self.ledger.tally.is_empty() && states::count() > census::FEW;
                self.ledger.unsettled((!is_idle).then_some(5 * self.period))
            }
            Reach::Settled => Default::default(),
        };
        self.long_polls.record(&mut self.ledger.tally);
        Counts {
            flows: mem::take(&mut self.ledger.tally),
            unsettled,
            comments,
            ..Counts::default()
        }
    }

    fn report(&self, counters: &mut Counters) {
        (counters.accounted, counters.unsampled) = (self.ledger.accounted, self.ledger.unsampled);
        counters.uses_task_clocks = self.uses_task_clocks();
        counters.threads = states::count();
    }
}

impl Drop for CpuSource {
    fn drop(&mut self) {
        thread_start::enable(false);
        self.publisher.withdraw();
        self.census.task_clocks.reset();
        states::all().for_each(|(ticket, _)| ticket.release());
    }
}
