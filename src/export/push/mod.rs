//! Pushing to a collector over HTTP. A queue or the command line calls [`Collector`].
//!
//! A window is fitted to the collector's limits, written as its protocol's requests, and sent once.
//! The reply becomes a success or an error that says whether another try is worthwhile. Whether and
//! when to try again is the caller's decision.

mod client;
mod collector;
mod headers;
mod labels;
mod otlp;
mod parca;
mod post;
mod progress;
mod pyroscope;
mod raw;
mod reply;
mod tls;
mod upload;
mod window;
mod window_id;

pub(super) use client::{Event, Exchange};
pub use collector::Collector;
#[cfg(feature = "cli")]
pub(crate) use tls::trusted_roots;
