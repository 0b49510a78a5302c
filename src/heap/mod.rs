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
#[cfg(not(sampling))]
pub(crate) mod unsupported;

pub use allocator::Allocator;
pub(crate) use allocator::platform::is_installed;
