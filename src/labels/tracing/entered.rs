//! The spans that have put labels in force on this thread.
//!
//! Unlike scopes, spans can be left out of order, on another thread, or never.

use std::cell::RefCell;

use tracing_core::span::Id;

use crate::label_store::{Link, current};
use crate::labels::Labels;

/// Beyond this depth one is forgotten: the oldest that changed nothing, or else the oldest.
const DEEPEST: usize = 128;
const MOST_EARLIER: usize = 16;

thread_local! {
    static ENTERED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

struct Entry {
    span: Id,
    /// What was in force before.
    outer: Labels,
    /// What the span put in force.
    own: (usize, Link),
    /// What it had in force before fields were recorded. A future with the very same labels cannot
    /// be told from the span, and puts those back when its poll ends.
    earlier: Vec<(usize, Link)>,
}

impl Entry {
    fn has_put(&self, labels: (usize, Link)) -> bool {
        // Past the bound it cannot be known, and labels that end early do less harm than ones that stay.
        self.own == labels || self.earlier.contains(&labels) || self.earlier.len() == MOST_EARLIER
    }

    fn outer(&self) -> (usize, Link) {
        (self.outer.0.set_id(), self.outer.0.link)
    }
}

/// Removes an entry. If a later span outlives it, that will restore what was there before both.
/// Otherwise the entry is returned.
fn remove(entered: &mut Vec<Entry>, place: usize) -> Option<Entry> {
    let entry = entered.remove(place);
    match entered.get_mut(place).filter(|later| entry.has_put(later.outer())) {
        Some(later) => later.outer = entry.outer,
        None => return Some(entry),
    }
    None
}

/// Does nothing while the thread is torn down, or if an allocator traces from within.
fn with_entered(work: impl FnOnce(&mut Vec<Entry>)) {
    let _ = ENTERED.try_with(|entered| entered.try_borrow_mut().map(|mut all| work(&mut all)));
}

pub(super) fn enter(span: &Id, labels: Labels) {
    with_entered(|entered| {
        let mut labels = Labels::current().with(labels);
        current::swap(&mut labels.0);
        if entered.len() == DEEPEST {
            let idle = entered.iter().position(|entry| entry.own == entry.outer());
            remove(entered, idle.unwrap_or(0));
        }
        let (own, earlier) = (current::peek(), Vec::new());
        entered.push(Entry { span: span.clone(), outer: labels, own, earlier });
    });
}

/// Adds `labels` to those of `span`, if its own are the ones in force.
pub(super) fn amend(span: &Id, labels: &Labels) {
    with_entered(|entered| {
        let is_in_force = |last: &&mut Entry| last.span == *span && last.has_put(current::peek());
        if let Some(last) = entered.last_mut().filter(is_in_force) {
            current::swap(&mut Labels::current().with(labels).0);
            let before = std::mem::replace(&mut last.own, current::peek());
            if !last.has_put(before) {
                last.earlier.push(before);
            }
        }
    });
}

pub(super) fn exit(span: &Id) {
    with_entered(|entered| {
        let Some(place) = entered.iter().rposition(|entry| entry.span == *span) else { return };
        // If its labels are not in force, it was entered in a poll that has ended and taken them away.
        if let Some(mut left) = remove(entered, place).filter(|left| left.has_put(current::peek()))
        {
            current::swap(&mut left.outer.0);
        }
    });
}
