//! Adds each handover to the open windows and to the recordings, and ends them when they are due.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::beat::Beat;
use super::gauges::Gauges;
use super::history::{History, Recent};
use super::recordings::Recordings;
use super::request::Progress;
use super::settings::{KindSettings, WindowSettings};
use super::window::Window;
use super::writer::Writer;
use crate::collect::{Handover, MakeSource, Moment, SamplingThread};
use crate::diagnostics::Notices;
use crate::os::channel::{self, Sender};
use crate::os::pace::Hurry;
use crate::os::thread;
use crate::profile::{Kind, Origin, Profile, WindowState};
use crate::tally::{Counts, Tally};

/// The part of a dump's one second that may go on finding lines.
const LINES_FOR_A_DUMP: Duration = Duration::from_millis(300);
/// Long enough for a thread that is running to have a CPU sample, which gives its stack.
const LOOK_FOR_A_DUMP: Duration = Duration::from_millis(50);

/// All that is kept of one kind.
struct Track {
    window: Window,
    history: History,
    /// For scrapers, who subtract one answer from the next, so that no stack's flows may ever shrink.
    /// It has stacks alone, since labels and threads come and go without end.
    cumulative: Counts,
}

/// Where a method takes a `deadline`, it waits for no unwind tables past that, and addresses not looked
/// up by then get names but no lines.
pub(super) struct Recorder {
    sampling: SamplingThread,
    writer: Writer,
    progress: Arc<Progress>,
    notices: Arc<Notices>,
    tracks: Vec<Track>,
    recordings: Recordings,
    on_demand: Option<(KindSettings, MakeSource)>,
    is_on_demand_running: bool,
    gauges: Gauges,
    began: Moment,
    window_began: Moment,
    beat: Beat,
    /// Whether a handover has come since the last pieces.
    has_added: bool,
}

impl Recorder {
    pub(super) fn new(
        sampling: SamplingThread,
        mut settings: WindowSettings,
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
            beat: Beat::new(began.instant, settings.window),
            on_demand: settings.on_demand.take(),
            is_on_demand_running: false,
            gauges: Gauges::new("/".into()),
            writer: Writer::new(settings, began, notices.clone()),
            progress,
            notices,
            recordings: Recordings::default(),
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
        self.recordings.due().into_iter().fold(self.beat.due(), Instant::min)
    }

    /// Ends the recordings whose time is up, and the window if its time is up or it has grown large.
    /// Otherwise what is new in it goes to the folder.
    pub(super) fn end_what_is_due(&mut self, now: Instant) {
        self.recordings.drop_unwanted();
        if self.recordings.due().is_some_and(|due| due <= now) {
            self.settle(None);
            self.recordings.end(Some(now), &mut self.writer, None);
        }
        self.follow_demand();
        if now >= self.beat.due() || self.tracks.iter().any(|track| track.window.is_large()) {
            self.settle(None);
            // Closing is paced, and a kill meanwhile must not cost this last second too.
            self.submit_pieces();
            self.close(None, None);
        } else if mem::take(&mut self.has_added) {
            self.submit_pieces();
            let since = self.writer.reached().instant;
            self.tracks.iter_mut().for_each(|it| it.window.look_for_lines(&mut self.writer, since));
        }
    }

    /// Ends the last window and all the recordings.
    pub(super) fn end_everything(&mut self, deadline: Instant) {
        self.settle(Some(deadline));
        self.writer.resident = self.gauges.resident_before_shutdown();
        self.close(Some(deadline), Some(WindowState::Last));
        self.recordings.end(None, &mut self.writer, Some(deadline));
    }

    pub(super) fn record(
        &mut self,
        kind: Kind,
        length: Duration,
        caller: Weak<()>,
        done: Sender<Profile>,
    ) {
        self.settle(None);
        let recorded = self.tracks.iter().map(|track| track.window.recorded);
        let mut recorded = recorded.chain(self.on_demand.as_ref().map(|(recorded, _)| *recorded));
        if let Some(recorded) = recorded.find(|it| it.kind == kind) {
            let track = self.tracks.iter().find(|track| track.window.recorded.kind == kind);
            let earlier = track.map(|it| &it.window.counts).or(self.recordings.counts_of(kind));
            let earlier = earlier.map(|counts| counts.unsettled.clone()).unwrap_or_default();
            self.recordings.start(recorded, (self.writer.reached(), length), earlier, caller, done);
            self.follow_demand();
        }
    }

    fn follow_demand(&mut self) {
        let Some((KindSettings { kind, .. }, make_source)) = &self.on_demand else { return };
        let is_wanted = self.recordings.counts_of(*kind).is_some();
        match (mem::replace(&mut self.is_on_demand_running, is_wanted), is_wanted) {
            (false, true) => self.sampling.start_source(*kind, make_source()),
            (true, false) => self.sampling.stop_source(*kind),
            _ => {}
        }
    }

