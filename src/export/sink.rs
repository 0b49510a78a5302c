//! What a destination for snapshots must do, and what is known about how it fares.

use std::time::Duration;
use std::{error, fmt, io};

use super::Snapshot;

/// A destination for snapshots.
///
/// Each sink has a thread of its own, so it may block without holding up the host, the profiler or
/// another sink. A panic in it costs that one snapshot, and shows in the status.
///
/// ```
/// use pilotlight::export::{Sink, SinkError, Snapshot};
///
/// struct Latest;
///
/// impl Sink for Latest {
///     fn deliver(&mut self, snapshot: &Snapshot) -> Result<(), SinkError> {
///         Ok(std::fs::write("latest.pb.gz", snapshot.bytes())?)
///     }
/// }
///
/// let builder = pilotlight::agent::builder().sink(Latest);
/// ```
pub trait Sink: Send + 'static {
    /// Delivers one snapshot. They come oldest first.
    ///
    /// # Errors
    ///
    /// After a [temporary](SinkError::temporary) error the snapshot is offered again, with growing
    /// pauses, and perhaps merged with its neighbours if the queue fills up meanwhile. After a
    /// [permanent](SinkError::permanent) one it is given up.
    fn deliver(&mut self, snapshot: &Snapshot) -> Result<(), SinkError>;

    /// What the status and the warnings call this sink: by default, the name of its type.
    fn name(&self) -> String {
        std::any::type_name::<Self>().to_owned()
    }
}

/// Why a snapshot was not delivered, and whether to try it again.
#[derive(Clone, Debug)]
pub struct SinkError {
    message: String,
    pub(super) retry: Retry,
    pub(crate) retry_after: Option<Duration>,
}

/// How often a failed snapshot is worth another try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "push"), allow(dead_code, reason = "only collectors tell all four apart"))]
pub(super) enum Retry {
    Never,
    /// The fault is not the snapshot's, so the next one waits: a gateway that answers 404 for a
    /// minute must not cost a whole backlog.
    WithTheNext,
    /// The fault may lie with the snapshot, which must not block the queue for good.
    AFewTimes,
    Always,
}

impl SinkError {
    /// A failure that may pass, such as a refused connection.
    pub fn temporary(message: impl fmt::Display) -> Self {
        Self::new(Retry::Always, message)
    }

    /// A failure that another try of the same snapshot would meet again.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(Retry::Never, message)
    }

    /// Asks that this sink be left alone for at least `pause`, and at most an hour.
    #[must_use]
    pub fn retry_after(mut self, pause: Duration) -> Self {
        self.retry_after = Some(pause.min(Duration::from_secs(3600)));
        self
    }

    /// Whether another try may succeed.
    pub fn is_temporary(&self) -> bool {
        matches!(self.retry, Retry::AFewTimes | Retry::Always)
    }

    pub(super) fn new(retry: Retry, message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), retry, retry_after: None }
    }
}

impl fmt::Display for SinkError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl error::Error for SinkError {}

/// An I/O error counts as temporary.
impl From<io::Error> for SinkError {
    fn from(error: io::Error) -> Self {
        Self::temporary(error)
    }
}

/// How one sink has fared since the agent started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SinkStatus {
    /// The folder's path, the collector's address without credentials, or [`Sink::name`].
    pub name: String,
    /// Windows delivered, also as part of a merged snapshot or on behalf of an earlier process.
    pub deliveries: u64,
    /// Attempts that failed.
    pub failures: u64,
    /// Windows that will never be delivered.
    pub given_up: u64,
    /// Windows that wait in memory or on disk.
    pub pending: u64,
    /// The latest failure, even if deliveries have succeeded since.
    pub last_error: Option<String>,
}

impl fmt::Display for SinkStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, deliveries, failures, given_up, pending, last_error } = self;
        write!(
            formatter,
            "{name}: {deliveries} delivered, {pending} pending, {given_up} given up, \
             {failures} failed attempts"
        )?;
        last_error.iter().try_for_each(|error| write!(formatter, "; last error: {error}"))
    }
}
