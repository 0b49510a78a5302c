//! The protocol that publishes values and frees them.
//!
//! 1. A reader raises one of the counters, then loads the pointer, and lowers the counter when it
//!    has finished with the value. It never waits.
//! 2. A publisher swaps the pointer, and keeps the old value on its retired list.
//! 3. It frees that value once it has found each counter at zero, at any time after the swap. It
//!    looks with a read-modify-write, so a reader's raise comes either before it, and the reader is
//!    seen unless it has finished, or after it, and the reader loads the new pointer.

use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam::utils::CachePadded;

use super::sync::{AtomicPtr, AtomicUsize, SHARDS};

pub(crate) struct Published<T> {
    pub(super) current: AtomicPtr<T>,
    pub(super) readers: [CachePadded<AtomicUsize>; SHARDS],
    pub(super) owns: PhantomData<T>,
}

impl<T> Published<T> {
    /// Lends the value, if there is one, to `reader`. Readers that give different numbers as
    /// `shard` seldom share a counter. Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn read<R>(&self, shard: usize, reader: impl FnOnce(&T) -> R) -> Option<R> {
        let readers = &self.readers[shard % SHARDS];
        readers.fetch_add(1, Acquire);
        // SAFETY: by rules 1 and 3, the value outlives the raised counter.
        let value = unsafe { self.current.load(Acquire).as_ref() };
        #[allow(clippy::manual_map, reason = "a frame less in an unoptimized handler")]
        let result = match value {
            Some(value) => Some(reader(value)),
            None => None,
        };
        readers.fetch_sub(1, Release);
        result
    }

    /// Leaks the value and forgets the readers, which did not come along into a forked child.
    ///
    /// # Safety
    /// No thread may be reading.
    pub(crate) unsafe fn forget(&self) {
        self.current.store(ptr::null_mut(), Relaxed);
        self.readers.iter().for_each(|readers| readers.store(0, Relaxed));
    }
}

/// Replaces the value. What is still retired when it is dropped is leaked.
pub(crate) struct Publisher<'a, T> {
    cell: &'a Published<T>,
    retired: Vec<Retired<T>>,
}

struct Retired<T> {
    value: NonNull<T>,
    /// A bit for each counter that has not been found at zero yet.
    awaited: u32,
}

// SAFETY: a retired value is a box that only the publisher frees.
unsafe impl<T: Send + Sync> Send for Retired<T> {}

impl<'a, T: Send + Sync> Publisher<'a, T> {
    pub(crate) fn new(cell: &'a Published<T>) -> Self {
        Self { cell, retired: Vec::new() }
    }

    pub(crate) fn publish(&mut self, value: Option<T>) {
        let new = value.map_or(ptr::null_mut(), |value| Box::into_raw(Box::new(value)));
        if let Some(value) = NonNull::new(self.cell.current.swap(new, AcqRel)) {
            self.retired.push(Retired { value, awaited: (1 << SHARDS) - 1 });
        }
    }

    /// Frees the retired values that no reader can have. True if none is left.
    pub(crate) fn collect(&mut self) -> bool {
        if self.retired.is_empty() {
            return true;
        }
        let in_use = (self.cell.readers.iter().enumerate())
            .filter(|(_, readers)| readers.fetch_add(0, AcqRel) != 0)
            .fold(0, |mask, (shard, _)| mask | 1 << shard);
        self.retired.retain_mut(|retired| {
            retired.awaited &= in_use;
            if retired.awaited == 0 {
                // SAFETY: the swap gave us the box, and by rule 3 no reader has it.
                drop(unsafe { Box::from_raw(retired.value.as_ptr()) });
            }
            retired.awaited != 0
        });
        self.retired.is_empty()
    }
}
