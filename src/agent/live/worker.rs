//! The worker thread's loop: it answers the host, and does what is due when it is due.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::Receiver;

use super::dump::Dumps;
use super::recorder::Recorder;
use super::request::{Request, Shared};
use super::samplers::Samplers;
use super::stretch::Moment;
use super::triggers::Triggers;
use super::writer::Writer;
use crate::agent::{Error, ErrorKind, State};
use crate::diagnostics;
use crate::export::{Exporter, Sinks};
use crate::os::thread;
use crate::sampler::Signals;
use crate::stacks::WAKEUP;

/// How often the worker looks whether the host still has a thread.
const HOST_CHECK: Duration = Duration::from_secs(2);

pub(super) struct Launch {
    pub shared: Arc<Shared>,
    /// Made before `start()` returns, since its symbolizer opens files that a `chroot` would hide.
    pub writer: Writer,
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
    recorder: Recorder,
    dumps: Dumps,
    triggers: Triggers,
}

impl Worker {
    fn new(
        Launch { shared, writer, sinks, signals, began, cpu_at_start, requests }: Launch,
    ) -> Self {
        let Shared { config, notices, exporter, .. } = &*shared;
        let samplers = Samplers::start(config, signals, cpu_at_start, notices);
        exporter
            .get_or_init(|| Exporter::start(&config.export, &config.service, config.window, sinks));
        let recorder = Recorder::new(shared.clone(), samplers, writer, began);
        let triggers = Triggers::new(config, notices);
        Self { shared, requests, recorder, dumps: Dumps::default(), triggers }
    }

    fn run(mut self) {
        let mut look_for_host_at = Some(Instant::now() + HOST_CHECK);
        loop {
            let next_tick = Instant::now() + self.recorder.tick();
            while let Ok(request) = self.requests.try_recv() {
                match request {
                    Request::Stop { deadline } => return self.finish(deadline),
                    Request::Flush { deadline, done } => {
                        self.recorder.close_window(Some(halfway_to(deadline)));
                        let _ = done.send(());
                    }
                    Request::Recent { kinds, done } => _ = done.send(self.recorder.recent(&kinds)),
                    Request::Record { kind, duration, caller, done } => {
                        self.recorder.record(kind, duration, caller, done);
                    }
                    Request::HeapSoFar(done) => _ = done.send(self.recorder.heap_so_far()),
                }
            }
            let now = Instant::now();
            self.triggers.look(now).into_iter().for_each(|reason| self.dumps.ask(reason, now));
            if self.dumps.due(now).is_some_and(|due| due <= now) {
                self.dump();
            }
            self.recorder.end_what_is_due(now);
            self.recorder.report();
            if look_for_host_at.is_some_and(|at| at <= now) {
                look_for_host_at = (!exit_if_the_host_has_gone()).then(|| now + HOST_CHECK);
            }
            let others = [self.recorder.due(), self.triggers.due(), self.dumps.due(Instant::now())];
            let wake_at = others.into_iter().flatten().fold(next_tick, Instant::min);
            WAKEUP.wait(wake_at.saturating_duration_since(Instant::now()));
        }
    }

    fn dump(&mut self) {
        let recent = self.recorder.recent(&self.shared.config.profiles);
        self.dumps.write(&self.shared, recent);
    }

    fn finish(mut self, deadline: Instant) {
        let halfway = halfway_to(deadline);
        self.recorder.end_everything(halfway);
        // A dump asked for just before an exit is the one that is wanted most.
        self.dumps.wait(halfway);
        if self.dumps.due(Instant::now()).is_some() {
            self.dump();
        }
        let Self { recorder, dumps, .. } = self;
        drop(recorder);
        dumps.wait(halfway_to(deadline));
    }
}

/// A process exits with its last thread, and ours must not keep it from that. The exit stops the
/// worker like any other, so it needs a thread of its own.
fn exit_if_the_host_has_gone() -> bool {
    thread::are_the_last() && thread::spawn(c"pilotlight-exit", || std::process::exit(0)).is_ok()
}

/// Leaves the other half of the time for delivery.
fn halfway_to(deadline: Instant) -> Instant {
    deadline - deadline.saturating_duration_since(Instant::now()) / 2
}
