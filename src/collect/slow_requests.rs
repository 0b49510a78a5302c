//! Holds back the samples of each request until it is known whether that is slow, and sums up the
//! requests of each route.
//!
//! A request is decided when it ends or passes its threshold, so no sample is held for longer than
//! that. Meanwhile it is among the [unsettled](Counts::unsettled) ones, which outlive a killed process.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::label_store::{CLASSES, FIRST_CLASS, MOST_REQUESTS, Overseer, RouteId, class_of};
use crate::os::fork::ChildHook;
use crate::profile::{ByKind, Kind, Requests, RouteRequests};
use crate::sources::Batch;
use crate::tally::{Counts, Tally};

/// With no threshold set, a request is slow from this many times its route's median, rounded up.
const TIMES_THE_MEDIAN: u64 = 4;
/// Until a route has had this many requests, its threshold is [`FIRST_THRESHOLD`].
const ENOUGH_REQUESTS: u64 = 20;
const FIRST_THRESHOLD: Duration = Duration::from_secs(1);
/// Long enough that an incident does not become the norm before it has been recorded.
const HALF_LIFE: Duration = Duration::from_secs(600);

const CROWDED: &str = "warning: too many samples were waiting for their requests to end, so some of a slow request may lack slow=true";

pub(crate) struct SlowRequests {
    overseer: Overseer,
    /// `None` if the user has set the threshold.
    lengths: Option<HashMap<RouteId, Lengths>>,
    halved_at: Instant,
    held: ByKind<Tally>,
}

/// How many of a route's recent requests fell in each class of length.
#[derive(Default)]
struct Lengths([u64; CLASSES]);

impl Lengths {
    fn threshold(&self) -> Option<u64> {
        let (all, mut so_far) = (self.0.iter().sum::<u64>(), 0);
        let median = self.0.iter().position(|count| {
            so_far += count;
            2 * so_far >= all
        })?;
        (all >= ENOUGH_REQUESTS).then_some(TIMES_THE_MEDIAN * (FIRST_CLASS << median))
    }

    fn halve(&mut self) {
        if self.0.iter().sum::<u64>() >= 4 * ENOUGH_REQUESTS {
            self.0 = self.0.map(|count| count / 2);
        }
    }
}

impl SlowRequests {
    /// Requests are timed from now on. With no `threshold`, each route finds its own.
    pub(crate) fn new(threshold: Option<Duration>) -> Self {
        extern "C" fn leave_the_parents_agent() {
            Overseer::stop();
        }
        static HOOK: ChildHook = ChildHook::new(leave_the_parents_agent);
        HOOK.register();
        let nanos = threshold.unwrap_or(FIRST_THRESHOLD).as_nanos() as u64;
        Self {
            overseer: Overseer::new(NonZeroU64::new(nanos).unwrap_or(NonZeroU64::MIN)),
            lengths: threshold.is_none().then(HashMap::default),
            halved_at: Instant::now(),
            held: ByKind::default(),
        }
    }

    /// Decides the requests that are overdue. Returns the sums since the last call.
    pub(super) fn look(&mut self) -> Requests {
        if !Overseer::has_met_any() {
            return Requests::default();
        }
        let mut routes = HashMap::<_, (RouteRequests, [u64; CLASSES])>::default();
        for (id, route) in RouteId::all() {
            let (counts, normal_time) = route.take();
            if let normal @ 1.. = counts.iter().sum::<u64>() {
                let sums = RouteRequests { normal, normal_time, ..RouteRequests::default() };
                routes.insert(id, (sums, counts));
            }
        }
        self.overseer.look(|request| {
            let (sums, counts) = routes.entry(request.route).or_default();
            counts[class_of(request.length)] += u64::from(request.has_ended);
            sums.add(&RouteRequests {
                slow: request.has_ended.into(),
                open: (!request.has_ended).into(),
                slow_time: request.added,
                longest: request.length,
                threshold: request.threshold,
                ..RouteRequests::default()
            });
        });
        let mut requests = Requests::default();
        for (id, (sums, counts)) in routes {
            let Some(route) = id.get() else { continue };
            requests.route(&route.name).add(&sums);
            if let Some(lengths) = self.lengths.as_mut().map(|all| all.entry(id).or_default()) {
                lengths.0.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
                route.set_threshold(lengths.threshold());
            }
        }
        if self.halved_at.elapsed() >= HALF_LIFE {
            self.halved_at = Instant::now();
            self.lengths.iter_mut().flat_map(HashMap::values_mut).for_each(Lengths::halve);
        }
        requests
    }

    /// Gives each kind that measures time the `requests`, and the samples that are decided by now.
    /// Unless it `may_hold` them, the others go too, as not slow.
    pub(super) fn decide(&mut self, batch: &mut Batch, requests: &Requests, may_hold: bool) {
        if !Overseer::has_met_any() {
            return;
        }
        let has_refused = self.overseer.has_refused_any();
        for (kind, counts) in batch.iter_mut().filter(|(kind, _)| *kind != Kind::Heap) {
            counts.requests.clone_from(requests);
            counts.comments.extend(has_refused.then(|| {
                format!("warning: requests beyond {MOST_REQUESTS} at once are not counted, and are never slow")
            }));
            hold_undecided(counts, self.held[kind].get_or_insert_default(), may_hold);
        }
    }

    /// For a source that has stopped.
    pub(super) fn forget(&mut self, kind: Kind) {
        self.held[kind] = None;
    }
}

fn hold_undecided(counts: &mut Counts, held: &mut Tally, may_hold: bool) {
    let mut is_crowded = false;
    for (site, weight) in held.drain().chain(counts.flows.drain()) {
        let site = site.decided_by_now();
        match site.labels.speed.is_undecided() {
            true if may_hold && !held.is_half_full() => held.add(site, weight),
            true => {
                is_crowded |= may_hold;
                counts.flows.add(site.with_speed(Default::default()), weight);
            }
            false => counts.flows.add(site, weight),
        }
    }
    let unsettled = counts.unsettled.drain().map(|(site, it)| (site.decided_by_now(), it));
    for (site, weight) in unsettled.chain(held.iter().map(|(site, it)| (site.clone(), it))) {
        counts.unsettled.add(site, weight);
    }
    counts.comments.extend(is_crowded.then(|| CROWDED.to_owned()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_routes_threshold_follows_its_median_and_not_its_tail() {
        let threshold = |requests: &[(u64, u64)]| {
            let mut lengths = Lengths::default();
            for &(millis, count) in requests {
                lengths.0[class_of(millis * 1_000_000)] += count;
            }
            lengths.threshold().map(|nanos| nanos / 1_000_000)
        };
        assert_eq!(threshold(&[(1, 19)]), None);
        assert_eq!(threshold(&[(0, 60), (5000, 40)]), Some(50));
        assert_eq!(threshold(&[(1, 10), (25, 80), (900, 10)]), Some(100));
        assert_eq!(threshold(&[(26, 100)]), Some(200));
        assert_eq!(threshold(&[(20_000, 100)]), Some(102_400));
        assert_eq!(threshold(&[(3_600_000, 100)]), Some(1_638_400));
    }
}
