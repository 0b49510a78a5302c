use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use super::parts::Weight;
use super::*;

type Small = Table<64>;
const ROOM: usize = 64 * SLOTS_PER_BUCKET;

fn insert<const BUCKETS: usize>(table: &Table<BUCKETS>, address: usize) -> Option<BlockId> {
    let block = table.insert(address, Weight { objects: 1, amount: address as u64 })?;
    table.set_fate(block, Fate::Sent);
    Some(block)
}

fn is_blank(table: &Small) -> bool {
    table.buckets.iter().all(|bucket| bucket.load(Relaxed) == 0) && table.scan().count() == 0
}

#[test]
fn agrees_with_a_map_also_when_it_is_full() {
    let (table, mut random) = (Small::new(), fastrand::Rng::with_seed(1));
    let (mut entered, mut refused) = (HashMap::new(), 0);
    for _ in 0..100_000 {
        let address = random.usize(1..3 * ROOM) * 16;
        if let Some(block) = entered.remove(&address) {
            assert!(table.may_hold(address) && table.holds(block));
            table.detach(address).unwrap().release();
            assert!(!table.holds(block));
        } else {
            assert!(table.detach(address).is_none());
            match insert(&table, address) {
                Some(block) => drop(entered.insert(address, block)),
                None => refused += 1,
            }
        }
    }
    assert!(refused > 0 && entered.len() > ROOM * 9 / 10, "{refused}, {}", entered.len());
    let scanned = table.scan().map(|(block, _, weight)| (weight.amount as usize, block));
    assert_eq!(scanned.collect::<HashMap<_, _>>(), entered);
    entered.keys().for_each(|&address| table.detach(address).unwrap().release());
    assert!(is_blank(&table));
}

#[test]
fn a_detached_entry_is_not_confused_with_the_next_block_at_its_address() {
    let table = Small::new();
    let old = insert(&table, 4096).unwrap();
    table.detach(4096).unwrap().restore();
    let moving = table.detach(4096).unwrap();
    let new = insert(&table, 4096).unwrap();
    table.detach(4096).unwrap().release();
    assert!(table.holds(old) && !table.holds(new));
    moving.release();
    let next = insert(&table, 4096).unwrap();
    assert!(next.slot == old.slot && !table.holds(old));
}

#[test]
fn a_block_is_not_scanned_before_its_fate_is_known() {
    let table = Small::new();
    let block = table.insert(16, Weight::default()).unwrap();
    assert!(table.holds(block) && table.scan().count() == 0);
}

#[test]
fn no_free_is_lost_between_threads() {
    let table = &Small::new();
    std::thread::scope(|scope| {
        for pair in 0..3 {
            let (send, receive) = std::sync::mpsc::sync_channel(ROOM / 2);
            scope.spawn(move || {
                let addresses = (1..30_000).map(|n| (n * 3 + pair) * 16);
                addresses.for_each(|at| send.send((at, insert(table, at).is_some())).unwrap());
            });
            scope.spawn(move || {
                for (address, was_entered) in receive {
                    assert!(table.may_hold(address) || !was_entered);
                    assert_eq!(table.detach(address).map(Detached::release).is_some(), was_entered);
                }
            });
        }
    });
    assert!(is_blank(table));
}

/// Allocators hand out addresses at regular strides, and each must spread over the whole table.
#[test]
fn regular_addresses_fill_it_and_others_are_seldom_looked_for() {
    static TABLE: Table<8192> = Table::new();
    for stride in [16, 48, 4096, 1 << 20, (1 << 20) + 4096, 1 << 21, 1 << 26] {
        let address = |n: usize| 0x7f00_0000_0000 + n * stride;
        (0..8192).for_each(|n| assert!(insert(&TABLE, address(n)).is_some()));
        // Spread over all the addresses that the filter tells apart.
        let looked_for =
            (0..100_000).filter(|n| TABLE.may_hold(0x5500_0000_0000 + n * 4112)).count();
        assert!(looked_for < 2000, "stride {stride}: {looked_for}");
        (8192..45_000).for_each(|n| assert!(insert(&TABLE, address(n)).is_some(), "{stride}: {n}"));
        (0..45_000).for_each(|n| TABLE.detach(address(n)).unwrap().release());
    }
}
