//! Spreads the agent's long work out, so that it never takes a core from the host for long.
//!
//! Long work calls [`step`] between its short steps. After each slice of CPU time that sleeps, for
//! as long as keeps all the agent's threads together at their share of a core: a fifth while the agent
//! starts, and then a thirty-second. The rest of "a quarter" and of "5 ms in any 100 ms" is for
//! steps that run over. Nothing sleeps while a caller holds a [`Hurry`].
//!
//! A lower priority would not do: these threads take `malloc`'s and the loader's locks, and a
//! starved holder would stall the host.

#[cfg(sampling)]
pub(crate) use paced::{Hurry, apply_to_this_thread, begin, finish_by, is_suspended, step};

#[cfg(not(sampling))]
pub(crate) fn step() {}

#[cfg(not(sampling))]
pub(crate) fn finish_by(_: std::time::Instant) {}

#[cfg(sampling)]
mod paced {
    use std::cell::Cell;
    use std::sync::Mutex;
    use std::time::{Duration, Instant};

    use crate::os::clock::CpuClock;
    use crate::os::fork::PerProcess;
    use crate::os::monitor::lock;

    /// How long a request on the same core may have to wait. Each sleep costs some tens of microseconds.
    const SLICE: Duration = Duration::from_micros(500);
    const STARTING_FOR: Duration = Duration::from_secs(5);
    /// The time that must pass for each unit of CPU time.
    const STRETCH_WHILE_STARTING: u32 = 5;
    const STRETCH: u32 = 32;
    /// A thread may come here after much work that was not paced. Sleeping longer would not undo that.
    const LONGEST_SLEEP: Duration = Duration::from_millis(100);

    #[derive(Default)]
    struct Schedule {
        began: Option<Instant>,
        /// When the CPU time used so far will have been made up for.
        free_at: Option<Instant>,
        hurries: usize,
    }

    static SCHEDULE: PerProcess<Mutex<Schedule>> = PerProcess::new();

    thread_local! {
        static IS_PACED: Cell<bool> = const { Cell::new(false) };
        /// This thread's clock at the end of its last slice.
        static PAID_TO: Cell<Duration> = const { Cell::new(Duration::ZERO) };
        /// Its slice cannot be over before this, so its clock need not be read.
        static NOT_BEFORE: Cell<Option<Instant>> = const { Cell::new(None) };
        static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    }

    pub(crate) fn apply_to_this_thread() {
        IS_PACED.set(true);
    }

    /// Says that an agent is starting.
    pub(crate) fn begin() {
        lock(SCHEDULE.get()).began = Some(Instant::now());
    }

    /// From then on the calling thread does not sleep, until it names another time.
    pub(crate) fn finish_by(deadline: Instant) {
        DEADLINE.set(Some(deadline));
    }

    /// Whether steps have stopped sleeping, so that work which can wait should.
    pub(crate) fn is_suspended() -> bool {
        DEADLINE.get().is_some_and(|at| at <= Instant::now()) || lock(SCHEDULE.get()).hurries > 0
    }

    /// May sleep, so the caller must hold no lock that another thread wants. Most calls take 30 ns.
    /// It does nothing on a thread of the host's, nor in an unoptimized build, which would never catch up.
    #[inline(never)]
    pub(crate) fn step() {
        if !IS_PACED.get() || cfg!(unoptimized) {
            return;
        }
        let now = Instant::now();
        if NOT_BEFORE.get().is_some_and(|at| now < at) {
            return;
        }
        let clock = CpuClock::THIS_THREAD.read().unwrap_or_default();
        let used = clock.saturating_sub(PAID_TO.get());
        if used < SLICE * 3 / 4 {
            return NOT_BEFORE.set(Some(now + (SLICE - used)));
        }
        PAID_TO.set(clock);
        let pause = lock(SCHEDULE.get()).charge(used, now);
        std::thread::sleep(
            DEADLINE.get().map_or(pause, |at| pause.min(at.saturating_duration_since(now))),
        );
        NOT_BEFORE.set(Some(Instant::now() + SLICE));
    }

    impl Schedule {
        /// How long to sleep, after `used` of CPU time.
        fn charge(&mut self, used: Duration, now: Instant) -> Duration {
            if self.hurries > 0 {
                return Duration::ZERO;
            }
            let is_starting = self.began.is_some_and(|began| now < began + STARTING_FOR);
            let stretch = if is_starting { STRETCH_WHILE_STARTING } else { STRETCH };
            let owed = self.free_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
            let pause = (owed + used * stretch).min(LONGEST_SLEEP);
            self.free_at = Some(now + pause);
            pause
        }
    }

    /// While one lives, the agent works at full speed. It is for a caller that waits.
    pub(crate) struct Hurry(&'static Mutex<Schedule>);

    impl Hurry {
        pub(crate) fn new() -> Self {
            lock(SCHEDULE.get()).hurries += 1;
            Self(SCHEDULE.get())
        }
    }

    impl Drop for Hurry {
        fn drop(&mut self) {
            // In a forked child it is the parent's, and may be locked for good.
            if std::ptr::eq(self.0, SCHEDULE.get()) {
                lock(self.0).hurries -= 1;
            }
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        #[test]
        fn threads_share_one_allowance_unless_a_caller_waits() {
            let now = Instant::now();
            let mut schedule = Schedule { began: Some(now), ..Schedule::default() };
            let mut micros_at = |seconds, hurries| {
                schedule.hurries = hurries;
                schedule.charge(SLICE, now + Duration::from_secs(seconds)).as_micros()
            };
            assert_eq!([micros_at(0, 0), micros_at(0, 0)], [2500, 5000]);
            assert_eq!([micros_at(9, 0), micros_at(9, 1), micros_at(9, 0)], [16_000, 0, 32_000]);
        }
    }
}
