//! Addresses to functions, lines and inlined frames.
//!
//! The agent does this as it records, to the degree that [`Symbols`] says. A [`Resolver`] does it
//! later, for the profiles of a program that was stripped or was told to record addresses only.

mod annotate;
mod budget;
mod cache;
mod demangle;
mod dwarf;
mod frame;
mod index;
mod inputs;
pub(crate) mod level;
#[cfg(sampling)]
mod live;
mod names;
mod offline;
mod plt;
mod span;
mod table;
mod vdso;

#[cfg(feature = "cli")]
pub(crate) use demangle::{is_mangled, readable};
pub(crate) use level::Symbols;
#[cfg(sampling)]
pub(crate) use live::{Effort, Symbolizer, Unnamed};
pub use offline::{ImageReport, Outcome, Resolver};
