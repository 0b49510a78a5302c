//! The worker thread: it keeps the sampler going, closes windows, and answers the host.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::dump::SignalDumps;
use super::history::{History, Recent};
use super::stretch::{Moment, Stretch};
use super::writer::Writer;
use crate::agent::config::Config;
use crate::agent::{Error, ErrorKind, State, Status, Unwind};
use crate::diagnostics::{self, Notices};
use crate::export::{Exporter, Sinks, Snapshot};
use crate::profile::Profile;
use crate::sampler::{Sampler, Settings, Signals, WAKEUP};
use crate::unwind::Method;

/// The part of a dump's one second that may go on finding lines.
const LINES_FOR_A_DUMP: Duration = Duration::from_millis(300);

/// What the worker and the host's threads both see.
pub(super) struct Shared {
    pub config: Config,
    pub notices: Arc<Notices>,
    /// The state and the counts.
    pub status: Mutex<Status>,
    /// Set before the worker answers its first request.
    pub exporter: OnceLock<Exporter>,
}

impl Shared {
    pub(super) fn new(config: Config, notices: Arc<Notices>) -> Self {
        let status = Mutex::new(Status { state: State::Running, ..Status::default() });
        Self { config, notices, status, exporter: OnceLock::new() }
    }
}

pub(super) enum Request {
    Flush { deadline: Instant, done: Sender<()> },
    Stop { deadline: Instant },
    Recent(Sender<Recent>),
    Record { duration: Duration, done: Sender<Profile> },
}

pub(super) struct Launch {
    pub shared: Arc<Shared>,
    pub sinks: Sinks,
    pub signals: Signals,
    pub began: Moment,
    pub cpu_at_start: Duration,
    pub requests: Receiver<Request>,
}

pub(super) fn run(launch: Launch) {
    let shared = launch.shared.clone();
    if catch_unwind(AssertUnwindSafe(|| Worker::new(launch).run())).is_err() {
        let error = Error::new(
            ErrorKind::System,
            "the worker thread panicked, which is a bug in pilotlight",
        );
        diagnostics::warn(format_args!("no longer profiling: {error}"));
        let mut status = shared.status.lock();
        (status.state, status.error) = (State::Failed, Some(error));
    }
}

struct Worker {
    shared: Arc<Shared>,
    requests: Receiver<Request>,
    sampler: Sampler,
    writer: Writer,
    window: Stretch,
    recordings: Vec<(Stretch, Sender<Profile>)>,
    history: History,
    dumps: SignalDumps,
}

impl Worker {
    fn new(Launch { shared, sinks, signals, began, cpu_at_start, requests }: Launch) -> Self {
        let Shared { config, notices, .. } = &*shared;
        let settings = Settings {
            period: Duration::from_secs(1) / config.cpu_frequency.max(1),
            max_stack: config.max_stack,
            method: match config.unwind {
                Unwind::Dwarf => Method::Cfi,
                Unwind::Fp => Method::FramePointers,
            },
            separate_threads: config.separate_tid,
            separate_cpus: config.separate_cpu,
        };
        let sampler = Sampler::start(settings, signals, cpu_at_start, notices.clone());
        shared
            .exporter
            .get_or_init(|| Exporter::start(&config.export, &config.service, config.window, sinks));
        Self {
            requests,
            sampler,
            writer: Writer::new(config, settings.period, notices.clone()),
            window: Stretch::new(began, config.window),
            recordings: Vec::new(),
            history: History::new(config.history, config.history_bytes as u64),
            dumps: SignalDumps::default(),
            shared,
        }
    }

