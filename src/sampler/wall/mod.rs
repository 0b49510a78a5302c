//! Accounts for all of every thread's time, without sending a signal.
//!
//! A signal would cut a sleep short, or restart its timeout. So a thread of the agent's looks at
//! the others from outside ([`watch`]), and walks the stacks of those that sleep ([`look`]). Those
//! that run cannot be walked from outside, but the CPU sampler has their stacks ([`running`]).

mod look;
mod running;
mod watch;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Settings;
use crate::diagnostics::Notices;
use crate::os::clock::CpuClock;
use crate::os::task::ThreadId;
use crate::os::thread;
use crate::os::wakeup::Wakeup;
use crate::stacks::{Atlas, Tally};
use look::Code;
use watch::Watch;

/// Looking may take one part in this many of a core. Beyond that, rounds come less often.
const BUDGET: u32 = 50;
/// How far the rounds may run ahead of that budget, as when they first meet a thousand threads.
const CREDIT: Duration = Duration::from_secs(3);

pub(crate) struct WallSampler(Arc<Shared>);

struct Shared {
    watch: Mutex<Watch>,
    stopped: AtomicBool,
    wakeup: Wakeup,
}

impl WallSampler {
    /// The settings' period is elapsed time. Until the atlas has tables, a stack is only its leaf.
    pub(crate) fn start(settings: Settings, atlas: &Atlas, notices: &Arc<Notices>) -> Self {
        let watch =
            Mutex::new(Watch::new(settings, Code::of(atlas), Instant::now(), notices.clone()));
        let shared = Arc::new(Shared { watch, stopped: false.into(), wakeup: Wakeup::new() });
        let own = shared.clone();
        if let Err(error) = thread::spawn(c"pilotlight-wall", move || own.run(settings.period)) {
            notices.warn(format!("cannot start the thread for wall-clock profiles: {error}"));
        }
        Self(shared)
    }

    /// Passes on the atlas's tables.
    pub(crate) fn follow(&self, atlas: &Atlas) {
        self.0.watch().follow(Code::of(atlas));
    }

    /// Everything since the last call. `cpu` holds the CPU samples of that same time.
    pub(crate) fn settle(&self, cpu: &Tally) -> Tally {
        let watched = self.0.watch().settle();
        running::with_stacks(watched, cpu)
    }

    /// Whether what waits for [`settle`](Self::settle) has grown as large as it may.
    pub(crate) fn is_full(&self) -> bool {
        self.0.watch().is_full()
    }
}

impl Drop for WallSampler {
    fn drop(&mut self) {
        self.0.stopped.store(true, Release);
        self.0.wakeup.notify();
    }
}

impl Shared {
    fn watch(&self) -> MutexGuard<'_, Watch> {
        self.watch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self, period: Duration) {
        let (own, random) = (ThreadId::current(), RandomState::new());
        self.watch().leave_out(own);
        let (mut paid_until, mut used) = (Instant::now(), Duration::ZERO);
        while !self.stopped.load(Acquire) {
            let began = Instant::now();
            self.watch().round();
            let clock = CpuClock::of_thread(own).read().unwrap_or(used);
            let cost = clock.saturating_sub(std::mem::replace(&mut used, clock));
            paid_until = paid_until.max(began) + cost * BUDGET;
            // Uneven, so that the rounds do not fall in step with the host's own timers.
            let pause = period.mul_f64(0.5 + f64::from(random.hash_one(began) as u16) / 65536.0);
            let debt = paid_until.saturating_duration_since(began + CREDIT);
            self.wakeup.wait(pause.max(debt).saturating_sub(began.elapsed()));
        }
    }
}
