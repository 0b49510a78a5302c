//! Finds the threads that have no timer, frees the entries of those that have ended, and books the
//! time of those that take no samples. It runs on the sampling thread.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::clock::{Clock, LONGEST_TICK};
use super::ledger::Ledger;
use super::states::{self, MOST_TIMERS, Mode, ThreadState, Ticket};
use super::task_clocks::TaskClocks;
use crate::diagnostics::Notices;
use crate::os::clock::CpuClock;
use crate::os::signal::Signal;
use crate::os::task::{self, ThreadId};
use crate::os::{pace, task_clock, thread};

/// Listing a thread, or reading its clock, costs up to two microseconds. These spacings for each
/// thread keep the two together under 0.05% of a core.
const BETWEEN_LISTINGS: Duration = Duration::from_millis(5);
const BETWEEN_REVIEWS: Duration = Duration::from_millis(30);
/// Up to this many threads, a census takes under half a millisecond.
pub(super) const FEW: usize = 256;

/// Under a task clock, time in the kernel may have to wait this many periods for a sample.
const KERNEL_LAG: u64 = 16;

/// A thread whose clock is well ahead of its samples.
#[derive(Clone, Copy)]
struct Lagging {
    /// The reading of its clock at which to look into it again.
    look_again_at: u64,
    was_blocking: bool,
}

pub(super) struct Census {
    pub task_clocks: TaskClocks,
    notices: Arc<Notices>,
    lagging: HashMap<Ticket, Lagging>,
    listed_at: Option<Instant>,
    reviewed_at: Instant,
}

impl Census {
    pub(super) fn new(task_clocks: TaskClocks, notices: Arc<Notices>) -> Self {
        states::clear();
        allow_timers();
        Self {
            task_clocks,
            notices,
            lagging: HashMap::default(),
            listed_at: None,
            reviewed_at: Instant::now(),
        }
    }

    /// Does what is due. Returns the CPU time that threads had used before they were found.
    pub(super) fn maintain(&mut self, clock: &Clock, ledger: &mut Ledger) -> Duration {
        let timed = states::count();
        if self.reviewed_at.elapsed() >= BETWEEN_REVIEWS * timed as u32 {
            self.review(clock, ledger, false);
        }
        let is_due = |at: Instant| timed <= FEW || at.elapsed() >= BETWEEN_LISTINGS * timed as u32;
        if self.listed_at.is_none_or(is_due) { self.adopt(clock, ledger) } else { Duration::ZERO }
    }

    /// Books all time that is overdue for a sample, under its thread's name. `used` is the process's clock.
    pub(super) fn settle(
        &mut self,
        clock: &Clock,
        ledger: &mut Ledger,
        used: Duration,
    ) -> Duration {
        // Thousands of threads are not worth a census for each window, unless time is missing.
        let share_of_a_core =
            ledger.unexplained_of(used).div_duration_f64(self.reviewed_at.elapsed());
        if states::count() > FEW && share_of_a_core < 0.05 {
            return Duration::ZERO;
        }
        self.review(clock, ledger, true);
        self.adopt(clock, ledger)
    }

    fn review(&mut self, clock: &Clock, ledger: &mut Ledger, is_settling: bool) {
        self.reviewed_at = Instant::now();
        // A healthy timer can be two ticks late.
        let tolerance = clock.period + 2 * LONGEST_TICK.as_nanos() as u64;
        let before = std::mem::take(&mut self.lagging);
        for (ticket, state) in states::all() {
            pace::step();
            let (booked_to, is_on_timer) =
                (state.booked_to.load(Relaxed), state.mode() == Mode::Timer);
            // A clock that is far from its samples may be that of a new thread with the old one's id.
            let is_own =
                |now: &u64| now.abs_diff(booked_to) <= tolerance || !state.timer().has_stopped();
            let Some(now) = read_clock(state.thread()).filter(is_own) else {
                ticket.release();
                continue;
            };
            let lag = now.saturating_sub(booked_to);
            let before = before.get(&ticket).copied();
            let is_far_behind = lag > KERNEL_LAG * clock.task_period();
            if lag <= tolerance || !(is_on_timer || is_far_behind) || ticket.state().is_none() {
                continue;
            }
            let signal = if is_on_timer { clock.signal } else { task_clock::SIGNAL };
            let lagging = match before {
                Some(before) if now < before.look_again_at => before,
                _ => Lagging {
                    look_again_at: now + tolerance,
                    was_blocking: state.thread().blocks(signal),
                },
            };
            // It may have been preempted in our own handler, so one look counts only if it is the last
            // before a window closes, and much time is missing.
            let did_before = before.is_some_and(|it| it.was_blocking && now >= it.look_again_at);
            let blocks = lagging.was_blocking && (did_before || is_settling && is_far_behind);
            // Otherwise it may be in a long system call, at whose end the signal will come.
            if blocks || is_settling {
                let blocks_timer = blocks && (is_on_timer || state.thread().blocks(clock.signal));
                self.write_off(state, lag, blocks_timer.then_some(clock.signal), ledger);
                if is_on_timer
                    && !lagging.was_blocking
                    && ledger.lockstep.trust(ticket) < 1.0
                    && !state.thread().name().is_some_and(thread::is_agents_name)
                {
                    ledger.misjudged += Duration::from_nanos(lag);
                }
            }
            if !is_on_timer {
                self.task_clocks.repair(ticket, clock, lagging.was_blocking);
            }
            self.lagging.insert(ticket, lagging);
        }
    }

