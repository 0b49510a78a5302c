//! Finds the stacks that the kernel works for, on a thread with a task clock. All of it runs in the
//! signal handler, except [`KernelTime::begin`].
//!
//! A task clock is silent about the periods that end in the kernel. They are the thread's *debt*: how
//! far its exact CPU clock is ahead of its samples. The debt is paid by the ticks that find the thread
//! in the kernel. A timer's signal for such a tick comes as the thread returns, at the calling stack.
//!
//! The signal does not say where the tick found the thread, but the kernel counts ticks in user mode
//! and in all. Where those counts leave it open, the timer is set for the very next tick, which they
//! then settle. That costs signals, so on a long-lived thread it is done only every few periods.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::clock::Clock;
use super::states::{PLACES, ThreadState, Ticket};
use crate::os::clock::CpuClock;

/// The timer slows down as its thread ages, to one signal in this many periods.
const SLOWEST: u64 = 4;
/// It has slowed to this part of the thread's CPU time.
const LOOKS_IN_A_LIFE: u64 = 64;
/// A tick pays for at most this many times the time that it stands for.
const MOST_REPAID: u64 = 4;

static ALL: [KernelTime; PLACES] = [const { KernelTime::new() }; PLACES];

/// Readings of a thread's clocks that count ticks, in nanoseconds.
pub(super) struct KernelTime {
    /// At the last signal.
    ticks: AtomicU64,
    user_ticks: AtomicU64,
    /// When the timer expires.
    due: AtomicU64,
    /// Up to where ticks have been stood for.
    decided: AtomicU64,
}

/// A tick that found the thread in the kernel.
pub(super) struct KernelTick {
    /// The debt that it pays.
    pub paid: u64,
    /// The CPU time that it is a fair sample of.
    pub stands_for: u64,
}

impl KernelTime {
    const fn new() -> Self {
        let [ticks, user_ticks, due, decided] = [const { AtomicU64::new(0) }; 4];
        Self { ticks, user_ticks, due, decided }
    }

    pub(super) fn of(ticket: Ticket) -> &'static Self {
        &ALL[ticket.place()]
    }

    /// Starts the thread's timer, which must be on its count of ticks.
    pub(super) fn begin(&self, state: &ThreadState, clock: &Clock, first: u64) {
        let ticks = CpuClock::ticks_of(state.thread()).nanos();
        self.user_ticks.store(CpuClock::user_ticks_of(state.thread()).nanos(), Relaxed);
        self.ticks.store(ticks, Relaxed);
        self.decided.store(ticks, Relaxed);
        self.set(state, clock, ticks, first);
    }

    /// Answers the timer's signal, and sets it again.
    #[inline(never)]
    pub(super) fn on_signal(&self, state: &ThreadState, clock: &Clock) -> Option<KernelTick> {
        let thread = state.thread();
        let (now, booked_to) = (CpuClock::of_thread(thread).nanos(), state.booked_to.load(Relaxed));
        let (ticks, user) =
            (CpuClock::ticks_of(thread).nanos(), CpuClock::user_ticks_of(thread).nanos());
        let passed = ticks.saturating_sub(self.ticks.swap(ticks, Relaxed));
        let in_user_mode = user.saturating_sub(self.user_ticks.swap(user, Relaxed));

        // A task clock also runs while a hypervisor has taken the CPU away, and so can get ahead.
        let ahead = booked_to.saturating_sub(now.saturating_add(clock.task_period()));
        state.ahead.store(ahead.min(u32::MAX.into()) as u32, Relaxed);
        // On average half a period is not debt, but user time whose sample is yet to come.
        let debt = now.saturating_sub(booked_to.saturating_add(clock.task_period() / 2));

        // Only a long system call holds a signal back for a further tick.
        let is_late = ticks >= self.due.load(Relaxed).saturating_add(clock.tick);
        let is_in_kernel = passed > in_user_mode && (in_user_mode == 0 || is_late);
        if !is_in_kernel && debt > 0 && passed > clock.tick.saturating_add(clock.tick / 2) {
            self.set(state, clock, ticks, 1);
            return None;
        }
        let period = clock.task_period();
        let mean = (now / LOOKS_IN_A_LIFE).min(period.saturating_mul(SLOWEST)).max(period);
        self.set(state, clock, ticks, (mean / 2).saturating_add(clock.scatter(now, mean)));
        let stands_for = ticks.saturating_sub(self.decided.swap(ticks, Relaxed));
        let paid = debt.min(stands_for.saturating_mul(MOST_REPAID));
        if is_in_kernel { Some(KernelTick { paid, stands_for }) } else { None }
    }

    fn set(&self, state: &ThreadState, clock: &Clock, ticks: u64, delay: u64) {
        self.due.store(ticks.saturating_add(delay), Relaxed);
        clock.set(state.timer(), delay);
    }
}
