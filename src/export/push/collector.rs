//! A collector as a destination: its settings, its limits and its connection.

use std::fmt;
use std::future::pending;
use std::sync::{Arc, Mutex};

use super::client::{Client, Exchange, Request};
use super::fit::Fitter;
use super::{headers, otlp, parca, post, pyroscope};
use crate::export::settings::{CollectorSettings, Credentials, Protocol};
use crate::export::sink::SinkError;
use crate::export::snapshot::{self, Snapshot};
use crate::export::url::Url;
use crate::os::monitor::lock;

/// A collector, with the settings for reaching it.
///
/// The agent makes its own from `PILOTLIGHT_URL`. Get one from
/// [`Builder::into_collector`](crate::agent::Builder::into_collector) to push files by hand, or to
/// give the agent [a second collector](crate::agent::Builder::collector).
pub struct Collector {
    url: Url,
    settings: Arc<CollectorSettings>,
    fitter: Arc<Mutex<Fitter>>,
    client: Client,
}

impl Collector {
    /// `None` without a URL. Nothing is opened before the first push.
    pub(crate) fn new(settings: &CollectorSettings) -> Option<Self> {
        Some(Self {
            url: settings.url.clone()?,
            settings: settings.clone().into(),
            fitter: Arc::new(Fitter::new(settings.limits, settings.protocol).into()),
            client: Client::default(),
        })
    }

    /// Fits the snapshot to the collector and sends it, once. Blocks for at most the push timeout.
    ///
    /// # Errors
    ///
    /// Gives the collector's reason, and whether by its protocol another try is worthwhile.
    pub fn push(&mut self, snapshot: &Snapshot) -> Result<(), SinkError> {
        // The caller's thread may be inside a tokio runtime, where ours cannot run.
        std::thread::scope(|scope| {
            let push = || {
                self.send(snapshot.clone())?
                    .answer_unless(pending())
                    .expect("nothing interrupts it")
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

    /// Fits the window and prepares its request, which goes out while the caller waits on it.
    pub(in crate::export) fn send(&mut self, window: Snapshot) -> Result<Exchange<'_>, SinkError> {
        let (settings, fitter) = (Arc::clone(&self.settings), Arc::clone(&self.fitter));
        let request = snapshot::in_turn_if_large(snapshot::plain_len(window.bytes()), move || {
            request(&window, &settings, &mut lock(&fitter))
        })?;
        self.client.post(&self.url, &self.settings, request)
    }
}

fn request(
    window: &Snapshot,
    settings: &CollectorSettings,
    fitter: &mut Fitter,
) -> Result<Request, SinkError> {
    let mut fitted = || fitter.fit(window).map_err(SinkError::permanent);
    Ok(match settings.protocol {
        Protocol::Pyroscope => pyroscope::request(&fitted()?),
        Protocol::Parca => parca::request(&fitted()?),
        Protocol::Otlp => otlp::request(&fitted()?, settings),
        Protocol::Post => post::request(window),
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
