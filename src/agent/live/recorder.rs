//! Cuts what the samplers take into profiles: windows, their history, and recordings on demand.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;

use super::heap;
use super::history::{History, Recent};
use super::request::Shared;
use super::samplers::Samplers;
use super::stretch::{Moment, Stretch};
use super::writer::Writer;
use crate::profile::{Kind, Profile};

/// The part of a dump's one second that may go on finding lines.
const LINES_FOR_A_DUMP: Duration = Duration::from_millis(300);

/// A stretch that a caller waits for.
struct Recording {
    kind: Kind,
    stretch: Stretch,
    caller: Weak<()>,
    done: Sender<Profile>,
}

/// Wherever a method takes `lines_by`, addresses not looked up by then get names but no lines.
pub(super) struct Recorder {
    shared: Arc<Shared>,
    samplers: Samplers,
    writer: Writer,
    window: Stretch,
    recordings: Vec<Recording>,
    /// All the allocations since there has been an endpoint.
    heap_so_far: Stretch,
    /// One for each kind that is recorded.
    histories: BTreeMap<Kind, History>,
}

impl Recorder {
    pub(super) fn new(
        shared: Arc<Shared>,
        samplers: Samplers,
        writer: Writer,
        began: Moment,
    ) -> Self {
        let config = &shared.config;
        let bytes_each = (config.history_bytes / config.profiles.len().max(1)) as u64;
        let history = |&kind| (kind, History::new(config.history, bytes_each));
        Self {
            samplers,
            writer,
            window: Stretch::new(began, config.window),
            recordings: Vec::new(),
            heap_so_far: Stretch::new(began, Duration::MAX),
            histories: config.profiles.iter().map(history).collect(),
            shared,
        }
    }

    /// Does the samplers' regular work. Returns when to call again.
    pub(super) fn tick(&mut self) -> Duration {
        self.samplers.tick()
    }

    /// When the window or a recording is next to end.
    pub(super) fn due(&self) -> Option<Instant> {
        let recordings = self.recordings.iter().map(|recording| recording.stretch.due);
        recordings.chain([self.window.due]).flatten().min()
    }

    /// Ends the recordings and the window whose time is up.
    pub(super) fn end_what_is_due(&mut self, now: Instant) {
        self.recordings.retain(|recording| recording.caller.strong_count() > 0);
        if self.recordings.iter().any(|recording| recording.stretch.is_over(now)) {
            self.settle();
            self.hand_over_recordings(None, |stretch| stretch.is_over(now));
        }
        if self.window.is_over(now) || self.samplers.is_full() {
            self.close_window(None);
        }
    }

    /// Ends the window and all the recordings.
    pub(super) fn end_everything(&mut self, lines_by: Instant) {
        self.close_window(Some(lines_by));
        self.hand_over_recordings(Some(lines_by), |_| true);
    }

    pub(super) fn record(
        &mut self,
        kind: Kind,
        duration: Duration,
        caller: Weak<()>,
        done: Sender<Profile>,
    ) {
        self.settle();
        let stretch = Stretch::new(self.window.reached, duration);
        self.recordings.push(Recording { kind, stretch, caller, done });
    }

    /// Submits a snapshot of each kind.
    pub(super) fn close_window(&mut self, lines_by: Option<Instant>) {
        self.settle();
        let next = Stretch::new(self.window.reached, self.shared.config.window);
        let window = std::mem::replace(&mut self.window, next);
        for (&kind, history) in &mut self.histories {
            let keep_up = &mut || self.samplers.keep_up();
            let profile = self.writer.profile(kind, &window, lines_by, keep_up);
            history.push(window.reached.instant, self.shared.exporter.wait().submit(profile));
            keep_up();
        }
        crate::os::malloc::release();
        self.shared.status.lock().windows += 1;
        self.report();
    }

    /// The history of each of these kinds, up to this moment.
    pub(super) fn recent(&mut self, kinds: &[Kind]) -> Vec<Recent> {
        self.settle();
        let lines_by = Some(Instant::now() + LINES_FOR_A_DUMP);
        let wanted = self.histories.iter().filter(|(kind, _)| kinds.contains(kind));
        let recent = wanted.map(|(&kind, history)| {
            let keep_up = &mut || self.samplers.keep_up();
            let open = self.writer.profile(kind, &self.window, lines_by, keep_up);
            history.recent(self.window.reached.instant, open)
        });
        recent.collect()
    }

    pub(super) fn heap_so_far(&mut self) -> Profile {
        self.settle();
        self.writer.profile(Kind::Heap, &self.heap_so_far, None, &mut || self.samplers.keep_up())
    }

    /// Brings the status up to date.
    pub(super) fn report(&self) {
        self.samplers.report(&mut self.shared.status.lock());
    }

    /// Brings the window and the recordings up to this moment.
    fn settle(&mut self) {
        let (tallies, now) = (self.samplers.settle(), Moment::now());
        for recording in &mut self.recordings {
            recording.stretch.extend(tallies.clone(), now);
        }
        if self.shared.is_served.load(Relaxed) {
            heap::accumulate(&mut self.heap_so_far, &tallies.heap, now);
        }
        self.window.extend(tallies, now);
    }

    fn hand_over_recordings(
        &mut self,
        lines_by: Option<Instant>,
        is_done: impl Fn(&Stretch) -> bool,
    ) {
        for Recording { kind, stretch, done, .. } in
            self.recordings.extract_if(.., |recording| is_done(&recording.stretch))
        {
            let keep_up = &mut || self.samplers.keep_up();
            let _ = done.send(self.writer.profile(kind, &stretch, lines_by, keep_up));
        }
    }
}
