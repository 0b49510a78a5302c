//! Compares, for each route, a slow request with a normal one: where the time of each goes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::blocking::{BlockingSite, site};
use super::own_code::Boundary;
use super::{Event, OwnCode};
use crate::profile::blocking::Roles;
use crate::profile::{Label, Profile, RouteRequests, Sample, short_name};

/// A cause is worth naming from one part in this many of a slow request's length.
const LEAST_PART: u64 = 50;
/// How many of the program's functions are named above a cause.
const CALLERS: usize = 3;

/// What a request does with its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Computing,
    Waiting,
    /// It has been woken, and waits for its executor.
    Ready,
    /// It keeps a worker asleep.
    Blocking,
}

impl Activity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Computing => "computing",
            Self::Waiting => "waiting",
            Self::Ready => "ready",
            Self::Blocking => "blocking",
        }
    }

    /// Those that a sample type tells of.
    fn of_type(name: &str) -> &'static [Self] {
        match name {
            "await" => &[Self::Waiting, Self::Ready],
            "wall" => &[Self::Blocking],
            _ => &[Self::Computing],
        }
    }
}

/// Nanoseconds in an average request of each sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Means {
    pub slow: i64,
    pub normal: i64,
}

impl Means {
    pub fn excess(self) -> i64 {
        self.slow.saturating_sub(self.normal)
    }

    fn of_sums(sums: Self, requests: &RouteRequests) -> Self {
        let mean = |sum: i64, count: u64| sum.checked_div(signed(count)).unwrap_or(0);
        Self {
            slow: mean(sums.slow, requests.all_slow()),
            normal: mean(sums.normal, requests.normal),
        }
    }

    fn add(&mut self, is_slow: bool, nanos: i64) {
        let sum = if is_slow { &mut self.slow } else { &mut self.normal };
        *sum = sum.saturating_add(nanos);
    }
}

pub fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// A function or an await that a slow request has more of.
pub struct Cause {
    pub activity: Activity,
    /// Where slow requests spent most of that time. Time that is ready has no place.
    pub site: BlockingSite,
    /// The program's functions that led there, the outermost first.
    pub callers: Vec<String>,
    pub time: Means,
}

pub struct SlowRoute {
    pub route: String,
    pub requests: RouteRequests,
    pub length: Means,
    /// An activity that no profile tells of is absent.
    pub split: BTreeMap<Activity, Means>,
    /// The greatest excess first.
    pub causes: Vec<Cause>,
}

impl SlowRoute {
    /// The time of a slow request that no sample explains. It is negative if its work ran side by side.
    pub fn unseen(&self) -> i64 {
        self.split.values().fold(self.length.slow, |rest, it| rest.saturating_sub(it.slow))
    }
}

/// One cause of one route, while it is being summed.
#[derive(Default)]
struct Sums {
    time: Means,
    /// The time of slow requests, by site and callers.
    places: BTreeMap<(BlockingSite, Vec<String>), i64>,
}

/// Every route, from the time in profiles of different kinds. Those that lost most time come first.
pub fn slow_routes(events: &[Event<'_>], own: &OwnCode) -> Vec<SlowRoute> {
    let mut routes = BTreeMap::new();
    for &event in events {
        // Kinds may cover different times, so each has its own counts.
        let requests = event.profile.header().requests().0;
        let mut sums = sum(event, own, &requests);
        for (name, requests) in requests {
            let route = routes.entry(name.clone()).or_insert_with(|| {
                let (slow, normal) = (signed(requests.slow_time), signed(requests.normal_time));
                let length = Means::of_sums(Means { slow, normal }, &requests);
                let (split, causes) = Default::default();
                SlowRoute { route: name.clone(), requests, length, split, causes }
            });
            let activities = Activity::of_type(&event.value_type().name);
            route.split.extend(activities.iter().map(|&it| (it, Means::default())));
            for ((activity, ..), Sums { time, places }) in sums.remove(&name).unwrap_or_default() {
                let (time, split) = (Means::of_sums(time, &requests), route.split.entry(activity));
                let split = split.or_default();
                split.add(true, time.slow);
                split.add(false, time.normal);
                if let Some(((site, callers), _)) = places.into_iter().max_by_key(|it| it.1) {
                    route.causes.push(Cause { activity, site, callers, time });
                }
            }
        }
    }
    let mut routes = Vec::from_iter(routes.into_values());
    for SlowRoute { causes, length, .. } in &mut routes {
        causes.retain(|cause| cause.time.excess() > length.slow / signed(LEAST_PART));
        causes.sort_by_key(|cause| Reverse(cause.time.excess()));
    }
    routes.sort_by_key(|it| {
        Reverse(it.length.excess().saturating_mul(signed(it.requests.all_slow())))
    });
    routes
}

/// Computing is told apart by function, and a wait also by what it calls.
type Key = (Activity, String, String);

fn sum(
    event: Event<'_>,
    own: &OwnCode,
    requests: &BTreeMap<String, RouteRequests>,
) -> HashMap<String, BTreeMap<Key, Sums>> {
    let (profile, roles) = (event.profile, Roles::of(event.profile));
    let (boundary, is_own) = (Boundary::new(profile, own), own.functions(profile));
    let (mut routes, mut places) = (HashMap::<_, BTreeMap<_, Sums>>::new(), HashMap::new());
    for (sample, nanos) in event.samples() {
        let label = |key| profile.label(sample.labels, key).map(|it| profile.label_text(it));
        // The tower layer gives a request that matched no route only its method.
        let route = label("route").or_else(|| label("method").map(|_| "".into()));
        let Some(route) =
            route.filter(|it| requests.get(&**it).is_some_and(|it| it.all_slow() > 0))
        else {
            continue;
        };
        let activity = match Activity::of_type(&event.value_type().name)[0] {
            Activity::Waiting if label(Label::STATE).is_some_and(|it| it == "ready") => {
                Activity::Ready
            }
            Activity::Blocking
                if label(Label::BLOCKING).is_none() && !roles.is_blocking(sample) =>
            {
                continue;
            }
            activity => activity,
        };
        let place = match activity {
            Activity::Ready => &Default::default(),
            _ => &*places.entry(sample.stack_id).or_insert_with(|| {
                (site(profile, sample, &roles, &boundary), callers(profile, sample, &is_own))
            }),
        };
        let callee = if activity == Activity::Computing { "" } else { &place.0.callee };
        let key = (activity, place.0.function.clone(), callee.to_owned());
        let sums = routes.entry(route.into_owned()).or_default().entry(key).or_default();
        let is_slow = label(Label::SLOW).is_some_and(|value| value == "true");
        sums.time.add(is_slow, nanos);
        if is_slow {
            let sum = sums.places.entry(place.clone()).or_default();
            *sum = sum.saturating_add(nanos);
        }
    }
    routes
}

/// The program's functions above its innermost one.
fn callers(profile: &Profile, sample: Sample<'_>, is_own: &[bool]) -> Vec<String> {
    let lines = sample.stack.iter().flat_map(|&id| profile.location(id).lines);
    let own = lines.filter(|line| is_own[line.function.index()]);
    let name = |name: &str| short_name(name).trim_end_matches("::{{closure}}").to_owned();
    let mut names = Vec::from_iter(own.map(|line| name(profile.function_name(line.function))));
    names.dedup();
    names.into_iter().skip(1).take(CALLERS).rev().collect()
}
