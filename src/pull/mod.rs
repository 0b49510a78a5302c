//! The `/debug/pprof` endpoint, for `go tool pprof`, Grafana Alloy and Parca to scrape.
//!
//! `PILOTLIGHT_LISTEN` serves it on a port of its own. To serve it on yours, mount the [`Endpoint`].

#![forbid(unsafe_code)]

mod access;
mod caller;
mod endpoint;
mod go_paths;
mod index;
mod metrics;
mod provider;
mod response;
#[cfg(sampling)]
mod server;
#[cfg(test)]
mod tests;
mod work;

pub use endpoint::Endpoint;
pub(crate) use metrics::Metric;
pub(crate) use provider::{IsWanted, Period, Provider};
pub use response::Body;
#[cfg(sampling)]
pub(crate) use server::Server;
