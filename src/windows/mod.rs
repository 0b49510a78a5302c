//! The profile thread. It adds up what the sampling thread hands over, and cuts it into profiles.
//!
//! The [`recorder`] keeps the open [`window`] of each kind, and any recording that a caller waits for.
//! The [`writer`] makes a [`draft`] of addresses, names them and prunes. An open window goes to the
//! exporter piece by piece. A closed one goes there whole, and into the [`history`], from which another
//! thread merges a [`dump`].
//!
//! The host's threads send a [`Request`] through a [`ProfileThread`], and do none of the work.

mod beat;
mod draft;
mod dump;
pub(crate) mod dump_signal;
mod gauges;
mod history;
mod recorder;
mod recordings;
mod request;
mod settings;
mod thread;
mod window;
mod writer;

pub(crate) use request::{ProfileThread, Request};
pub(crate) use settings::{KindSettings, WindowSettings};
pub(crate) use thread::{Launch, start};
