//! The value that users hold.

use std::fmt;

use crate::label_store::{Link, RawLabels, current};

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
pub struct Labels(pub(super) RawLabels);

impl Labels {
    /// Prepares a set. Of two values for one key the later wins, and an empty value hides the key.
    pub fn new<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        Self::of_slice(&pairs.into_iter().collect::<Vec<_>>())
    }

    /// Links samples to a span of a trace, by its W3C ids. They appear as the labels `trace_id` and
    /// `span_id`, and do not count as a distinct set. A span id of zero links nothing.
    pub fn span(trace_id: u128, span_id: u64) -> Self {
        Self(RawLabels::of_link(Link::new(trace_id, span_id)))
    }

    /// The labels that are in force on this thread.
    pub fn current() -> Self {
        Self(current::get())
    }

    /// These labels with `inner` nested in them.
    #[must_use]
    pub fn with(&self, inner: impl Into<Self>) -> Self {
        Self(self.0.with(inner.into().0))
    }

    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|&(found, _)| found == key).map(|(_, value)| value)
    }

    /// The keys and their values, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter()
    }

    /// The ids of the trace and of the span that samples are linked to.
    pub fn span_ids(&self) -> Option<(u128, u64)> {
        self.0.link.ids()
    }

    fn of_slice<K: AsRef<str>, V: AsRef<str>>(pairs: &[(K, V)]) -> Self {
        current::watch_forks();
        Self(RawLabels::of_pairs(pairs))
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
