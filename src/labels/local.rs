//! The labels that are in force on this thread.
//!
//! The thread owns them. To enter other labels is to swap them in, and to leave is to swap back, so
//! a poll changes no reference count, and scopes that end out of order can do no harm to memory.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};

use super::Labels;
use super::registry::SetId;
use super::set::Link;

thread_local! {
    /// It has no destructor, so it is there in an allocator, and while the thread is torn down.
    static CURRENT: Cell<ManuallyDrop<Labels>> = const { Cell::new(ManuallyDrop::new(Labels::NONE)) };
}

/// Lends the labels to `read`, which must be brief: code that it calls finds none in force.
#[inline(always)]
pub(super) fn with<T>(read: impl FnOnce(&Labels) -> T) -> T {
    CURRENT.with(|current| {
        let labels = current.replace(ManuallyDrop::new(Labels::NONE));
        let result = read(&labels);
        current.set(labels);
        result
    })
}

#[inline(always)]
pub(super) fn peek() -> (SetId, Link) {
    with(|labels| (labels.id, labels.link))
}

/// Puts `labels` in force, and leaves in their place those that were.
#[inline(always)]
pub(super) fn swap(labels: &mut Labels) {
    #[cfg(sampling)]
    super::board::show(labels.id, labels.link);
    CURRENT.with(|current| {
        let entering = ManuallyDrop::new(mem::replace(labels, Labels::NONE));
        let left = ManuallyDrop::into_inner(current.replace(entering));
        mem::forget(mem::replace(labels, left));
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
