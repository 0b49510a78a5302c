//! What Pyroscope and Parca encode alike: the labels of a series, and a pprof file in it.

use super::labels::service;
use super::window::Fitted;
use crate::export::fit::labels::SERVICE_NAME;

#[derive(prost::Message)]
pub(super) struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    pub raw_profile: Vec<u8>,
    /// Only Pyroscope has this. An empty one is not sent.
    #[prost(string, tag = "2")]
    pub id: String,
}

#[derive(prost::Message)]
pub(super) struct Pair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// The labels of a series: its name and service, the window's labels and `more`, sorted by name.
pub(super) fn labels<'a>(
    window: &'a Fitted<'_>,
    more: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<Pair> {
    let snapshot = window.snapshot;
    let own = [("__name__", snapshot.kind().collector_name()), (SERVICE_NAME, service(snapshot))];
    let given = window.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let pair = |(name, value): (&str, &str)| Pair { name: name.into(), value: value.into() };
    let mut labels: Vec<_> = own.into_iter().chain(given).chain(more).map(pair).collect();
    labels.sort_by(|a, b| a.name.cmp(&b.name));
    labels.dedup_by(|later, earlier| later.name == earlier.name);
    labels
}
