//! What a `Labels` holds: an interned set, and a link to the span of a trace.

use std::sync::Arc;

use super::pairs::Pairs;
use super::registry::{self, Set};
use super::requests::RequestId;
use super::routes::RouteId;

/// A span of a trace. Each request has its own, so it travels beside the set, and not in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Link(
    /// The span's id, and the high and low halves of the trace's. All zero if there is no link.
    pub(super) [u64; 3],
);

impl Link {
    pub(crate) const NONE: Self = Self([0; 3]);

    pub(crate) fn new(trace: u128, span: u64) -> Self {
        Self([span, (trace >> 64) as u64, trace as u64]).or(Self::NONE)
    }

    #[inline(always)]
    pub(crate) fn is_some(&self) -> bool {
        self.0[0] != 0
    }

    #[inline(always)]
    pub(crate) fn or(self, outer: Self) -> Self {
        if self.is_some() { self } else { outer }
    }

    /// The trace's and the span's.
    pub(crate) fn ids(self) -> Option<(u128, u64)> {
        let [span, high, low] = self.0;
        self.is_some().then_some((u128::from(high) << 64 | u128::from(low), span))
    }
}

#[derive(Clone, Default)]
pub(crate) struct RawLabels {
    pub(super) set: Option<Arc<Set>>,
    pub link: Link,
    /// The request that they were taken from. The thread keeps the one in force by itself.
    pub request: Option<RequestId>,
}

impl RawLabels {
    pub(super) const NONE: Self = Self::of_link(Link::NONE);

    pub(crate) const fn of_link(link: Link) -> Self {
        Self { set: None, link, request: None }
    }

    pub(crate) fn of_pairs<K: AsRef<str>, V: AsRef<str>>(pairs: &[(K, V)]) -> Self {
        let pairs = || pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref()));
        Self { set: registry::intern(None, pairs), ..Self::NONE }
    }

    /// These labels with `inner` nested in them.
    pub(crate) fn with(&self, inner: Self) -> Self {
        let request = inner.request.or(self.request.filter(|_| inner.route().is_none()));
        let set = match &inner.set {
            None => self.set.clone(),
            Some(_) if self.set.is_none() || self.set_id() == inner.set_id() => inner.set,
            Some(set) => registry::intern(self.pairs(), || set.pairs.iter()),
        };
        Self { set, link: inner.link.or(self.link), request }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs().into_iter().flat_map(Pairs::visible)
    }

    /// Tells the set from all others that are in use.
    #[inline(always)]
    pub(crate) fn set_id(&self) -> usize {
        id_of(&self.set)
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.set_id() == other.set_id() && self.link == other.link
    }

    #[inline]
    pub(super) fn route(&self) -> Option<RouteId> {
        self.set.as_ref()?.route
    }

    fn pairs(&self) -> Option<&Pairs> {
        self.set.as_ref().map(|set| &set.pairs)
    }
}

/// What came of nesting some labels last time. The outer ones seldom change between polls.
#[derive(Default)]
pub(crate) struct Nested {
    /// Held so that its id stays its own.
    outer: Option<Arc<Set>>,
    labels: RawLabels,
    is_made: bool,
}

impl Nested {
    /// `own` nested in `outer`, which has that set and link. `own` must be the same at every call.
    #[inline(always)]
    pub(super) fn of(
        &mut self,
        set_id: usize,
        link: Link,
        outer: impl FnOnce() -> RawLabels,
        own: &RawLabels,
    ) -> &mut RawLabels {
        if !self.is_made || id_of(&self.outer) != set_id {
            self.make(outer, own);
        }
        if own.link.is_some() | link.is_some() | self.labels.link.is_some() {
            self.labels.link = own.link.or(link);
        }
        &mut self.labels
    }

    #[cold]
    fn make(&mut self, outer: impl FnOnce() -> RawLabels, own: &RawLabels) {
        let outer = outer();
        *self = Self { labels: outer.with(own.clone()), outer: outer.set, is_made: true };
    }
}

#[inline(always)]
fn id_of(set: &Option<Arc<Set>>) -> usize {
    set.as_ref().map_or(0, |set| Arc::as_ptr(set).addr())
}
