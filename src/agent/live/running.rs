//! An agent that has been started, as the host's threads use it. They only ask and wait: files, large
//! blocks of memory and long work are all the affair of the agent's own threads.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::kinds;
use crate::agent::config::{Config, DumpSignal};
use crate::agent::error::{Error, ErrorKind};
use crate::agent::status::{State, Status};
use crate::collect::SourceCounters;
use crate::diagnostics::Notices;
use crate::export::Exporter;
use crate::os::channel::{Receiver, RecvTimeoutError, Sender};
use crate::os::fork::Incarnation;
use crate::os::monitor::lock;
use crate::os::pace::Hurry;
use crate::os::signal::Signal;
use crate::os::thread;
use crate::profile::{Kind, Profile};
use crate::windows::{ProfileThread, Request, dump_signal};

#[derive(Clone)]
pub(in crate::agent) struct Running(Arc<Parts>);

struct Parts {
    /// In any other process, the rest is a dead copy whose locks may be held.
    process: Incarnation,
    thread: ProfileThread,
    config: Arc<Config>,
    counters: Arc<SourceCounters>,
    notices: Arc<Notices>,
    agent_cpu_before: Duration,
    /// How the stop went, and the agent's CPU time by then. An exit during a stop waits for it here.
    stopped: OnceLock<(Result<(), Error>, Duration)>,
    #[cfg(feature = "pull")]
    server: OnceLock<crate::pull::Server>,
}

pub(super) fn dump_signal_of(config: &Config) -> Option<Signal> {
    match config.dump_signal {
        DumpSignal::Default => Some(Signal(libc::SIGUSR2)),
        DumpSignal::Explicit(number) => Some(Signal(number)),
        DumpSignal::None => None,
    }
}

impl Running {
    pub(super) fn new(
        thread: ProfileThread,
        config: Arc<Config>,
        counters: Arc<SourceCounters>,
        notices: Arc<Notices>,
    ) -> Self {
        Self(Arc::new(Parts {
            process: Incarnation::current(),
            thread,
            config,
            counters,
            notices,
            agent_cpu_before: thread::cpu_used(),
            stopped: OnceLock::new(),
            #[cfg(feature = "pull")]
            server: OnceLock::new(),
        }))
    }

    pub(super) fn thread(&self) -> &ProfileThread {
        &self.0.thread
    }

    fn is_inherited(&self) -> bool {
        self.0.process != Incarnation::current()
    }

    fn exporter(&self) -> Option<&Exporter> {
        self.thread().progress.exporter.get()
    }

    pub(in crate::agent) fn state(&self) -> State {
        match (self.thread().progress.failure.get(), self.0.stopped.get()) {
            _ if self.is_inherited() => State::Stopped,
            (Some(_), _) => State::Failed,
            (_, Some(_)) => State::Stopped,
            (None, None) => State::Running,
        }
    }

    pub(in crate::agent) fn status(&self) -> Status {
        if self.is_inherited() {
            return Status::default();
        }
        let (Parts { config, notices, counters, stopped, .. }, progress) =
            (&*self.0, &self.thread().progress);
        dump_signal_of(config).into_iter().for_each(|signal| dump_signal::check(signal, notices));
        let mut status = Status {
            state: self.state(),
            error: progress.failure.get().map(|why| Error::new(ErrorKind::System, why)),
            notices: notices.list(),
            agent_cpu: stopped.get().map_or_else(|| self.agent_cpu(), |&(_, cpu)| cpu),
            windows: progress.windows.load(Relaxed),
            dir: self.exporter().map(|exporter| exporter.folder().path().to_owned()),
            sinks: self.exporter().map(Exporter::status).unwrap_or_default(),
            ..Status::default()
        };
        lock(counters)
            .iter()
            .for_each(|(kind, counters)| kinds::report(kind, counters, &mut status));
        #[cfg(feature = "pull")]
        match self.0.server.get().and_then(crate::pull::Server::listening) {
            Some(Ok(address)) => status.listening = Some(address),
            Some(Err(trouble)) => status.notices.push(trouble),
            None => {}
        }
        status
    }

    #[cfg(feature = "pull")]
    pub(in crate::agent) fn config(&self) -> &Config {
        &self.0.config
    }

    /// From now on, flows are summed for [`cumulative`](Self::cumulative).
    #[cfg(feature = "pull")]
    pub(in crate::agent) fn expect_scrapers(&self) {
        self.thread().progress.is_scraped.store(true, Relaxed);
    }

    #[cfg(feature = "pull")]
    pub(in crate::agent) fn cumulative(&self, kind: Kind) -> Result<Profile, Error> {
        self.check_recorded(kind)?;
        let answer = self.thread().ask(|done| Request::Cumulative(kind, done));
        wait_for(&answer, Duration::ZERO, &|| true)
    }

