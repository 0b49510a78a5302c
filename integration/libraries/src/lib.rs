//! Await profiles through real libraries. `integration/libraries/run` starts the database and runs them.
//!
//! The tests share one agent, and each finds its own waits by their functions or labels.

#![cfg(test)]

mod grpc;
mod http_calls;
mod on_smol;
mod postgres;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../../src/recorded.rs"]
mod recorded;
mod support;
