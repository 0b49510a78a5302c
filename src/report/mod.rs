//! Views of profiles: tables of top functions, call graphs, comparisons and flame graphs.
//!
//! Profiles are first arranged into [`Classes`], the columns of a report. A [`Hierarchy`] or a
//! [`Comparison`] then gives its rows.
//!
//! ```
//! use pilotlight::profile::Profile;
//! use pilotlight::report::{Classes, Event, Hierarchy, Layout};
//!
//! let profile = Profile::decode_any(b"main;parse 3\nmain;render 5\nmain 1")?;
//! let classes = Classes::single(Event::new(&profile, None)?);
//! let top = Hierarchy::new(&classes, &Layout::default());
//! assert_eq!(top.rows()[0].names, ["render"]);
//! assert_eq!(top.rows()[0].weights[0].own, 5);
//! # Ok::<(), pilotlight::profile::Error>(())
//! ```

#![forbid(unsafe_code)]

mod blocking;
mod call_graph;
mod classes;
mod comparison;
mod coverage;
mod flame_graph;
mod folded;
mod frames;
mod hierarchy;
mod invert;
mod keys;
mod plumbing;
mod tally;

pub use blocking::{BlockingSite, blocking_sites};
pub use call_graph::{Branch, CallGraph, CallGraphMode, Direction};
pub use classes::{Axis, Class, Classes, Event, Split};
pub use comparison::{Change, Comparison};
pub use coverage::Coverage;
pub use flame_graph::FlameGraph;
pub use folded::write_folded;
pub use frames::Names;
pub use hierarchy::{Hierarchy, Layout, Row};
pub use invert::{Image, ImageGroup};
pub use keys::Key;
pub use plumbing::fold_runtime;
pub use tally::Weight;

/// `part` as a percentage of `whole`, and 0 of nothing.
pub fn percent(part: i64, whole: i64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 * 100.0 / whole as f64 }
}
