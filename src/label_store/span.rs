//! The labels of a tracer's span: its parent's, and its own, which may be added to at any time.
//!
//! A span knows its children and the stacks that it is entered on, so an addition reaches every
//! descendant at once, on whichever thread. Locks are taken in the order parent, child, stack.

use std::sync::{Arc, Weak};

use super::lock::Lock;
use super::raw::{Link, RawLabels};
use super::stack::Stack;

pub(super) type ThreadStack = Arc<Lock<Stack<Source>>>;

/// What made an entry of a thread's stack.
pub(super) enum Source {
    /// A scope or a poll, with a number that is unique in its thread.
    Scope(u64),
    Span(Visit),
}

/// One entering of a span.
pub(crate) struct Visit {
    pub span: Arc<Span>,
    /// False to leave the span's link out.
    pub is_linked: bool,
}

pub(crate) struct Span(Lock<State>);

#[derive(Default)]
struct State {
    inherited: RawLabels,
    own: RawLabels,
    /// `own` nested in `inherited`.
    all: RawLabels,
    children: Vec<Weak<Span>>,
    /// One for each entry that it has on a stack.
    stacks: Vec<ThreadStack>,
    /// How often it has been entered and not left. Those that futures hold are on no stack.
    open: usize,
}

impl Span {
    pub(super) fn new(parent: Option<&Self>, own: RawLabels) -> Arc<Self> {
        let parent = parent.and_then(|parent| parent.0.lock());
        let inherited = parent.as_ref().map(|parent| parent.all.clone()).unwrap_or_default();
        let state = State { all: inherited.with(own.clone()), inherited, own, ..State::default() };
        let span = Arc::new(Self(Lock::new(state)));
        if let Some(mut parent) = parent {
            let children = &mut parent.children;
            if children.len() == children.capacity() {
                children.retain(|child| child.strong_count() > 0);
                children.reserve(children.len());
            }
            children.push(Arc::downgrade(&span));
        }
        span
    }

    pub(super) fn link(&self) -> Link {
        self.0.lock().map_or(Link::NONE, |state| state.all.link)
    }

    pub(super) fn add(self: &Arc<Self>, more: RawLabels) {
        let has_changed = self.change(|state| state.own = state.own.with(more));
        let mut changed = Vec::from_iter(has_changed.then(|| self.clone()));
        while let Some(parent) = changed.pop() {
            let Some(parent) = parent.0.lock() else { continue };
            let children = parent.children.iter().filter_map(Weak::upgrade);
            let inherit = |state: &mut State| state.inherited = parent.all.clone();
            changed.extend(children.filter(|child| child.change(inherit)));
        }
    }

    /// True if that has changed the span's labels.
    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State)) -> bool {
        let Some(mut state) = self.0.lock() else { return false };
        change(&mut state);
        let all = state.inherited.with(state.own.clone());
        if all.is_same(&state.all) {
            return false;
        }
        for mut stack in state.stacks.iter().filter_map(|stack| stack.lock()) {
            stack.update(|source| source.visit_of(self).map(|visit| visit.labels(&all)));
        }
        state.all = all;
        true
    }

    /// Leaves the span: on `own`, or else on the thread that entered it.
    pub(super) fn exit(self: &Arc<Self>, own: &ThreadStack) {
        let Some(mut state) = self.0.lock() else { return };
        state.open = state.open.saturating_sub(1);
        let elsewhere = (state.stacks.len() > state.open).then_some(0);
        if let Some(place) = state.place_of(own).or(elsewhere)
            && let Some(mut stack) = state.stacks.remove(place).lock()
            && let Some(place) = stack.find(|source| source.visit_of(self).is_some())
        {
            stack.remove(place);
        }
    }
}

impl State {
    fn place_of(&self, stack: &ThreadStack) -> Option<usize> {
        self.stacks.iter().rposition(|other| Arc::ptr_eq(other, stack))
    }
}

impl Source {
    fn visit_of(&self, span: &Arc<Span>) -> Option<&Visit> {
        match self {
            Self::Span(visit) if Arc::ptr_eq(&visit.span, span) => Some(visit),
            _ => None,
        }
    }
}

impl Visit {
    /// Puts the visit on `stack`. One that is not new was suspended, and may have ended since.
    pub(super) fn enter(self, stack: &ThreadStack, is_new: bool) {
        let span = self.span.clone();
        let Some(mut state) = span.0.lock() else { return };
        state.open += usize::from(is_new);
        if state.stacks.len() < state.open
            && let Some(mut entries) = stack.lock()
        {
            state.stacks.push(stack.clone());
            let own = self.labels(&state.all);
            let in_force = entries.top().with(own.clone());
            entries.push(Source::Span(self), own, false, in_force);
        }
    }

    /// Tells the span that the visit has been taken off `stack` without ending.
    pub(super) fn suspend(&self, stack: &ThreadStack) {
        if let Some(mut state) = self.span.0.lock()
            && let Some(place) = state.place_of(stack)
        {
            state.stacks.remove(place);
        }
    }

    fn labels(&self, all: &RawLabels) -> RawLabels {
        let link = if self.is_linked { all.link } else { Link::NONE };
        RawLabels { set: all.set.clone(), link, request: None }
    }
}
