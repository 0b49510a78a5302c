//! What the whole-process tests share: running a host under a watchdog, and reading its profiles.

mod host;
mod recorded;

pub use host::{Ended, Host, Process};
pub use recorded::{Recorded, Stack};

/// Asserts that `measured` is within `percent` of `expected`, and prints both for the record.
#[track_caller]
pub fn assert_within(what: &str, measured: f64, expected: f64, percent: f64) {
    let error = (measured / expected - 1.0) * 100.0;
    let finding = format!("{what}: {measured:.4} against {expected:.4}, off by {error:+.2}%");
    println!("{finding}");
    assert!(error.abs() <= percent, "{finding}, which is more than {percent:.2}%");
}
