//! The known threads: finding them, timing them, and holding their samples against their clocks.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::handler::Shared;
use super::ledger::Ledger;
use super::pace;
use super::thread_state::{Slot, Ticket};
use crate::diagnostics::Notices;
use crate::os::clock::CpuClock;
use crate::os::signal::Signal;
use crate::os::task::{self, ThreadId};
use crate::os::timer::CpuTimer;
use crate::stacks::Gap;

/// A census costs up to two microseconds a thread, so this spacing keeps it to 0.02% of a core.
const CENSUS_SPACING_PER_THREAD: Duration = Duration::from_millis(10);
/// Unexplained CPU time brings the next census this many times closer than elapsed time does.
const URGENCY: u32 = 50;
/// Two of the longest kernel ticks: how late a healthy timer can be.
const LATENESS: Duration = Duration::from_millis(20);

struct Thread {
    timer: Option<CpuTimer>,
    ticket: Ticket,
    clock_at_census: Duration,
    /// The reading of its clock up to which its time has been booked.
    booked_to: Duration,
    /// Booked as unsampled, though a late signal's overruns may yet claim it.
    written_off: Duration,
    sampled_since_census: Duration,
    /// The reading of its clock before which its lag is not looked into again.
    excused_to: Duration,
    /// It was found with the signal blocked, and no sample has come since.
    seemed_deaf: bool,
}

/// What a census found.
#[derive(Debug, Default)]
pub(super) struct Census {
    /// The CPU time of known threads since the census before.
    pub explained: Duration,
    /// The part of it that new threads had used before they were found.
    pub missed: Duration,
    /// How far `explained` may fall short, because threads ended and took their clocks along.
    pub uncertainty: Duration,
    /// A busy thread blocks the sampling signal.
    pub blocked: bool,
}

pub(super) struct Threads {
    signal: Signal,
    has_signal: bool,
    period: Duration,
    shared: Arc<Shared>,
    notices: Arc<Notices>,
    known: HashMap<ThreadId, Thread>,
    free_slots: Vec<Slot>,
    last_census: Instant,
    process_clock_read_at: Instant,
    random: std::hash::RandomState,
}

