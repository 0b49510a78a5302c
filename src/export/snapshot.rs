//! One window's profile, ready to be delivered.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::os::job_thread;
use crate::profile::{Error, Kind, Origin, Profile, WindowState};

/// The profile of one window, as a gzipped pprof file. Clones share the bytes.
#[derive(Clone)]
pub struct Snapshot {
    file: Arc<File>,
    /// What was encoded, for as long as the snapshot is on its direct way to a sink.
    profile: Option<Arc<Profile>>,
    /// The host did nothing in it, so it is not worth a write to outlive the process.
    pub(super) is_idle: bool,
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
        Self::covering(profile, 1)
    }

    /// Encodes the merge of so many `windows`.
    pub(super) fn covering(profile: &Profile, windows: u64) -> Self {
        Self::of_file(profile.encode_gzip(), profile, windows)
    }

    /// Reads a file that [`bytes`](Self::bytes) gave, or the open window of a process that has gone.
    pub(super) fn decode(mut bytes: Vec<u8>) -> Result<Self, Error> {
        in_turn_if_large(plain_len(&bytes).max(bytes.len()), move || {
            let mut profile = Profile::decode(&bytes)?;
            if profile.origin().window == Some(WindowState::Open) {
                profile.mark_abandoned();
                bytes = profile.encode_gzip();
            }
            Ok(Self::of_file(bytes, &profile, 1).with_profile(profile))
        })
    }

    fn of_file(bytes: Vec<u8>, profile: &Profile, windows: u64) -> Self {
        let nanos = |nanos: i64| Duration::from_nanos(nanos.try_into().unwrap_or(0));
        let file = File {
            bytes: bytes.into(),
            origin: profile.origin(),
            start: UNIX_EPOCH + nanos(profile.header().time_nanos),
            duration: nanos(profile.header().duration_nanos),
            windows,
        };
        Self { file: Arc::new(file), profile: None, is_idle: false }
    }

    /// Adds the profile that was encoded, so that no sink need decode it.
    pub(super) fn with_profile(&self, profile: Profile) -> Self {
        Self { profile: Some(Arc::new(profile)), ..self.clone() }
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

    /// Tells whether the encoding has been freed.
    #[cfg(test)]
    pub(super) fn shared_bytes(&self) -> std::sync::Weak<impl Sized + use<>> {
        Arc::downgrade(&self.file)
    }

    /// What the profile beside the encoding costs, if it is still there.
    pub(super) fn profile_bytes(&self) -> usize {
        self.profile.as_deref().map_or(0, Profile::memory_bytes)
    }
}

/// The length of a gzip file's contents, with which it ends.
pub(super) fn plain_len(file: &[u8]) -> usize {
    file.last_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize)
}

/// Runs `work` on a profile whose encoding has this length: on the job thread if it may take
/// megabytes, and else at once.
pub(super) fn in_turn_if_large<T: Send + 'static>(
    plain_len: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if plain_len > 256 << 10 { job_thread::run(work) } else { work() }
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
