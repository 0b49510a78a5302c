//! Fitting what a scraper takes. Alloy passes it on to Pyroscope as it is, and a refusal never gets
//! back to us.
//!
//! Of allocations since the start, Alloy passes on each stack's growth since the last scrape. A stack
//! that was folded in one scrape and whole in the next would count twice. So the stacks that come first
//! stay whole for good, and once their room is used up, all later ones share one `[folded]`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::fitting::Fitting;
use super::labels::MAX_LABELS;
use super::relabel::Relabeller;
use crate::export::settings::{Limits, Protocol};
use crate::profile::{FOLDED, Importer, Profile, Sample};

/// The other half is for the labels that a scraper gives its target.
const SAMPLE_LABELS: usize = MAX_LABELS / 2;

/// A hash of a stack's addresses, by which Alloy too tells stacks apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct StackKey(u64);

pub(crate) struct ScrapeFitter {
    limits: Limits,
    relabeller: Relabeller,
    /// The stacks whose flows since the start are served whole.
    whole: HashSet<StackKey>,
    is_full: bool,
}

impl ScrapeFitter {
    pub(crate) fn new(limits: Limits) -> Self {
        let relabeller = Relabeller::new(limits.series, Protocol::Pyroscope);
        Self { limits, relabeller, whole: HashSet::new(), is_full: false }
    }

    pub(crate) fn fit(&mut self, profile: Profile) -> Profile {
        self.fit_within(profile, self.limits.samples, self.limits.bytes)
    }

    /// For a profile whose flows count from the start.
    pub(crate) fn fit_cumulative(&mut self, profile: Profile) -> Profile {
        let mut fitting = Fitting::new(Cow::Owned(profile));
        fitting.name_every_frame();
        let profile = with_addresses(fitting.profile.into_owned());
        let flows = self.flows(&profile);
        let levels = profile.rebuild(|importer| {
            for sample in profile.samples() {
                if let Some(values) = &values_of(&profile, sample, true) {
                    importer.sample(Sample { values, ..sample });
                }
            }
        });
        drop(profile);
        let samples = self.limits.samples.saturating_sub(flows.samples().len()).max(1);
        let bytes = self.limits.bytes.saturating_sub(flows.encoded_len());
        let levels = self.fit_within(levels, samples, bytes);
        flows.rebuild(|importer| {
            flows.samples().for_each(|sample| importer.sample(sample));
            let mut importer = Importer::new(&levels, importer.target);
            levels.samples().for_each(|sample| importer.sample(sample));
        })
    }

    fn fit_within(&mut self, profile: Profile, samples: usize, bytes: usize) -> Profile {
        let mut fitting = Fitting::new(Cow::Owned(profile));
        fitting.apply(|profile| self.relabeller.relabel(profile, SAMPLE_LABELS));
        fitting.fold_to_samples(samples);
        fitting.name_every_frame();
        fitting.apply(|profile| profile.folded_by(Profile::encoded_len, bytes));
        with_addresses(fitting.profile.into_owned())
    }

    /// The flows alone, without labels, in half of the limits.
    fn flows(&mut self, profile: &Profile) -> Profile {
        let mut weights = HashMap::new();
        for sample in profile.samples().filter(|_| !self.is_full) {
            let key = key_of(profile, sample);
            if let Some(values) = values_of(profile, sample, false)
                && !self.whole.contains(&key)
            {
                weights.insert(key, values.into_iter().max());
            }
        }
        let mut new =
            Vec::from_iter(weights.into_iter().map(|(key, weight)| (Reverse(weight), key)));
        new.sort_unstable();
        let room = (self.limits.samples / 2).saturating_sub(self.whole.len());
        self.is_full |= new.len() > room;
        new.truncate(room);
        self.whole.extend(new.iter().map(|&(_, key)| key));
        loop {
            let flows = self.whole_and_folded(profile);
            if new.is_empty() || flows.encoded_len() <= self.limits.bytes / 2 {
                return with_addresses(flows);
            }
            self.is_full = true;
            new.drain(new.len() / 2..).for_each(|(_, key)| _ = self.whole.remove(&key));
        }
    }

    fn whole_and_folded(&self, profile: &Profile) -> Profile {
        profile.rebuild(|importer| {
            let labels = importer.target.label_set(&[]);
            for sample in profile.samples() {
                let Some(values) = values_of(profile, sample, false) else { continue };
                let stack = if self.whole.contains(&key_of(profile, sample)) {
                    importer.stack(sample.stack)
                } else {
                    let folded = importer.target.frame(FOLDED);
                    importer.target.stack(&[folded])
                };
                importer.target.add_values(stack, labels, &values);
            }
        })
    }
}

/// A sample's levels or else its flows, with zeroes for the others. `None` if it has none.
fn values_of(profile: &Profile, sample: Sample<'_>, levels: bool) -> Option<Vec<i64>> {
    let values = sample.values.iter().zip(profile.sample_types());
    let values = values.map(|(&value, of)| if of.is_level() == levels { value } else { 0 });
    Some(Vec::from_iter(values)).filter(|values| values.iter().any(|&value| value != 0))
}

fn key_of(profile: &Profile, sample: Sample<'_>) -> StackKey {
    let mut hasher = DefaultHasher::new();
    sample.stack.iter().for_each(|&id| profile.location(id).address.hash(&mut hasher));
    StackKey(hasher.finish())
}

/// Frames such as `[truncated]` have no address, so Alloy would take them all for one. Each gets one that
/// follows from its name, in the first 64 KiB, where no code is.
fn with_addresses(mut profile: Profile) -> Profile {
    let without = profile.locations().filter(|(_, location)| location.address == 0);
    let named = without.filter_map(|(id, location)| Some((id, location.lines.first()?.function)));
    for (id, function) in Vec::from_iter(named) {
        let mut checksum = flate2::Crc::new();
        checksum.update(profile.function_name(function).as_bytes());
        profile.set_address(id, u64::from(checksum.sum() % 0xffff + 1));
    }
    profile
}