impl Threads {
    pub(super) fn new(
        signal: Signal,
        period: Duration,
        shared: Arc<Shared>,
        notices: Arc<Notices>,
    ) -> Self {
        let (known, free_slots, random) = Default::default();
        Self {
            signal,
            has_signal: true,
            period,
            shared,
            notices,
            known,
            free_slots,
            last_census: Instant::now(),
            process_clock_read_at: Instant::now(),
            random,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.known.len()
    }

    pub(super) fn knows(&self, thread: ThreadId) -> bool {
        self.known.contains_key(&thread)
    }

    /// Times the threads that were there before the agent. What they did then is not our affair.
    pub(super) fn adopt_existing(&mut self) {
        self.adopt_new(|_, _| {});
    }

    /// What a sample of `periods` is worth: all of them, less any that were written off.
    pub(super) fn credit(&mut self, thread: ThreadId, periods: u32) -> Duration {
        match self.known.get_mut(&thread) {
            Some(thread) => thread.credit(periods, self.period),
            None => self.period.saturating_mul(periods),
        }
    }

    pub(super) fn census_is_due(&mut self, unexplained: impl FnOnce() -> Duration) -> bool {
        let elapsed = self.last_census.elapsed();
        let mut spacing = CENSUS_SPACING_PER_THREAD * self.len() as u32;
        let mut expected = Duration::ZERO;
        // Crowds of threads that wake briefly use some CPU time that no timer has noticed yet.
        if !self.is_few() {
            (spacing, expected) = (spacing * 3, elapsed / 20);
        }
        let wait = spacing.saturating_sub(elapsed);
        wait.is_zero()
            || self.is_few_and_changed()
            || self.may_read_process_clock()
                && unexplained().saturating_sub(expected) * URGENCY >= wait
    }

    /// A full ring or the end of a window wakes the worker early, and must not multiply that cost.
    fn may_read_process_clock(&mut self) -> bool {
        let may = self.is_few()
            || self.process_clock_read_at.elapsed() >= pace::per_threads(self.len()) / 2;
        if may {
            self.process_clock_read_at = Instant::now();
        }
        may
    }

    fn is_few_and_changed(&self) -> bool {
        self.is_few() && task::count() != Some(self.len())
    }

    /// Whether a census takes under half a millisecond.
    pub(super) fn is_few(&self) -> bool {
        self.len() <= 256
    }

    /// Reads every known thread's clock, forgets those that have ended, and adopts new ones.
    ///
    /// When `settling`, all time that is overdue for a sample is booked. If `strays_sampled`, the
    /// process timer has spoken for what new threads have done so far.
    pub(super) fn census(
        &mut self,
        settling: bool,
        strays_sampled: bool,
        ledger: &mut Ledger,
    ) -> Census {
        self.last_census = Instant::now();
        let mut census = Census::default();
        let mut known = std::mem::take(&mut self.known);
        known.retain(|&id, thread| {
            let lives = self.review(id, thread, settling, &mut census, ledger);
            if !lives {
                census.explained += thread.sampled_since_census;
                census.uncertainty += self.period + LATENESS / 4;
                self.free_slots.push(thread.ticket.slot());
            }
            lives
        });
        self.known = known;
        if task::count() != Some(self.len()) {
            // A thread that could not have a timer before is older than this census.
            let mut unexplained = ledger.cpu_since_census().saturating_sub(census.explained);
            self.adopt_new(|id, cpu| {
                let cpu = cpu.min(unexplained);
                unexplained -= cpu;
                census.missed += cpu;
                if !strays_sampled {
                    census.explained += cpu;
                    ledger.add_gap(Gap::Unsampled, id, id.name(), cpu);
                }
            });
        }
        census
    }

    /// False if the thread has ended.
    fn review(
        &self,
        id: ThreadId,
        thread: &mut Thread,
        settling: bool,
        census: &mut Census,
        ledger: &mut Ledger,
    ) -> bool {
        let state = self.shared.threads.get(thread.ticket);
        if let Some(lost @ 1..) = state.map(|state| state.lost_periods.swap(0, Relaxed)) {
            ledger.add_gap(Gap::Lost, id, id.name(), thread.credit(lost, self.period));
        }
        // A clock that has gone back belongs to a new thread with the old one's id.
        let clock = CpuClock::of_thread(id).read().filter(|&clock| clock >= thread.clock_at_census);
        let Some(clock) = clock else { return false };

        let tolerance = self.period + LATENESS;
        let lag = clock.saturating_sub(thread.booked_to);
        if lag > tolerance && (settling || clock >= thread.excused_to) {
            if thread.timer.as_ref().is_some_and(|timer| !timer.is_running()) {
                return false;
            }
            // Once is not enough: it may have been preempted in our own handler.
            let was_deaf = thread.seemed_deaf && clock >= thread.excused_to;
            (thread.excused_to, thread.seemed_deaf) = (clock + tolerance, id.blocks(self.signal));
            let blocks = was_deaf && thread.seemed_deaf;
            // Otherwise it may be in a long system call, at whose end the signal will come.
            if blocks || settling {
                let name = id.name();
                thread.booked_to += lag;
                thread.written_off += lag;
                ledger.add_gap(Gap::Unsampled, id, name, lag);
                if blocks {
                    census.blocked = true;
                    let (name, signal) = (name.unwrap_or_default(), self.signal);
                    self.notices.warn_about(
                        "blocked signal",
                        format!(
                            "thread \"{name}\" blocks {signal}, so its time shows as [unsampled]"
                        ),
                    );
                }
            }
        }
        census.explained += clock - thread.clock_at_census;
        (thread.clock_at_census, thread.sampled_since_census) = (clock, Duration::ZERO);
        true
    }

    /// Tells `adopted` of each new thread, and the CPU time that it has used.
    fn adopt_new(&mut self, mut adopted: impl FnMut(ThreadId, Duration)) {
        let mut new = task::list().unwrap_or_else(|error| {
            self.notices.warn(format!("cannot list threads in /proc/self/task: {error}; only the process timer can sample them"));
            Vec::new()
        });
        new.retain(|&id| self.has_signal && !self.knows(id));
        if new.is_empty() {
            return;
        }
        // The host needs places in the queue for its own timers and real-time signals.
        let queue = task::signal_queue();
        let mut allowed =
            queue.map_or(u64::MAX, |queue| (queue.limit / 2).saturating_sub(queue.used));
        for id in new {
            let result = if allowed == 0 {
                Err(io::Error::other("half of `ulimit -i` is in use"))
            } else {
                self.adopt(id)
            };
            match result {
                Ok(cpu) => {
                    allowed -= 1;
                    adopted(id, cpu);
                }
                // The thread has just ended.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ESRCH)) => {}
                Err(error) => {
                    self.notices.warn_about("no timers", format!("not every thread can have a timer ({error}); the rest are sampled less exactly, or show as [unsampled]"));
                    return;
                }
            }
        }
    }

    fn adopt(&mut self, id: ThreadId) -> io::Result<Duration> {
        let slot = match self.free_slots.pop() {
            Some(slot) => slot,
            None => {
                Slot(self.len().try_into().map_err(|_| io::Error::other("over 65,536 threads"))?)
            }
        };
        let ticket = self.shared.threads.assign(slot, id);
        let timed = self.start_timer(id, ticket).and_then(|timer| {
            let ended = || io::Error::from_raw_os_error(libc::ESRCH);
            Ok((timer, CpuClock::of_thread(id).read().ok_or_else(ended)?))
        });
        let (timer, clock) = timed.inspect_err(|_| self.free_slots.push(slot))?;
        let thread = Thread {
            timer: Some(timer),
            ticket,
            clock_at_census: clock,
            booked_to: clock,
            written_off: Duration::ZERO,
            sampled_since_census: Duration::ZERO,
            excused_to: clock,
            seemed_deaf: false,
        };
        self.known.insert(id, thread);
        Ok(clock)
    }

    /// A random first expiry gives a thread that uses less than a period its fair chance of a sample.
    fn start_timer(&self, id: ThreadId, ticket: Ticket) -> io::Result<CpuTimer> {
        let timer = CpuTimer::for_thread(id, self.signal, ticket.0)?;
        let first = 1 + self.random.hash_one(ticket.0) % (self.period.as_nanos() as u64).max(1);
        timer.set(Duration::from_nanos(first), self.period)?;
        Ok(timer)
    }

    /// Makes every timer anew for `signal`, or deletes them all if we do not have it.
    pub(super) fn move_to(&mut self, signal: Signal, has_signal: bool) {
        (self.signal, self.has_signal) = (signal, has_signal);
        let mut known = std::mem::take(&mut self.known);
        for (&id, thread) in &mut known {
            // Deleted first, so that the new one can have its place in the queue.
            thread.timer = None;
            thread.timer = has_signal.then(|| self.start_timer(id, thread.ticket).ok()).flatten();
        }
        self.known = known;
    }
}

impl Thread {
    /// Only one signal can be pending, so what its overruns do not claim, no later one will.
    fn credit(&mut self, periods: u32, period: Duration) -> Duration {
        let cpu = period.saturating_mul(periods);
        let claimed = std::mem::take(&mut self.written_off).min(cpu.saturating_sub(period));
        self.seemed_deaf = false;
        self.booked_to += cpu - claimed;
        self.sampled_since_census += cpu - claimed;
        cpu - claimed
    }
}
