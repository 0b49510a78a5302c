//! Which of a wait's leaves gets its time.
//!
//! Nearly every task of a server also waits for a deadline or a shutdown. The leaf that woke the task
//! is what it waited for, unless that was a deadline: then it waited in vain for another. While no leaf
//! has woken it, the one that looks most like work stands in.

use super::frames::{Frame, Resource, chain_of, resource_of};

#[derive(Default)]
pub(super) struct Leaf<'a> {
    /// From the root.
    pub chain: Vec<Frame<'a>>,
    /// It only gave the executor a turn, so the task was ready all along.
    pub has_yielded: bool,
    has_woken: bool,
    resource: Option<Resource>,
    /// It is the timer of a wrapper such as `timeout`. The work within may be a timer too, but is polled first.
    is_below_timeout: bool,
}

impl<'a> Leaf<'a> {
    /// `frames` run from the root.
    pub(super) fn new(frames: Vec<Frame<'a>>, has_woken: bool) -> Self {
        let timer = frames.iter().position(|it| it.is(|it| it.resource == Some(Resource::Timer)));
        let mut callers = frames[..timer.unwrap_or(0)].iter().rev();
        let caller =
            callers.find(|frame| frame.is(|it| it.is_timeout) || !frame.is(|it| it.is_plumbing));
        Self {
            chain: chain_of(&frames),
            has_yielded: frames.iter().any(|it| it.is(|it| it.resource == Some(Resource::Turn))),
            has_woken,
            resource: resource_of(&frames),
            is_below_timeout: caller.is_some_and(|frame| frame.is(|it| it.is_timeout)),
        }
    }

    /// The names of its functions but the one that waits.
    fn callers(&self) -> impl Iterator<Item = Option<&str>> {
        let callers = &self.chain[..self.chain.len().saturating_sub(1)];
        callers.iter().map(|frame| frame.function.map(|function| &*function.name))
    }

    /// Whether it is a timer in the very function that also awaits `other`.
    fn is_deadline_of(&self, other: &Self) -> bool {
        let (mut own, mut others) = (self.callers(), other.callers());
        let is_beside = own.all(|name| others.next() == Some(name));
        let is_work = match other.resource {
            Some(Resource::Signal) => false,
            Some(Resource::Timer) => others.next().is_some(),
            _ => true,
        };
        self.resource == Some(Resource::Timer) && is_beside && is_work
    }
}

/// `leaves` are in the order in which they were polled.
pub(super) fn choose(mut leaves: Vec<Leaf<'_>>) -> Option<Leaf<'_>> {
    let rank = |&place: &usize| {
        let leaf = &leaves[place];
        let is_deadline = leaf.is_below_timeout && place > 0
            || leaves.iter().any(|other| leaf.is_deadline_of(other));
        let is_not = |resource| leaf.resource != Some(resource);
        let looks = (is_not(Resource::Signal), leaf.chain.len(), is_not(Resource::Timer));
        (leaf.has_yielded, !is_deadline, leaf.has_woken, looks)
    };
    let chosen = (0..leaves.len()).max_by_key(rank)?;
    Some(leaves.swap_remove(chosen))
}
