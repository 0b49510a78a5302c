//! What lets a collector drop a window that it gets twice.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::export::Snapshot;

/// Identifies a window, and is the same each time that it is sent.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct WindowId(pub u128);

impl WindowId {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let origin = snapshot.origin();
        let mut hasher = DefaultHasher::new();
        (snapshot.start(), snapshot.duration(), snapshot.kind()).hash(&mut hasher);
        let time = hasher.finish();
        (&origin.service, origin.pid, &origin.labels).hash(&mut hasher);
        origin.process.inspect(|id| id.hash(&mut hasher));
        let random = u128::from(hasher.finish()) << 64 | u128::from(time);
        // The version and variant bits of a random UUID.
        Self(random & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62)
    }
}

impl fmt::Display for WindowId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", self.0);
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        formatter.write_str(&groups.join("-"))
    }
}
