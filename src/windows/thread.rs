//! The profile thread's loop: it answers the host, and does what is due when it is due.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dump::Dumps;
use super::recorder::Recorder;
use super::request::{ProfileThread, Progress, Request, WAKE_PROFILE_THREAD};
use super::settings::WindowSettings;
use crate::collect::{self, Moment, Sampling};
use crate::diagnostics::{self, Notices};
use crate::export::settings::ExportSettings;
use crate::export::{Exporter, Sinks};
use crate::os::channel::{self, Receiver};
use crate::os::{pace, thread};
use crate::triggers::{TriggerSettings, Triggers};

/// How often the thread looks whether the host still has one.
const HOST_CHECK: Duration = Duration::from_secs(2);
/// The next piece of the open window must not wait longer, so what is left then goes at full speed.
const PACED_FOR: Duration = Duration::from_millis(900);
const PANICKED: &str = "a thread of the agent's has panicked, which is a bug in pilotlight";

/// All that a run of the agent starts from.
pub(crate) struct Launch {
    pub sampling: Sampling,
    pub windows: WindowSettings,
    pub triggers: TriggerSettings,
    pub export: ExportSettings,
    pub sinks: Sinks,
    pub notices: Arc<Notices>,
    pub began: Moment,
}

/// Starts the profile thread, which starts the others. It first waits for the end of `previous`,
/// since the sources' channels are global.
pub(crate) fn start(launch: Launch, previous: Option<&ProfileThread>) -> io::Result<ProfileThread> {
    let ((requests, requested), (alive, ended)) = (channel::unbounded(), channel::unbounded());
    let handle = ProfileThread { progress: Arc::default(), ended, requests };
    let (progress, previous) = (handle.progress.clone(), previous.map(|it| it.ended.clone()));
    thread::spawn(c"pilotlight", move || {
        let _alive = alive;
        previous.iter().for_each(|ended| _ = ended.recv());
        let run = AssertUnwindSafe(|| ProfileLoop::new(launch, progress.clone())?.run(&requested));
        if let Err(failure) = catch_unwind(run).unwrap_or_else(|_| Err(PANICKED.into())) {
            diagnostics::warn(format_args!("no longer profiling: {failure}"));
            let _ = progress.failure.set(failure);
        }
    })?;
    Ok(handle)
}

struct ProfileLoop {
    recorder: Recorder,
    dumps: Dumps,
    triggers: Triggers,
}

impl ProfileLoop {
    fn new(launch: Launch, progress: Arc<Progress>) -> Result<Self, String> {
        let Launch { sampling, windows, triggers, export, sinks, notices, began } = launch;
        let sampling = collect::start(sampling, &WAKE_PROFILE_THREAD)
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let start_exporter = || Exporter::start(&export, &windows.service, windows.window, sinks);
        progress.exporter.get_or_init(start_exporter);
        Ok(Self {
            triggers: Triggers::new(triggers, &notices),
            dumps: Dumps::new(progress.clone(), notices.clone()),
            recorder: Recorder::new(sampling, windows, began, progress, notices),
        })
    }

    fn run(mut self, requests: &Receiver<Request>) -> Result<(), String> {
        let mut look_for_host_at = Some(Instant::now() + HOST_CHECK);
        loop {
            pace::finish_by(Instant::now() + PACED_FOR);
            if !self.recorder.pick_up() {
                return Err(PANICKED.into());
            }
            // Only those that are waiting now, so that busy callers cannot hold a window open.
            for request in requests.try_iter().take(requests.len()) {
                match request {
                    Request::Stop { deadline } => {
                        self.finish(deadline);
                        return Ok(());
                    }
                    Request::Flush { deadline, done } => {
                        self.recorder.flush(halfway_to(deadline));
                        let _ = done.send(());
                    }
                    Request::Dump(done) => self.dumps.write_for(self.recorder.for_dump(None), done),
                    Request::History(kind, done) => {
                        self.dumps.merge_for(self.recorder.recent(kind), done);
                    }
                    Request::StartRecording { kind, duration, caller, done } => {
                        self.recorder.record(kind, duration, caller, done);
                    }
                    Request::Cumulative(kind, done) => {
                        self.recorder.cumulative(kind).into_iter().for_each(|it| _ = done.send(it));
                    }
                }
            }
            let now = Instant::now();
            self.triggers.look(now).into_iter().for_each(|reason| self.dumps.ask(reason, now));
            if self.dumps.due(now).is_some_and(|due| due <= now) {
                self.dumps.write(self.recorder.for_dump(None));
            }
            self.recorder.end_what_is_due(now);
            // With time to spare, so that it comes along with a handover.
            if look_for_host_at.is_some_and(|at| at <= now + HOST_CHECK / 2) {
                look_for_host_at = (!exit_if_the_host_has_gone()).then(|| now + HOST_CHECK);
            }
            let others = [self.triggers.due(), self.dumps.due(Instant::now()), look_for_host_at];
            let wake_at = others.into_iter().flatten().fold(self.recorder.due(), Instant::min);
            WAKE_PROFILE_THREAD.wait(wake_at.saturating_duration_since(Instant::now()));
        }
    }

    fn finish(mut self, deadline: Instant) {
        let halfway = halfway_to(deadline);
        // A dump asked for just before an exit is the one that is wanted most.
        let recent = self.dumps.due(Instant::now()).map(|_| self.recorder.for_dump(Some(halfway)));
        self.recorder.end_everything(halfway);
        self.dumps.wait(halfway);
        recent.into_iter().for_each(|recent| self.dumps.write(recent));
        let Self { recorder, dumps, .. } = self;
        drop(recorder);
        dumps.wait(halfway_to(deadline));
    }
}

/// A process exits with its last thread, and ours must not keep it from that. The exit stops the
/// profile thread like any other, so it needs a thread of its own.
fn exit_if_the_host_has_gone() -> bool {
    thread::are_the_last() && thread::spawn(c"pilotlight-exit", || std::process::exit(0)).is_ok()
}

/// Leaves the other half of the time for delivery.
fn halfway_to(deadline: Instant) -> Instant {
    deadline - deadline.saturating_duration_since(Instant::now()) / 2
}
