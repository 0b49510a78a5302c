//! The status as Prometheus metrics.

use std::time::Duration;

use super::{State, Status};
use crate::export::SinkStatus;
use crate::pull::Metric;

pub(super) fn of(status: &Status) -> Vec<Metric> {
    of_agent(status).into_iter().chain(of_sinks(&status.sinks)).collect()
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
