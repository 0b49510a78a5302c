//! How many requests each route had and how long they took, in one comment for each route:
//!
//! ```text
//! requests: normal=98 normal_time=490000000 slow=2 open=0 slow_time=800000000 longest=450000000 threshold=300000000 route=/cart
//! ```

use std::collections::BTreeMap;

use super::{Header, Profile};

const PREFIX: &str = "requests: ";
/// In a dump, a copy of what the window that was open has added.
const OPEN_PART_PREFIX: &str = "requests in the open window: ";

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RouteRequests {
    /// Those that ended in time, and the sum of their lengths.
    pub normal: u64,
    pub normal_time: u64,
    /// The slow ones that ended, and those that were still under way at the end.
    pub slow: u64,
    pub open: u64,
    /// The part of their lives that no earlier window has.
    pub slow_time: u64,
    pub longest: u64,
    /// The lowest that any of them passed, or zero.
    pub threshold: u64,
}

impl RouteRequests {
    fn fields(&mut self) -> [(&'static str, &mut u64); 7] {
        let Self { normal, normal_time, slow, open, slow_time, longest, threshold } = self;
        [
            ("normal", normal),
            ("normal_time", normal_time),
            ("slow", slow),
            ("open", open),
            ("slow_time", slow_time),
            ("longest", longest),
            ("threshold", threshold),
        ]
    }

    /// A field that a later version adds is passed over.
    fn parse(text: &str) -> Option<(&str, Self)> {
        let ((figures, route), mut parsed) = (text.split_once(" route=")?, Self::default());
        for (name, value) in figures.split(' ').filter_map(|figure| figure.split_once('=')) {
            if let Some((_, field)) = parsed.fields().into_iter().find(|field| field.0 == name) {
                *field = value.parse().ok()?;
            }
        }
        Some((route, parsed))
    }

    pub(crate) fn all_slow(&self) -> u64 {
        self.slow.saturating_add(self.open)
    }

    /// Adds other requests.
    pub(crate) fn add(&mut self, other: &Self) {
        self.combine_flows(other, u64::saturating_add);
        self.open = self.open.saturating_add(other.open);
        self.longest = self.longest.max(other.longest);
        let thresholds = [self.threshold, other.threshold].into_iter();
        self.threshold = thresholds.filter(|&it| it > 0).min().unwrap_or(0);
    }

    fn combine_flows(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        self.normal = combine(self.normal, other.normal);
        self.normal_time = combine(self.normal_time, other.normal_time);
        self.slow = combine(self.slow, other.slow);
        self.slow_time = combine(self.slow_time, other.slow_time);
    }
}

/// By route.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Requests(pub BTreeMap<String, RouteRequests>);

impl Requests {
    pub(crate) fn route(&mut self, name: &str) -> &mut RouteRequests {
        self.0.entry(name.to_owned()).or_default()
    }

    /// Adds those of the same process in the time that came next.
    #[cfg(sampling)]
    pub(crate) fn extend(&mut self, later: &Self) {
        for (name, later) in &later.0 {
            let route = self.route(name);
            route.open = 0;
            route.add(later);
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.values().flat_map(|it| [it.normal, it.all_slow()]).fold(0, u64::saturating_add)
    }

    pub(super) fn is_comment(comment: &str) -> bool {
        comment.starts_with(PREFIX)
    }

    /// An open window repeats a route's comment as it changes, so the last counts.
    fn read(header: &Header, prefix: &str) -> Self {
        let texts = header.comments.iter().filter_map(|comment| comment.strip_prefix(prefix));
        let mut requests = Self::default();
        texts.filter_map(RouteRequests::parse).for_each(|(name, it)| *requests.route(name) = it);
        requests
    }

    fn write(&self, header: &mut Header, prefix: &str) {
        header.comments.retain(|comment| !comment.starts_with(prefix));
        for (name, mut route) in self.0.iter().map(|(name, route)| (name, *route)) {
            let figures = route.fields().map(|(name, value)| format!("{name}={value}"));
            header.comments.push(format!("{prefix}{} route={name}", figures.join(" ")));
        }
    }
}

impl Header {
    pub(crate) fn requests(&self) -> Requests {
        Requests::read(self, PREFIX)
    }

    pub(crate) fn set_requests(&mut self, requests: &Requests) {
        requests.write(self, PREFIX);
    }

    /// Takes off the requests of a part of its time.
    #[cfg(feature = "cli")]
    pub(super) fn subtract_requests(&mut self, part: &Requests) {
        let mut rest = self.requests();
        for (name, route) in &mut rest.0 {
            route
                .combine_flows(&part.0.get(name).copied().unwrap_or_default(), u64::saturating_sub);
        }
        self.set_requests(&rest);
    }

    #[cfg(sampling)]
    pub(super) fn mark_requests_as_open_part(&mut self) {
        self.requests().write(self, OPEN_PART_PREFIX);
    }

    /// Removes what a dump says of its open part, and returns it.
    #[cfg(feature = "cli")]
    pub(super) fn take_requests_of_open_part(&mut self) -> Requests {
        let part = Requests::read(self, OPEN_PART_PREFIX);
        Requests::default().write(self, OPEN_PART_PREFIX);
        part
    }
}

/// Its pid and its random id.
type Process = (Option<u32>, Option<u64>);

/// The requests of a merge. Those that are open count as of each process's latest window.
#[derive(Default)]
pub(super) struct RequestSums {
    sums: Requests,
    /// By route and process: the latest end, and how many were open then.
    open: foldhash::HashMap<(String, Process), (i64, u64)>,
}

impl RequestSums {
    pub(super) fn add(&mut self, profile: &Profile) {
        let (header, requests) = (profile.header(), profile.header().requests());
        if requests.0.is_empty() {
            return;
        }
        let end = header.time_nanos.saturating_add(header.duration_nanos);
        let origin = profile.origin();
        for (name, route) in requests.0 {
            self.sums.route(&name).add(&RouteRequests { open: 0, ..route });
            let latest = self.open.entry((name, (origin.pid, origin.process))).or_default();
            if end >= latest.0 {
                *latest = (end, route.open);
            }
        }
    }

    pub(super) fn write(mut self, header: &mut Header) {
        for ((name, _), (_, open)) in self.open {
            self.sums.route(&name).add(&RouteRequests { open, ..RouteRequests::default() });
        }
        header.set_requests(&self.sums);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;

    #[test]
    fn a_merge_counts_each_request_once_however_many_windows_it_is_open_in() {
        let window = |start, pid, figures: &[&str]| {
            let mut profile = profile_of(&[]);
            let comments = figures.iter().map(|it| format!("{PREFIX}{it} route=/a route=b"));
            profile.header.comments = comments.chain([format!("pid={pid}")]).collect();
            profile.header.time_nanos = start;
            profile
        };
        let windows = [
            window(20, 1, &["normal=1", "normal=5 slow=1 open=1 longest=9 threshold=4 new=x"]),
            window(10, 1, &["normal=5 open=2 longest=7 threshold=3"]),
            window(10, 2, &["open=4", "open=many"]),
        ];
        let sum = Profile::merge(&windows).unwrap().header.requests().0["/a route=b"];
        assert_eq!([sum.normal, sum.slow, sum.open, sum.longest, sum.threshold], [10, 1, 5, 9, 3]);
    }
}
