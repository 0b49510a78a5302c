//! The table that adds weights up.

use std::cmp::Reverse;
use std::mem;

use foldhash::{HashMap, HashSet};

use super::site::Site;
use super::weight::Weight;
use crate::os::{pace, sort};

/// The usual bound: about 9,000 distinct stacks of 40 frames, in full detail.
pub(crate) const TALLY_BYTES: usize = 6 << 20;

/// The most values that one label has in a profile. A request's id would make every sample distinct.
pub(crate) const LABEL_VALUES: usize = 200;

#[derive(Clone, Debug)]
pub(crate) struct Tally {
    weights: HashMap<Site, Weight>,
    bytes: usize,
    /// How many of the sites have labels.
    labelled: usize,
    pub most_bytes: usize,
}

impl Default for Tally {
    fn default() -> Self {
        Self::with_bound(TALLY_BYTES)
    }
}

impl Tally {
    pub(crate) fn with_bound(most_bytes: usize) -> Self {
        Self { weights: HashMap::default(), bytes: 0, labelled: 0, most_bytes }
    }

    pub(crate) fn add(&mut self, site: Site, weight: impl Into<Weight>) {
        let weight = weight.into();
        if weight == Weight::default() {
            return;
        }
        let site = site.fitted(self.bytes, self.most_bytes, |site| self.weights.contains_key(site));
        let (bytes, has_labels) = (site.bytes(), site.labels.bytes() > 0);
        *self.weights.entry(site).or_insert_with(|| {
            self.bytes += bytes;
            self.labelled += usize::from(has_labels);
            Weight::default()
        }) += weight;
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        for (site, weight) in other.iter() {
            pace::step();
            self.add(site.clone(), weight);
        }
    }

    /// Takes up to `most` off a site's amount. Returns how much that was.
    pub(crate) fn take(&mut self, site: &Site, most: u64) -> u64 {
        let Some(weight) = self.weights.get_mut(site) else { return 0 };
        let taken = weight.amount.min(most);
        weight.amount -= taken;
        if *weight == Weight::default() {
            self.weights.remove(site);
            self.bytes -= site.bytes();
            self.labelled -= usize::from(site.labels.bytes() > 0);
        }
        taken
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Site, Weight)> {
        self.weights.iter().map(|(site, &weight)| (site, weight))
    }

    /// Each site whose weight is not what it was in `earlier`, with the weight then and now.
    pub(crate) fn changes_from<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Site, [Weight; 2])> {
        let then = |site| earlier.weights.get(site).copied().unwrap_or_default();
        let gone = earlier.iter().filter(|(site, _)| !self.weights.contains_key(site));
        let present = self.iter().map(move |(site, now)| (site, [then(site), now]));
        let all = present.chain(gone.map(|(site, then)| (site, [then, Weight::default()])));
        all.filter(|(_, [then, now])| then != now)
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (Site, Weight)> + use<> {
        (self.bytes, self.labelled) = (0, 0);
        mem::take(&mut self.weights).into_iter()
    }

    pub(crate) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// Whether it is time to pass it on, before new samples lose detail.
    pub(crate) fn is_half_full(&self) -> bool {
        self.bytes >= self.most_bytes / 2
    }

    /// Whether new samples lose detail.
    pub(crate) fn is_crowded(&self) -> bool {
        self.bytes >= self.most_bytes / 8 * 6
    }

    /// Of each label that has over `most` values, keeps the `kept` heaviest. The rest read `[other]`.
    pub(crate) fn limit_label_values(&mut self, most: usize, kept: usize) {
        if let Some(values) = KeptValues::of(&[self], most, kept) {
            values.apply(self);
        }
    }
}

/// The heaviest values of each label that has too many.
pub(super) struct KeptValues(HashMap<String, HashSet<String>>);

impl KeptValues {
    /// `None` if no label has over `most` values in these tallies together.
    pub(super) fn of(tallies: &[&Tally], most: usize, kept: usize) -> Option<Self> {
        if tallies.iter().map(|tally| tally.labelled).sum::<usize>() <= most {
            return None;
        }
        let mut amounts = HashMap::<&str, HashMap<&str, u64>>::default();
        for (site, weight) in tallies.iter().flat_map(|tally| &tally.weights) {
            pace::step();
            for (key, value) in site.labels.iter().filter(|&(_, value)| value != "[other]") {
                let amount = amounts.entry(key).or_default().entry(value).or_default();
                *amount = amount.saturating_add(weight.amount);
            }
        }
        let heaviest = |(key, amounts): (&str, HashMap<&str, u64>)| {
            let mut amounts = Vec::from_iter(amounts);
            sort::by_key(&mut amounts, |&(_, amount)| Reverse(amount));
            (key.to_owned(), amounts.iter().take(kept).map(|&(value, _)| value.into()).collect())
        };
        let crowded = amounts.into_iter().filter(|(_, values)| values.len() > most);
        Some(Self(crowded.map(heaviest).collect())).filter(|values| !values.0.is_empty())
    }

    pub(super) fn apply(&self, tally: &mut Tally) {
        let keep = |key: &str, value: &str| self.0.get(key).is_none_or(|it| it.contains(value));
        for (site, weight) in tally.drain() {
            pace::step();
            tally.add(Site { labels: site.labels.with_values_replaced(keep), ..site }, weight);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::image::RuntimeAddress;
    use crate::label_store::SampleLabels;
    use crate::os::task::ThreadId;
    use crate::profile::Marker;
    use crate::tally::Stack;

    fn site(frames: [u64; 20], request: u64) -> Site {
        let pairs = [("route", "/cart"), ("request", &request.to_string())];
        Site {
            labels: crate::labels::scope(pairs, || SampleLabels::of_thread(ThreadId::current())),
            ..Stack::new(frames.map(RuntimeAddress).into(), None, |_| None).into()
        }
    }

    #[test]
    fn past_its_bound_it_loses_detail_step_by_step_and_keeps_the_total() {
        let mut tally = Tally::with_bound(100_000);
        for n in (0..1000).chain([0]) {
            tally.add(site([n; 20], n), Duration::from_nanos(1));
        }
        assert!(
            tally.bytes < 101_000
                && tally.iter().map(|(_, weight)| weight.amount).sum::<u64>() == 1001
        );
        assert_eq!(tally.weights[&site([0; 20], 0)].amount, 2);
        let form = |(site, _): (&Site, _)| {
            let has_values = site.labels.iter().any(|(_, value)| value != "[other]");
            (has_values, site.stack.frames().len(), site.stack.marker())
        };
        let (truncated, lost) = (Some(Marker::Truncated), Some(Marker::Lost));
        let forms = [(true, 20, None), (false, 20, None), (false, 12, truncated), (false, 0, lost)];
        assert_eq!(HashSet::from_iter(tally.iter().map(form)), HashSet::from_iter(forms));
    }

    #[test]
    fn a_label_with_too_many_values_keeps_the_heaviest_and_other_labels_are_untouched() {
        let mut tally = Tally::default();
        (1..=10).for_each(|n| tally.add(site([0; 20], n), Duration::from_nanos(n)));
        tally.limit_label_values(5, 2);
        let row = |(site, weight): (&Site, Weight)| {
            format!("{} {:?}", weight.amount, Vec::from_iter(site.labels.iter().map(|pair| pair.1)))
        };
        let mut rows: Vec<_> = tally.iter().map(row).collect();
        rows.sort();
        assert_eq!(
            rows,
            [r#"10 ["10", "/cart"]"#, r#"36 ["[other]", "/cart"]"#, r#"9 ["9", "/cart"]"#]
        );
    }
}
