//! Adds up the time of the chosen waits, those that are still open too.
//!
//! Each site has an *account*, with the sum of the weights of its open waits. Its time since the last
//! handover is that sum times the interval, corrected for the waits that began or ended meanwhile. So a
//! handover costs the same for one open wait as for 100,000. Whatever is learned of a wait, its stack or
//! its weight, is applied by taking the wait out of the accounts and booking it again. What has been
//! handed over stays as it is.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use foldhash::HashMap;

use super::ages::Ages;
use super::events::{LeafIndex, WaitId};
use super::leaves::Leaves;
use super::units::{Chance, Time};
use crate::label_store::Speed;
use crate::tally::{RunState, Site, Tally, Weight};

/// The weight of a wait that stands for itself alone. Whole numbers can be taken back exactly.
const ONE_WAIT: i64 = 256;

#[derive(Clone)]
struct Wait {
    leaves: Leaves,
    speed: Speed,
    began: Time,
    /// The time before this has been booked for good.
    from: Time,
    weight: i64,
    woken: Option<(Time, Option<LeafIndex>)>,
}

struct Account {
    site: Site,
    open_weight: i64,
    /// In nanoseconds times weight.
    correction: i128,
    ages: Ages,
}

pub(super) struct Ledger {
    open: BTreeMap<WaitId, Wait>,
    accounts: HashMap<(Leaves, Option<LeafIndex>, RunState, Speed), Account>,
    /// The waits whose requests were undecided at the last look. Each such request has its own accounts.
    undecided: Vec<WaitId>,
    handed_over_at: Time,
}

fn weight_of(chance: Chance) -> i64 {
    ONE_WAIT * i64::from(Chance::CERTAIN.0) / i64::from(chance.0.max(1))
}

impl Ledger {
    pub(super) fn new(now: Time) -> Self {
        let (open, accounts, undecided) = Default::default();
        Self { open, accounts, undecided, handed_over_at: now }
    }

    pub(super) fn open(&mut self, id: WaitId, at: Time, chance: Option<Chance>, leaves: Leaves) {
        self.end(id, at);
        let weight = chance.map_or(0, weight_of);
        let wait = Wait { leaves, speed: Speed::Normal, began: at, from: at, weight, woken: None };
        self.book(&wait, 1, None);
        self.open.insert(id, wait);
    }

    pub(super) fn set_leaves(&mut self, id: WaitId, leaves: Leaves) {
        self.change(id, |_, wait| wait.leaves = leaves);
    }

    /// For a wait that belongs to a request.
    pub(super) fn set_speed(&mut self, id: WaitId, speed: Speed) {
        let speed = speed.by_now();
        if speed != Speed::Normal && self.open.get(&id).is_some_and(|wait| wait.speed != speed) {
            self.change(id, |_, wait| wait.speed = speed);
            self.undecided.extend(speed.is_undecided().then_some(id));
        }
    }

    /// Moves the waits whose requests have been decided to the accounts that they share with others.
    fn follow_requests(&mut self) {
        for id in mem::take(&mut self.undecided) {
            match self.open.get(&id).map(|wait| wait.speed.by_now()) {
                Some(Speed::Undecided(_)) => self.undecided.push(id),
                Some(speed) => self.change(id, |_, wait| wait.speed = speed),
                None => {}
            }
        }
    }

    pub(super) fn reweigh(&mut self, id: WaitId, from: Time, chance: Chance) {
        self.change(id, |ledger, wait| {
            ledger.book(wait, 1, Some(from));
            (wait.from, wait.weight) = (wait.from.max(from), weight_of(chance));
        });
    }

    pub(super) fn wake(&mut self, id: WaitId, at: Time, by: Option<LeafIndex>) {
        self.change(id, |_, wait| wait.woken = wait.woken.or(Some((at, by))));
    }

    pub(super) fn end(&mut self, id: WaitId, at: Time) {
        if let Some(wait) = self.open.remove(&id) {
            self.book(&wait, -1, None);
            self.book(&wait, 1, Some(at));
        }
    }

    fn change(&mut self, id: WaitId, change: impl FnOnce(&mut Self, &mut Wait)) {
        if let Some(mut wait) = self.open.remove(&id) {
            self.book(&wait, -1, None);
            change(self, &mut wait);
            self.book(&wait, 1, None);
            self.open.insert(id, wait);
        }
    }

    /// Adds the wait's time up to `until`, or for as long as it lasts. A `sign` of -1 takes that back.
    fn book(&mut self, wait: &Wait, sign: i64, until: Option<Time>) {
        let (weight, base) = (sign * wait.weight, self.handed_over_at);
        let (woken, by) = wait.woken.map_or((None, None), |(at, by)| (Some(at), by));
        let waiting = (RunState::Waiting, wait.from, woken.into_iter().chain(until).min());
        let ready = woken.map(|at| (RunState::Ready, at.max(wait.from), until));
        for (state, start, end) in [waiting].into_iter().chain(ready) {
            let start = start.max(base);
            if weight == 0 || end.is_some_and(|end| end <= start) {
                continue;
            }
            let by = wait.leaves.waking(by);
            let account = self
                .accounts
                .entry((wait.leaves.clone(), by, state, wait.speed))
                .or_insert_with(|| {
                    let site = Site { state: Some(state), ..wait.leaves.site(by) };
                    let site = site.with_speed(wait.speed);
                    Account { site, open_weight: 0, correction: 0, ages: Ages::default() }
                });
            account.correction +=
                i128::from(weight) * (i128::from(end.unwrap_or(base).0) - i128::from(start.0));
            if end.is_none() {
                account.open_weight += weight;
                account.ages.add(wait.began, weight);
            }
        }
    }

