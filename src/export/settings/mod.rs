//! Where snapshots go, as plain data.

// Every build reads and checks these settings, so that the API and the variables do not depend on
// the features. Only a build that pushes goes on to use them.
#[cfg_attr(not(feature = "push"), allow(dead_code))]
mod collector;

use std::path::PathBuf;
use std::time::Duration;

#[cfg(any(feature = "pull", all(test, feature = "push")))]
pub(crate) use collector::Limits;
pub use collector::Protocol;
pub(crate) use collector::{CollectorSettings, Credentials, MAX_PROFILE_LABELS, Proxy, Secret};

#[derive(Clone, Debug)]
pub(crate) struct ExportSettings {
    /// The folder that the user named, if any.
    pub(crate) dir: Option<PathBuf>,
    pub(crate) retention: Retention,
    /// What each sink may hold in memory.
    pub(crate) queue_bytes: u64,
    pub(crate) collector: CollectorSettings,
}

impl ExportSettings {
    /// Whether snapshots go to the folder. Dumps always do.
    pub(crate) fn keeps_snapshots(&self) -> bool {
        self.dir.is_some() || self.collector.url.is_none()
    }
}

impl Default for ExportSettings {
    fn default() -> Self {
        Self {
            dir: None,
            retention: Retention { bytes: 256 << 20, age: Duration::from_secs(7 * 24 * 3600) },
            queue_bytes: 2 << 20,
            collector: CollectorSettings::default(),
        }
    }
}

/// How much of one service's files a folder keeps.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retention {
    pub(crate) bytes: u64,
    pub(crate) age: Duration,
}
