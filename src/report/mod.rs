//! Views of a profile: a table of its functions, and a [`FlameGraph`].
//!
//! An [`Event`] is one sample type of a profile. Events are arranged into [`Classes`], the columns
//! of a table, and a [`Hierarchy`] gives its rows. The command line has more views.
//!
//! ```no_run
//! use pilotlight::profile::Kind;
//! use pilotlight::report::{Classes, Event, Hierarchy, Layout};
//!
//! let profile = pilotlight::agent::start().history(Kind::Cpu)?;
//! let classes = Classes::single(Event::new(&profile, None)?);
//! for row in Hierarchy::new(&classes, &Layout::default()).rows() {
//!     println!("{} ns in {}", row.weights[0].own, row.names[0]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
// Some methods serve only the command line. A build with all features reports what is really dead.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod classes;
mod coverage;
mod entries;
mod event;
mod flame_graph;
mod frames;
mod header;
mod hierarchy;
mod keys;
mod own_code;
mod runtime_frames;

#[cfg(feature = "cli")]
mod blocking;
#[cfg(feature = "cli")]
mod call_graph;
#[cfg(feature = "cli")]
mod call_sites;
#[cfg(feature = "cli")]
mod comparison;
#[cfg(feature = "cli")]
mod folded;
#[cfg(feature = "cli")]
mod images;
#[cfg(feature = "cli")]
mod long_polls;
#[cfg(feature = "cli")]
mod slow_requests;
#[cfg(feature = "cli")]
mod source_lines;
#[cfg(feature = "cli")]
mod stuck;

pub use classes::Classes;
pub use entries::{Weight, percent};
pub use event::Event;
pub use flame_graph::FlameGraph;
pub use hierarchy::{Hierarchy, Row};
pub use keys::Layout;

pub(crate) use frames::Names;
pub(crate) use keys::Key;
#[cfg(feature = "cli")]
pub(crate) use {
    blocking::{BlockingSite, blocking_sites},
    call_graph::{Branch, CallGraph, CallGraphMode},
    call_sites::CallSite,
    classes::{Class, duration_ratio},
    comparison::{Change, Comparison},
    coverage::Coverage,
    flame_graph::{
        Bar, CountedSlice, Recording, SLICE_LABEL, Section, Slice, Timeline, mark_unnamed,
    },
    folded::write_folded,
    header::{HeaderLine, Topic, percent_text},
    images::images,
    long_polls::{LongPolls, Polls, long_polls},
    own_code::{Callee, OwnCode, charge_to_own, crates_in},
    runtime_frames::fold_runtime,
    slow_requests::{Activity, Cause, Means, SlowRoute, signed, slow_routes},
    source_lines::{Listing, listings},
    stuck::{ChainFrame, Concern, OpenWaits, Waiters, open_waits},
};
