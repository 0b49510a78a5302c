//! What pilotlight's own benchmarks share.

pub mod library;
