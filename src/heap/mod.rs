//! Heap profiles, on any allocator.
//!
//! Wrap the global allocator, and the agent records what is allocated and what is still in use:
//!
//! ```no_run
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static ALLOCATOR: pilotlight::heap::Allocator<System> = pilotlight::heap::Allocator::new(System);
//!
//! fn main() {
//!     pilotlight::agent::start();
//! }
//! ```
//!
//! Where the agent is unsupported, the wrapper passes every call straight through.

mod allocator;
#[cfg_attr(sampling, path = "sampling/mod.rs")]
#[cfg_attr(not(sampling), path = "unsupported.rs")]
mod platform;

pub use allocator::Allocator;
pub(crate) use platform::is_installed;
#[cfg(sampling)]
pub(crate) use platform::{HeapSampler, HeapTally, Settings, Weight, set_interval};

/// The mean number of bytes between samples, until the agent says otherwise.
pub(crate) const DEFAULT_INTERVAL: u32 = 512 << 10;
