//! How much of a profile the profiler could not see or name.

use std::collections::BTreeMap;

use super::Event;
use crate::profile::{Marker, Profile, Sample};

/// The parts of an event's total that are incomplete. All are sums of absolute values.
#[derive(Default)]
pub struct Coverage {
    pub whole: i64,
    /// The samples under each marker that occurs.
    pub marked: BTreeMap<Marker, i64>,
    /// The samples whose leaf has no function name.
    pub unnamed: i64,
}

impl Coverage {
    pub fn of(event: Event<'_>) -> Self {
        let mut coverage = Self::default();
        for (sample, value) in event.samples() {
            let add = |sum: &mut i64| *sum = sum.saturating_add_unsigned(value.unsigned_abs());
            add(&mut coverage.whole);
            if let Some(marker) = sample.stack.last().and_then(|&root| event.profile.marker(root)) {
                add(coverage.marked.entry(marker).or_default());
            }
            if !has_named_leaf(event.profile, sample) {
                add(&mut coverage.unnamed);
            }
        }
        coverage
    }
}

pub(super) fn has_named_leaf(profile: &Profile, sample: Sample<'_>) -> bool {
    let Some(leaf) = sample.stack.first().map(|&leaf| profile.location(leaf)) else { return false };
    leaf.lines.first().map(|line| profile.function(line.function)).is_some_and(|function| {
        let names = [function.name, function.system_name].map(|id| profile.string(id));
        // The symbolizer writes the address where an image has a gap between its symbols.
        let is_address = |name: &str| name.contains("+0x") && name == profile.address_name(leaf);
        names.iter().any(|name| !name.is_empty() && !is_address(name))
    })
}
