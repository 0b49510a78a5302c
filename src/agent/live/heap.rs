//! What is particular to heap profiles: Go's four types, and the allocator's frames.

use super::draft::Draft;
use super::stretch::{Moment, Stretch};
use crate::heap::{HeapTally, Weight};
use crate::profile::ValueType;
use crate::stacks::{Chain, Gap, Place};

const TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];

/// Whether a function is the allocator's or the standard library's. Those that lie between the code
/// that wants memory and the allocator are left out: they would be the leaf of every stack, and most
/// are inlined, so only a build with debug information would have them at all.
pub(super) fn is_on_the_way(function: &str) -> bool {
    const MODULES: [&str; 6] =
        ["alloc::", "core::", "std::", "hashbrown::", "pilotlight::heap::", "__rustc::"];
    let is_listed = |path: &str| {
        let path = path.trim_start_matches(['<', '&', '[', '(']).trim_start_matches("mut ");
        MODULES.iter().any(|module| path.starts_with(module))
    };
    match function.strip_prefix('<').and_then(|rest| rest.split_once(" as ")) {
        Some((of, implements)) => is_listed(implements) && (is_listed(of) || !of.contains("::")),
        None => is_listed(function) || function.starts_with("__rust_"),
    }
}

pub(super) fn draft(stretch: &Stretch, interval: u32) -> Draft {
    let HeapTally { allocated, in_use, is_short } = &stretch.tallies.heap;
    let types = TYPES.map(|(name, unit)| ValueType::new(name, unit));
    let period = (ValueType::new("space", "bytes"), interval.into());
    let mut draft = Draft::new(types, period, stretch, &allocated.loaded);
    let values = |Weight { objects, bytes }| [objects, bytes].map(u64::cast_signed);
    for (chain, place, weight) in allocated.entries() {
        draft.sample(chain, place, [values(weight), [0, 0]].as_flattened());
    }
    for (chain, place, weight) in in_use.entries() {
        draft.sample(chain, place, [[0, 0], values(weight)].as_flattened());
    }
    if *is_short {
        draft.comment(
            "warning: the table of live blocks has been full, so memory in use may read too low",
        );
    }
    draft
}

/// Brings a stretch that never ends up to date, as scrapers want: they subtract one answer from the
/// next, so no stack's allocations may ever shrink. Labels are left out, since they have no bound,
/// and once there is no more room, new stacks count as lost.
pub(super) fn accumulate(total: &mut Stretch, later: &HeapTally, reached: Moment) {
    let HeapTally { allocated, in_use, is_short } = &mut total.tallies.heap;
    for (chain, _, weight) in later.allocated.entries() {
        let site = (chain.clone(), Place::default());
        let fits = !allocated.is_full() || allocated.contains(&site);
        allocated.add(if fits { site.0 } else { Chain::empty(Gap::Lost) }, site.1, weight);
    }
    allocated.loaded = later.allocated.loaded.clone();
    (*in_use, *is_short, total.reached) = (later.in_use.clone(), later.is_short, reached);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_way_to_the_allocator_from_the_code_that_takes_it() {
        for name in [
            "__rustc::__rust_alloc_zeroed",
            "__rust_realloc",
            "<pilotlight::heap::allocator::Allocator<A> as core::alloc::global::GlobalAlloc>::alloc",
            "<alloc::raw_vec::RawVecInner>::try_allocate_in",
            "alloc::vec::Vec<T,A>::push",
            "<T as alloc::slice::<impl [T]>::to_vec_in::ConvertVec>::to_vec",
            "<&mut alloc::string::String as core::fmt::Write>::write_str",
            "hashbrown::raw::RawTable<T,A>::reserve_rehash",
        ] {
            assert!(is_on_the_way(name), "{name}");
        }
        for name in [
            "shop::load<alloc::string::String>",
            "<shop::Cart as core::clone::Clone>::clone",
            "<alloc::vec::Vec<T> as shop::Decode>::decode",
            "allocate",
        ] {
            assert!(!is_on_the_way(name), "{name}");
        }
    }
}
