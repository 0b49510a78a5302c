//! Turns counts into a profile: values, then names, then pruning.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::draft::{Column, Draft};
use super::settings::{KindSettings, PROFILE_BYTES, WindowSettings};
use crate::collect::Moment;
use crate::diagnostics::Notices;
use crate::profile::{Gauge, Origin, Profile, Pruner, WindowState};
use crate::symbolize::{Effort, Symbolizer};
use crate::tally::{Counts, ImageSet};

pub(super) struct Writer {
    origin: Origin,
    pruner: Pruner,
    symbolizer: Symbolizer,
    notices: Arc<Notices>,
    /// When the latest counts were taken, and what was loaded then.
    reached: Moment,
    images: Arc<ImageSet>,
    /// The bytes that the process had in memory then.
    pub resident: Option<i64>,
}

impl Writer {
    pub(super) fn new(settings: WindowSettings, began: Moment, notices: Arc<Notices>) -> Self {
        Self {
            origin: Origin::of_this_process(&settings.service, &settings.labels),
            pruner: settings.pruner,
            symbolizer: settings.symbolizer,
            notices,
            reached: began,
            images: Arc::default(),
            resident: None,
        }
    }

    pub(super) fn advance(&mut self, reached: Moment, images: Arc<ImageSet>) {
        (self.reached, self.images) = (reached, images);
    }

    pub(super) fn reached(&self) -> Moment {
        self.reached
    }

    pub(super) fn draft(&self, recorded: KindSettings) -> Draft {
        Draft::new(recorded, self.images.images().first(), self.symbolizer.names_the_program())
    }

    /// The profile of the time since `began`. Addresses whose lines have not been found by `deadline`
    /// get only their functions' names.
    pub(super) fn profile(
        &mut self,
        recorded: KindSettings,
        counts: &Counts,
        began: Moment,
        deadline: Option<Instant>,
    ) -> Profile {
        self.finish(self.draft(recorded), recorded, counts, began, deadline)
    }

    /// The same, from a draft with no samples, whose locations need not be looked up again.
    pub(super) fn finish(
        &mut self,
        mut draft: Draft,
        recorded: KindSettings,
        counts: &Counts,
        began: Moment,
        deadline: Option<Instant>,
    ) -> Profile {
        let limited = counts.with_label_values_limited();
        let counts = limited.as_ref().unwrap_or(counts);
        draft.add(Column::Flow, &counts.flows);
        counts.levels.iter().for_each(|levels| draft.add(Column::Level, &levels.tally));
        counts.peak.iter().for_each(|peak| draft.add(Column::Peak, &peak.tally));
        draft.reopen_unfinished();
        self.name_new(&mut draft, Effort::until(deadline));
        self.describe(&mut draft, recorded, counts, began, None);
        let mut profile = draft.finish().finished_as(recorded.kind);
        if !self.pruner.is_empty() {
            profile = profile.prune(&self.pruner);
        }
        profile.folded_by(Profile::memory_bytes, PROFILE_BYTES).unwrap_or(profile)
    }

    pub(super) fn name_new(&mut self, draft: &mut Draft, effort: Effort) {
        let notices = draft.name_new(&mut self.symbolizer, effort);
        notices.iter().for_each(|notice| self.notices.warn(notice));
    }

    /// Fills in the header. An open window leaves the pruning to its reader.
    pub(super) fn describe(
        &self,
        draft: &mut Draft,
        recorded: KindSettings,
        counts: &Counts,
        began: Moment,
        window: Option<WindowState>,
    ) {
        let header = draft.header_mut();
        header.time_nanos = epoch_nanos(began.time);
        header.duration_nanos = nanos(self.reached.instant - began.instant);
        (header.drop_frames, header.keep_frames) =
            window.map(|_| self.pruner.patterns()).unwrap_or_default();
        let warning = counts.levels.as_ref().and_then(|levels| levels.warning);
        header.comments = Vec::from_iter(warning.map(|it| format!("warning: {it}")));
        header.comments.extend(counts.comments.iter().cloned());
        header.set_requests(&counts.requests);
        header.set_gauge(Gauge::Resident, self.resident);
        let peak_time = counts.peak.as_ref().map(|peak| epoch_nanos(peak.time.max(began.time)));
        header.set_gauge(Gauge::PeakTime, peak_time);
        header.set_origin(&Origin { kind: Some(recorded.kind), window, ..self.origin.clone() });
    }
}

fn nanos(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}

pub(super) fn epoch_nanos(time: SystemTime) -> i64 {
    nanos(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}
