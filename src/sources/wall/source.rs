//! The wall-clock source as the sampling thread drives it, and the thread that looks.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::running;
use super::watch::{Bookings, Watch};
use crate::capture::{LoadedCode, StackOptions};
use crate::diagnostics::Notices;
use crate::os::clock::CpuClock;
use crate::os::monitor::lock;
use crate::os::task::ThreadId;
use crate::os::wakeup::Wakeup;
use crate::os::{random, thread};
use crate::profile::Kind;
use crate::sources::source::{Batch, Reach, Source};
use crate::tally::{Counts, RunState, Tally};

/// Looking may take one part in this many of a core. Beyond that, rounds come less often.
const BUDGET: u32 = 50;
/// How far the rounds may run ahead of that budget, as when they first meet a thousand threads.
const CREDIT: Duration = Duration::from_secs(3);

/// With this many CPU stacks, running time is handed over without waiting for more.
const ENOUGH_STACKS: usize = 256;

/// It must be started after the CPU source.
pub(crate) struct WallSource {
    watched: Arc<Watched>,
    /// Does the first round, and then moves to its thread.
    watch: Option<Watch>,
    period: Duration,
    notices: Arc<Notices>,
    /// The time in which threads were seen running that has no stacks yet, and the CPU samples meanwhile.
    running: Tally,
    cpu: Tally,
}

/// What the two threads share. Neither holds a lock while it looks at a thread.
struct Watched {
    /// `None` once the source has stopped.
    code: Mutex<Option<LoadedCode>>,
    bookings: Mutex<Bookings>,
    wakeup: Wakeup,
}

impl WallSource {
    /// `period` is the mean time between two rounds.
    pub(crate) fn new(period: Duration, options: StackOptions, notices: Arc<Notices>) -> Self {
        let (code, bookings) = Default::default();
        let watched = Arc::new(Watched { code, bookings, wakeup: Wakeup::new() });
        let watch = Some(Watch::new(options, notices.clone()));
        Self { watched, watch, period, notices, running: Tally::default(), cpu: Tally::default() }
    }
}

impl Source for WallSource {
    fn maintain(&mut self, code: &LoadedCode) -> Duration {
        *lock(&self.watched.code) = Some(code.clone());
        if let Some(mut watch) = self.watch.take() {
            watch.round(code, &self.watched.bookings);
            let (watched, period) = (self.watched.clone(), self.period);
            if let Err(error) =
                thread::spawn(c"pilotlight-wall", move || watched.run(watch, period))
            {
                self.notices
                    .warn(format!("cannot start the thread for wall-clock profiles: {error}"));
            }
        }
        Duration::MAX
    }

    fn is_half_full(&self) -> bool {
        self.cpu.is_half_full() || lock(&self.watched.bookings).tally.is_half_full()
    }

    fn take(&mut self, reach: Reach, earlier: &Batch) -> Counts {
        earlier[Kind::Cpu].iter().for_each(|cpu| self.cpu.add_all(&cpu.flows));
        let mut watched = lock(&self.watched.bookings).take(Instant::now());
        let mut flows = Tally::default();
        for (site, weight) in watched.drain() {
            let is_running = site.state == Some(RunState::Running);
            // The agent's own sleep would be a quarter of a small service's profile.
            if is_running || !site.is_agents() {
                if is_running { &mut self.running } else { &mut flows }.add(site, weight);
            }
        }
        let mut running = running::with_stacks(self.running.clone(), &self.cpu);
        // The longer the time, the more of the threads that were seen running have a CPU sample.
        if reach == Reach::Settled || self.is_half_full() || self.cpu.len() >= ENOUGH_STACKS {
            flows.add_all(&mem::take(&mut running));
            (self.running, self.cpu) = Default::default();
        }
        Counts { flows, unsettled: running, ..Counts::default() }
    }
}

impl Drop for WallSource {
    fn drop(&mut self) {
        *lock(&self.watched.code) = None;
        self.watched.wakeup.notify();
    }
}

impl Watched {
    fn run(&self, mut watch: Watch, period: Duration) {
        let own = ThreadId::current();
        watch.leave_out(own);
        let (mut paid_until, mut used) = (Instant::now(), Duration::ZERO);
        let code = || lock(&self.code).clone();
        while let Some(code) = code() {
            let began = Instant::now();
            watch.round(&code, &self.bookings);
            let clock = CpuClock::of_thread(own).read().unwrap_or(used);
            let cost = clock.saturating_sub(mem::replace(&mut used, clock));
            paid_until = paid_until.max(began) + cost * BUDGET;
            // Uneven, so that the rounds do not fall in step with the host's own timers.
            let pause = period.mul_f64(0.5 + random::fraction());
            let debt = paid_until.saturating_duration_since(began + CREDIT);
            self.wakeup.wait(pause.max(debt).saturating_sub(began.elapsed()));
        }
    }
}
