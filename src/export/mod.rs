//! Delivering snapshots: to the local folder, to a collector, or to a [`Sink`] of your own.

#![forbid(unsafe_code)]

mod exporter;
#[cfg(any(feature = "push", feature = "pull"))]
mod fit;
mod folder;
#[cfg(feature = "push")]
pub(crate) mod no_proxy;
#[cfg(feature = "push")]
mod push;
mod queue;
pub(crate) mod settings;
mod sink;
mod snapshot;
mod url;

pub(crate) use exporter::{Exporter, Sinks};
#[cfg(feature = "pull")]
pub(crate) use fit::ScrapeFitter;
#[cfg(feature = "cli")]
pub(crate) use folder::{FileName, Role, SPOOL_PREFIX, users_folder};
pub(crate) use folder::{Folder, Piece};
#[cfg(feature = "push")]
pub use push::Collector;
#[cfg(feature = "cli")]
pub(crate) use push::trusted_roots;
pub use settings::Protocol;
pub use sink::{Sink, SinkError, SinkStatus};
pub use snapshot::Snapshot;
pub(crate) use url::Url;
