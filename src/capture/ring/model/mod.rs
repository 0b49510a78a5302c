//! Checks the shipped ring under every interleaving that loom can produce.

use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

#[allow(clippy::duplicate_mod, reason = "the same source, built from loom's types")]
#[allow(dead_code, reason = "hints mean nothing to a model")]
#[path = "../slots.rs"]
mod slots;

mod sync {
    pub(super) use loom::sync::Arc;
    pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
}

use slots::{Consumer, Producer, ring};

/// Writes `value` twice, so that a torn or stale record shows.
fn push(producer: &Producer, value: u64) -> bool {
    let Some(claim) = producer.claim() else { return false };
    claim.words.iter().for_each(|word| word.store(value, Relaxed));
    claim.publish(2);
    true
}

fn drain(consumer: &mut Consumer) -> Vec<u64> {
    let mut values = Vec::new();
    consumer.drain(|record| {
        assert_eq!(record, [record[0]; 2]);
        values.push(record[0]);
    });
    values
}

#[test]
fn every_record_arrives_whole_and_once_or_is_refused() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    // Three records through two slots, so the ring both wraps and fills.
    model.check(|| {
        let (producer, mut consumer) = ring(2, 2);
        let producers = [vec![1, 2], vec![3]].map(|mut values| {
            let producer = producer.clone();
            thread::spawn(move || {
                values.retain(|&value| push(&producer, value));
                values
            })
        });
        let mut received = drain(&mut consumer);
        let accepted: Vec<u64> = producers.into_iter().flat_map(|p| p.join().unwrap()).collect();
        received.extend(drain(&mut consumer));
        received.sort();
        assert_eq!(received, accepted);
        assert!(accepted.len() >= 2, "a record was refused though there was room");
    });
}

#[test]
fn a_stalled_producer_holds_up_nobody() {
    loom::model(|| {
        let (producer, mut consumer) = ring(2, 2);
        let _stalled = producer.claim().unwrap();
        for value in 1..5 {
            assert!(push(&producer, value));
            assert_eq!(drain(&mut consumer), [value]);
        }
    });
}

#[test]
fn a_full_ring_refuses_and_recovers() {
    loom::model(|| {
        let (producer, mut consumer) = ring(4, 2);
        let fill = |value| (push(&producer, value), producer.is_half_full());
        let filled = [(true, false), (true, true), (true, true), (true, true), (false, true)];
        assert_eq!([1, 2, 3, 4, 5].map(fill), filled);
        assert_eq!(drain(&mut consumer), [1, 2, 3, 4]);
        assert_eq!(fill(6), (true, false));
    });
}
