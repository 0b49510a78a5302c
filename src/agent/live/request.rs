//! What the worker and the host's threads share, and what they say to each other.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;
use parking_lot::Mutex;

use super::history::Recent;
use crate::agent::config::Config;
use crate::agent::{State, Status};
use crate::diagnostics::Notices;
use crate::export::Exporter;
use crate::profile::{Kind, Profile};

/// What the worker and the host's threads both see.
pub(super) struct Shared {
    pub config: Config,
    pub notices: Arc<Notices>,
    /// The state and the counts.
    pub status: Mutex<Status>,
    /// Set before the worker answers its first request.
    pub exporter: OnceLock<Exporter>,
    /// Whether there is an endpoint, for which allocations must be summed over all time.
    pub is_served: AtomicBool,
    #[cfg(feature = "pull")]
    pub server: OnceLock<crate::pull::Server>,
}

impl Shared {
    pub(super) fn new(config: Config, notices: Arc<Notices>) -> Self {
        let status = Mutex::new(Status { state: State::Running, ..Status::default() });
        Self {
            config,
            notices,
            status,
            exporter: OnceLock::new(),
            is_served: AtomicBool::new(false),
            #[cfg(feature = "pull")]
            server: OnceLock::new(),
        }
    }
}

/// Only kinds that are being recorded may be asked for.
pub(super) enum Request {
    Flush {
        deadline: Instant,
        done: Sender<()>,
    },
    Stop {
        deadline: Instant,
    },
    Recent {
        kinds: Vec<Kind>,
        done: Sender<Vec<Recent>>,
    },
    Record {
        /// The recording is dropped if this has gone.
        caller: Weak<()>,
        kind: Kind,
        duration: Duration,
        done: Sender<Profile>,
    },
    #[cfg_attr(not(feature = "pull"), expect(dead_code))]
    HeapSoFar(Sender<Profile>),
}
