//! Moves threads from their timers to task clocks, and back if those stop working.
//!
//! It all happens on the sampling thread. So a host's thread starts as quickly as ever, makes no call
//! that its own seccomp filter might kill it for, and is sampled by its timer until it is moved.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::clock::Clock;
use super::descriptors::{Allowance, Descriptor};
use super::kernel_time::KernelTime;
use super::restless::Restless;
use super::signals;
use super::states::{self, Mode, ThreadState, Ticket, WAKE_AT_THREAD_START};
use crate::os::clock::CpuClock;
use crate::os::pace;
use crate::os::task::ThreadId;
use crate::os::task_clock::{self, Obstacle, SHORTEST_PERIOD, TaskClock};

/// A program that ends sooner is spared the kernel's slow first call.
const FIRST_AFTER: Duration = Duration::from_millis(20);
/// While threads keep coming, looks for them get further apart, from the first of these to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(4), Duration::from_secs(1)];
const CALM_AFTER: Duration = Duration::from_secs(10);

/// What the user has asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskClockUse {
    IfHarmless,
    /// Even under a seccomp filter, and for [restless](Restless) threads.
    Always,
    Never,
}

impl TaskClockUse {
    /// Whether this process could have task clocks, and if not, why.
    pub(crate) fn try_out(self) -> Result<(), String> {
        self.check()?;
        let opened = TaskClock::open(ThreadId::current(), SHORTEST_PERIOD.as_nanos() as u64);
        opened.map(TaskClock::close).map_err(|error| Obstacle::Refused(error).to_string())
    }

    /// Whether the calling thread may ask for one.
    fn check(self) -> Result<(), String> {
        match self {
            Self::IfHarmless => task_clock::check_harmless().map_err(|it| it.to_string()),
            Self::Always => Ok(()),
            Self::Never => Err(TURNED_OFF.into()),
        }
    }
}

pub(super) struct TaskClocks {
    wanted: TaskClockUse,
    open: HashMap<Ticket, Descriptor>,
    /// Threads that have been seen to block the task clocks' signal.
    refused: HashSet<Ticket>,
    restless: Restless,
    /// Why some threads are on their timers.
    obstacle: Option<String>,
    has_given_up: bool,
    /// [`states::adoptions`] at the last look, unless threads were left for the next.
    seen: Option<u32>,
    /// How many threads there were at the last call, and [`states::adoptions`] then.
    threads: (usize, u32),
    looked_at: Instant,
    pause: Duration,
    look_at: Instant,
}

impl TaskClocks {
    pub(super) fn new(wanted: TaskClockUse) -> Self {
        let ((open, refused, obstacle, has_given_up, seen), now) =
            (Default::default(), Instant::now());
        let (looked_at, pause, look_at) = (now, PAUSES[0], now + FIRST_AFTER);
        let restless = Restless::new();
        let mut clocks = Self {
            wanted,
            open,
            refused,
            restless,
            obstacle,
            has_given_up,
            seen,
            threads: (0, 0),
            looked_at,
            pause,
            look_at,
        };
        // A program that blocks the signal may be waiting for it, and must not lose it to our threads.
        if let Err(obstacle) = wanted.check() {
            clocks.give_up(obstacle);
        } else if ThreadId::current().blocks(task_clock::SIGNAL) || !signals::take_for_task_clocks()
        {
            clocks.give_up(SIGNAL_TAKEN);
        }
        clocks
    }

    pub(super) fn count(&self) -> usize {
        self.open.len()
    }

    pub(super) fn obstacle(&self) -> Option<&str> {
        self.obstacle.as_deref()
    }

    /// Does what is due, and says how soon to come again.
    pub(super) fn maintain(&mut self, clock: &Clock) -> Duration {
        let threads = (states::count(), states::adoptions());
        if std::mem::replace(&mut self.threads, threads) != threads {
            self.open.retain(|ticket, _| ticket.state().is_some());
        }
        // A host that closes descriptors which it does not know closes them all.
        if self.open.values().next().is_some_and(|descriptor| !descriptor.is_open()) {
            self.put_back(clock, &|_, descriptor, _| !descriptor.is_open());
        }
        let may_have_some = !self.has_given_up || !self.open.is_empty();
        if may_have_some && !signals::take_for_task_clocks() {
            self.put_back(clock, &|_, _, _| true);
            self.give_up(SIGNAL_TAKEN);
        }
        if self.wanted == TaskClockUse::IfHarmless && may_have_some && self.restless.update() {
            self.put_back(clock, &|_, _, restless| restless);
        }
        let now = Instant::now();
        if self.has_given_up || now < self.look_at {
            return if self.has_given_up { Duration::MAX } else { self.look_at - now };
        }
        WAKE_AT_THREAD_START.store(true, Relaxed);
        let (adoptions, since) = (states::adoptions(), now - self.looked_at);
        // Some may have been passed over for lack of descriptors, and have been busy since.
        if self.seen == Some(adoptions) && (self.obstacle.is_none() || since < CALM_AFTER) {
            return Duration::MAX;
        }
        WAKE_AT_THREAD_START.store(false, Relaxed);
        self.seen = self.move_threads(clock).then_some(adoptions);
        if self.seen.is_none() {
            return Duration::ZERO;
        }
        self.pause = if since < CALM_AFTER { (self.pause * 2).min(PAUSES[1]) } else { PAUSES[0] };
        (self.looked_at, self.look_at) = (now, now + self.pause);
        self.pause
    }

