//! The code in the process: which images are loaded, and how to unwind through them.

use std::sync::Arc;

use super::timeline::Timeline;
use super::{Chain, ImageSet};
use crate::image::{Loader, RuntimeAddress};
use crate::ring::{Ending, Generation};
use crate::unwind::{Method, Tables};

/// The samplers share one. Any of them may bring it up to date, so each compares its
/// [`generation`](Self::generation) with the one that it has published.
pub(crate) struct Atlas {
    loader: Loader,
    timeline: Timeline,
    tables: Arc<Tables>,
    restorer: Option<RuntimeAddress>,
}

impl Atlas {
    /// Knows no code yet. `restorer` is the C library's signal return, if it has one.
    pub(crate) fn new(method: Method, restorer: Option<RuntimeAddress>) -> Self {
        let tables = Arc::new(Tables::empty(method));
        Self { loader: Loader::default(), timeline: Timeline::default(), tables, restorer }
    }

    /// Looks at the loader, and compiles tables for what is new. `keep_up` is called every few
    /// milliseconds of that work.
    pub(crate) fn follow_loader(&mut self, keep_up: &mut dyn FnMut()) {
        if let Some(change) = self.loader.poll().filter(|change| self.timeline.is_news(change)) {
            self.tables = Arc::new(self.tables.updated(&change.images, self.restorer, keep_up));
            self.timeline.advance(change);
        }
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
