//! Profiles as plain data: the model, the pprof codec, and the operations on it.
//!
//! A [`Profile`] is a set of flat tables that refer to each other by typed ids. It comes from a
//! [`Builder`], from [`Profile::decode`] or from a [`Merger`]. Stacks are stored as pprof stores
//! them, leaf first; the lettered examples in these docs are written root first.
//!
//! ```
//! use pilotlight::profile::{Builder, Profile, Pruner, ValueType};
//!
//! let mut builder = Builder::new([ValueType::new("samples", "count")]);
//! let stack = ["memcpy", "parse", "main"].map(|name| builder.frame(name));
//! builder.sample(&stack, &[], &[3]);
//! let file = builder.finish().encode_gzip();
//!
//! let pruned = Profile::decode(&file)?.prune(&Pruner::new("mem.*", "")?);
//! assert_eq!(pruned.samples().next().unwrap().stack.len(), 2);
//! assert_eq!(pruned.total(0), 3);
//! # Ok::<(), pilotlight::profile::Error>(())
//! ```

#![forbid(unsafe_code)]

pub(crate) mod blocking;
mod builder;
mod decode;
mod depth;
mod diff;
mod encode;
mod entities;
mod error;
mod filter;
mod fold;
mod import;
mod kind;
#[cfg(sampling)]
mod leaves;
mod levels;
mod marker;
mod merge;
mod model;
mod names;
mod origin;
mod prune;
mod recall;
mod select;
mod separate;
mod symbols;
pub(crate) mod tables;
mod unlink;
mod validate;
mod wire;

#[cfg(test)]
pub(crate) mod testing;

pub use builder::Builder;
pub use decode::MAX_PROFILE_BYTES;
pub use entities::{
    Function, FunctionId, Header, Label, LabelValue, Line, Location, LocationId, Mapping,
    MappingId, Sample, StringId, ValueType,
};
pub use error::{Error, ErrorKind};
pub use filter::Filter;
pub use kind::Kind;
pub use marker::Marker;
pub use merge::Merger;
pub use model::Profile;
pub use origin::Origin;
pub use prune::Pruner;
pub use separate::Separate;

pub(crate) use import::Importer;
pub(crate) use names::short_name;
pub(crate) use symbols::{SymbolEditor, file_name};
