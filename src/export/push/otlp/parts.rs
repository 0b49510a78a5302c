//! An OTLP profile has one sample type, so a window goes as several parts.

use std::borrow::Cow;

use crate::profile::{Kind, Profile, ValueType};

/// The most that a mapping takes in a pprof file.
const MAPPING_BYTES: usize = 44;
/// What a location's reference to its mapping grows by, once there are thousands.
const MAPPING_ID_BYTES: usize = 3;

/// A profile, and the position of the one sample type to send of it.
pub(super) struct Part<'a> {
    pub(super) profile: Cow<'a, Profile>,
    pub(super) index: usize,
}

pub(super) fn is_cpu_time(sample_type: &ValueType) -> bool {
    *sample_type == Kind::Cpu.period_type()
}

/// One without samples is left out, as some receivers refuse it. So is the count of CPU samples, which
/// says the same as their time.
pub(super) fn of(profile: &Profile) -> impl Iterator<Item = Part<'_>> {
    let types = profile.sample_types();
    let has_time = types.iter().any(is_cpu_time);
    let is_sent = |&index: &usize| {
        !(has_time && types[index].name == "samples")
            && profile.samples().any(|sample| sample.values[index] != 0)
    };
    let sent = Vec::from_iter((0..types.len()).filter(is_sent));
    let is_alone = sent.len() == 1 && types.len() == 1 + usize::from(has_time);
    sent.into_iter().map(move |index| match is_alone {
        true => Part { profile: Cow::Borrowed(profile), index },
        false => {
            Part { profile: Cow::Owned(profile.select(profile.samples(), &[index])), index: 0 }
        }
    })
}

/// The most that Pyroscope charges for all the parts. It makes a pprof profile of each, in which every
/// sample has its own copy of the mappings that it runs through.
pub(in crate::export::push) fn charged_bytes(profile: &Profile) -> usize {
    let mut mappings = Vec::new();
    let charge = |Part { profile, .. }: Part<'_>| {
        let copies = profile.samples().map(|sample| {
            mappings.clear();
            for &id in sample.stack {
                let mapping = profile.location(id).mapping;
                if !mappings.contains(&mapping) {
                    mappings.push(mapping);
                }
            }
            mappings.len()
        });
        copies.sum::<usize>() * MAPPING_BYTES
            + profile.locations().len() * MAPPING_ID_BYTES
            + profile.encoded_len()
    };
    of(profile).map(charge).sum()
}
