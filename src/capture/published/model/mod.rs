//! Checks the shipped protocol under every interleaving that loom can produce.

use crossbeam::utils::CachePadded;
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;

#[allow(clippy::duplicate_mod, reason = "the same source, built from loom's types")]
#[allow(dead_code, reason = "a model does not fork")]
#[path = "../cell.rs"]
mod cell;

mod sync {
    pub(super) use loom::sync::atomic::{AtomicPtr, AtomicUsize};
    pub(super) const SHARDS: usize = 2;
}

use cell::{Published, Publisher};

/// Its drop is a write, so loom reports a read that is not ordered before it.
struct Table(std::sync::Arc<UnsafeCell<bool>>);

// SAFETY: whether the accesses race is what loom is here to check.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

impl Table {
    fn is_alive(&self) -> bool {
        // SAFETY: as above.
        self.0.with(|alive| unsafe { *alive })
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: as above.
        self.0.with_mut(|alive| unsafe { *alive = false });
    }
}

#[test]
#[allow(clippy::arc_with_non_send_sync, reason = "loom's threads share one real thread")]
fn a_table_is_freed_after_its_last_reader_and_never_before() {
    for shards in [[0, 0], [0, 1]] {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let cell = Arc::new(Published::<Table> {
                current: sync::AtomicPtr::new(std::ptr::null_mut()),
                readers: [0, 0].map(|none| CachePadded::new(sync::AtomicUsize::new(none))),
                owns: std::marker::PhantomData,
            });
            let readers = shards.map(|shard| {
                let cell = cell.clone();
                thread::spawn(move || _ = cell.read(shard, |table| assert!(table.is_alive())))
            });
            let mut publisher = Publisher::new(&cell);
            let tables = [(); 2].map(|()| {
                let alive = std::sync::Arc::new(UnsafeCell::new(true));
                publisher.publish(Some(Table(alive.clone())));
                publisher.collect();
                Table(alive)
            });
            publisher.publish(None);
            publisher.collect();
            readers.into_iter().for_each(|reader| reader.join().unwrap());
            assert!(publisher.collect());
            assert!(!tables.iter().any(Table::is_alive));
        });
    }
}