    fn run(mut self) {
        loop {
            let next_tick = Instant::now() + self.sampler.tick();
            while let Ok(request) = self.requests.try_recv() {
                match request {
                    Request::Stop { deadline } => return self.finish(deadline),
                    Request::Flush { deadline, done } => {
                        self.close_window(Some(halfway_to(deadline)));
                        let _ = done.send(());
                    }
                    Request::Recent(done) => _ = done.send(self.recent()),
                    Request::Record { duration, done } => {
                        self.settle();
                        self.recordings.push((Stretch::new(self.window.reached, duration), done));
                    }
                }
            }
            let next_dump = self.do_what_is_due();
            self.report();
            let recordings = self.recordings.iter().map(|(recording, _)| recording.due);
            let wake_at = recordings
                .chain([self.window.due, next_dump])
                .flatten()
                .fold(next_tick, Instant::min);
            WAKEUP.wait(wake_at.saturating_duration_since(Instant::now()));
        }
    }

    /// Returns when a dump that has been asked for will be due.
    fn do_what_is_due(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if self.dumps.due(now).is_some_and(|due| due <= now) {
            self.dump();
        }
        if self.recordings.iter().any(|(recording, _)| recording.is_over(now)) {
            self.settle();
            self.hand_over_recordings(None, |recording| recording.is_over(now));
        }
        if self.window.is_over(now) || self.sampler.is_full() {
            self.close_window(None);
        }
        self.dumps.due(Instant::now())
    }

    /// Brings the window and the recordings up to this moment.
    fn settle(&mut self) {
        let (tally, now) = (self.sampler.settle(), Moment::now());
        for (recording, _) in &mut self.recordings {
            recording.extend(tally.clone(), now);
        }
        self.window.extend(tally, now);
    }

    fn close_window(&mut self, lines_by: Option<Instant>) {
        self.settle();
        let next = Stretch::new(self.window.reached, self.shared.config.window);
        let window = std::mem::replace(&mut self.window, next);
        let snapshot =
            Snapshot::new(&self.writer.profile(&window, lines_by, &mut || self.sampler.keep_up()));
        self.history.push(window.reached.instant, snapshot.clone());
        self.shared.exporter.wait().submit(snapshot);
        self.shared.status.lock().windows += 1;
        self.report();
    }

    fn recent(&mut self) -> Recent {
        self.settle();
        let lines_by = Some(Instant::now() + LINES_FOR_A_DUMP);
        let open = self.writer.profile(&self.window, lines_by, &mut || self.sampler.keep_up());
        self.history.recent(self.window.reached.instant, open)
    }

    fn dump(&mut self) {
        let recent = self.recent();
        self.dumps.write(&self.shared, recent);
    }

    fn hand_over_recordings(
        &mut self,
        lines_by: Option<Instant>,
        is_done: impl Fn(&Stretch) -> bool,
    ) {
        for (recording, done) in self.recordings.extract_if(.., |(recording, _)| is_done(recording))
        {
            let _ = done
                .send(self.writer.profile(&recording, lines_by, &mut || self.sampler.keep_up()));
        }
    }

    fn finish(mut self, deadline: Instant) {
        let halfway = halfway_to(deadline);
        self.close_window(Some(halfway));
        self.hand_over_recordings(Some(halfway), |_| true);
        // A dump asked for just before an exit is the one that is wanted most.
        self.dumps.wait(halfway);
        if self.dumps.due(Instant::now()).is_some() {
            self.dump();
        }
        let Self { sampler, dumps, .. } = self;
        drop(sampler);
        dumps.wait(halfway_to(deadline));
    }

    fn report(&self) {
        let totals = self.sampler.totals();
        let mut status = self.shared.status.lock();
        status.samples_taken = totals.samples;
        status.samples_lost = totals.lost;
        status.samples_truncated = totals.truncated;
        status.samples_failed = totals.failed;
        status.cpu_accounted = totals.cpu;
        status.cpu_unsampled = totals.unsampled;
        status.threads = self.sampler.threads_timed();
    }
}

/// Leaves the other half of the time for delivery.
fn halfway_to(deadline: Instant) -> Instant {
    deadline - deadline.saturating_duration_since(Instant::now()) / 2
}
