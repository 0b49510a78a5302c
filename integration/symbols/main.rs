//! Symbols: where they are found, that they are right, and what they cost.
#![cfg(target_os = "linux")]

mod daemons;
mod damage;
mod finding;
mod oracle;
mod running;
mod support;
mod variants;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/symbols/programs");