    fn write_off(
        &self,
        state: &ThreadState,
        lag: u64,
        blocked: Option<Signal>,
        ledger: &mut Ledger,
    ) {
        let name = state.thread().name();
        state.booked_to.fetch_add(lag, Relaxed);
        state.written_off.fetch_add(lag, Relaxed);
        ledger.add_unsampled(state.thread(), name, Duration::from_nanos(lag));
        if let Some(signal) = blocked {
            let name = name.unwrap_or_default();
            let message =
                format!("thread \"{name}\" blocks {signal}, so its time shows as [unsampled]");
            self.notices.warn_about("blocked signal", message);
        }
    }

    /// Gives a timer to each thread that has none. Returns the time that they had used.
    fn adopt(&mut self, clock: &Clock, ledger: &mut Ledger) -> Duration {
        let is_first = self.listed_at.is_none();
        if !is_first && task::count() == Some(states::count()) {
            return Duration::ZERO;
        }
        self.listed_at = Some(Instant::now());
        let listed = self.list(is_first, ledger);
        // After the listing, during which new threads give themselves timers.
        let timed: HashSet<_> = states::owners().collect();
        let untimed = listed.into_iter().filter(|id| !timed.contains(id));
        let untimed = untimed.inspect(|_| pace::step());
        let untimed: Vec<_> = untimed.filter_map(|id| Some((id, read_clock(id)?))).collect();
        if untimed.is_empty() {
            return Duration::ZERO;
        }
        allow_timers();
        // What a thread did before the agent started, or before the last window, is not ours to book.
        let unexplained = if is_first { Duration::ZERO } else { ledger.unexplained() };
        let mut missed = Duration::ZERO;
        for (id, used) in untimed {
            pace::step();
            let cause = match states::adopt(id, read_clock(id).unwrap_or(used), clock) {
                Ok(None) => continue,
                Ok(Some(_)) => {
                    let used = Duration::from_nanos(used).min(unexplained - missed);
                    missed += used;
                    // With less, it may be just ending, and have had its timer and its samples.
                    if used > Duration::from_nanos(clock.period) + 2 * LONGEST_TICK {
                        ledger.add_unsampled(id, id.name(), used);
                    }
                    continue;
                }
                // The thread has just ended.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ESRCH)) => {
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                    "half of `ulimit -i` is in use".to_owned()
                }
                Err(error) => error.to_string(),
            };
            let message = format!(
                "not every thread can have a timer ({cause}); the rest show as [unsampled]"
            );
            self.notices.warn_about("no timers", message);
            break;
        }
        missed
    }

    /// Ids among which the process's threads are.
    fn list(&self, is_first: bool, ledger: &Ledger) -> Vec<ThreadId> {
        /// Trying the likely ids takes a few milliseconds.
        const WORTH_A_SEARCH: Duration = Duration::from_millis(200);
        task::list().map(|ids| ids.inspect(|_| pace::step()).collect()).unwrap_or_else(|error| {
            self.notices.note(format!("cannot list threads ({error}), so those that C libraries or the kernel start may show as [unsampled]"));
            let searches = is_first || ledger.unexplained() >= WORTH_A_SEARCH;
            searches.then(task::likely_ids).into_iter().flatten().collect()
        })
    }
}

pub(super) fn adopt_this_thread(clock: &Clock) -> io::Result<Option<Ticket>> {
    let thread = ThreadId::current();
    states::adopt(thread, read_clock(thread).unwrap_or(0), clock)
}

/// `None` unless it is a living thread of this process.
fn read_clock(thread: ThreadId) -> Option<u64> {
    Some(CpuClock::of_thread(thread).read()?.as_nanos() as u64)
}

fn allow_timers() {
    let spare = task::spare_timers().try_into().unwrap_or(usize::MAX);
    MOST_TIMERS.store(states::count().saturating_add(spare), Relaxed);
}