    /// Puts a thread whose samples have fallen behind back on its timer, if its task clock is the cause.
    pub(super) fn repair(&mut self, ticket: Ticket, clock: &Clock, blocks_signal: bool) {
        let awaits_first = ticket.state().is_some_and(|it| it.mode() == Mode::TaskClockStarting);
        if blocks_signal {
            self.refused.insert(ticket);
        }
        if self.open.get(&ticket).is_some_and(|it| blocks_signal || awaits_first || !it.is_open()) {
            self.put_back(clock, &|other, _, _| other == ticket);
        }
    }

    /// Closes them all, since every thread is about to get a new timer.
    pub(super) fn reset(&mut self) {
        self.open.clear();
        self.seen = None;
    }

    fn give_up(&mut self, why: impl ToString) {
        (self.has_given_up, self.obstacle) = (true, Some(why.to_string()));
    }

    /// `which` also learns whether the thread is restless.
    fn put_back(&mut self, clock: &Clock, which: &dyn Fn(Ticket, &Descriptor, bool) -> bool) {
        for (ticket, descriptor) in
            self.open.extract_if(|&ticket, it| which(ticket, it, self.restless.has(ticket)))
        {
            drop(descriptor);
            ticket.change(|state| state.restart(ticket, clock));
            pace::step();
        }
        self.seen = None;
    }

    /// Returns whether it got to the end.
    fn move_threads(&mut self, clock: &Clock) -> bool {
        self.refused.retain(|ticket| ticket.state().is_some());
        let allowance = Allowance::current();
        // The host has lowered its limit.
        if self.open.len() > allowance.most {
            self.put_back(clock, &|_, _, _| true);
        }
        let mut has_moved = false;
        self.obstacle = None;
        for (ticket, state) in states::all().filter(|(_, state)| state.mode() == Mode::Timer) {
            pace::step();
            // The second half of the descriptors is kept for threads that do something.
            let is_busy = state.booked_to.load(Relaxed) > 2 * clock.period;
            if self.refused.contains(&ticket) && state.thread().blocks(task_clock::SIGNAL) {
                self.obstacle = Some(format!("a thread blocks {}", task_clock::SIGNAL));
            } else if self.restless.has(ticket) {
                self.obstacle = Some(RESTLESS.into());
            } else if self.open.len() >= allowance.most / if is_busy { 1 } else { 2 } {
                self.obstacle = Some(NO_DESCRIPTORS.into());
            } else if has_moved && pace::is_suspended() {
                // The rings are due for a drain, or a caller waits. The rest can have the next round.
                return false;
            } else if let Err(obstacle) = self.wanted.check() {
                // A filter may come at any time, so this is asked just before each call.
                self.give_up(obstacle);
                break;
            } else if self.wanted == TaskClockUse::IfHarmless && state.thread().has_seccomp_filter()
            {
                // Its handler would make calls that it does not make on a timer.
                self.obstacle = Some(Obstacle::Seccomp.to_string());
            } else {
                has_moved = true;
                match move_thread(ticket, state, clock, allowance) {
                    Ok(descriptor) => self.open.extend(descriptor.map(|it| (ticket, it))),
                    Err(error) => {
                        match error.raw_os_error() {
                            Some(libc::EMFILE | libc::ENFILE | libc::EBADF) => {
                                self.obstacle = Some(NO_DESCRIPTORS.into())
                            }
                            Some(libc::EAGAIN | libc::ENOMEM) => {
                                self.obstacle = Some(Obstacle::Refused(error).to_string())
                            }
                            _ => self.give_up(Obstacle::Refused(error)),
                        }
                        break;
                    }
                }
            }
        }
        true
    }
}

impl Drop for TaskClocks {
    fn drop(&mut self) {
        WAKE_AT_THREAD_START.store(false, Relaxed);
    }
}

const TURNED_OFF: &str = "PILOTLIGHT_CPU_CLOCK is set to timer";
const RESTLESS: &str = "they slow a thread that sleeps thousands of times a second; to have them even so, set PILOTLIGHT_CPU_CLOCK=task";
const SIGNAL_TAKEN: &str = "the program has its own use for SIGURG";
const NO_DESCRIPTORS: &str =
    "each takes a descriptor, and they have used up their eighth of `ulimit -n`";

/// `None` if the thread has ended.
fn move_thread(
    ticket: Ticket,
    state: &ThreadState,
    clock: &Clock,
    allowance: Allowance,
) -> io::Result<Option<Descriptor>> {
    let (thread, period) = (state.thread(), clock.task_period());
    // The id of a thread that has ended may be another process's by now.
    let is_alive = || ticket.state().is_some() && !state.timer().has_stopped();
    if !is_alive() {
        return Ok(None);
    }
    let opened = Descriptor::open((ticket, thread), period, allowance)
        .and_then(|descriptor| Ok((descriptor, clock.create_for_kernel_time(thread, ticket.0)?)));
    let (descriptor, timer) = match opened {
        // The kernel says `ESRCH` of a thread that is just ending.
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) || !is_alive() => return Ok(None),
        opened => opened?,
    };
    let has_moved = ticket.change(|state| {
        state.replace_timer(timer, Mode::TaskClockStarting);
        // What the timer had yet to sample is carried over, if it is no more than a timer's usual lag.
        let now = CpuClock::of_thread(thread).nanos();
        let booked_to = state.booked_to.fetch_max(now.saturating_sub(period), Relaxed);
        // At a random phase, so that a thread which uses less than a period has its chance.
        let phase = clock.scatter(ticket.serial().into(), period);
        let first = (booked_to.max(now.saturating_sub(period)) + phase).saturating_sub(now);
        descriptor.clock.set_period(first.max(SHORTEST_PERIOD.as_nanos() as u64));
        KernelTime::of(ticket).begin(state, clock, period - phase);
        Ok(())
    });
    if has_moved {
        descriptor.clock.start()
    } else {
        timer.delete()
    }
    Ok(has_moved.then_some(descriptor))
}