    /// The time since the last call.
    pub(super) fn take_time(&mut self, now: Time) -> Tally {
        self.follow_requests();
        let interval = now.since(self.handed_over_at).as_nanos() as i128;
        self.handed_over_at = self.handed_over_at.max(now);
        let mut tally = Tally::default();
        self.accounts.retain(|_, account| {
            let weighted = i128::from(account.open_weight) * interval + account.correction;
            let amount = (weighted / i128::from(ONE_WAIT)).clamp(0, i64::MAX.into()) as u64;
            // Each undecided request is a site of its own, and must not crowd out the labels of others.
            let site = account.site.clone().decided_by_now();
            let site = if tally.is_half_full() { decided_as_normal(site) } else { site };
            tally.add(site, Weight { amount, objects: 0 });
            account.correction = 0;
            account.open_weight != 0
        });
        tally
    }

    /// How many waits are open that are at least `least` old, by site and age.
    pub(super) fn open_waits(&mut self, least: Duration, now: Time) -> Tally {
        let mut tally = Tally::default();
        for Account { site, ages, .. } in self.accounts.values_mut() {
            for (age, weight) in ages.older_than(least, now) {
                let site =
                    Site { age_seconds: Some(rounded(age)), ..decided_as_normal(site.clone()) };
                let objects = ((weight + ONE_WAIT / 2) / ONE_WAIT) as u64;
                tally.add(site, Weight { amount: 0, objects });
            }
        }
        tally
    }
}

fn decided_as_normal(site: Site) -> Site {
    if site.labels.speed.is_undecided() { site.with_speed(Speed::Normal) } else { site }
}

/// In seconds, down to two digits, so that an old wait seldom changes its site.
fn rounded(age: Duration) -> u32 {
    let seconds = u32::try_from(age.as_secs()).unwrap_or(u32::MAX);
    seconds - seconds % 10_u32.pow(seconds.max(10).ilog10() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Marker;
    use crate::sources::awaits::leaves::LeafTable;

    const WAIT: WaitId = WaitId { task: 1, number: 1 };

    fn leaves(marker: Marker) -> Leaves {
        LeafTable::default().missing(marker, Default::default())
    }

    fn take(ledger: &mut Ledger, now: u64) -> Vec<(Marker, bool, u64)> {
        let row = |(site, weight): (&Site, Weight)| {
            (site.stack.marker().unwrap(), site.state == Some(RunState::Ready), weight.amount)
        };
        let mut rows = Vec::from_iter(ledger.take_time(Time(now)).iter().map(row));
        rows.sort();
        rows
    }

    #[test]
    fn each_handover_gets_its_part_of_a_wait_as_it_is_known_by_then() {
        let mut ledger = Ledger::new(Time(0));
        ledger.open(WAIT, Time(10), Some(Chance::CERTAIN), leaves(Marker::Unsampled));
        assert_eq!(take(&mut ledger, 100), [(Marker::Unsampled, false, 90)]);
        ledger.set_leaves(WAIT, leaves(Marker::Lost));
        assert_eq!(take(&mut ledger, 200), [(Marker::Lost, false, 100)]);
        ledger.wake(WAIT, Time(230), None);
        ledger.wake(WAIT, Time(260), None);
        assert_eq!(take(&mut ledger, 300), [(Marker::Lost, false, 30), (Marker::Lost, true, 70)]);
        ledger.end(WAIT, Time(305));
        assert_eq!(take(&mut ledger, 400), [(Marker::Lost, true, 5)]);
        assert!(ledger.open.is_empty() && ledger.accounts.is_empty());
    }

    #[test]
    fn time_counts_by_the_inverse_of_its_chance() {
        let mut ledger = Ledger::new(Time(0));
        ledger.open(WAIT, Time(0), Some(Chance::of(1.0, 8.0)), leaves(Marker::Lost));
        ledger.reweigh(WAIT, Time(10), Chance::of(1.0, 4.0));
        ledger.reweigh(WAIT, Time(10), Chance::of(1.0, 2.0));
        assert_eq!(take(&mut ledger, 100), [(Marker::Lost, false, 10 * 8 + 90 * 2)]);
        let open = ledger.open_waits(Duration::ZERO, Time::default() + Duration::from_secs(1234));
        let row = |(site, weight): (&Site, Weight)| (site.age_seconds, weight.objects);
        assert_eq!(Vec::from_iter(open.iter().map(row)), [(Some(1200), 2)]);
    }
}
