//! What the host's threads do to ask something of the worker.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;

use super::history::Recent;
use super::request::{Request, Shared};
use super::{dump, dump_signal};
use crate::agent::{Error, ErrorKind, State, Status};
use crate::export::Exporter;
use crate::os::fork::Incarnation;
use crate::os::thread;
use crate::profile::{Kind, Profile};
use crate::stacks::WAKEUP;

/// Nothing is ever sent: the channel closes when the worker has ended.
pub(super) enum Alive {}

#[derive(Clone)]
pub(in crate::agent) struct Running {
    /// In any other process, the rest is a dead copy whose locks may be held.
    process: Incarnation,
    shared: Arc<Shared>,
    requests: Sender<Request>,
    worker_ended: Receiver<Alive>,
    /// Held while stopping, so that an exit meanwhile waits for the last window too.
    stop_result: Arc<Mutex<Option<Result<(), Error>>>>,
    agent_cpu_before: Duration,
}

impl Running {
    /// Also returns the worker's ends of the two channels.
    pub(super) fn new(shared: Arc<Shared>) -> (Self, Receiver<Request>, Sender<Alive>) {
        let ((requests, received), (alive, worker_ended)) =
            (channel::unbounded(), channel::bounded(1));
        let (process, agent_cpu_before) = (Incarnation::current(), thread::cpu_used());
        (
            Self {
                process,
                shared,
                requests,
                worker_ended,
                stop_result: Arc::default(),
                agent_cpu_before,
            },
            received,
            alive,
        )
    }

    pub(super) fn worker_ended(&self) -> Receiver<Alive> {
        self.worker_ended.clone()
    }

    fn is_inherited(&self) -> bool {
        self.process != Incarnation::current()
    }

    pub(in crate::agent) fn state(&self) -> State {
        if self.is_inherited() { State::Stopped } else { self.shared.status.lock().state }
    }

    pub(in crate::agent) fn status(&self) -> Status {
        if self.is_inherited() {
            return Status::default();
        }
        let Shared { config, notices, exporter, .. } = &*self.shared;
        dump_signal::check(config, notices);
        let mut status = self.shared.status.lock().clone();
        if status.state == State::Running {
            status.agent_cpu = self.agent_cpu();
        }
        status.notices = notices.list();
        status.sinks = exporter.get().map(Exporter::status).unwrap_or_default();
        status.dir = exporter.get().map(|exporter| exporter.folder().path().to_owned());
        #[cfg(feature = "pull")]
        match self.shared.server.get().and_then(crate::pull::Server::listening) {
            Some(Ok(address)) => status.listening = Some(address),
            Some(Err(trouble)) => status.notices.push(trouble),
            None => {}
        }
        status
    }

    #[cfg(feature = "pull")]
    pub(in crate::agent) fn config(&self) -> &crate::agent::config::Config {
        &self.shared.config
    }

