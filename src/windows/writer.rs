//! Turns counts into a profile: values, then names, then pruning.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::draft::Draft;
use super::settings::{KindSettings, PROFILE_BYTES, WindowSettings};
use crate::collect::Moment;
use crate::diagnostics::Notices;
use crate::profile::{Origin, Profile, Pruner};
use crate::symbolize::Symbolizer;
use crate::tally::{Counts, ImageSet, LABEL_VALUES, Weight};

pub(super) struct Writer {
    origin: Origin,
    pruner: Pruner,
    symbolizer: Symbolizer,
    notices: Arc<Notices>,
    /// When the latest counts were taken, and what was loaded then.
    reached: Moment,
    images: Arc<ImageSet>,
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
        }
    }

    pub(super) fn advance(&mut self, reached: Moment, images: Arc<ImageSet>) {
        (self.reached, self.images) = (reached, images);
    }

    pub(super) fn reached(&self) -> Moment {
        self.reached
    }

    /// The profile of the time since `began`. Addresses whose lines have not been found by `deadline`
    /// get only their functions' names.
    pub(super) fn profile(
        &mut self,
        recorded: &KindSettings,
        counts: &mut Counts,
        began: Moment,
        deadline: Option<Instant>,
    ) -> Profile {
        counts.flows.limit_label_values(LABEL_VALUES, LABEL_VALUES);
        let (mut profile, images) = self.draft(recorded, counts, began).finish();
        let notices = self.symbolizer.symbolize(deadline, &mut profile, &images);
        notices.iter().for_each(|notice| self.notices.warn(notice));
        profile = profile.finished_as(recorded.kind);
        if !self.pruner.is_empty() {
            profile = profile.prune(&self.pruner);
        }
        self.origin.kind = Some(recorded.kind);
        profile.set_origin(&self.origin);
        profile.folded_by(Profile::memory_bytes, PROFILE_BYTES).unwrap_or(profile)
    }

    fn draft(
        &self,
        &KindSettings { kind, period, .. }: &KindSettings,
        counts: &Counts,
        began: Moment,
    ) -> Draft {
        let nanos = |time: Duration| time.as_nanos().try_into().unwrap_or(i64::MAX);
        let types = kind.sample_types();
        let mut draft = Draft::new(types.clone(), self.images.images().first());
        let header = draft.header_mut();
        header.time_nanos = nanos(began.time.duration_since(UNIX_EPOCH).unwrap_or_default());
        header.duration_nanos = nanos(self.reached.instant - began.instant);
        (header.period_type, header.period) = (kind.period_type(), period.cast_signed());
        let levels = counts.levels.as_deref();
        header.comments.extend(levels.and_then(|it| it.warning).map(|it| format!("warning: {it}")));

        // For time, the count is that of periods. They are rounded so that the errors do not add up.
        let is_time = kind.period_type().unit == "nanoseconds";
        let (periods, mut total) =
            (|time: u64| time.saturating_add(period / 2) / period.max(1), 0_u64);
        let flows = counts.flows.iter().map(|entry| (false, entry));
        let levels = levels.into_iter().flat_map(|it| it.tally.iter()).map(|entry| (true, entry));
        let columns: Vec<_> = types.iter().map(|it| (it.is_level(), it.unit == "count")).collect();
        let mut values = Vec::new();
        for (is_level, (site, Weight { amount, objects })) in flows.chain(levels) {
            let before = periods(total);
            total = total.saturating_add(amount);
            let count = if is_time && objects == 0 { periods(total) - before } else { objects };
            values.clear();
            values.extend(columns.iter().map(|&(holds_levels, is_count)| match is_count {
                _ if holds_levels != is_level => 0,
                true => count.cast_signed(),
                false => amount.cast_signed(),
            }));
            draft.sample(site, &values);
        }
        draft
    }
}
