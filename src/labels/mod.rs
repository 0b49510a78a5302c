//! Labels that say what a piece of work is for: a route, a tenant, a trace.
//!
//! Every sample that is taken while labels are in force carries them, in every kind of profile.
//!
//! ```
//! use pilotlight::labels::{self, FutureExt, Labels};
//!
//! // Synchronous code. Labels nest, and the inner value of a key wins.
//! labels::scope([("job", "import"), ("step", "read")], || {
//!     labels::scope([("step", "parse")], || {
//!         let labels = Labels::current();
//!         assert_eq!((labels.get("job"), labels.get("step")), (Some("import"), Some("parse")));
//!     });
//! });
//!
//! // A future has its labels whenever it is polled, on any thread of any executor.
//! # async fn checkout() {}
//! let request = checkout().with_labels([("route", "/cart")]);
//! ```
//!
//! A new task or thread begins with no labels. Hand them on with
//! [`with_current_labels`](FutureExt::with_current_labels) or [`inherit`].
//!
//! # Limits
//!
//! A set holds 16 labels, a key 64 bytes and a value 256; what is beyond is left out. About 16,000
//! distinct sets can be in use at once. Beyond that, new values read `[overflow]` until some sets
//! have fallen out of use.

mod future;
#[cfg(feature = "opentelemetry_0_33")]
pub mod opentelemetry_0_33;
mod scope;
mod set;
#[cfg(test)]
mod tests;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "tracing")]
pub mod tracing;

pub use future::{FutureExt, WithLabels};
pub use scope::{inherit, scope};
pub use set::Labels;
