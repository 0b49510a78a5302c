//! Which request a thread works for, and which poll it is in. Its slot shows both to the samplers.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::requests::RequestId;

/// Only its thread writes it.
pub(crate) struct Work {
    /// Zero for none.
    request: AtomicU64,
    /// Odd while the thread polls a labelled future. The outermost such poll counts.
    poll: AtomicU64,
}

/// Tells a poll from the others of its thread.
#[cfg(sampling)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PollNumber(u64);

#[cfg(sampling)]
impl PollNumber {
    pub(super) fn from_word(word: u64) -> Option<Self> {
        (word & 1 != 0).then_some(Self(word))
    }
}

impl Work {
    pub(super) const fn new() -> Self {
        Self { request: AtomicU64::new(0), poll: AtomicU64::new(0) }
    }

    /// The request and the poll. Safe in a signal handler.
    #[inline(always)]
    pub(super) fn words(&self) -> [u64; 2] {
        [self.request.load(Relaxed), self.poll.load(Relaxed)]
    }

    #[inline(always)]
    pub(crate) fn request(&self) -> Option<RequestId> {
        RequestId::from_word(self.request.load(Relaxed))
    }

    /// For the slot's next thread.
    #[cfg(sampling)]
    pub(super) fn clear(&self) {
        self.request.store(0, Relaxed);
        self.poll.store(self.poll.load(Relaxed).next_multiple_of(2), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn enter_request(&self, request: Option<RequestId>) -> Restore<'_> {
        let outer = self.request.load(Relaxed);
        self.request.store(request.map_or(0, |id| id.0.get()), Relaxed);
        Restore(&self.request, outer)
    }

    #[inline(always)]
    pub(crate) fn enter_poll(&self) -> Restore<'_> {
        let outer = self.poll.load(Relaxed);
        self.poll.store(outer | 1, Relaxed);
        Restore(&self.poll, outer.wrapping_add(2 * (!outer & 1)))
    }
}

/// Stores the value when it is dropped, by a panic too.
pub(crate) struct Restore<'a>(&'a AtomicU64, u64);

impl Drop for Restore<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(self.1, Relaxed);
    }
}

#[cfg(all(test, sampling))]
mod tests {
    use super::*;

    #[test]
    fn nested_polls_are_one_and_successive_polls_differ() {
        let work = Work::new();
        let number = || PollNumber::from_word(work.words()[1]);
        let poll = || {
            let (_outer, outer) = (work.enter_poll(), number());
            let inner = (work.enter_poll(), number()).1;
            assert!(outer.is_some() && [inner, number()] == [outer; 2]);
            outer
        };
        assert_ne!(poll(), poll());
        assert_eq!(number(), None);
    }
}