    /// From now on, allocations are summed for [`heap_so_far`](Self::heap_so_far).
    #[cfg(feature = "pull")]
    pub(in crate::agent) fn expect_scrapers(&self) {
        self.shared.is_served.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    #[cfg(feature = "pull")]
    pub(in crate::agent) fn heap_so_far(&self) -> Result<Profile, Error> {
        self.check_recorded(Kind::Heap)?;
        self.send(Request::HeapSoFar).recv().map_err(|_| stopped())
    }

    /// Opens the port, if the settings name one.
    #[cfg(feature = "pull")]
    pub(in crate::agent) fn serve(&self, agent: &crate::agent::Agent) {
        if let Some(address) = self.config().listen {
            self.shared
                .server
                .get_or_init(|| crate::pull::Server::start(address, agent.endpoint()));
        }
    }

    fn agent_cpu(&self) -> Duration {
        thread::cpu_used().saturating_sub(self.agent_cpu_before)
    }

    pub(in crate::agent) fn flush(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        let closed = self.send(|done| Request::Flush { deadline, done }).recv_deadline(deadline);
        // A stop that came first has closed the window instead.
        let in_time = closed != Err(RecvTimeoutError::Timeout);
        self.verdict(
            in_time,
            self.shared.exporter.get().is_none_or(|exporter| exporter.flush(deadline)),
        )
    }

    pub(in crate::agent) fn stop(&self) -> Result<(), Error> {
        if self.is_inherited() {
            return Ok(());
        }
        let deadline = self.deadline();
        let Some(mut result) = self.stop_result.try_lock_until(deadline) else {
            return self.verdict(false, false);
        };
        result.get_or_insert_with(|| self.stop_by(deadline)).clone()
    }

    fn stop_by(&self, deadline: Instant) -> Result<(), Error> {
        let _ = self.requests.send(Request::Stop { deadline });
        WAKEUP.notify();
        let in_time = matches!(
            self.worker_ended.recv_deadline(deadline),
            Err(RecvTimeoutError::Disconnected)
        );
        if !in_time {
            self.shared.notices.warn("the last window was not ready by the flush deadline");
        }
        #[cfg(feature = "pull")]
        self.shared.server.get().into_iter().for_each(|server| server.stop(deadline));
        let delivered = self.shared.exporter.get().is_none_or(|exporter| exporter.stop(deadline));
        let agent_cpu = self.agent_cpu();
        let mut status = self.shared.status.lock();
        status.agent_cpu = agent_cpu;
        if status.state == State::Running {
            status.state = State::Stopped;
        }
        drop(status);
        self.verdict(in_time, delivered)
    }

    pub(in crate::agent) fn dump(&self) -> Result<Vec<PathBuf>, Error> {
        dump::write(&self.shared, self.recent(self.shared.config.profiles.clone())?, "call")
    }

    pub(in crate::agent) fn history(&self, kind: Kind) -> Result<Profile, Error> {
        self.check_recorded(kind)?;
        self.recent(vec![kind])?.pop().ok_or_else(stopped)?.merge()
    }

    pub(in crate::agent) fn profile(
        &self,
        kind: Kind,
        duration: Duration,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Profile, Error> {
        const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
        self.check_recorded(kind)?;
        let waiting = Arc::new(());
        let caller = Arc::downgrade(&waiting);
        let answer = self.send(|done| Request::Record { kind, duration, caller, done });
        loop {
            match answer.recv_timeout(BETWEEN_LOOKS) {
                Err(RecvTimeoutError::Timeout) if is_wanted() => {}
                answer => return answer.map_err(|_| stopped()),
            }
        }
    }

    fn recent(&self, kinds: Vec<Kind>) -> Result<Vec<Recent>, Error> {
        self.send(|done| Request::Recent { kinds, done }).recv().map_err(|_| stopped())
    }

    fn check_recorded(&self, kind: Kind) -> Result<(), Error> {
        if self.shared.config.profiles.contains(&kind) {
            return Ok(());
        }
        let message = format!("{kind} profiles are not being recorded: see PILOTLIGHT_PROFILES");
        Err(Error::new(ErrorKind::NotRecorded, message))
    }

    /// The channel closes unanswered if the worker ends first.
    fn send<T>(&self, request: impl FnOnce(Sender<T>) -> Request) -> Receiver<T> {
        let (reply, answer) = channel::bounded(1);
        let _ = self.requests.send(request(reply));
        WAKEUP.notify();
        answer
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.shared.config.flush_deadline
    }

    fn verdict(&self, in_time: bool, delivered: bool) -> Result<(), Error> {
        if in_time && delivered {
            return Ok(());
        }
        let sinks = self.shared.exporter.get().map(Exporter::status).unwrap_or_default();
        let troubled = sinks.iter().filter(|sink| sink.pending + sink.given_up > 0);
        let details: String = troubled.map(|sink| format!("; {sink}")).collect();
        let deadline = self.shared.config.flush_deadline;
        Err(Error::new(
            ErrorKind::Undelivered,
            format!("not every window was delivered within {deadline:?}{details}"),
        ))
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::NotRunning, "the agent has stopped")
}
