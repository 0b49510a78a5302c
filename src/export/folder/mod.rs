//! The local folder: snapshots, dumps, and the windows that wait for a collector. Only the agent's
//! threads write there, and any number of processes may share it.
//!
//! ```text
//! <folder>/<service>/cpu-20260102T030405Z-4711-0.pb.gz
//!                    dump-cpu-20260102T030405Z-4711-1.pb.gz
//!                    .unsent-<collector>/cpu-20260102T030405Z-4711-2.unsent
//!                    .retention
//! ```

mod dirs;
mod files;
mod name;
mod retired;
mod service;
mod spool;

#[cfg(feature = "cli")]
pub(crate) use dirs::users_folder;
pub(crate) use service::Folder;
pub(super) use spool::{ClaimedFile, Spool};
