//! Profiles as plain data: the model, the pprof codec, and a file for each operation.
//!
//! A [`Profile`] is a set of flat tables that refer to each other by typed ids. It comes from the
//! agent, from [`Profile::decode`], from [`Profile::merge`] or from a [`Builder`]. Stacks are stored
//! as pprof stores them, leaf first; the lettered examples in these docs are written root first.
//!
//! ```
//! use pilotlight::profile::{Builder, Profile, ValueType};
//!
//! let mut builder = Builder::new([ValueType::new("samples", "count")]);
//! let stack = ["parse", "main"].map(|name| builder.frame(name));
//! builder.sample(&stack, &[], &[3]);
//! let profile = Profile::decode(&builder.finish().encode_gzip())?;
//!
//! let sample = profile.samples().next().unwrap();
//! let leaf = profile.location(sample.stack[0]).lines[0];
//! assert_eq!((profile.function_name(leaf.function), sample.values[0]), ("parse", 3));
//! # Ok::<(), pilotlight::profile::Error>(())
//! ```

#![forbid(unsafe_code)]
// Some methods serve only the command line. A build with all features reports what is really dead.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod allocator_frames;
pub(crate) mod await_chains;
pub(crate) mod blocking;
mod builder;
#[cfg(sampling)]
mod by_kind;
mod decode;
#[cfg(any(sampling, feature = "cli"))]
mod dump_parts;
mod encode;
mod entities;
mod error;
#[cfg(feature = "cli")]
mod filter;
mod finish;
mod fold;
mod gauges;
mod import;
mod kind;
mod levels;
mod marker;
mod merge;
mod merge_cache;
mod model;
mod names;
mod origin;
#[cfg(feature = "cli")]
mod pattern;
mod peak;
mod prune;
mod requests;
mod select;
mod separate;
mod symbols;
pub(crate) mod tables;
mod units;
mod unlink;
mod wire;

#[cfg(test)]
pub(crate) mod testing;

pub use builder::Builder;
#[cfg(sampling)]
pub(crate) use by_kind::ByKind;
pub use entities::{
    Function, FunctionId, Header, Label, LabelValue, Line, Location, LocationId, Mapping,
    MappingId, Sample, StringId, ValueType,
};
pub use error::{Error, ErrorKind};
pub use kind::Kind;
pub use marker::Marker;
pub use model::Profile;
pub use origin::{Origin, WindowState};

#[cfg(sampling)]
pub(crate) use encode::PieceEncoder;
#[cfg(feature = "pull")]
pub(crate) use fold::FOLDED;
pub(crate) use gauges::Gauge;
pub(crate) use import::Importer;
pub(crate) use merge::Merger;
pub(crate) use names::short_name;
#[cfg(sampling)]
pub(crate) use peak::HighestPeak;
pub(crate) use prune::Pruner;
pub(crate) use requests::{Requests, RouteRequests};
pub(crate) use separate::MergeKey;
pub(crate) use symbols::{SymbolEditor, file_name};
pub(crate) use units::measure;
#[cfg(feature = "cli")]
pub(crate) use {
    decode::limits,
    names::without_closures,
    pattern::Pattern,
    units::{Dimension, Measures, exact_number},
};
