//! The labels that hold for a whole window. They share the 30 of a series with the samples' labels.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostics;
use crate::export::Snapshot;
use crate::export::fit::labels::{MAX_LABELS, is_the_collectors, valid_name, valid_value};
use crate::export::settings::{CollectorSettings, MAX_PROFILE_LABELS, Protocol};

const PROCESS: &str = "process_id";
/// The agent's labels that OTLP has names for.
const CONVENTIONAL: [(&str, &str); 2] =
    [("host", "host.name"), ("instance", "service.instance.id")];
/// What the window's labels leave for the samples', and what further resource attributes leave.
const LEFT_BY_LABELS: usize = 3;
const LEFT_BY_ATTRIBUTES: usize = 6;

type Labels = Vec<(String, String)>;

/// The labels of a window, without the service.
pub(super) fn of_window(snapshot: &Snapshot, settings: &CollectorSettings) -> Labels {
    let (mut labels, protocol) = (Labels::new(), settings.protocol);
    let given = snapshot.origin().labels.iter().filter(|(_, value)| !value.is_empty());
    // Flows add up whoever sends them, but levels of two processes in one series read as one's.
    let process = snapshot.origin().process.filter(|_| snapshot.kind().has_levels());
    let process = process.map(|id| (PROCESS.to_owned(), format!("{id:016x}")));
    let process = process.iter().map(|(name, value)| (name, value));
    for (name, value) in given.take(MAX_PROFILE_LABELS).chain(process) {
        let name = valid_name(name, protocol, |name| labels.iter().any(|(taken, _)| taken == name));
        labels.push((name, valid_value(value).to_owned()));
    }
    if protocol == Protocol::Otlp { as_resource(labels, &settings.resource) } else { labels }
}

/// Adds the attributes of the standard variable, which win over the agent's labels and not the user's.
fn as_resource(labels: Labels, standard: &[(String, String)]) -> Labels {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let conventional = |name: &str| CONVENTIONAL.into_iter().find(|&(own, _)| own == name);
    let (agents, mut users): (Labels, Labels) =
        labels.into_iter().partition(|(name, _)| conventional(name).is_some());
    // Those that tell processes apart must find room.
    users.sort_by_key(|(name, _)| name != PROCESS);
    let standard = standard.iter().rev().filter(|(name, _)| !is_the_collectors(name));
    let standard = Vec::from_iter(standard.filter(|(_, value)| !value.is_empty()));
    let agents = agents.iter().filter_map(|(name, value)| {
        let (_, name) = conventional(name)?;
        let other = users.iter().chain(standard.iter().copied()).find(|(other, _)| other == name);
        Some((name, other.map_or(value, |(_, value)| value), LEFT_BY_LABELS))
    });
    let users = users.iter().map(|(name, value)| (&**name, value, LEFT_BY_LABELS));
    let standard = standard.iter().map(|(name, value)| (&**name, value, LEFT_BY_ATTRIBUTES));
    let (mut resource, mut left_out) = (Labels::new(), Vec::new());
    for (name, value, to_leave) in agents.chain(users).chain(standard) {
        if resource.iter().any(|(taken, _)| taken == name) {
            continue;
        }
        match room_beside(resource.len(), Protocol::Otlp) > to_leave {
            true => resource.push((name.to_owned(), valid_value(value).to_owned())),
            false => left_out.push(name),
        }
    }
    if !left_out.is_empty() && !HAS_WARNED.swap(true, Ordering::Relaxed) {
        diagnostics::warn(format_args!(
            "Pyroscope allows {MAX_LABELS} labels in all, so these are not sent over OTLP: {}",
            left_out.join(", ")
        ));
    }
    resource
}

/// How many labels a sample may have beside those of its window.
pub(super) fn room_beside(window_labels: usize, protocol: Protocol) -> usize {
    // The service, and what we or the collector add.
    let reserved = if protocol == Protocol::Otlp { 7 } else { 4 };
    MAX_LABELS.saturating_sub(window_labels + reserved)
}

pub(super) fn service(snapshot: &Snapshot) -> &str {
    valid_value(snapshot.origin().service.as_deref().unwrap_or("unknown_service"))
}
