//! Starting, configuring and asking the profiler.
//!
//! ```no_run
//! let agent = pilotlight::agent::start();
//! // ... the service's work ...
//! println!("{}", agent.status());
//! ```

mod check;
mod config;
#[cfg(feature = "pull")]
mod endpoint;
mod error;
mod handle;
#[cfg(feature = "pull")]
mod metrics;
mod start;
mod status;

#[cfg_attr(sampling, path = "live/mod.rs")]
#[cfg_attr(not(sampling), path = "unsupported.rs")]
mod platform;

pub use check::{Finding, Verdict};
#[cfg(feature = "cli")]
pub(crate) use config::dir_variable;
pub use config::{Builder, CpuClock, Separate, Unwind};
pub use error::{Error, ErrorKind};
pub use handle::Agent;
pub use start::start;
pub use status::{State, Status};

pub use crate::symbolize::level::Symbols;

/// Starts configuring the agent in code.
pub fn builder() -> Builder {
    Builder::default()
}
