//! The thread that wakes tasks for a probe. A waker is the executor's code, which may block or panic,
//! so the sampling thread does not call it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::task::Task;
use crate::os::channel::{self, Sender};
use crate::os::thread;

/// Batches that may wait for the thread.
const BACKLOG: usize = 64;

/// The thread runs from its first use until this is dropped.
#[derive(Default)]
pub(super) struct WakingThread(Option<Sender<Vec<Arc<Task>>>>);

impl WakingThread {
    /// False if the thread is held up.
    pub(super) fn has_room(&mut self) -> bool {
        let batches = self.0.get_or_insert_with(|| {
            let (batches, received) = channel::unbounded::<Vec<Arc<Task>>>();
            let _ = thread::spawn(c"pilotlight-wake", move || {
                for task in received.iter().flatten().filter(|task| !task.is_released()) {
                    let _ = catch_unwind(AssertUnwindSafe(|| task.executor.wake_by_ref()));
                }
            });
            batches
        });
        batches.len() < BACKLOG
    }

    /// There must be [room](Self::has_room).
    pub(super) fn wake(&mut self, tasks: Vec<Arc<Task>>) {
        let is_sent = |batches: &Sender<_>| tasks.is_empty() || batches.send(tasks).is_ok();
        // With no thread, the next call tries again to start one.
        self.0 = self.0.take().filter(is_sent);
    }
}
