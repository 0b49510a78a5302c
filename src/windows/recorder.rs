//! Adds each handover to the open windows and to the recordings, and ends them when they are due.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;

use super::history::{History, Recent};
use super::request::Progress;
use super::settings::{KindSettings, WindowSettings};
use super::writer::Writer;
use crate::collect::{Handover, Moment, SamplingThread};
use crate::diagnostics::Notices;
use crate::os::thread;
use crate::profile::{Kind, Profile};
use crate::tally::{Counts, LABEL_VALUES, TALLY_BYTES};

/// The part of a dump's one second that may go on finding lines.
const LINES_FOR_A_DUMP: Duration = Duration::from_millis(300);

/// All that is kept of one kind.
struct Track {
    recorded: KindSettings,
    window: Counts,
    history: History,
    /// For scrapers, who subtract one answer from the next, so that no stack's flows may ever shrink.
    /// It has stacks alone, since labels and threads come and go without end.
    cumulative: Counts,
}

/// A profile of a set length, which a caller waits for.
struct Recording {
    recorded: KindSettings,
    counts: Counts,
    began: Moment,
    due: Option<Instant>,
    caller: Weak<()>,
    done: Sender<Profile>,
}

/// Where a method takes a `deadline`, it waits for no unwind tables past that, and addresses not looked
/// up by then get names but no lines.
pub(super) struct Recorder {
    sampling: SamplingThread,
    writer: Writer,
    progress: Arc<Progress>,
    notices: Arc<Notices>,
    tracks: Vec<Track>,
    recordings: Vec<Recording>,
    window_length: Duration,
    began: Moment,
    window_began: Moment,
}

impl Recorder {
    pub(super) fn new(
        sampling: SamplingThread,
        settings: WindowSettings,
        began: Moment,
        progress: Arc<Progress>,
        notices: Arc<Notices>,
    ) -> Self {
        let bytes_each = (settings.history_bytes / settings.kinds.len().max(1)) as u64;
        let track = |&recorded| Track {
            recorded,
            window: Counts::default(),
            history: History::new(settings.history, bytes_each),
            cumulative: Counts::default(),
        };
        Self {
            sampling,
            tracks: settings.kinds.iter().map(track).collect(),
            window_length: settings.window,
            writer: Writer::new(settings, began, notices.clone()),
            progress,
            notices,
            recordings: Vec::new(),
            began,
            window_began: began,
        }
    }

    /// Adds what the sampling thread has handed over. False if that thread has ended.
    pub(super) fn pick_up(&mut self) -> bool {
        self.sampling
            .poll()
            .map(|handover| handover.into_iter().for_each(|it| self.add(it)))
            .is_ok()
    }

    /// When the window or a recording is next to end.
    pub(super) fn due(&self) -> Instant {
        let recordings = self.recordings.iter().filter_map(|recording| recording.due);
        recordings.fold(self.window_began.instant + self.window_length, Instant::min)
    }

    /// Ends the recordings whose time is up, and the window if its time is up or it has grown large.
    pub(super) fn end_what_is_due(&mut self, now: Instant) {
        self.recordings.retain(|recording| recording.caller.strong_count() > 0);
        let is_over = |recording: &Recording| recording.due.is_some_and(|due| due <= now);
        if self.recordings.iter().any(is_over) {
            self.settle(None);
            self.end_recordings(None, is_over);
        }
        if now >= self.window_began.instant + self.window_length
            || self.tracks.iter().any(|track| track.window.flows.is_half_full())
        {
            self.close_window(None);
        }
    }

    /// Ends the window and all the recordings.
    pub(super) fn end_everything(&mut self, deadline: Instant) {
        self.close_window(Some(deadline));
        self.end_recordings(Some(deadline), |_| true);
    }

    pub(super) fn record(
        &mut self,
        kind: Kind,
        length: Duration,
        caller: Weak<()>,
        done: Sender<Profile>,
    ) {
        self.settle(None);
        let (began, counts) = (self.writer.reached(), Counts::default());
        let Some(&Track { recorded, .. }) = self.tracks.iter().find(|it| it.recorded.kind == kind)
        else {
            return;
        };
        let due = began.instant.checked_add(length);
        self.recordings.push(Recording { recorded, counts, began, due, caller, done });
        // They share the room of one.
        let share = TALLY_BYTES / self.recordings.len();
        self.recordings.iter_mut().for_each(|recording| recording.counts.flows.most_bytes = share);
    }

    /// Submits a profile of each kind.
    pub(super) fn close_window(&mut self, deadline: Option<Instant>) {
        self.settle(deadline);
        let began = mem::replace(&mut self.window_began, self.writer.reached());
        for Track { recorded, window, history, .. } in &mut self.tracks {
            let profile = self.writer.profile(recorded, &mut mem::take(window), began, deadline);
            history.push(self.window_began.instant, self.progress.exporter.wait().submit(profile));
        }
        self.progress.windows.fetch_add(1, Relaxed);
        thread::between_jobs();
    }

    /// The history of this kind, or of each, up to this moment.
    pub(super) fn recent(&mut self, kind: Option<Kind>) -> Vec<Recent> {
        self.settle(None);
        let deadline = Some(Instant::now() + LINES_FOR_A_DUMP);
        let wanted =
            self.tracks.iter_mut().filter(|it| kind.is_none_or(|kind| it.recorded.kind == kind));
        let recent = wanted.map(|Track { recorded, window, history, .. }| {
            let open = self.writer.profile(recorded, window, self.window_began, deadline);
            history.recent(self.writer.reached().instant, open)
        });
        recent.collect()
    }

    pub(super) fn cumulative(&mut self, kind: Kind) -> Option<Profile> {
        self.settle(None);
        let track = self.tracks.iter_mut().find(|track| track.recorded.kind == kind)?;
        Some(self.writer.profile(&track.recorded, &mut track.cumulative, self.began, None))
    }

    /// Brings the windows and the recordings up to this moment.
    fn settle(&mut self, deadline: Option<Instant>) {
        self.sampling.settle(deadline).into_iter().for_each(|handover| self.add(handover));
    }

    fn add(&mut self, handover: Handover) {
        let extend = |counts: &mut Counts, later| {
            counts.extend(later);
            // Looser than the limit in a profile, so that the tally is seldom rebuilt.
            counts.flows.limit_label_values(2 * LABEL_VALUES, LABEL_VALUES);
        };
        for Recording { recorded, counts, .. } in &mut self.recordings {
            handover.batch.get(&recorded.kind).into_iter().for_each(|later| extend(counts, later));
        }
        for Track { recorded: KindSettings { kind, .. }, window, cumulative, .. } in
            &mut self.tracks
        {
            let Some(later) = handover.batch.get(kind) else { continue };
            extend(window, later);
            if kind.is_about_levels() && self.progress.is_scraped.load(Relaxed) {
                later
                    .flows
                    .iter()
                    .for_each(|(site, it)| cumulative.flows.add(site.stack.clone().into(), it));
                cumulative.levels = window.levels.clone();
                if cumulative.flows.is_crowded() {
                    self.notices.note(format!("the {kind} totals for scrapers have as many stacks as fit, so new ones show under [truncated] or [lost]; windows have them whole"));
                }
            }
        }
        self.writer.advance(handover.taken_at, handover.images);
    }

    fn end_recordings(&mut self, deadline: Option<Instant>, is_over: impl Fn(&Recording) -> bool) {
        for mut it in self.recordings.extract_if(.., |recording| is_over(recording)) {
            let _ =
                it.done.send(self.writer.profile(&it.recorded, &mut it.counts, it.began, deadline));
        }
    }
}
