//! Labels as the sources see them.

use super::pairs::{Draft, Pairs};
use super::raw::{Link, RawLabels};
use super::registry::READERS;
use super::requests::{RequestId, Speed};
use super::slots::Slot;
use super::work::PollNumber;
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;

pub(crate) const STAMP_WORDS: usize = 7;

/// A sample's labels in a record: two words that own a reference to the pairs, three of the link, the
/// request and the poll. All zero is no labels. One that never reaches [`SampleLabels::of_stamp`] leaks the pairs.
pub(crate) type Stamp = [u64; STAMP_WORDS];

/// What `thread` has in force. It uses no thread-local, lock or allocation, so it is safe in a signal
/// handler and in the allocator.
#[inline(always)]
pub(crate) fn stamp(thread: ThreadId) -> Stamp {
    let Some(slot) = Slot::of(thread) else { return [0; STAMP_WORDS] };
    let pairs = slot.shown.read_set(&READERS, |set| set.pairs.clone().into_words());
    let ([address, length], [span, high, low]) = (pairs.unwrap_or([0; 2]), slot.shown.read_link());
    let [request, poll] = slot.work.words();
    [address, length, span, high, low, request, poll]
}

/// The poll of a labelled future that the stamp's thread was in.
pub(crate) fn poll_of(&[.., poll]: &Stamp) -> Option<PollNumber> {
    PollNumber::from_word(poll)
}

/// That which any thread of the process is in.
pub(crate) fn poll_of_thread(thread: ThreadId) -> Option<PollNumber> {
    PollNumber::from_word(Slot::of(thread)?.work.words()[1])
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
    pub speed: Speed,
}

impl SampleLabels {
    /// # Safety
    /// The words must be zero or come from [`stamp`], and be used only once.
    pub(crate) unsafe fn of_stamp([address, length, link @ .., request, _]: Stamp) -> Self {
        // SAFETY: the caller's promise.
        let pairs = (address != 0).then(|| unsafe { Pairs::from_words([address, length]) });
        Self { pairs, link: Link(link), speed: Speed::of(RequestId::from_word(request)) }
    }

    /// What any thread of the process has in force.
    pub(crate) fn of_thread(thread: ThreadId) -> Self {
        // SAFETY: the stamp is fresh.
        unsafe { Self::of_stamp(stamp(thread)) }
    }

    /// The set of `labels`, without their link.
    pub(crate) fn of_set(labels: &RawLabels) -> Self {
        let pairs = labels.set.as_ref().map(|set| set.pairs.clone());
        Self { pairs, link: Link::NONE, speed: Speed::of(labels.request) }
    }

    /// For stacks that are kept long, which a link or a speed would make distinct for every request.
    pub(crate) fn without_link(self) -> Self {
        Self { link: Link::NONE, speed: Speed::Normal, ..self }
    }

    /// Turns each value for which `keep(key, value)` is false into `[other]`.
    pub(crate) fn with_values_replaced(&self, keep: impl Fn(&str, &str) -> bool) -> Self {
        if self.iter().all(|(key, value)| keep(key, value)) {
            return self.clone();
        }
        let mut draft = Draft::default();
        draft.extend(self.iter().map(|(k, v)| (k, if keep(k, v) { v } else { "[other]" })));
        Self { pairs: Some(draft.finish()), ..*self }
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
