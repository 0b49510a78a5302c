//! The host's end of the profile thread: what it may ask, and what it can see.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use crate::export::Exporter;
use crate::os::channel::{self, Receiver, Sender, TryRecvError};
use crate::os::wakeup::Wakeup;
use crate::profile::{Kind, Profile};

/// Wakes the profile thread.
pub(super) static WAKE_PROFILE_THREAD: Wakeup = Wakeup::new();

/// Only kinds that are being recorded may be asked for. An error is a message for the user.
pub(crate) enum Request {
    Flush {
        deadline: Instant,
        done: Sender<()>,
    },
    Stop {
        deadline: Instant,
    },
    Dump(Sender<Result<Vec<PathBuf>, String>>),
    History(Kind, Sender<Result<Profile, String>>),
    StartRecording {
        /// The recording is dropped if this has gone.
        caller: Weak<()>,
        kind: Kind,
        duration: Duration,
        done: Sender<Profile>,
    },
    /// All the flows since [`Progress::is_scraped`] was set, and the present levels.
    #[cfg_attr(not(feature = "pull"), expect(dead_code))]
    Cumulative(Kind, Sender<Profile>),
}

/// What both the profile thread and the host's threads see.
#[derive(Default)]
pub(crate) struct Progress {
    /// Set before the first request is answered.
    pub exporter: OnceLock<Exporter>,
    /// Windows that have been closed.
    pub windows: AtomicU64,
    /// Why the thread has ended unasked.
    pub failure: OnceLock<String>,
    /// Whether there is an endpoint, for which flows must be summed over all time.
    pub is_scraped: AtomicBool,
}

/// Nothing is ever sent: the channel closes when the profile thread has ended.
pub(crate) enum Alive {}

#[derive(Clone)]
pub(crate) struct ProfileThread {
    pub progress: Arc<Progress>,
    pub ended: Receiver<Alive>,
    pub(super) requests: Sender<Request>,
}

impl ProfileThread {
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.ended.try_recv(), Err(TryRecvError::Disconnected))
    }

    pub(crate) fn tell(&self, request: Request) {
        let _ = self.requests.send(request);
        WAKE_PROFILE_THREAD.notify();
    }

    /// The channel closes unanswered if the thread ends first.
    pub(crate) fn ask<T>(&self, request: impl FnOnce(Sender<T>) -> Request) -> Receiver<T> {
        let (reply, answer) = channel::unbounded();
        self.tell(request(reply));
        answer
    }
}
