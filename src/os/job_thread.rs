//! The one thread on which delivery and the pull endpoint do work that takes megabytes.
//!
//! Jobs run in turn, so their peaks of memory do not add up. Nor do their leftovers, which an
//! allocator may keep for each thread.
//!
//! The thread starts with the first job. It ends when no job and no [`KeepAlive`] is left.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use super::monitor::Monitor;
use super::per_process::PerProcess;
use super::{channel, pace, thread};

/// Someone waits for a job, and holds megabytes meanwhile. So what is left after this goes at full speed.
const PACED_FOR: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<Job>,
    is_running: bool,
    keepers: usize,
}

static JOBS: PerProcess<Monitor<Jobs>> = PerProcess::new();

/// Queues `job`, or gives it back if no thread can be started.
pub(crate) fn spawn(job: impl FnOnce() + Send + 'static) -> Result<(), Job> {
    JOBS.get().update(|jobs| {
        jobs.is_running = jobs.is_running || thread::spawn(c"pilotlight-jobs", serve).is_ok();
        if !jobs.is_running {
            return Err(Box::new(job) as Job);
        }
        jobs.waiting.push_back(Box::new(job));
        Ok(())
    })
}

/// Waits for `job`, and passes on its panic. If no thread can be started, the caller runs it.
/// A job must not call this.
pub(crate) fn run<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, outcome) = channel::unbounded();
    spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job)))))
        .unwrap_or_else(|job| job());
    outcome.recv().expect("every job is run").unwrap_or_else(|panic| resume_unwind(panic))
}

fn serve() {
    loop {
        let mut jobs = JOBS.get().wait(None, |jobs| !jobs.waiting.is_empty() || jobs.keepers == 0);
        let Some(job) = jobs.waiting.pop_front() else { return jobs.is_running = false };
        drop(jobs);
        pace::finish_by(Instant::now() + PACED_FOR);
        let _ = catch_unwind(AssertUnwindSafe(job));
        thread::between_jobs();
    }
}

/// Keeps the thread, and so its arena, between jobs. Only an agent thread may hold one: those do
/// not exist in a forked child, whose count starts afresh.
pub(crate) struct KeepAlive(());

impl KeepAlive {
    pub(crate) fn new() -> Self {
        JOBS.get().lock().keepers += 1;
        Self(())
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        JOBS.get().update(|jobs| jobs.keepers -= 1);
    }
}
