//! Adds each handover to the open windows and to the recordings, and ends them when they are due.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::history::{History, Recent};
use super::request::Progress;
use super::settings::{KindSettings, WindowSettings};
use super::window::Window;
use super::writer::Writer;
use crate::collect::{Handover, Moment, SamplingThread};
use crate::diagnostics::Notices;
use crate::os::channel::Sender;
use crate::os::pace::Hurry;
use crate::os::thread;
use crate::profile::{Kind, Origin, Profile, WindowState};
use crate::tally::{Counts, TALLY_BYTES};

/// The part of a dump's one second that may go on finding lines.
const LINES_FOR_A_DUMP: Duration = Duration::from_millis(300);

/// All that is kept of one kind.
struct Track {
    window: Window,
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
    /// Whether a handover has come since the last pieces.
    has_added: bool,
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
            window: Window::new(recorded),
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
            has_added: false,
        }
    }

    /// Adds what the sampling thread has handed over. False if that thread has ended.
    pub(super) fn pick_up(&mut self) -> bool {
        self.sampling
            .poll()
            .map(|handover| handover.into_iter().for_each(|it| self.add(it)))
            .is_ok()
    }

    /// Has the folder keep what is new in the open windows.
    fn submit_pieces(&mut self) {
        for Track { window, .. } in &mut self.tracks {
            if let Some(piece) = window.piece(&mut self.writer, self.window_began) {
                self.progress.exporter.wait().append(&piece);
            }
        }
    }

    /// When the window or a recording is next to end.
    pub(super) fn due(&self) -> Instant {
        let recordings = self.recordings.iter().filter_map(|recording| recording.due);
        recordings.fold(self.window_began.instant + self.window_length, Instant::min)
    }

    /// Ends the recordings whose time is up, and the window if its time is up or it has grown large.
    /// Otherwise what is new in it goes to the folder.
    pub(super) fn end_what_is_due(&mut self, now: Instant) {
        self.recordings.retain(|recording| recording.caller.strong_count() > 0);
        let is_over = |recording: &Recording| recording.due.is_some_and(|due| due <= now);
        if self.recordings.iter().any(is_over) {
            self.settle(None);
            self.end_recordings(None, is_over);
        }
        if now >= self.window_began.instant + self.window_length
            || self.tracks.iter().any(|track| track.window.is_large())
        {
            self.settle(None);
            // Closing is paced, and a kill meanwhile must not cost this last second too.
            self.submit_pieces();
            self.close(None, None, |_, _| ());
        } else if mem::take(&mut self.has_added) {
            self.submit_pieces();
            let since = self.writer.reached().instant;
            self.tracks.iter_mut().for_each(|it| it.window.look_for_lines(&mut self.writer, since));
        }
    }

    /// Ends the last window and all the recordings. Returns what a dump would hold, if `is_dumping`.
    pub(super) fn end_everything(&mut self, deadline: Instant, is_dumping: bool) -> Vec<Recent> {
        self.settle(Some(deadline));
        let recent = self.close_and_recall(deadline, Some(WindowState::Last), is_dumping);
        self.end_recordings(Some(deadline), |_| true);
        recent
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
        let mut recorded = self.tracks.iter().map(|track| track.window.recorded);
        let Some(recorded) = recorded.find(|it| it.kind == kind) else { return };
        let due = began.instant.checked_add(length);
        self.recordings.push(Recording { recorded, counts, began, due, caller, done });
        // They share the room of one.
        let share = TALLY_BYTES / self.recordings.len();
        self.recordings.iter_mut().for_each(|recording| recording.counts.flows.most_bytes = share);
    }

    pub(super) fn flush(&mut self, deadline: Instant) {
        self.settle(Some(deadline));
        self.close(Some(deadline), None, |_, _| ());
    }

    /// The history of each kind. It closes the window, so that a dump holds whole windows only, and a
    /// reader can tell exactly what it adds to the other files.
    pub(super) fn close_for_dump(&mut self) -> Vec<Recent> {
        let _hurry = Hurry::new();
        self.settle(None);
        self.close_and_recall(Instant::now() + LINES_FOR_A_DUMP, None, true)
    }

    fn close_and_recall(
        &mut self,
        deadline: Instant,
        state: Option<WindowState>,
        is_recalling: bool,
    ) -> Vec<Recent> {
        let (mut recent, now) = (Vec::new(), self.writer.reached().instant);
        self.close(Some(deadline), state, |history, profile| {
            recent.extend(is_recalling.then(|| history.recent(now, profile.clone())));
        });
        recent
    }

    /// Submits a profile of each kind, after showing it to `inspect` with the history before it.
    fn close(
        &mut self,
        deadline: Option<Instant>,
        state: Option<WindowState>,
        mut inspect: impl FnMut(&History, &Profile),
    ) {
        let began = mem::replace(&mut self.window_began, self.writer.reached());
        for Track { window, history, .. } in &mut self.tracks {
            let is_idle = window.is_idle();
            let mut profile = window.close(&mut self.writer, began, deadline);
            profile.set_origin(&Origin { window: state, ..profile.origin() });
            inspect(history, &profile);
            let encoded = self.progress.exporter.wait().submit(profile, is_idle);
            history.push(self.window_began.instant, encoded);
        }
        self.progress.windows.fetch_add(1, Relaxed);
        thread::between_jobs();
    }

    /// The history of this kind, up to this moment.
    pub(super) fn recent(&mut self, kind: Kind) -> Option<Recent> {
        self.settle(None);
        let deadline = Some(Instant::now() + LINES_FOR_A_DUMP);
        let Track { window, history, .. } =
            self.tracks.iter_mut().find(|track| track.window.recorded.kind == kind)?;
        let open =
            self.writer.profile(window.recorded, &mut window.counts, self.window_began, deadline);
        Some(history.recent(self.writer.reached().instant, open))
    }

    pub(super) fn cumulative(&mut self, kind: Kind) -> Option<Profile> {
        self.settle(None);
        let track = self.tracks.iter_mut().find(|track| track.window.recorded.kind == kind)?;
        Some(self.writer.profile(track.window.recorded, &mut track.cumulative, self.began, None))
    }

    /// Brings the windows and the recordings up to this moment.
    fn settle(&mut self, deadline: Option<Instant>) {
        self.sampling.settle(deadline).into_iter().for_each(|handover| self.add(handover));
    }

    fn add(&mut self, handover: Handover) {
        for Recording { recorded, counts, .. } in &mut self.recordings {
            handover.batch.get(&recorded.kind).into_iter().for_each(|later| counts.extend(later));
        }
        for Track { window, cumulative, .. } in &mut self.tracks {
            let kind = window.recorded.kind;
            let Some(later) = handover.batch.get(&kind) else { continue };
            window.add(later);
            if kind.is_about_levels() && self.progress.is_scraped.load(Relaxed) {
                later
                    .flows
                    .iter()
                    .for_each(|(site, it)| cumulative.flows.add(site.stack.clone().into(), it));
                cumulative.levels = window.counts.levels.clone();
                if cumulative.flows.is_crowded() {
                    self.notices.note(format!("the {kind} totals for scrapers have as many stacks as fit, so new ones show under [truncated] or [lost]; windows have them whole"));
                }
            }
        }
        self.has_added = true;
        self.writer.advance(handover.taken_at, handover.images);
    }

    fn end_recordings(&mut self, deadline: Option<Instant>, is_over: impl Fn(&Recording) -> bool) {
        for mut it in self.recordings.extract_if(.., |recording| is_over(recording)) {
            let _ =
                it.done.send(self.writer.profile(it.recorded, &mut it.counts, it.began, deadline));
        }
    }
}
