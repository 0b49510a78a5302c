//! Blocking work, kept off the server's threads and bounded. It needs no runtime, so that an
//! endpoint works under any executor.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::{Semaphore, oneshot};

use super::provider::IsWanted;
use super::response::{self, Response};
use crate::os::{job_thread, thread};

/// Runs a number of jobs at a time, and refuses one too many.
#[derive(Clone)]
pub(super) struct JobSlots {
    room: Arc<Semaphore>,
    take_turns: bool,
}

impl JobSlots {
    /// For jobs that mostly wait, each on a thread of its own.
    pub(super) fn side_by_side(limit: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(limit)), take_turns: false }
    }

    /// For jobs that take memory, on the job thread.
    pub(super) fn in_turn(limit: usize) -> Self {
        Self { take_turns: true, ..Self::side_by_side(limit) }
    }

    /// The job can ask whether its caller still waits.
    pub(super) async fn run(
        &self,
        job: impl FnOnce(IsWanted<'_>) -> Result<Response, String> + Send + 'static,
    ) -> Response {
        let unavailable = |message: &str| response::error(StatusCode::SERVICE_UNAVAILABLE, message);
        let Ok(permit) = Arc::clone(&self.room).try_acquire_owned() else {
            return response::busy("too many requests at once");
        };
        let (sender, outcome) = oneshot::channel();
        let job = move || {
            let outcome = job(&|| !sender.is_closed());
            drop(permit);
            let _ = sender.send(outcome);
        };
        let has_started = match self.take_turns {
            true => job_thread::spawn(job).is_ok(),
            false => thread::spawn(c"pilotlight-wait", job).is_ok(),
        };
        match outcome.await {
            Ok(outcome) => outcome.unwrap_or_else(|message| unavailable(&message)),
            Err(_) if !has_started => unavailable("cannot start a thread"),
            Err(_) => response::error(StatusCode::INTERNAL_SERVER_ERROR, "the job panicked"),
        }
    }
}
