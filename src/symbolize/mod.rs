//! Addresses to functions, lines and inlined frames.

mod level;

pub use level::Symbols;
