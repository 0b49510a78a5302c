//! Labels as the samplers see them.

use std::sync::atomic::Ordering::Relaxed;

use super::pairs::Pairs;
use super::registry::{self, ROUND, SAMPLED_IN, SetId};
use super::set::Link;
use super::{board, local};
use crate::os::prefetch::Hint;
use crate::os::task::ThreadId;

/// The labels of a sample, as the handler records them: the set's id, the span's and the trace's.
pub(crate) type Stamp = [u64; 4];

/// What `thread` has in force. The set can be looked up until [`end_round`] has been called twice.
/// Safe in a signal handler.
#[inline(always)]
pub(crate) fn stamp(thread: ThreadId) -> Stamp {
    let (set, link) = board::read(thread);
    if set.0 != SetId::NONE.0
        && let Some(sampled_in) = SAMPLED_IN.get(set.place())
    {
        sampled_in.store(ROUND.load(Relaxed), Relaxed);
    }
    [set.0, link.span, link.trace[0], link.trace[1]]
}

/// The places that [`stamp`] uses for any thread.
pub(crate) fn hints() -> [Hint; 2] {
    [Hint::of(&ROUND), Hint::of(&SAMPLED_IN)]
}

/// The place that [`stamp`] reads first. Safe in a signal handler.
#[inline(always)]
pub(crate) fn hint_for(thread: ThreadId) -> Hint {
    board::hint_for(thread)
}

/// Says that the ring has been emptied, and the stamps in it looked up.
pub(crate) fn end_round() {
    ROUND.fetch_add(1, Relaxed);
}

/// The labels of a sample, to keep for any length of time. They take nothing from the cap on sets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SampleLabels {
    pairs: Option<Pairs>,
    link: Link,
}

impl SampleLabels {
    pub(crate) fn of_stamp([set, span, high, low]: Stamp) -> Self {
        Self { pairs: registry::pairs_of(SetId(set)), link: Link { span, trace: [high, low] } }
    }

    /// Those of the calling thread, without the link to a span, which would make every request's
    /// stacks distinct for as long as they are kept.
    ///
    /// It takes no lock and allocates nothing, so an allocator may call it, during the thread's
    /// teardown too. Dropping the result may free a block.
    pub(crate) fn current() -> Self {
        Self { pairs: local::with(|labels| labels.pairs().cloned()), link: Link::default() }
    }

    /// Two words that own the pairs, to pass through a ring. The link is left out.
    pub(crate) fn into_words(self) -> [u64; 2] {
        self.pairs.map_or([0; 2], Pairs::into_words)
    }

    /// # Safety
    /// The words must come from [`into_words`](Self::into_words), and be used only once.
    pub(crate) unsafe fn from_words(words: [u64; 2]) -> Self {
        // SAFETY: the caller's promise.
        let pairs = (words[0] != 0).then(|| unsafe { Pairs::from_words(words) });
        Self { pairs, link: Link::default() }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().flat_map(Pairs::iter).filter(|(_, value)| !value.is_empty())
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
