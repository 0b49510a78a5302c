//! The agent as the source of a `/debug/pprof` endpoint.

use std::sync::Arc;
use std::time::Duration;

use super::{Agent, Error, State, Status};
use crate::export::SinkStatus;
use crate::export::settings::Secret;
use crate::profile::{Kind, Profile};
use crate::pull::{Endpoint, Metric, Source};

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
    fn heap_so_far(&self) -> Result<Profile, Error> {
        let mut profile = self.agent.running()?.heap_so_far()?;
        // Parca takes any profile with a duration for a change.
        *profile.header_mut() = profile.header().at_end();
        Ok(profile)
    }

    fn heap_change(&self, duration: Duration) -> Result<Profile, Error> {
        let mut before = self.agent.profile(Kind::Heap, Duration::ZERO)?;
        before.clear_values(|value_type| !value_type.is_level());
        let change = self.agent.profile(Kind::Heap, duration)?.diff(&before);
        change.map_err(|error| Error::new(super::ErrorKind::System, error))
    }
}

impl Source for Served {
    fn heap(&self, change_in: Option<Duration>) -> Result<Profile, String> {
        let profile = change_in.map_or_else(|| self.heap_so_far(), |time| self.heap_change(time));
        profile.map_err(|error| error.to_string())
    }

    fn record(&self, kind: Kind, duration: Duration) -> Result<Profile, String> {
        self.agent.profile(kind, duration).map_err(|error| error.to_string())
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
        let status = self.agent.status();
        of_agent(&status).into_iter().chain(of_sinks(&status.sinks)).collect()
    }
}

fn of_agent(status: &Status) -> impl IntoIterator<Item = Metric> {
    let count = |name, help, count: u64| Metric { name, help, values: vec![(None, count as f64)] };
    let time = |name, help, time: Duration| Metric {
        name,
        help,
        values: vec![(None, time.as_secs_f64())],
    };
    [
        count(
            "running",
            "Whether the agent is profiling.",
            (status.state == State::Running).into(),
        ),
        count("notices", "Bad settings, conflicts and limits met.", status.notices.len() as u64),
        count("threads", "Threads that have a timer of their own.", status.threads as u64),
        count("windows_total", "Windows closed.", status.windows),
        count("samples_taken_total", "Stacks recorded.", status.samples_taken),
        count("samples_lost_total", "Stacks for which there was no room.", status.samples_lost),
        count("samples_truncated_total", "Stacks cut at the bound.", status.samples_truncated),
        count("samples_failed_total", "Stacks not unwound to their root.", status.samples_failed),
        count("heap_samples_taken_total", "Allocations recorded.", status.heap_samples_taken),
        count(
            "heap_samples_lost_total",
            "Allocations with no room for their stacks.",
            status.heap_samples_lost,
        ),
        count(
            "heap_samples_untracked_total",
            "Blocks with no room in the table.",
            status.heap_samples_untracked,
        ),
        time("cpu_accounted_seconds_total", "CPU time in the profiles.", status.cpu_accounted),
        time(
            "cpu_unsampled_seconds_total",
            "CPU time that no sample explains.",
            status.cpu_unsampled,
        ),
        time("agent_cpu_seconds_total", "CPU time of the agent's threads.", status.agent_cpu),
    ]
}

fn of_sinks(sinks: &[SinkStatus]) -> impl IntoIterator<Item = Metric> {
    // Prometheus refuses a page on which a series comes twice.
    let label = |position: usize| {
        let name = &sinks[position].name;
        match sinks[..position].iter().filter(|earlier| earlier.name == *name).count() {
            0 => ("sink", name.clone()),
            earlier => ("sink", format!("{name} ({})", earlier + 1)),
        }
    };
    let each = |name, help, value: fn(&SinkStatus) -> u64| {
        let values = (0..sinks.len()).map(|at| (Some(label(at)), value(&sinks[at]) as f64));
        Metric { name, help, values: values.collect() }
    };
    [
        each("sink_deliveries_total", "Windows delivered.", |sink| sink.deliveries),
        each("sink_failures_total", "Attempts that failed.", |sink| sink.failures),
        each("sink_given_up_total", "Windows that will never be delivered.", |sink| sink.given_up),
        each("sink_pending", "Windows that wait in memory or on disk.", |sink| sink.pending),
    ]
}
