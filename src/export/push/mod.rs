//! Pushing to a collector over HTTP: a window is fitted, put in the protocol's words, and sent.

mod client;
mod fit;
mod headers;
mod labels;
mod otlp;
mod pairs;
mod parca;
mod post;
mod pyroscope;
mod reply;
mod series;
mod tls;
mod window_id;

use std::fmt;
use std::ops::ControlFlow;

use self::client::{Client, Request};
use self::fit::Fitter;
use super::queue::{Attend, Destination};
use super::settings::{CollectorSettings, Credentials};
use super::{Protocol, SinkError, Snapshot, Url};

/// A collector, with the settings for reaching it.
///
/// The agent makes its own from `PILOTLIGHT_URL`. Get one from
/// [`Builder::into_collector`](crate::agent::Builder::into_collector) to push files by hand, or to
/// give the agent [a second collector](crate::agent::Builder::collector).
pub struct Collector {
    url: Url,
    settings: CollectorSettings,
    fitter: Fitter,
    client: Client,
}

impl Collector {
    /// `None` without a URL. Nothing is opened before the first push.
    pub(crate) fn new(settings: &CollectorSettings) -> Option<Self> {
        Some(Self {
            url: settings.url.clone()?,
            settings: settings.clone(),
            fitter: Fitter::new(settings.limits, settings.protocol),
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
            let push = || self.attempt(snapshot, &mut |_| ControlFlow::Continue(()));
            let thread = std::thread::Builder::new().spawn_scoped(scope, push)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// The same in every process that pushes to the same account in the same way.
    pub(super) fn identity(&self) -> u32 {
        let CollectorSettings { protocol, tenant, headers, credentials, .. } = &self.settings;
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

    fn request(&mut self, snapshot: &Snapshot) -> Result<Request, SinkError> {
        let mut fitted = || self.fitter.fit(snapshot).map_err(SinkError::permanent);
        Ok(match self.settings.protocol {
            Protocol::Pyroscope => pyroscope::request(&fitted()?),
            Protocol::Parca => parca::request(&fitted()?),
            Protocol::Otlp => otlp::request(&fitted()?, &self.settings),
            Protocol::Post => post::request(snapshot),
        })
    }
}

impl Destination for Collector {
    fn attempt(&mut self, snapshot: &Snapshot, attend: Attend<'_>) -> Result<(), SinkError> {
        let request = self.request(snapshot)?;
        let reply = self.client.send(&self.url, &self.settings, request, attend)?;
        match self.settings.protocol {
            Protocol::Pyroscope => pyroscope::judge(&reply),
            Protocol::Parca => parca::judge(&reply),
            Protocol::Otlp => otlp::judge(&reply),
            Protocol::Post => post::judge(&reply),
        }
    }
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
