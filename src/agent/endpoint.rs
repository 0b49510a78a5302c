//! The agent as the source of a `/debug/pprof` endpoint.

use std::sync::Arc;
use std::time::Duration;

use super::{Agent, Error, metrics};
use crate::export::settings::Secret;
use crate::profile::{Kind, Profile};
use crate::pull::{Endpoint, IsWanted, Metric, Source};

impl Agent {
    /// The `/debug/pprof` pages, to mount in your own axum or tower server. While the agent is not
    /// running they say so, and serve no profiles.
    pub fn endpoint(&self) -> Endpoint {
        let Some(config) = self.if_started().map(|running| running.config()) else {
            // No token guards these pages, so they give nothing away but the state.
            let agent = Self::idle(self.state(), None, Vec::new());
            return Endpoint::new(Arc::new(Served { agent, service: "not running".into() }), None);
        };
        self.if_started().inspect(|running| running.expect_scrapers());
        let served = Served { agent: self.clone(), service: config.service.clone() };
        Endpoint::new(Arc::new(served), config.listen_token.as_ref().map(Secret::reveal))
    }
}

struct Served {
    agent: Agent,
    service: String,
}

impl Served {
    fn so_far(&self, kind: Kind) -> Result<Profile, Error> {
        let mut profile = self.agent.running()?.cumulative(kind)?;
        // Parca takes any profile with a duration for a change.
        *profile.header_mut() = profile.header().at_end();
        Ok(profile)
    }

    fn change(
        &self,
        kind: Kind,
        duration: Duration,
        is_wanted: IsWanted<'_>,
    ) -> Result<Profile, Error> {
        let mut before = self.agent.profile(kind, Duration::ZERO)?;
        before.clear_values(|value_type| !value_type.is_level());
        let change = self.agent.running()?.profile(kind, duration, is_wanted)?.diff(&before);
        change.map_err(|error| Error::new(super::ErrorKind::System, error))
    }
}

impl Source for Served {
    fn totals(
        &self,
        kind: Kind,
        change_in: Option<Duration>,
        is_wanted: IsWanted<'_>,
    ) -> Result<Profile, String> {
        let profile =
            change_in.map_or_else(|| self.so_far(kind), |time| self.change(kind, time, is_wanted));
        profile.map_err(|error| error.to_string())
    }

    fn record(
        &self,
        kind: Kind,
        duration: Duration,
        is_wanted: IsWanted<'_>,
    ) -> Result<Profile, String> {
        self.agent
            .running()
            .and_then(|running| running.profile(kind, duration, is_wanted))
            .map_err(|error| error.to_string())
    }

    fn history(&self, kind: Kind) -> Result<Profile, String> {
        self.agent.history(kind).map_err(|error| error.to_string())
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