    /// Opens the port, if the settings name one.
    #[cfg(feature = "pull")]
    pub(in crate::agent) fn serve(&self, endpoint: impl FnOnce() -> crate::pull::Endpoint) {
        if let Some(address) = self.config().listen {
            self.0.server.get_or_init(|| crate::pull::Server::start(address, endpoint()));
        }
    }

    fn agent_cpu(&self) -> Duration {
        thread::cpu_used().saturating_sub(self.0.agent_cpu_before)
    }

    pub(in crate::agent) fn flush(&self) -> Result<(), Error> {
        let (deadline, _hurry) = (self.deadline(), Hurry::new());
        let closed = self.thread().ask(|done| Request::Flush { deadline, done });
        // A stop that came first has closed the window instead.
        let in_time = closed.recv_deadline(deadline) != Err(RecvTimeoutError::Timeout);
        self.verdict(in_time, self.exporter().is_none_or(|exporter| exporter.flush(deadline)))
    }

    pub(in crate::agent) fn stop(&self) -> Result<(), Error> {
        if self.is_inherited() {
            return Ok(());
        }
        self.0.stopped.get_or_init(|| (self.stop_by(self.deadline()), self.agent_cpu())).0.clone()
    }

    fn stop_by(&self, deadline: Instant) -> Result<(), Error> {
        let _hurry = Hurry::new();
        self.thread().tell(Request::Stop { deadline });
        let ended = self.thread().ended.recv_deadline(deadline);
        let in_time = matches!(ended, Err(RecvTimeoutError::Disconnected));
        if !in_time {
            self.0.notices.warn("the last window was not ready by the flush deadline");
        }
        #[cfg(feature = "pull")]
        self.0.server.get().into_iter().for_each(|server| server.stop(deadline));
        self.verdict(in_time, self.exporter().is_none_or(|exporter| exporter.stop(deadline)))
    }

    pub(in crate::agent) fn dump(&self) -> Result<Vec<PathBuf>, Error> {
        self.answer(Request::Dump)
    }

    pub(in crate::agent) fn history(&self, kind: Kind) -> Result<Profile, Error> {
        self.check_recorded(kind)?;
        self.answer(|done| Request::History(kind, done))
    }

    pub(in crate::agent) fn profile(
        &self,
        kind: Kind,
        duration: Duration,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Profile, Error> {
        if kind != Kind::Wall {
            self.check_recorded(kind)?;
        }
        let waiting = Arc::new(());
        let caller = Arc::downgrade(&waiting);
        let answer =
            self.thread().ask(|done| Request::StartRecording { kind, duration, caller, done });
        wait_for(&answer, duration, is_wanted)
    }

    fn answer<T>(
        &self,
        request: impl FnOnce(Sender<Result<T, String>>) -> Request,
    ) -> Result<T, Error> {
        let _hurry = Hurry::new();
        let answer = self.thread().ask(request).recv().map_err(|_| stopped())?;
        answer.map_err(|message| Error::new(ErrorKind::System, message))
    }

    fn check_recorded(&self, kind: Kind) -> Result<(), Error> {
        if self.0.config.profiles.contains(&kind) {
            return Ok(());
        }
        let message = format!("{kind} profiles are not being recorded: see PILOTLIGHT_PROFILES");
        Err(Error::new(ErrorKind::NotRecorded, message))
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.0.config.flush_deadline
    }

    fn verdict(&self, in_time: bool, delivered: bool) -> Result<(), Error> {
        if in_time && delivered {
            return Ok(());
        }
        let sinks = self.exporter().map(Exporter::status).unwrap_or_default();
        let troubled = sinks.iter().filter(|sink| sink.pending + sink.given_up > 0);
        let details: String = troubled.map(|sink| format!("; {sink}")).collect();
        let deadline = self.0.config.flush_deadline;
        Err(Error::new(
            ErrorKind::Undelivered,
            format!("not every window was delivered within {deadline:?}{details}"),
        ))
    }
}

/// Waits for a profile that is due after `duration`. Scrapers ask all day, so their work is paced
/// unless it runs late.
fn wait_for(
    answer: &Receiver<Profile>,
    duration: Duration,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Profile, Error> {
    const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
    let (began, mut hurry) = (Instant::now(), None);
    loop {
        match answer.recv_timeout(BETWEEN_LOOKS) {
            Err(RecvTimeoutError::Timeout) if is_wanted() => {}
            answer => return answer.map_err(|_| stopped()),
        }
        if began.elapsed().saturating_sub(duration) >= BETWEEN_LOOKS {
            hurry.get_or_insert_with(Hurry::new);
        }
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::NotRunning, "the agent has stopped")
}