    pub(super) fn flush(&mut self, deadline: Instant) {
        self.settle(Some(deadline));
        self.close(Some(deadline), None);
    }

    /// The history of each kind. Where that lacks wall-clock time, a look at every thread stands in,
    /// unless there is a `deadline`.
    pub(super) fn for_dump(&mut self, deadline: Option<Instant>) -> Vec<Recent> {
        let _hurry = Hurry::new();
        let (caller, (done, look)) = (Arc::new(()), channel::unbounded());
        if let (Some((KindSettings { kind, .. }, _)), None) = (&self.on_demand, deadline) {
            self.record(*kind, Duration::ZERO, Arc::downgrade(&caller), done);
            std::thread::sleep(LOOK_FOR_A_DUMP);
        }
        self.settle(deadline);
        let (now, deadline) = (self.writer.reached().instant, Instant::now() + LINES_FOR_A_DUMP);
        let mut recent = self.recent_of(|_| true, deadline);
        self.recordings.end(Some(now), &mut self.writer, Some(deadline));
        recent.extend(look.try_recv().map(Recent::alone));
        recent
    }

    /// Submits a profile of each kind.
    fn close(&mut self, deadline: Option<Instant>, state: Option<WindowState>) {
        let began = mem::replace(&mut self.window_began, self.writer.reached());
        let off_beat =
            self.beat.close(began.instant, self.window_began.instant, deadline.is_some());
        let shortage = self.gauges.cpu_shortage();
        for Track { window, history, .. } in &mut self.tracks {
            let is_idle = deadline.is_none() && window.is_idle();
            let mut profile = window.close(&mut self.writer, began, deadline, state.is_some());
            if window.recorded.kind.period_type().unit == "nanoseconds" {
                shortage.write(profile.header_mut());
            }
            off_beat
                .into_iter()
                .for_each(|(gauge, nanos)| profile.header_mut().set_gauge(gauge, nanos));
            profile.set_origin(&Origin { window: state, ..profile.origin() });
            let encoded = self.progress.exporter.wait().submit(profile, is_idle);
            history.push(self.window_began.instant, encoded);
        }
        self.progress.windows.fetch_add(1, Relaxed);
        thread::between_jobs();
    }

    /// The history of this kind, up to this moment.
    pub(super) fn recent(&mut self, kind: Kind) -> Option<Recent> {
        self.settle(None);
        self.recent_of(|own| own == kind, Instant::now() + LINES_FOR_A_DUMP).pop()
    }

    fn recent_of(&mut self, is_wanted: impl Fn(Kind) -> bool, deadline: Instant) -> Vec<Recent> {
        let wanted = self.tracks.iter().filter(|track| is_wanted(track.window.recorded.kind));
        let recent =
            wanted.map(|Track { window: Window { recorded, counts, .. }, history, .. }| {
                let counts = &counts.settled_since(&Tally::default());
                let open =
                    self.writer.profile(*recorded, counts, self.window_began, Some(deadline));
                history.recent(self.writer.reached().instant, open)
            });
        recent.collect()
    }

    pub(super) fn cumulative(&mut self, kind: Kind) -> Option<Profile> {
        self.settle(None);
        let track = self.tracks.iter().find(|track| track.window.recorded.kind == kind)?;
        Some(self.writer.profile(track.window.recorded, &track.cumulative, self.began, None))
    }

    /// Brings the windows and the recordings up to this moment.
    fn settle(&mut self, deadline: Option<Instant>) {
        self.sampling.settle(deadline).into_iter().for_each(|handover| self.add(handover));
    }

    fn add(&mut self, mut handover: Handover) {
        self.recordings.add(&handover);
        for Track { window, cumulative, .. } in &mut self.tracks {
            let kind = window.recorded.kind;
            let Some(later) = handover.batch[kind].take() else { continue };
            if kind.is_about_levels() && self.progress.is_scraped.load(Relaxed) {
                later
                    .flows
                    .iter()
                    .for_each(|(site, it)| cumulative.flows.add(site.stack.clone().into(), it));
                cumulative.levels = later.levels.clone().or(window.counts.levels.clone());
                if cumulative.flows.is_crowded() {
                    self.notices.note(format!("the {kind} totals for scrapers have as many stacks as fit, so new ones show under [truncated] or [lost]; windows have them whole"));
                }
            }
            window.add(later);
        }
        self.has_added = true;
        self.writer.resident = self.gauges.resident();
        self.writer.advance(handover.taken_at, handover.images);
    }
}
