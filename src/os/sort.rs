//! Sorting that is [paced](super::pace), and of which a program links one copy.
//!
//! The standard library's takes milliseconds in one step, and adds 5 to 10 kB of code to the user's
//! program at each call. Here it sorts the items' indexes, which then say where each item goes.

use std::cmp::Ordering;

use super::pace;

const COMPARISONS_IN_A_STEP: u32 = 1024;

/// It is stable.
pub(crate) fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    by(items, |a, b| key(a).cmp(&key(b)));
}

/// It is stable.
pub(crate) fn by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    // There the indirection is slow, and neither pace nor size matters.
    if cfg!(unoptimized) {
        return items.sort_by(compare);
    }
    let mut sources = order(items.len(), &|a, b| compare(&items[a], &items[b]));
    for first in 0..sources.len() {
        let mut at = first;
        loop {
            let source = std::mem::replace(&mut sources[at], at as u32) as usize;
            if source == first || source == at {
                break;
            }
            items.swap(at, source);
            at = source;
        }
    }
}

/// The index of the item that belongs at each place. Empty if they are all in place.
#[inline(never)]
fn order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<u32> {
    let mut comparisons = 0_u32;
    let mut compare = |a: &u32, b: &u32| {
        comparisons = comparisons.wrapping_add(1);
        if comparisons.is_multiple_of(COMPARISONS_IN_A_STEP) {
            pace::step();
        }
        compare(*a as usize, *b as usize)
    };
    let count = u32::try_from(count).expect("no table has four billion rows");
    if (1..count).all(|index| compare(&(index - 1), &index).is_le()) {
        return Vec::new();
    }
    let mut indexes = Vec::from_iter(0..count);
    indexes.sort_by(compare);
    indexes
}

#[cfg(test)]
mod tests {
    #[test]
    fn sorts_as_the_standard_library_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..40).chain([5000]) {
            let mut ours = Vec::from_iter((0..length).map(|index| (random.u8(..16), index)));
            let mut theirs = ours.clone();
            super::by_key(&mut ours, |item| item.0);
            theirs.sort_by_key(|item| item.0);
            assert_eq!(ours, theirs);
        }
    }
}
