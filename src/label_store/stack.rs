//! What one thread has entered since its outermost span, and the labels that come of it.
//!
//! Unlike scopes, spans can be left out of order or on another thread, and their labels can change
//! while they are entered. So each entry keeps its own labels, and those in force are worked out again
//! from the entry that changed. Any thread may do that under the stack's lock, and writes the result to
//! the owner's slot.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use super::lock::FORKS;
use super::raw::RawLabels;
use super::slots::Slot;

/// `S` says which span or scope an entry belongs to.
pub(super) struct Stack<S> {
    /// What is in force below the first entry.
    base: RawLabels,
    entries: Vec<Entry<S>>,
    /// The owner's slot while this stack is its writer, and the [`FORKS`] for which that holds.
    slot: Option<(&'static Slot, u32)>,
}

struct Entry<S> {
    source: S,
    own: RawLabels,
    /// `own` hides all that is below, instead of nesting in it.
    replaces: bool,
    in_force: RawLabels,
}

impl<S> Stack<S> {
    pub(super) fn new() -> Self {
        Self { base: RawLabels::NONE, entries: Vec::new(), slot: None }
    }

    /// Becomes the writer of `slot`, and shows it what is in force.
    pub(super) fn attach(&mut self, slot: &'static Slot) {
        self.slot = Some((slot, FORKS.load(Relaxed)));
        self.show();
    }

    /// Forgets every entry. Returns the base, which the slot shows and the caller must now hold.
    pub(super) fn detach(&mut self) -> RawLabels {
        while !self.entries.is_empty() {
            self.remove(self.entries.len() - 1);
        }
        self.slot = None;
        mem::take(&mut self.base)
    }

    pub(super) fn top(&self) -> &RawLabels {
        self.below(self.entries.len())
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The place of the latest entry that `is_it` accepts.
    pub(super) fn find(&self, is_it: impl Fn(&S) -> bool) -> Option<usize> {
        self.entries.iter().rposition(|entry| is_it(&entry.source))
    }

    /// `in_force` is `own` nested in [`top`](Self::top), unless it `replaces` that.
    pub(super) fn push(&mut self, source: S, own: RawLabels, replaces: bool, in_force: RawLabels) {
        self.entries.push(Entry { source, own, replaces, in_force });
        self.show();
    }

    pub(super) fn remove(&mut self, place: usize) -> S {
        let entry = self.entries.remove(place);
        self.nest_again(place);
        entry.source
    }

    pub(super) fn swap_base(&mut self, base: &mut RawLabels) {
        mem::swap(&mut self.base, base);
        self.nest_again(0);
    }

    /// Gives new labels to each entry for which `labels` has some.
    pub(super) fn update(&mut self, labels: impl Fn(&S) -> Option<RawLabels>) {
        for place in 0..self.entries.len() {
            if let Some(own) = labels(&self.entries[place].source) {
                self.entries[place].own = own;
                self.nest_again(place);
            }
        }
    }

    fn below(&self, place: usize) -> &RawLabels {
        self.entries[..place].last().map_or(&self.base, |entry| &entry.in_force)
    }

    fn nest_again(&mut self, from: usize) {
        let mut _last_replaced = None;
        for place in from..self.entries.len() {
            let entry = &self.entries[place];
            let in_force = self.below(place).with(entry.own.clone());
            if entry.replaces || in_force.is_same(&entry.in_force) {
                break;
            }
            _last_replaced = Some(mem::replace(&mut self.entries[place].in_force, in_force));
        }
        self.show();
    }

    fn show(&self) {
        // After a fork the slot may be another thread's.
        if let Some((slot, forks)) = self.slot
            && forks == FORKS.load(Relaxed)
        {
            // SAFETY: whatever changes the top calls this before it drops the former one.
            unsafe { slot.show(self.top(), true) };
        }
    }
}
