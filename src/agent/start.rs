//! Starting the process's one agent.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::config::{Problem, Resolved};
use super::{Agent, Builder, Error, State, platform};
use crate::diagnostics::{self, Notices};

/// Starts profiling this process, as the `PILOTLIGHT_` variables say, until it exits.
///
/// It never fails, panics or waits. A problem is told once, through the `log` crate or else on
/// standard error, and stays in the [status](Agent::status). A second call returns the same agent.
/// A forked child has no agent until it calls this itself.
///
/// ```no_run
/// pilotlight::agent::start();
/// ```
pub fn start() -> Agent {
    let mut current = current();
    if let Some(agent) = current.latest.as_ref().filter(|agent| agent.state() != State::Stopped) {
        return agent.clone();
    }
    let notices = Arc::default();
    let agent = launch(Builder::default(), &mut current, &notices).unwrap_or_else(|error| {
        diagnostics::warn(format_args!("not profiling: {error}"));
        Agent::idle(State::Failed, Some(error), notices.list())
    });
    current.latest.insert(agent).clone()
}

impl Builder {
    /// Starts profiling this process, like [`start`](fn@start).
    ///
    /// If an agent is running already, that one is returned, with a warning that these settings were
    /// not used. Being disabled or unsupported is no error: see [`Status::state`](super::Status::state).
    ///
    /// # Errors
    ///
    /// If a method was given a bad value, there is no signal to sample with, or no thread can be
    /// started. A bad variable is only a warning, and the value from the code is used.
    pub fn start(self) -> Result<Agent, Error> {
        let mut current = current();
        if let Some(agent) = current.latest.as_ref().filter(|agent| agent.state() == State::Running)
        {
            diagnostics::warn(
                "the agent is running already, so the builder's settings were not used",
            );
            return Ok(agent.clone());
        }
        let agent = launch(self, &mut current, &Arc::default())?;
        Ok(current.latest.insert(agent).clone())
    }
}

#[derive(Default)]
struct Current {
    latest: Option<Agent>,
    /// The last one that ran, which may still be winding down.
    last_started: Option<Agent>,
}

fn current() -> MutexGuard<'static, Current> {
    #[cfg(sampling)]
    let current = {
        use crate::os::fork::{self, PerProcess};
        static CURRENT: PerProcess<Mutex<Current>> = PerProcess::new();
        fork::watch();
        CURRENT.get()
    };
    #[cfg(not(sampling))]
    let current = {
        static CURRENT: std::sync::LazyLock<Mutex<Current>> =
            std::sync::LazyLock::new(Mutex::default);
        &*CURRENT
    };
    current.lock().unwrap_or_else(PoisonError::into_inner)
}

fn launch(builder: Builder, current: &mut Current, notices: &Arc<Notices>) -> Result<Agent, Error> {
    let Resolved { config, sinks, problems } = builder.resolve();
    // First, so that the dump signal is harmless whatever happens next.
    platform::prepare_process(&config, notices);
    Problem::refuse_those_in_code(&problems)?;
    problems.iter().for_each(|warning| notices.warn(warning));
    if !config.enabled {
        return Ok(Agent::idle(State::Disabled, None, notices.list()));
    }
    let previous = current.last_started.as_ref().and_then(Agent::if_started);
    match platform::launch(config, sinks, notices, previous)? {
        Some(running) => {
            let agent = current.last_started.insert(Agent::started(running));
            #[cfg(feature = "pull")]
            agent.if_started().into_iter().for_each(|running| running.serve(|| agent.endpoint()));
            Ok(agent.clone())
        }
        None => Ok(Agent::idle(State::Unsupported, None, notices.list())),
    }
}
