//! What the benchmarks share.
//!
//! Each profiler is a [`subject`]: a program of its own, which does the same work as the others when
//! `compare` tells it to.

mod interposer;
mod kernel;
pub mod process;
pub mod service;
pub mod statistics;
pub mod subject;
pub mod timer;
