//! The profile thread. It adds up what the sampling thread hands over, and cuts it into profiles.
//!
//! The [`recorder`] keeps the open window of each kind, and any recording that a caller waits for.
//! When one ends, the [`writer`] makes a [`draft`] of addresses, names them and prunes. A window then
//! goes to the exporter and into the [`history`], from which another thread merges a [`dump`].
//!
//! The host's threads send a [`Request`] through a [`ProfileThread`], and do none of the work.

mod draft;
mod dump;
pub(crate) mod dump_signal;
mod history;
mod recorder;
mod request;
mod settings;
mod thread;
mod writer;

pub(crate) use request::{ProfileThread, Request};
pub(crate) use settings::{KindSettings, WindowSettings};
pub(crate) use thread::{Launch, start};
