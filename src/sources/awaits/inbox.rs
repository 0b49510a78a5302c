//! A queue from the host's threads to the sampling thread, which exists only while the source runs.

use std::sync::Arc;

use crossbeam::queue::SegQueue;

use crate::capture::{Published, Publisher};

pub(super) struct Inbox<T>(Published<Arc<SegQueue<T>>>);

impl<T: Send> Inbox<T> {
    pub(super) const fn closed() -> Self {
        Self(Published::empty())
    }

    /// False if it is closed, or holds `most` already. Senders that give different numbers as `shard`
    /// seldom share a counter.
    pub(super) fn send(&self, shard: usize, most: usize, message: T) -> bool {
        let send = |queue: &Arc<SegQueue<T>>| (queue.len() < most).then(|| queue.push(message));
        self.0.read(shard, send).flatten().is_some()
    }

    pub(super) fn open(&'static self) -> OpenInbox<T> {
        let (queue, mut publisher) = (Arc::new(SegQueue::new()), Publisher::new(&self.0));
        publisher.publish(Some(queue.clone()));
        OpenInbox { queue, publisher }
    }

    /// Leaves the parent's queue, in a forked child.
    ///
    /// # Safety
    /// No thread may be sending.
    pub(super) unsafe fn forget(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.0.forget() };
    }
}

/// The receiving end. Dropping it closes the inbox.
pub(super) struct OpenInbox<T: Send + 'static> {
    queue: Arc<SegQueue<T>>,
    publisher: Publisher<'static, Arc<SegQueue<T>>>,
}

impl<T: Send> OpenInbox<T> {
    /// Those that are there now, oldest first.
    pub(super) fn messages(&self) -> impl Iterator<Item = T> {
        (0..self.queue.len()).map_while(|_| self.queue.pop())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

impl<T: Send> Drop for OpenInbox<T> {
    fn drop(&mut self) {
        self.publisher.withdraw();
    }
}
