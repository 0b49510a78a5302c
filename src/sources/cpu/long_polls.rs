//! Finds the polls that computed for long, with no clock: two samples of a thread in one poll are a
//! period apart.
//!
//! A long poll is recorded by moving one nanosecond of it to the site of its most typical sample, with the
//! poll's length. So totals stay as they are, the profile grows by one sample at most, and that
//! sample's value counts the polls, whatever is merged or filtered. A poll that lasts is recorded
//! again at each handover, with the length that it had the last time.

use std::mem;

use foldhash::HashMap;

use super::handler::{Cause, Worth};
use crate::label_store::{self, PollNumber};
use crate::os::task::ThreadId;
use crate::tally::{LongPoll, Site, Tally, Weight};

/// The nanoseconds that a poll must be known to have lasted: a little under the default period.
const LONG: u64 = 8_000_000;
/// Between two handovers: the most polls, and the most samples of one that are kept.
const MOST_POLLS: usize = 8192;
const MOST_SAMPLES: usize = 128;
/// How many of those are compared with each other.
const COMPARED: usize = 9;

#[derive(Default)]
pub(super) struct LongPolls {
    latest: HashMap<ThreadId, Poll>,
    ended: Vec<Poll>,
}

struct Poll {
    number: PollNumber,
    /// What its samples are worth, which estimates its length.
    nanos: u64,
    /// What lies between them, which it has lasted at least.
    proven: u64,
    /// Whether it has had a sample outside the kernel, and one in it. The two have different clocks.
    has_sampled: [bool; 2],
    recorded_millis: u32,
    /// Since the last handover.
    sites: Vec<Site>,
    /// Some from before that.
    compared: Vec<Site>,
}

impl Poll {
    fn new(number: PollNumber) -> Self {
        let (nanos, proven, has_sampled, recorded_millis, sites, compared) = Default::default();
        Self { number, nanos, proven, has_sampled, recorded_millis, sites, compared }
    }

    fn is_to_be_recorded(&self) -> bool {
        self.proven >= LONG && !self.sites.is_empty()
    }

    fn record(&mut self, flows: &mut Tally) {
        let sites = mem::take(&mut self.sites);
        let count = self.compared.len() + sites.len();
        let all = self.compared.iter().chain(&sites);
        self.compared = all.step_by(count.div_ceil(COMPARED).max(1)).cloned().collect();
        let shared_callers = |one: &Site, other: &Site| {
            let [one, other] = [one, other].map(|site| site.stack.frames().iter().rev());
            one.zip(other).take_while(|(one, other)| one == other).count()
        };
        let likeness = |one: &&Site| {
            let others = self.compared.iter().filter(|other| !std::ptr::eq(*one, *other));
            others.map(|other| shared_callers(one, other)).sum::<usize>()
        };
        // A sample may have been booked with less detail, or not yet.
        if let Some(site) = self.compared.iter().max_by_key(likeness)
            && sites.iter().any(|site| flows.take(site, 1) == 1)
        {
            let millis = ((self.nanos + 500_000) / 1_000_000).try_into().unwrap_or(u32::MAX);
            let earlier_millis = mem::replace(&mut self.recorded_millis, millis);
            let long_poll = Some(LongPoll { millis, earlier_millis });
            flows.add(Site { long_poll, ..site.clone() }, Weight { amount: 1, objects: 0 });
        }
    }
}

impl LongPolls {
    pub(super) fn add(&mut self, thread: ThreadId, number: PollNumber, site: &Site, worth: &Worth) {
        let poll = self.latest.entry(thread).or_insert_with(|| Poll::new(number));
        if poll.number != number {
            let ended = mem::replace(poll, Poll::new(number));
            if ended.is_to_be_recorded() && self.ended.len() < MOST_POLLS {
                self.ended.push(ended);
            }
        }
        let (is_in_kernel, since_last) = match worth.cause {
            Cause::Kernel { stands_for } => (true, stands_for.min(worth.nanos)),
            _ => (false, worth.nanos),
        };
        if mem::replace(&mut poll.has_sampled[usize::from(is_in_kernel)], true) {
            poll.proven += since_last;
        }
        poll.nanos += worth.nanos;
        poll.sites.extend((poll.sites.len() < MOST_SAMPLES).then(|| site.clone()));
    }

    /// `flows` has the samples since the last call.
    pub(super) fn record(&mut self, flows: &mut Tally) {
        mem::take(&mut self.ended).iter_mut().for_each(|poll| poll.record(flows));
        self.latest.retain(|&thread, poll| {
            // The ring may hold further samples of a poll that has just ended.
            let may_go_on =
                !poll.sites.is_empty() || label_store::poll_of_thread(thread) == Some(poll.number);
            if poll.is_to_be_recorded() {
                poll.record(flows);
            }
            poll.sites.clear();
            may_go_on
        });
    }
}
