//! The agent as the source of a `/debug/pprof` endpoint.

use std::sync::Arc;
use std::time::Duration;

use super::{Agent, Error, metrics};
use crate::export::settings::{CollectorSettings, Secret};
use crate::profile::{Kind, Profile};
use crate::pull::{Endpoint, IsWanted, Metric, Period, Provider};

impl Agent {
    /// The `/debug/pprof` pages, to mount in your own axum or tower server. While the agent is not
    /// running they say so, and serve no profiles.
    pub fn endpoint(&self) -> Endpoint {
        let Some(config) = self.if_started().map(|running| running.config()) else {
            // No token guards these pages, so they give nothing away but the state.
            let agent = Self::idle(self.state(), None, Vec::new());
            let served = Served { agent, service: "not running".into() };
            return Endpoint::new(Arc::new(served), None, CollectorSettings::default().limits);
        };
        self.if_started().inspect(|running| running.expect_scrapers());
        let served = Served { agent: self.clone(), service: config.service.clone() };
        let token = config.listen_token.as_ref().map(Secret::reveal);
        Endpoint::new(Arc::new(served), token, config.export.collector.limits)
    }
}

struct Served {
    agent: Agent,
    service: String,
}

impl Served {
    fn record(&self, kind: Kind, of: Period, is_wanted: IsWanted<'_>) -> Result<Profile, Error> {
        match of {
            Period::Next(time) => self.agent.running()?.profile(kind, time, is_wanted),
            Period::History => self.agent.history(kind),
            Period::SoFar => {
                let mut profile = self.agent.running()?.cumulative(kind)?;
                // Parca takes any profile with a duration for a change.
                *profile.header_mut() = profile.header().at_end();
                Ok(profile)
            }
            Period::Change(time) => {
                let mut before = self.agent.profile(kind, Duration::ZERO)?;
                before.clear_values(|value_type| !value_type.is_level());
                let change = self.agent.running()?.profile(kind, time, is_wanted)?.diff(&before);
                change.map_err(|error| Error::new(super::ErrorKind::System, error))
            }
        }
    }
}

impl Provider for Served {
    fn profile(&self, kind: Kind, of: Period, is_wanted: IsWanted<'_>) -> Result<Profile, String> {
        let is_scrape = !matches!(of, Period::History);
        let profile = self.record(kind, of, is_wanted).map_err(|error| error.to_string())?;
        Ok(is_scrape.then(|| profile.without_peak()).flatten().unwrap_or(profile))
    }

    fn lacks(&self, kind: Kind) -> bool {
        self.agent.if_started().is_some_and(|running| !running.config().profiles.contains(&kind))
    }

    fn service(&self) -> String {
        self.service.clone()
    }

    fn status(&self) -> String {
        self.agent.status().to_string()
    }

    fn metrics(&self) -> Vec<Metric> {
        metrics::of(&self.agent.status())
    }
}
