//! The spans that have put labels in force on this thread.
//!
//! Unlike scopes, spans can be left out of order, on another thread, or never.

use std::cell::RefCell;

use tracing_core::span::Id;

use crate::labels::registry::SetId;
use crate::labels::set::Link;
use crate::labels::{Labels, local};

/// Beyond this depth, the oldest are taken for spans that will never be left here.
const DEEPEST: usize = 128;

thread_local! {
    static ENTERED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

struct Entry {
    span: Id,
    /// What was in force before.
    outer: Labels,
    /// What the span put in force.
    own: (SetId, Link),
}

/// Does nothing while the thread is torn down, or if an allocator traces from within.
fn with_entered(work: impl FnOnce(&mut Vec<Entry>)) {
    let _ = ENTERED.try_with(|entered| entered.try_borrow_mut().map(|mut all| work(&mut all)));
}

pub(super) fn enter(span: &Id, labels: Labels) {
    with_entered(|entered| {
        let mut labels = Labels::current().with(labels);
        local::swap(&mut labels);
        if entered.len() == DEEPEST {
            entered.remove(0);
        }
        entered.push(Entry { span: span.clone(), outer: labels, own: local::peek() });
    });
}

/// Adds `labels` to those of `span`, if its own are the ones in force.
pub(super) fn amend(span: &Id, labels: &Labels) {
    with_entered(|entered| {
        let is_in_force = |last: &&mut Entry| last.span == *span && last.own == local::peek();
        if let Some(last) = entered.last_mut().filter(is_in_force) {
            local::swap(&mut Labels::current().with(labels));
            last.own = local::peek();
        }
    });
}

pub(super) fn exit(span: &Id) {
    with_entered(|entered| {
        let Some(place) = entered.iter().rposition(|entry| entry.span == *span) else { return };
        let mut left = entered.remove(place);
        match entered.get_mut(place) {
            // A later span outlives it, and will restore what was there before both.
            Some(later) if (later.outer.id, later.outer.link) == left.own => {
                later.outer = left.outer
            }
            _ if left.own == local::peek() => local::swap(&mut left.outer),
            // It was entered in a poll that has ended, and that took its labels away.
            _ => {}
        }
    });
}
