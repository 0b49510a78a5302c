//! The labels that are in force on this thread.
//!
//! The thread owns them. To enter other labels is to swap them in, and to leave is to swap back, so
//! a poll changes no reference count, and scopes that end out of order can do no harm to memory.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use super::Labels;
use super::registry::{Set, SetId};
use super::set::Link;

thread_local! {
    /// It has no destructor, so it is there in an allocator, and while the thread is torn down.
    static CURRENT: Current = const {
        Current {
            set: Cell::new(ManuallyDrop::new(None)),
            id: Cell::new(SetId::NONE),
            link: Cell::new(Labels::NONE.link),
        }
    };
}

/// The fields of [`Labels`], apart, so that a poll touches only those that it needs.
struct Current {
    set: Cell<ManuallyDrop<Option<Arc<Set>>>>,
    id: Cell<SetId>,
    link: Cell<Link>,
}

/// Lends the labels to `read`, which must be brief: code that it calls finds no set in force.
#[inline(always)]
pub(super) fn with<T>(read: impl FnOnce(&Labels) -> T) -> T {
    CURRENT.with(|current| {
        let set = ManuallyDrop::into_inner(current.set.take());
        let labels = Labels { set, id: current.id.get(), link: current.link.get() };
        let result = read(&labels);
        current.set.set(ManuallyDrop::new(labels.set));
        result
    })
}

#[inline(always)]
pub(super) fn peek() -> (SetId, Link) {
    CURRENT.with(|current| (current.id.get(), current.link.get()))
}

/// Puts `labels` in force, and leaves in their place those that were.
#[inline(always)]
pub(super) fn swap(labels: &mut Labels) {
    CURRENT.with(|current| {
        let has_links = labels.link.span | current.link.get().span != 0;
        #[cfg(sampling)]
        super::board::show(labels.id, has_links.then_some(&labels.link));
        let left = current.set.replace(ManuallyDrop::new(labels.set.take()));
        // What is replaced is `None`, so there is no need to look at it.
        mem::forget(mem::replace(&mut labels.set, ManuallyDrop::into_inner(left)));
        labels.id = current.id.replace(labels.id);
        if has_links {
            labels.link = current.link.replace(labels.link);
        }
    });
}

/// Keeps labels in force until it is dropped, by a panic too, and then gives them back.
pub(super) struct Entered<'a>(&'a mut Labels);

impl<'a> Entered<'a> {
    #[inline(always)]
    pub(super) fn new(labels: &'a mut Labels) -> Self {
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
