//! Checks the shipped protocol of `shown` under every interleaving that loom can produce.

use loom::cell::UnsafeCell;
use loom::thread;

#[allow(clippy::duplicate_mod, reason = "the same source, built from loom's types")]
#[path = "../shown.rs"]
mod shown;

mod sync {
    pub(super) use loom::sync::Arc;
    pub(super) use loom::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, fence};
}

use shown::{Readers, Shown};
use sync::{Arc, AtomicPtr, AtomicUsize};

/// Written as it is made and where it would be freed, so loom reports a read that races with either.
struct Set(UnsafeCell<()>);

impl Set {
    fn write(&self) {
        self.0.with_mut(|_| ());
    }
}

fn slot() -> std::sync::Arc<(Shown<Set>, Readers)> {
    let shown = Shown { set: AtomicPtr::new(std::ptr::null_mut()), link: Default::default() };
    std::sync::Arc::new((shown, Readers(AtomicUsize::new(0))))
}

#[test]
fn a_set_is_read_only_after_it_is_made_and_before_it_is_freed() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (slot, registered) = (slot(), Arc::new(Set(UnsafeCell::new(()))));
        let (own, read, set) = (slot.clone(), slot.clone(), registered.clone());
        let owner = thread::spawn(move || {
            set.write();
            for set in [Some(&set), None] {
                // SAFETY: the set outlives all the threads.
                unsafe { own.0.write_set(set) };
            }
        });
        let reader = thread::spawn(move || _ = read.0.read_set(&read.1, |set| set.0.with(|_| ())));
        thread::yield_now();
        if shown::is_unused(&registered) && slot.1.are_none() {
            registered.write();
        }
        [owner, reader].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_link_is_read_whole_or_not_at_all() {
    loom::model(|| {
        let slot = slot();
        slot.0.write_link([1; 3]);
        let read = slot.clone();
        let reader = thread::spawn(move || read.0.read_link());
        slot.0.write_link([2; 3]);
        let link = reader.join().unwrap();
        assert_eq!(link, [link[0]; 3]);
    });
}
