//! Groups the waits that are still open by chain, and tells those that are idle by design from the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::blocking::programs_labels;
use super::{Event, OwnCode};
use crate::profile::await_chains::frames::{Frame, Functions, Resource, resource_of};
use crate::profile::{Label, LabelValue, Profile, Sample, short_name};

/// How likely a long wait is to be a fault, the likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// A request, a wait for a lock, or a task that its executor does not get to.
    Stuck,
    Unknown,
    /// It waits for work: a connection, a message, a signal or its next turn.
    Idle,
}

/// One function of a chain.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChainFrame {
    pub function: String,
    pub file: String,
    /// That of its `.await`, or 0.
    pub line: i64,
    pub is_own: bool,
}

/// How many tasks, and for how long the oldest has waited.
#[derive(Clone, Copy, Default)]
pub struct Waiters {
    pub count: i64,
    pub oldest_seconds: i64,
}

impl Waiters {
    pub fn and(self, other: Self) -> Self {
        let oldest_seconds = self.oldest_seconds.max(other.oldest_seconds);
        Self { count: self.count.saturating_add(other.count), oldest_seconds }
    }
}

/// The open waits in one chain.
pub struct OpenWaits {
    pub concern: Concern,
    /// They have been woken, and not polled.
    pub is_ready: bool,
    /// From the root.
    pub chain: Vec<ChainFrame>,
    pub all: Waiters,
    /// By the program's labels, the oldest first.
    pub by_labels: Vec<(BTreeMap<String, String>, Waiters)>,
}

/// `event` counts the open waits of an await profile. The likeliest faults come first, and of those the oldest.
pub fn open_waits(event: Event<'_>, own: &OwnCode) -> Vec<OpenWaits> {
    let profile = event.profile;
    let (functions, is_own) = (Functions::of(profile), own.functions(profile));
    let mut groups = BTreeMap::<_, BTreeMap<_, Waiters>>::new();
    for (sample, count) in event.samples().filter(|&(_, count)| count > 0) {
        let frames = functions.frames(profile, sample.stack);
        let state = profile.label(sample.labels, Label::STATE);
        let is_ready = state.is_some_and(|state| profile.label_text(state) == "ready");
        let concern = if is_ready { Concern::Stuck } else { concern(profile, sample, &frames) };
        let chain = Vec::from_iter(frames.iter().map(|frame| named(profile, frame, &is_own)));
        let oldest_seconds = match profile.label(sample.labels, Label::WAIT_AGE) {
            Some(LabelValue::Number { value, .. }) => value,
            _ => 0,
        };
        let by_labels = groups.entry((concern, is_ready, chain)).or_default();
        let waiters = by_labels.entry(programs_labels(profile, sample)).or_default();
        *waiters = waiters.and(Waiters { count, oldest_seconds });
    }
    let oldest_first = |waiters: Waiters| Reverse((waiters.oldest_seconds, waiters.count));
    let finish = |((concern, is_ready, chain), by_labels): (_, BTreeMap<_, Waiters>)| {
        let all = by_labels.values().copied().fold(Waiters::default(), Waiters::and);
        let mut by_labels = Vec::from_iter(by_labels);
        by_labels.sort_by_key(|&(_, waiters)| oldest_first(waiters));
        OpenWaits { concern, is_ready, chain, all, by_labels }
    };
    let mut groups = Vec::from_iter(groups.into_iter().map(finish));
    groups.sort_by_key(|group| (group.concern, oldest_first(group.all)));
    groups
}

fn concern(profile: &Profile, sample: Sample<'_>, frames: &[Frame<'_>]) -> Concern {
    let has_label = |key| profile.label(sample.labels, key).is_some();
    // A response that is a stream of events waits between them.
    let is_body = frames.iter().any(|frame| frame.is(|it| it.name.ends_with("poll_frame")));
    let is_request = (has_label("route") || has_label("method")) && !is_body;
    match resource_of(frames) {
        _ if is_request => Concern::Stuck,
        Some(Resource::Lock | Resource::Turn) => Concern::Stuck,
        Some(Resource::Timer | Resource::Signal | Resource::Input | Resource::Tasks) => {
            Concern::Idle
        }
        None => Concern::Unknown,
    }
}

fn named(profile: &Profile, frame: &Frame<'_>, is_own: &[bool]) -> ChainFrame {
    let location = profile.location(frame.location);
    let line = location.lines.get(frame.depth);
    ChainFrame {
        function: match line {
            Some(line) => short_name(profile.function_name(line.function)).into_owned(),
            None => profile.address_name(location),
        },
        file: String::from_iter(
            line.map(|it| profile.string(profile.function(it.function).filename)),
        ),
        line: line.map_or(0, |line| line.line),
        is_own: line.is_some_and(|line| is_own[line.function.index()]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;

    #[test]
    fn idle_tasks_come_last_however_old_and_many_they_are() {
        let profile = profile_of(&[
            "a::serve tokio::net::tcp::listener::TcpListener::accept wait_age=9000 1",
            "a::worker tokio::sync::mpsc::bounded::Receiver::recv wait_age=8000 500",
            "a::Feed::poll_frame tokio::sync::broadcast::Receiver::recv route=/feed wait_age=700 9",
            "a::job tokio::sync::oneshot::Receiver::poll wait_age=600 1",
            "a::get tokio::sync::mpsc::bounded::Receiver::recv route=/a wait_age=20 2",
            "a::get tokio::sync::mpsc::bounded::Receiver::recv route=/b wait_age=3 4",
            "a::job tokio::sync::mpsc::bounded::Sender::send wait_age=30 1",
            "a::tick tokio::time::sleep::Sleep::poll state=ready wait_age=5 1",
            "a::gone tokio::sync::mutex::Mutex::lock 0",
        ]);
        let groups = open_waits(Event::new(&profile, None).unwrap(), &OwnCode::named(["a"]));
        let line = |OpenWaits { concern, chain, all, .. }: &OpenWaits| {
            format!("{concern:?} {} {} {}", chain[0].function, all.count, all.oldest_seconds)
        };
        assert_eq!(
            Vec::from_iter(groups.iter().map(line)),
            [
                "Stuck a::job 1 30",
                "Stuck a::get 6 20",
                "Stuck a::tick 1 5",
                "Unknown a::job 1 600",
                "Idle a::serve 1 9000",
                "Idle a::worker 500 8000",
                "Idle a::Feed::poll_frame 9 700",
            ]
        );
    }
}
