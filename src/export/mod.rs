//! Delivering snapshots.
