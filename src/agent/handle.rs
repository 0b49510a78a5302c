//! The handle that a host keeps, or drops.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::platform::Running;
use super::{Error, ErrorKind, State, Status};
use crate::profile::{Kind, Profile};

/// A handle on the process's agent. Clones share it, and dropping them all does not stop it.
///
/// All methods but [`status`](Self::status) block. In async code, call them through
/// `spawn_blocking`, or where a pause does no harm, as at shutdown.
#[derive(Clone)]
pub struct Agent(Arc<Inner>);

enum Inner {
    Started(Running),
    /// It never ran, for the reason in the status.
    Idle(Box<Status>),
}

impl Agent {
    pub(super) fn started(running: Running) -> Self {
        Self(Arc::new(Inner::Started(running)))
    }

    pub(super) fn idle(state: State, error: Option<Error>, notices: Vec<String>) -> Self {
        Self(Arc::new(Inner::Idle(Box::new(Status { state, error, notices, ..Status::default() }))))
    }

    /// What the agent has done so far, and what has gone wrong.
    pub fn status(&self) -> Status {
        match &*self.0 {
            Inner::Started(running) => running.status(),
            Inner::Idle(status) => (**status).clone(),
        }
    }

    /// Closes the open window and delivers it, with all that is queued, within the flush deadline.
    /// Profiling goes on. With no running agent there is nothing to deliver, which is no error.
    ///
    /// A normal exit does this by itself. A process that is killed leaves its open window in the
    /// folder, for the next start to send.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Undelivered`], if a sink failed or the deadline passed.
    pub fn flush(&self) -> Result<(), Error> {
        self.running().map_or(Ok(()), Running::flush)
    }

    /// Flushes, and ends the agent's timers and threads. An agent can be started again afterwards.
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush). The agent has stopped all the same.
    pub fn stop(&self) -> Result<(), Error> {
        self.if_started().map_or(Ok(()), Running::stop)
    }

    /// Writes the recent history, up to this moment, to the folder, as the dump signal does.
    /// Returns the files: one for each kind of profile.
    ///
    /// # Errors
    ///
    /// If the agent is not running, or a file cannot be written.
    pub fn dump(&self) -> Result<Vec<PathBuf>, Error> {
        self.running()?.dump()
    }

    /// One kind of profile of the recent history, up to this moment: a dump, but in memory.
    /// In a heap profile, the memory in use is that of this moment.
    ///
    /// # Errors
    ///
    /// If the agent is not running, or does not record that kind.
    pub fn history(&self, kind: Kind) -> Result<Profile, Error> {
        self.running()?.history(kind)
    }

    /// Waits for `duration`, and returns one kind of profile of that time. The windows go on as
    /// before, and several callers may wait at once. If the agent stops meanwhile, it comes sooner
    /// and says so in its duration.
    ///
    /// # Errors
    ///
    /// If the agent is not running, or does not record that kind.
    pub fn profile(&self, kind: Kind, duration: Duration) -> Result<Profile, Error> {
        self.running()?.profile(kind, duration, &|| true)
    }

    pub(super) fn state(&self) -> State {
        match &*self.0 {
            Inner::Started(running) => running.state(),
            Inner::Idle(status) => status.state,
        }
    }

    pub(super) fn if_started(&self) -> Option<&Running> {
        match &*self.0 {
            Inner::Started(running) => Some(running),
            Inner::Idle(_) => None,
        }
    }

    pub(super) fn running(&self) -> Result<&Running, Error> {
        let state = self.state();
        let running = self.if_started().filter(|_| state == State::Running);
        running.ok_or_else(|| {
            Error::new(ErrorKind::NotRunning, format!("the agent is not running: {state}"))
        })
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.state()).finish()
    }
}
