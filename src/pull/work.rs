//! Blocking work, kept off the server's threads and bounded.

use std::sync::Arc;

use http::StatusCode;
use http::header::RETRY_AFTER;
use tokio::sync::{Semaphore, oneshot};

use super::IsWanted;
use super::response::{self, Response};
use crate::os;

/// Runs each job on a thread of its own, and refuses one too many. It needs no runtime, so that an
/// endpoint works under any executor.
#[derive(Clone)]
pub(super) struct Workers(Arc<Semaphore>);

impl Workers {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Semaphore::new(limit)))
    }

    /// The job can ask whether its caller still waits.
    pub(super) async fn run(
        &self,
        job: impl FnOnce(IsWanted<'_>) -> Result<Response, String> + Send + 'static,
    ) -> Response {
        let unavailable = |message: &str| response::error(StatusCode::SERVICE_UNAVAILABLE, message);
        let Ok(permit) = Arc::clone(&self.0).try_acquire_owned() else {
            return response::with(unavailable("too many requests at once"), RETRY_AFTER, "5");
        };
        let (sender, outcome) = oneshot::channel();
        let started = os::thread::spawn(c"pilotlight-job", move || {
            let outcome = job(&|| !sender.is_closed());
            drop(permit);
            let _ = sender.send(outcome);
        });
        match (started, outcome.await) {
            (Err(error), _) => unavailable(&format!("cannot start a thread: {error}")),
            (_, Ok(outcome)) => outcome.unwrap_or_else(|message| unavailable(&message)),
            (_, Err(_)) => response::error(StatusCode::INTERNAL_SERVER_ERROR, "the job panicked"),
        }
    }
}
