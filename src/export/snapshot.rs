//! One window's profile, ready to be delivered.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::fold;
use crate::profile::{Error, Kind, Origin, Profile};

/// The profile of one window, as a gzipped pprof file. Clones share the bytes.
#[derive(Clone)]
pub struct Snapshot(Arc<Contents>);

struct Contents {
    bytes: Box<[u8]>,
    origin: Origin,
    start: SystemTime,
    duration: Duration,
    windows: u64,
}

impl Snapshot {
    /// Encodes a profile. Its [origin](Profile::origin) gives the service, the kind and the labels.
    pub fn new(profile: &Profile) -> Self {
        Self::covering(profile, 1)
    }

    fn covering(profile: &Profile, windows: u64) -> Self {
        let nanos = |nanos: i64| Duration::from_nanos(nanos.try_into().unwrap_or(0));
        Self(Arc::new(Contents {
            bytes: profile.encode_gzip().into(),
            origin: profile.origin(),
            start: UNIX_EPOCH + nanos(profile.header().time_nanos),
            duration: nanos(profile.header().duration_nanos),
            windows,
        }))
    }

    /// The contents of a `.pb.gz` file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Decodes the profile.
    ///
    /// # Errors
    ///
    /// If it is past one of the limits of [`Profile::decode`].
    pub fn profile(&self) -> Result<Profile, Error> {
        Profile::decode(self.bytes())
    }

    /// The service, the process and the labels.
    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// What was measured: CPU time, unless the origin says otherwise.
    pub fn kind(&self) -> Kind {
        self.origin().kind.unwrap_or(Kind::Cpu)
    }

    /// When the window began.
    pub fn start(&self) -> SystemTime {
        self.0.start
    }

    /// How long the window lasted.
    pub fn duration(&self) -> Duration {
        self.0.duration
    }

    /// How many windows were merged into this one.
    pub(super) fn windows(&self) -> u64 {
        self.0.windows
    }

    /// About what keeping it costs.
    pub(crate) fn memory_bytes(&self) -> u64 {
        let labels = self.origin().labels.iter().map(|(name, value)| name.len() + value.len());
        (self.bytes().len() + labels.sum::<usize>() + 512) as u64
    }

    pub(super) fn merged_with(&self, newer: &Self) -> Result<Self, Error> {
        let merged = self.profile()?.followed_by(&newer.profile()?)?;
        Ok(Self::covering(&merged, self.windows() + newer.windows()))
    }

    /// The same total in at most half the samples, unless there is only one.
    pub(super) fn halved(&self) -> Option<Self> {
        let profile = self.profile().ok()?;
        let half = profile.samples().len() / 2;
        (half > 0).then(|| Self::covering(&fold::to_samples(&profile, half), self.windows()))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Snapshot")
            .field("origin", self.origin())
            .field("start", &self.start())
            .field("duration", &self.duration())
            .field("bytes", &self.bytes().len())
            .finish()
    }
}
