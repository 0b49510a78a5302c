//! The labels that are in force on this thread.
//!
//! The thread owns them. To enter other labels is to swap them in, and to leave is to swap back, so
//! a poll changes no reference count, and scopes that end out of order can do no harm to memory.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::raw::{Link, RawLabels};
use super::registry::Set;

thread_local! {
    /// It has no destructor, so it is there while the thread is torn down.
    static CURRENT: Current = const {
        Current { set: Cell::new(ManuallyDrop::new(None)), link: Cell::new(Link::NONE) }
    };
}

struct Current {
    set: Cell<ManuallyDrop<Option<Arc<Set>>>>,
    link: Cell<Link>,
}

#[inline(always)]
fn with<T>(read: impl FnOnce(&RawLabels) -> T) -> T {
    CURRENT.with(|current| {
        let set = ManuallyDrop::into_inner(current.set.take());
        let labels = RawLabels { set, link: current.link.get() };
        let result = read(&labels);
        current.set.set(ManuallyDrop::new(labels.set));
        result
    })
}

pub(crate) fn get() -> RawLabels {
    with(RawLabels::clone)
}

#[inline(always)]
pub(crate) fn peek() -> (usize, Link) {
    with(|labels| (labels.set_id(), labels.link))
}

/// Puts `labels` in force, and leaves in their place those that were.
#[inline(always)]
pub(crate) fn swap(labels: &mut RawLabels) {
    CURRENT.with(|current| {
        let has_links = labels.link.is_some() | current.link.get().is_some();
        #[cfg(sampling)]
        own::show(labels, has_links);
        let left = current.set.replace(ManuallyDrop::new(labels.set.take()));
        // What is replaced is `None`, so there is no need to look at it.
        mem::forget(mem::replace(&mut labels.set, ManuallyDrop::into_inner(left)));
        if has_links {
            labels.link = current.link.replace(labels.link);
        }
    });
}

/// Keeps labels in force until it is dropped, by a panic too, and then gives them back.
pub(crate) struct Entered<'a>(&'a mut RawLabels);

impl<'a> Entered<'a> {
    #[inline(always)]
    pub(crate) fn new(labels: &'a mut RawLabels) -> Self {
        swap(labels);
        Self(labels)
    }
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        swap(self.0);
    }
}

#[cfg(sampling)]
pub(super) mod own {
    use super::*;
    use crate::label_store::slots::Slot;
    use crate::os::task::ThreadId;

    /// Takes the writes of threads that have given theirs up. Nobody reads it.
    static DISCARD: Slot = Slot::new();

    thread_local! {
        static OWN: Cell<Option<&'static Slot>> = const { Cell::new(None) };
        static DEPARTURE: Departure = const { Departure };
    }

    #[inline(always)]
    pub(super) fn show(labels: &RawLabels, with_link: bool) {
        let shown = &OWN.get().unwrap_or_else(arrive).shown;
        // SAFETY: the thread holds the set until it shows another.
        unsafe { shown.write_set(labels.set.as_ref()) };
        if with_link {
            shown.write_link(labels.link.0);
        }
    }

    #[cold]
    fn arrive() -> &'static Slot {
        let slot = DEPARTURE.try_with(|_| Slot::claim(ThreadId::current())).unwrap_or(&DISCARD);
        OWN.set(Some(slot));
        slot
    }

    struct Departure;

    impl Drop for Departure {
        fn drop(&mut self) {
            swap(&mut RawLabels::default());
            OWN.replace(Some(&DISCARD)).inspect(|slot| slot.release());
        }
    }

    pub(crate) fn after_fork() {
        if OWN.get().is_some_and(|slot| !std::ptr::eq(slot, &DISCARD)) {
            OWN.set(Some(Slot::claim(ThreadId::current())));
            with(|labels| show(labels, true));
        }
    }
}
