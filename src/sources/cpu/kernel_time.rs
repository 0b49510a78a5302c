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
//!
//! Some kernel time follows the ticks, so that none finds it: interrupts, preemption and our own
//! signals. It belongs to whatever was running. So a little debt beyond what the kernel's count of
//! ticks explains is added to the task clock's next sample. A lot at once is time in which the handler
//! could not run, and stays unsampled.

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

/// The task clock's samples make up for at most this part of a thread's time, and these periods.
const MOST_MADE_UP: (u64, u64) = (16, 3);
/// More periods than this do not go missing at once through interrupts.
const MOST_MISSED: u64 = 8;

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
    /// The time of the ticks in the kernel that has not been paid, for which debt is kept.
    reserved: AtomicU64,
    /// What the task clock's next sample is to add, and all that such samples have.
    to_make_up: AtomicU64,
    made_up: AtomicU64,
    /// The debt that is not to be made up.
    unseen: AtomicU64,
    /// The part of that which came all at once, and which no tick is to pay either.
    gap: AtomicU64,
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
        let [ticks, user_ticks, due, decided, reserved, to_make_up, made_up, unseen, gap] =
            [const { AtomicU64::new(0) }; 9];
        Self { ticks, user_ticks, due, decided, reserved, to_make_up, made_up, unseen, gap }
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
        [&self.reserved, &self.to_make_up, &self.made_up, &self.unseen, &self.gap]
            .iter()
            .for_each(|it| it.store(0, Relaxed));
        self.set(state, clock, ticks, first);
    }

    /// What a sample of the task clock is worth beyond its period.
    #[inline(always)]
    pub(super) fn take_extra(&self) -> u64 {
        let extra = self.to_make_up.load(Relaxed);
        if extra != 0 {
            self.to_make_up.store(0, Relaxed);
            self.made_up.fetch_add(extra, Relaxed);
        }
        extra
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
        let period = clock.task_period();
        let reserved =
            self.reserved.load(Relaxed).saturating_add(passed.saturating_sub(in_user_mode));
        self.reserved.store(reserved, Relaxed);
        let unexplained = now.saturating_sub(booked_to.saturating_add(reserved));
        let debt = debt.saturating_sub(self.gap(unexplained, period.saturating_add(clock.tick)));
        let is_behind = self.is_behind(unexplained, period);
        let most = (now / MOST_MADE_UP.0).saturating_add(period.saturating_mul(MOST_MADE_UP.1));
        let makes_up = is_behind && !is_in_kernel && self.made_up.load(Relaxed) < most;
        self.to_make_up.store(if makes_up { period } else { 0 }, Relaxed);
        if !is_in_kernel && debt > 0 && passed > clock.tick.saturating_add(clock.tick / 2) {
            self.set(state, clock, ticks, 1);
            return None;
        }
        let mean = (now / LOOKS_IN_A_LIFE).min(period.saturating_mul(SLOWEST)).max(period);
        self.set(state, clock, ticks, (mean / 2).saturating_add(clock.scatter(now, mean)));
        let stands_for = ticks.saturating_sub(self.decided.swap(ticks, Relaxed));
        let paid = debt.min(stands_for.saturating_mul(MOST_REPAID));
        if !is_in_kernel {
            return None;
        }
        self.reserved.store(reserved.saturating_sub(paid), Relaxed);
        Some(KernelTick { paid, stands_for })
    }

    /// The part of this debt, which no tick in the kernel explains, that came in jumps too large for
    /// chance. `step` is a period and a tick.
    fn gap(&self, debt: u64, step: u64) -> u64 {
        let missed = debt.saturating_sub(self.unseen.load(Relaxed));
        let jump = if missed > step.saturating_mul(MOST_MISSED) { missed } else { 0 };
        let gap = self.gap.load(Relaxed).saturating_add(jump).min(debt);
        self.gap.store(gap, Relaxed);
        gap
    }

    /// Whether there is a period to make up in this debt, which no tick in the kernel explains.
    fn is_behind(&self, debt: u64, period: u64) -> bool {
        let unseen = self.unseen.load(Relaxed).min(debt);
        let missed = debt.saturating_sub(unseen);
        let is_too_much = missed > period.saturating_mul(MOST_MISSED);
        self.unseen.store(if is_too_much { debt } else { unseen }, Relaxed);
        // Less than a period behind is only the wait for the next sample.
        missed >= period && !is_too_much
    }

    fn set(&self, state: &ThreadState, clock: &Clock, ticks: u64, delay: u64) {
        self.due.store(ticks.saturating_add(delay), Relaxed);
        clock.set(state.timer(), delay);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn single_periods_are_made_up_and_a_long_gap_is_not() {
        let time = KernelTime::new();
        let answers = [5, 12, 5, 700, 705, 712, 5, 16].map(|debt| time.is_behind(debt, 10));
        assert_eq!(answers, [false, true, false, false, false, true, false, true]);
    }

    #[test]
    fn ticks_in_the_kernel_pay_for_no_long_gap() {
        let time = KernelTime::new();
        let look = |debt| (time.gap(debt, 14), time.is_behind(debt, 10)).0;
        // Debt that grows by less than eight steps at a time may be the kernel's.
        assert_eq!([5, 100, 200, 900, 950, 1000, 600].map(look), [0, 0, 0, 700, 700, 700, 600]);
    }
}
