//! The code in the process: which images are loaded, and how to unwind through them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::timeline::Timeline;
use super::{Chain, ImageSet, WAKEUP};
use crate::image::{Loader, RuntimeAddress};
use crate::ring::{Ending, Generation};
use crate::unwind::{Method, Outcome, Tables};

/// Libraries that come and go without end must not have the worker compile tables without end.
const DEAF_AFTER_NEWS: Duration = Duration::from_millis(200);
/// Nor must generated code, which no loader knows, keep waking it.
const DEAF_AFTER_FALSE_ALARM: Duration = Duration::from_secs(10);

/// The worker has been woken to look for a new library, and need not be again.
static MET_UNKNOWN_CODE: AtomicBool = AtomicBool::new(false);

/// What a record says of its walk. Wakes the worker if it may need new tables. Safe in a signal
/// handler.
#[inline]
pub(crate) fn conclude(outcome: Outcome) -> Ending {
    if matches!(outcome, Outcome::UnknownCode) && !MET_UNKNOWN_CODE.swap(true, Relaxed) {
        WAKEUP.notify();
    }
    match outcome {
        Outcome::Root => Ending::Root,
        Outcome::Truncated => Ending::Truncated,
        Outcome::Failed | Outcome::UnknownCode => Ending::Failed,
    }
}

/// The samplers share one. Any of them may bring it up to date, so each compares its
/// [`generation`](Self::generation) with the one that it has published.
pub(crate) struct Atlas {
    loader: Loader,
    timeline: Timeline,
    tables: Arc<Tables>,
    restorer: Option<RuntimeAddress>,
    /// When unknown code may wake the worker again.
    deaf_until: Option<Instant>,
}

impl Atlas {
    /// Knows no code yet. `restorer` is the C library's signal return, if it has one.
    pub(crate) fn new(method: Method, restorer: Option<RuntimeAddress>) -> Self {
        let tables = Arc::new(Tables::empty(method));
        let (loader, timeline, deaf_until) = Default::default();
        Self { loader, timeline, tables, restorer, deaf_until }
    }

    /// Looks at the loader, and compiles tables for what is new. `keep_up` is called every few
    /// milliseconds of that work.
    pub(crate) fn follow_loader(&mut self, keep_up: &mut dyn FnMut()) {
        if let Some(change) = self.loader.poll().filter(|change| self.timeline.is_news(change)) {
            self.tables = Arc::new(self.tables.updated(&change.images, self.restorer, keep_up));
            self.timeline.advance(change);
            self.deaf_until = Some(Instant::now() + DEAF_AFTER_NEWS);
        } else if self.deaf_until.take_if(|until| *until <= Instant::now()).is_some() {
            MET_UNKNOWN_CODE.store(false, Relaxed);
        } else if MET_UNKNOWN_CODE.load(Relaxed) {
            self.deaf_until.get_or_insert_with(|| Instant::now() + DEAF_AFTER_FALSE_ALARM);
        }
    }

    /// How soon to follow the loader again, while unknown code cannot wake the worker.
    pub(crate) fn wanted_within(&self) -> Option<Duration> {
        let left = self.deaf_until?.saturating_duration_since(Instant::now());
        Some(left.min(DEAF_AFTER_NEWS))
    }

    pub(crate) fn tables(&self) -> &Arc<Tables> {
        &self.tables
    }

    pub(crate) fn loaded(&self) -> &ImageSet {
        self.timeline.current()
    }

    pub(crate) fn generation(&self) -> Generation {
        self.loaded().generation
    }

    /// The frames of a record that can be named for certain. The loader must have been followed
    /// since the record was taken: only then is it known which images its addresses were in.
    pub(crate) fn resolve(&self, generation: Generation, ending: Ending, frames: &[u64]) -> Chain {
        self.timeline.resolve(generation, ending, frames)
    }
}
