//! Checks the shipped table under every interleaving that loom can produce.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

#[allow(clippy::duplicate_mod, reason = "the same source, built from loom's types")]
#[allow(dead_code, reason = "the filter is left out")]
#[path = "../buckets.rs"]
mod buckets;

mod parts {
    pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

    pub(super) use super::super::parts::Weight;

    /// So that two blocks fill a bucket, and a third goes on to the next.
    pub(super) const SLOTS_PER_BUCKET: usize = 2;

    pub(super) struct Filter;

    impl Filter {
        pub(super) fn may_hold(&self, _: usize) -> bool {
            true
        }
        pub(super) fn add(&self, _: usize) {}
        pub(super) fn remove(&self, _: usize) {}
    }
}

use buckets::{BlockId, Fate, Slot};
use parts::{AtomicU64, Filter, Weight};

type Table = buckets::Table<2>;

fn table() -> Arc<Table> {
    let slot = |_| {
        let (address, state, objects, bytes) = Default::default();
        Slot { address, state, objects, bytes }
    };
    let slots = std::array::from_fn(|_| std::array::from_fn(slot));
    Arc::new(Table { filter: Filter, buckets: Default::default(), slots })
}

/// Addresses that have the same home and the same tag.
fn colliding<const N: usize>() -> [usize; N] {
    let mut found = (1..).filter(|&address| Table::hash(address) == Table::hash(1));
    [(); N].map(|()| found.next().unwrap())
}

fn insert(table: &Table, address: usize) -> BlockId {
    let block = table.insert(address, Weight { objects: 1, amount: address as u64 }).unwrap();
    table.set_fate(block, Fate::Sent);
    block
}

#[test]
fn a_scanned_block_has_its_weight_and_its_record() {
    loom::model(|| {
        let (table, record) = (table(), Arc::new(AtomicU64::new(0)));
        let (scanned, seen) = (table.clone(), record.clone());
        let scanner = thread::spawn(move || {
            for (_, _, weight) in scanned.scan() {
                assert_eq!((weight, seen.load(Relaxed)), (Weight { objects: 2, amount: 3 }, 1));
            }
        });
        let block = table.insert(16, Weight { objects: 2, amount: 3 }).unwrap();
        record.store(1, Relaxed);
        table.set_fate(block, Fate::Sent);
        scanner.join().unwrap();
    });
}

#[test]
fn a_slot_that_changes_hands_loses_no_block_and_repeats_no_id() {
    let [freed, kept, new] = colliding();
    loom::model(move || {
        let table = table();
        let (old, _) = (insert(&table, freed), insert(&table, kept));
        let own_table = table.clone();
        let allocating = thread::spawn(move || insert(&own_table, new));
        table.detach(freed).unwrap().release();
        let block = allocating.join().unwrap();
        assert!(table.holds(block) && !table.holds(old));
        let mut scanned = Vec::from_iter(table.scan().map(|(.., weight)| weight.amount as usize));
        scanned.sort();
        assert_eq!(scanned, [kept, new]);
        [kept, new].into_iter().for_each(|address| table.detach(address).unwrap().release());
        assert!(table.buckets.iter().all(|bucket| bucket.load(Relaxed) == 0));
    });
}
