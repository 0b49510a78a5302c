//! Pushing to a collector over HTTP. A queue or the command line calls [`Collector`].
//!
//! A window is fitted to the collector's limits, written as its protocol's request, and sent once.
//! The reply becomes a success or an error that says whether another try is worthwhile. Whether and
//! when to try again is the caller's decision.

mod client;
mod collector;
mod fit;
mod headers;
mod labels;
mod otlp;
mod parca;
mod post;
mod pyroscope;
mod raw;
mod reply;
mod series;
mod tls;
mod window_id;

pub(super) use client::Exchange;
pub use collector::Collector;
