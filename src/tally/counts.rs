//! What a source hands over.

use std::sync::Arc;
use std::time::SystemTime;

use super::table::{KeptValues, LABEL_VALUES, Tally};
use crate::profile::Requests;

/// What one source has counted over some time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    /// What happened during that time.
    pub flows: Tally,
    /// How things stood at its end. `None` if the kind has no such values, or they have not changed.
    pub levels: Option<Arc<Levels>>,
    /// The levels at their highest, if the kind keeps that.
    pub peak: Option<Arc<Levels>>,
    /// The levels from before a fall that is under way, as when a program drops its values to exit.
    pub before_fall: Option<Arc<Levels>>,
    /// An estimate of the flows that the source is keeping back, and the samples of requests that are
    /// undecided. Its next counts replace this.
    pub unsettled: Tally,
    pub requests: Requests,
    /// What the profile is to say about them.
    pub comments: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Levels {
    pub tally: Tally,
    pub total: u64,
    pub time: SystemTime,
    /// Why they may be wrong, for the profile to say.
    pub warning: Option<&'static str>,
}

impl Levels {
    /// Those of this moment.
    pub(crate) fn new(mut tally: Tally, warning: Option<&'static str>) -> Self {
        tally.limit_label_values(LABEL_VALUES, LABEL_VALUES);
        let total = tally.iter().fold(0, |sum: u64, (_, it)| sum.saturating_add(it.amount));
        Self { tally, total, time: SystemTime::now(), warning }
    }

    /// Of equals, the first.
    pub(crate) fn highest(all: impl IntoIterator<Item = Option<Arc<Self>>>) -> Option<Arc<Self>> {
        all.into_iter()
            .flatten()
            .reduce(|high, next| if next.total > high.total { next } else { high })
    }
}

impl Counts {
    pub(crate) fn is_empty(&self) -> bool {
        self.flows.is_empty()
            && self.levels.is_none()
            && self.unsettled.is_empty()
            && self.requests.0.is_empty()
    }

    /// Adds the counts of the time that came next.
    pub(crate) fn extend(&mut self, later: &Self) {
        self.flows.add_all(&later.flows);
        // Looser than the limit in a profile, so that the tally is seldom rebuilt.
        self.flows.limit_label_values(2 * LABEL_VALUES, LABEL_VALUES);
        self.levels = later.levels.clone().or(self.levels.take());
        self.peak = Levels::highest([self.peak.take(), later.peak.clone()]);
        self.before_fall.clone_from(&later.before_fall);
        self.unsettled.clone_from(&later.unsettled);
        self.requests.extend(&later.requests);
        for comment in &later.comments {
            self.comments.extend((!self.comments.contains(comment)).then(|| comment.clone()));
        }
    }

    /// The same with as many values of a label as a profile may have, or `None` if it has no more.
    pub(crate) fn with_label_values_limited(&self) -> Option<Self> {
        let levels = [&self.levels, &self.peak].into_iter().flatten().map(|levels| &levels.tally);
        let all = Vec::from_iter(levels.chain([&self.flows]));
        let values = KeptValues::of(&all, LABEL_VALUES, LABEL_VALUES)?;
        let mut limited = self.clone();
        values.apply(&mut limited.flows);
        for levels in [&mut limited.levels, &mut limited.peak].into_iter().flatten() {
            values.apply(&mut Arc::make_mut(levels).tally);
        }
        Some(limited)
    }

    /// For a profile that cannot wait for what is unsettled. `earlier` was unsettled when its time began.
    pub(crate) fn settled_since(&self, earlier: &Tally) -> Self {
        let mut settled = self.clone();
        settled.flows.add_all(&self.unsettled);
        for (site, weight) in earlier.iter() {
            let taken = settled.flows.take(site, weight.amount);
            settled.flows.take(&site.clone().decided_by_now(), weight.amount - taken);
        }
        settled
    }

    /// The counts of the time that comes next, before anything has happened in it.
    pub(crate) fn next(&self) -> Self {
        let peak = self.peak.as_ref().and(self.levels.clone());
        let unsettled = self.unsettled.clone();
        Self { levels: self.levels.clone(), peak, unsettled, ..Self::default() }
    }
}
