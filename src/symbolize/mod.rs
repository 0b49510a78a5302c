//! Addresses to functions, lines and inlined frames.

mod annotate;
#[cfg(sampling)]
mod answers;
mod budget;
mod demangle;
mod dwarf;
mod frame;
mod index;
mod level;
#[cfg(sampling)]
mod live;
mod names;
mod plt;
mod span;
mod table;
mod vdso;

pub use level::Symbols;
#[cfg(sampling)]
pub(crate) use live::Symbolizer;
