//! A collector as a destination: its settings, its limits and its connection.

use std::fmt;
use std::future::pending;
use std::sync::{Arc, Mutex};

use super::client::{Client, Event, Exchange, Request};
use super::progress::{ByteLimit, Progress};
use super::window::Fitted;
use super::window_id::WindowId;
use super::{headers, otlp, parca, post, pyroscope};
use crate::export::fit::Relabeller;
use crate::export::settings::{CollectorSettings, Credentials, Protocol};
use crate::export::sink::SinkError;
use crate::export::snapshot::{self, Snapshot};
use crate::export::url::Url;
use crate::os::monitor::lock;
use crate::profile::Profile;

/// A collector, with the settings for reaching it.
///
/// The agent makes its own from `PILOTLIGHT_URL`. Get one from
/// [`Builder::into_collector`](crate::agent::Builder::into_collector) to push files by hand, or to
/// give the agent [a second collector](crate::agent::Builder::collector).
pub struct Collector {
    url: Url,
    settings: Arc<CollectorSettings>,
    relabeller: Arc<Mutex<Relabeller>>,
    progress: Progress,
    client: Client,
}

impl Collector {
    /// `None` without a URL. Nothing is opened before the first push.
    pub(crate) fn new(settings: &CollectorSettings) -> Option<Self> {
        Some(Self {
            url: settings.url.clone()?,
            settings: settings.clone().into(),
            relabeller: Arc::new(Relabeller::new(settings.limits.series, settings.protocol).into()),
            progress: Progress::new(settings.limits.bytes),
            client: Client::default(),
        })
    }

    /// Fits the snapshot to the collector and sends it, once. Blocks for at most the push timeout
    /// for each request: one, or over OTLP one for each sample type. Another try with the same snapshot
    /// leaves out those that were accepted.
    ///
    /// # Errors
    ///
    /// Gives the collector's reason, and whether by its protocol another try is worthwhile.
    pub fn push(&mut self, snapshot: &Snapshot) -> Result<(), SinkError> {
        // The caller's thread may be inside a tokio runtime, where ours cannot run.
        std::thread::scope(|scope| {
            let push = || {
                let mut exchange = self.send(snapshot.clone())?;
                loop {
                    if let Event::Answer(answer) = exchange.wait(pending()) {
                        return answer;
                    }
                }
            };
            let thread = std::thread::Builder::new().spawn_scoped(scope, push)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The same in every process that pushes to the same account in the same way.
    pub(in crate::export) fn identity(&self) -> u32 {
        let CollectorSettings { protocol, tenant, headers, credentials, .. } = &*self.settings;
        let username = match credentials {
            Credentials::Basic { username, .. } => username.reveal(),
            _ => self.url.0.username(),
        };
        let header = headers.iter().find(|(name, _)| name == headers::TENANT_HEADER);
        let tenant = tenant.as_deref().or(header.map(|(_, value)| value.reveal())).unwrap_or("");
        let mut checksum = flate2::Crc::new();
        checksum.update(format!("{protocol}\n{}\n{tenant}\n{username}", self.url).as_bytes());
        checksum.sum()
    }

    /// Fits the window and prepares its requests, which go out while the caller waits on them.
    pub(in crate::export) fn send(&mut self, window: Snapshot) -> Result<Exchange<'_>, SinkError> {
        self.progress.begin(WindowId::of(&window));
        let (settings, relabeller) = (Arc::clone(&self.settings), Arc::clone(&self.relabeller));
        let (mut limit, length) = (self.progress.limit, snapshot::plain_len(window.bytes()));
        let (requests, limit) = snapshot::in_turn_if_large(length, move || {
            (requests(&window, &settings, &mut lock(&relabeller), &mut limit), limit)
        });
        self.progress.limit = limit;
        self.client.post(&self.url, &self.settings, requests?, &mut self.progress)
    }

    /// Whether the collector has accepted a part of the window whose last attempt failed.
    pub(in crate::export) fn has_part_of_window(&self) -> bool {
        self.progress.accepted > 0
    }

    #[cfg(feature = "cli")]
    pub(crate) fn protocol(&self) -> Protocol {
        self.settings.protocol
    }
}

fn requests(
    window: &Snapshot,
    settings: &CollectorSettings,
    relabeller: &mut Relabeller,
    limit: &mut ByteLimit,
) -> Result<Vec<Request>, SinkError> {
    let mut fitted = |size: fn(&Profile) -> usize| {
        Fitted::new(window, settings, relabeller, (size, limit)).map_err(SinkError::permanent)
    };
    Ok(match settings.protocol {
        Protocol::Pyroscope => vec![pyroscope::request(&fitted(Profile::encoded_len)?)],
        Protocol::Parca => vec![parca::request(&fitted(Profile::encoded_len)?)],
        Protocol::Otlp => otlp::requests(&fitted(otlp::charged_bytes)?, settings.compress),
        Protocol::Post => vec![post::request(window)],
    })
}

/// The protocol and the address, without credentials.
impl fmt::Display for Collector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} at {}", self.settings.protocol, self.url)
    }
}

impl fmt::Debug for Collector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Collector").field(&self.settings).finish()
    }
}
