//! Labels as the sources see them.

use super::pairs::{Draft, Pairs};
use super::raw::{Link, RawLabels};
use super::registry::READERS;
use super::slots::Slot;
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;

pub(crate) const STAMP_WORDS: usize = 5;

/// A sample's labels in a record: two words that own a reference to the pairs, and three of the link.
/// All zero is no labels. One that never reaches [`SampleLabels::of_stamp`] leaks the pairs.
pub(crate) type Stamp = [u64; STAMP_WORDS];

/// What `thread` has in force. It uses no thread-local, lock or allocation, so it is safe in a signal
/// handler and in the allocator.
#[inline(always)]
pub(crate) fn stamp(thread: ThreadId) -> Stamp {
    let Some(slot) = Slot::of(thread) else { return [0; STAMP_WORDS] };
    let pairs = slot.shown.read_set(&READERS, |set| set.pairs.clone().into_words());
    let ([address, length], [span, high, low]) = (pairs.unwrap_or([0; 2]), slot.shown.read_link());
    [address, length, span, high, low]
}

/// The places that [`stamp`] uses for any thread.
pub(crate) fn hints() -> [Hint; 1] {
    [Hint::of(&READERS)]
}

/// The labels of a sample, to keep for any length of time. They take nothing from the cap on sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SampleLabels {
    pairs: Option<Pairs>,
    link: Link,
}

impl SampleLabels {
    /// # Safety
    /// The words must be zero or come from [`stamp`], and be used only once.
    pub(crate) unsafe fn of_stamp([address, length, link @ ..]: Stamp) -> Self {
        // SAFETY: the caller's promise.
        let pairs = (address != 0).then(|| unsafe { Pairs::from_words([address, length]) });
        Self { pairs, link: Link(link) }
    }

    /// What any thread of the process has in force.
    pub(crate) fn of_thread(thread: ThreadId) -> Self {
        // SAFETY: the stamp is fresh.
        unsafe { Self::of_stamp(stamp(thread)) }
    }

    /// The set of `labels`, without their link.
    pub(crate) fn of_set(labels: &RawLabels) -> Self {
        Self { pairs: labels.set.as_ref().map(|set| set.pairs.clone()), link: Link::NONE }
    }

    /// For stacks that are kept long, which a link would make distinct for every request.
    pub(crate) fn without_link(self) -> Self {
        Self { link: Link::NONE, ..self }
    }

    /// Turns each value for which `keep(key, value)` is false into `[other]`.
    pub(crate) fn with_values_replaced(&self, keep: impl Fn(&str, &str) -> bool) -> Self {
        if self.iter().all(|(key, value)| keep(key, value)) {
            return self.clone();
        }
        let mut draft = Draft::default();
        draft.extend(self.iter().map(|(k, v)| (k, if keep(k, v) { v } else { "[other]" })));
        Self { pairs: Some(draft.finish()), link: self.link }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().flat_map(Pairs::visible)
    }

    /// The ids of the trace and of the span.
    pub(crate) fn span_ids(&self) -> Option<(u128, u64)> {
        self.link.ids()
    }

    /// The memory that keeping them may hold.
    pub(crate) fn bytes(&self) -> usize {
        self.pairs.as_ref().map_or(0, Pairs::bytes)
    }
}
