//! The weight of each source line of some functions, as Go's pprof has it in `list`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::frames::{Dictionary, Frames, Names};
use super::{Event, Weight};
use crate::profile::without_closures;

/// One function with its closures, as far as it is in one file.
#[derive(Default)]
pub struct Listing {
    pub function: String,
    /// Empty without debug info.
    pub file: String,
    /// The line on which the function starts, or 0.
    pub start_line: i64,
    pub weight: Weight,
    /// What has no line is under 0.
    pub lines: BTreeMap<i64, Weight>,
}

/// A listing for each function that `is_wanted` and has samples, the heaviest first.
pub fn listings(event: Event<'_>, is_wanted: &[bool], names: Names) -> Vec<Listing> {
    let (profile, mut dictionary) = (event.profile, Dictionary::default());
    let frames = Frames::new(profile, names, &mut dictionary);
    let (mut listings, mut positions) = (Vec::<Listing>::new(), HashMap::default());
    let places = Vec::from_iter(frames.all.iter().map(|frame| {
        let line = frame.line.filter(|line| is_wanted[line.function.index()])?;
        let function = profile.function(line.function);
        let file = profile.string(function.filename);
        let name = without_closures(dictionary.text(frame.function));
        let position = *positions.entry((name, file)).or_insert_with(|| {
            listings.push(Listing {
                function: name.into(),
                file: file.into(),
                ..Listing::default()
            });
            listings.len() - 1
        });
        let start = &mut listings[position].start_line;
        if function.start_line > 0 && (*start == 0 || function.start_line < *start) {
            *start = function.start_line;
        }
        Some((position, line.line.max(0)))
    }));
    // The last sample that added to each, so that recursion counts once.
    let mut last_samples = HashMap::default();
    for (serial, (sample, value)) in event.samples().enumerate() {
        for (depth, frame) in frames.of_stack(sample.stack).enumerate() {
            let Some((position, line)) = places[frame] else { continue };
            let listing = &mut listings[position];
            if last_samples.insert((position, None), serial) != Some(serial) {
                listing.weight.add(value, depth == 0);
            }
            if last_samples.insert((position, Some(line)), serial) != Some(serial) {
                listing.lines.entry(line).or_default().add(value, depth == 0);
            }
        }
    }
    listings.retain(|listing| !listing.lines.is_empty());
    listings
        .sort_by_cached_key(|it| (Reverse(it.weight.total.unsigned_abs()), it.function.clone()));
    listings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::profile_of;

    #[test]
    fn recursion_and_closures_count_once() {
        let profile = profile_of(&["a b a::{{closure}} 1", "a+b 2", "b 4"]);
        let is_wanted = profile.functions_named(|name| name.starts_with('a'));
        let found = listings(Event::new(&profile, None).unwrap(), &is_wanted, Names::Short);
        let expected = Weight { own: 1, total: 3 };
        assert_eq!((found.len(), found[0].weight, found[0].lines[&0]), (1, expected, expected));
    }
}
