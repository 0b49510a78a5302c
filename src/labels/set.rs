//! The value that users hold.

use std::fmt;
use std::sync::Arc;

use super::local;
use super::pairs::Pairs;
use super::registry::{self, Set, SetId};

/// A prepared set of labels, which may also name the span of a trace. Clones are cheap.
///
/// An array of pairs can stand wherever labels are wanted. Preparing them once saves looking the
/// set up each time.
///
/// ```
/// use pilotlight::labels::{self, Labels};
///
/// let tenant = Labels::new([("tenant", "acme")]);
/// for _batch in 0..3 {
///     labels::scope(&tenant, || assert_eq!(Labels::current().get("tenant"), Some("acme")));
/// }
/// ```
#[derive(Clone, Default)]
pub struct Labels {
    pub(super) set: Option<Arc<Set>>,
    /// The set's, here too so that a poll does not touch memory that other CPUs write.
    pub(super) id: SetId,
    pub(super) link: Link,
}

/// A span of a trace. Each request has its own, so it travels beside the set, and not in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Link {
    /// Zero if there is no link.
    pub span: u64,
    /// The high half first.
    pub trace: [u64; 2],
}

impl Link {
    #[inline(always)]
    pub(super) fn or(self, outer: Self) -> Self {
        if self.span == 0 { outer } else { self }
    }

    /// The trace's and the span's.
    pub(super) fn ids(self) -> Option<(u128, u64)> {
        let trace = u128::from(self.trace[0]) << 64 | u128::from(self.trace[1]);
        (self.span != 0).then_some((trace, self.span))
    }
}

impl Labels {
    pub(super) const NONE: Self =
        Self { set: None, id: SetId::NONE, link: Link { span: 0, trace: [0; 2] } };

    /// Prepares a set. Of two values for one key the later wins, and an empty value hides the key.
    pub fn new<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::of_slice(&pairs.into_iter().collect::<Vec<_>>())
    }

    /// Links samples to a span of a trace, by its W3C ids. They appear as the labels `trace_id` and
    /// `span_id`, and do not count as a distinct set. A span id of zero links nothing.
    pub fn span(trace_id: u128, span_id: u64) -> Self {
        let link = Link { span: span_id, trace: [(trace_id >> 64) as u64, trace_id as u64] };
        Self { link: link.or(Link::default()), ..Self::NONE }
    }

    /// The labels that are in force on this thread.
    pub fn current() -> Self {
        local::with(Self::clone)
    }

    /// These labels with `inner` nested in them.
    #[must_use]
    pub fn with(&self, inner: impl Into<Self>) -> Self {
        self.around(inner.into())
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|&(found, _)| found == key).map(|(_, value)| value)
    }

    /// The keys and their values, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs().into_iter().flat_map(Pairs::iter).filter(|(_, value)| !value.is_empty())
    }

    /// The ids of the trace and of the span that samples are linked to.
    pub fn span_ids(&self) -> Option<(u128, u64)> {
        self.link.ids()
    }

    pub(super) fn pairs(&self) -> Option<&Pairs> {
        self.set.as_ref().map(|set| &set.pairs)
    }

    fn around(&self, inner: Self) -> Self {
        let set = match &inner.set {
            None => self.set.clone(),
            Some(_) if self.set.is_none() || self.id == inner.id => inner.set,
            Some(set) => registry::intern(self.pairs(), || set.pairs.iter()),
        };
        Self::of(set, inner.link.or(self.link))
    }

    fn of_slice<K: AsRef<str>, V: AsRef<str>>(pairs: &[(K, V)]) -> Self {
        let pairs = || pairs.iter().map(|(key, value)| (key.as_ref(), value.as_ref()));
        Self::of(registry::intern(None, pairs), Link::default())
    }

    fn of(set: Option<Arc<Set>>, link: Link) -> Self {
        Self { id: set.as_ref().map_or(SetId::NONE, |set| set.id), set, link }
    }
}

impl<K: AsRef<str>, V: AsRef<str>, const N: usize> From<[(K, V); N]> for Labels {
    fn from(pairs: [(K, V); N]) -> Self {
        Self::of_slice(&pairs)
    }
}

impl From<&Labels> for Labels {
    fn from(labels: &Labels) -> Self {
        labels.clone()
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        map.entries(self.iter());
        if let Some((trace, span)) = self.span_ids() {
            map.entry(&"trace_id", &format!("{trace:032x}"));
            map.entry(&"span_id", &format!("{span:016x}"));
        }
        map.finish()
    }
}
