//! The local folder: snapshots, dumps, open windows, and the windows that wait for a collector. Only
//! the agent's threads write there, and any number of processes may share it.
//!
//! ```text
//! <folder>/<service>/cpu-20260102T030405Z-4711-0.pb.gz
//!                    dump-cpu-20260102T030405Z-4711-1.pb.gz
//!                    open-cpu-20260102T030415Z-4711-2.pb
//!                    .unsent-<collector>/cpu-20260102T030405Z-4711-3.unsent
//!                                        open-cpu-20260102T030415Z-4711-4.pb
//!                    .retention
//! ```

mod dirs;
mod files;
mod name;
mod open;
mod retention;
mod retired;
mod service;
mod spool;

#[cfg(feature = "cli")]
pub(crate) use dirs::users_folder;
#[cfg(feature = "cli")]
pub(crate) use name::{FileName, Role, SPOOL_PREFIX};
pub(super) use open::OpenFiles;
pub(crate) use open::Piece;
pub(crate) use service::Folder;
pub(super) use spool::{ClaimedFile, Spool};
