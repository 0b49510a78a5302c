//! One window's profile, ready to be delivered.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::profile::{Error, Kind, Origin, Profile};

/// The profile of one window, as a gzipped pprof file. Clones share the bytes.
#[derive(Clone)]
pub struct Snapshot {
    file: Arc<File>,
    /// What was encoded, for as long as the snapshot is on its direct way to a sink.
    profile: Option<Arc<Profile>>,
}

struct File {
    bytes: Box<[u8]>,
    origin: Origin,
    start: SystemTime,
    duration: Duration,
    windows: u64,
}

impl Snapshot {
    /// Encodes a profile. Its [origin](Profile::origin) gives the service, the kind and the labels.
    pub fn new(profile: &Profile) -> Self {
        Self::of_file(profile.encode_gzip(), profile, 1)
    }

    /// `bytes` is the encoding of `profile`, which covers so many `windows`.
    pub(super) fn of_file(bytes: Vec<u8>, profile: &Profile, windows: u64) -> Self {
        let nanos = |nanos: i64| Duration::from_nanos(nanos.try_into().unwrap_or(0));
        let file = File {
            bytes: bytes.into(),
            origin: profile.origin(),
            start: UNIX_EPOCH + nanos(profile.header().time_nanos),
            duration: nanos(profile.header().duration_nanos),
            windows,
        };
        Self { file: Arc::new(file), profile: None }
    }

    /// Adds the profile that was encoded, so that no sink need decode it.
    pub(super) fn with_profile(&self, profile: Profile) -> Self {
        Self { file: self.file.clone(), profile: Some(Arc::new(profile)) }
    }

    /// Keeps only the encoding.
    pub(super) fn drop_profile(&mut self) {
        self.profile = None;
    }

    /// The contents of a `.pb.gz` file.
    pub fn bytes(&self) -> &[u8] {
        &self.file.bytes
    }

    /// The profile. It is decoded only if the snapshot has had to wait.
    ///
    /// # Errors
    ///
    /// If it is past one of the limits of [`Profile::decode`].
    pub fn profile(&self) -> Result<Profile, Error> {
        self.borrow_profile().map(Cow::into_owned)
    }

    pub(super) fn borrow_profile(&self) -> Result<Cow<'_, Profile>, Error> {
        match &self.profile {
            Some(profile) => Ok(Cow::Borrowed(profile)),
            None => Profile::decode(self.bytes()).map(Cow::Owned),
        }
    }

    /// The service, the process and the labels.
    pub fn origin(&self) -> &Origin {
        &self.file.origin
    }

    /// What was measured: CPU time, unless the origin says otherwise.
    pub fn kind(&self) -> Kind {
        self.origin().kind.unwrap_or(Kind::DEFAULT)
    }

    /// When the window began.
    pub fn start(&self) -> SystemTime {
        self.file.start
    }

    /// How long the window lasted.
    pub fn duration(&self) -> Duration {
        self.file.duration
    }

    /// How many windows were merged into this one.
    pub(super) fn windows(&self) -> u64 {
        self.file.windows
    }

    /// About what keeping its encoding costs.
    pub(crate) fn memory_bytes(&self) -> u64 {
        let labels = self.origin().labels.iter().map(|(name, value)| name.len() + value.len());
        (self.bytes().len() + labels.sum::<usize>() + 512) as u64
    }

    pub(super) fn merged_with(&self, newer: &Self) -> Result<Self, Error> {
        let merged = self.profile()?.followed_by(&newer.profile()?)?;
        Ok(Self::of_file(merged.encode_gzip(), &merged, self.windows() + newer.windows()))
    }

    /// The same total in at most half the memory, unless there is only one sample.
    pub(super) fn halved(&self) -> Option<Self> {
        let profile = self.profile().ok()?;
        let folded =
            (profile.samples().len() > 1).then(|| profile.fold_to(profile.memory_bytes() / 2))?;
        Some(Self::of_file(folded.encode_gzip(), &folded, self.windows()))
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
