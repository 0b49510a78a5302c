//! Starting, configuring and asking the profiler.

mod config;

pub use config::{Builder, Separate, Unwind};

pub use crate::symbolize::Symbols;

/// Starts configuring the agent in code.
pub fn builder() -> Builder {
    Builder::default()
}
