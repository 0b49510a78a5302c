//! Choosing samples and frames, for the command line's options.
//!
//! Of several patterns, any may match. Code without a symbol matches by its whole name only.

use std::num::NonZeroUsize;

use super::pattern::Pattern;
use super::{Label, Marker, Profile, Sample};

impl Profile {
    /// The samples that have a matching function, or with `has_match` false, those that have none.
    pub(crate) fn filter_functions(&self, patterns: &[Pattern], has_match: bool) -> Self {
        let locations = self.matching_locations(patterns);
        self.filter_samples(|it| it.stack.iter().any(|id| locations[id.index()]) == has_match)
    }

    /// Removes matching functions from every stack, so that their callers get their values. With
    /// `b` matching, `a b c` becomes `a c`. Markers are never hidden.
    pub(crate) fn hide_functions(&self, patterns: &[Pattern]) -> Self {
        let mut hidden = self.matching_functions(patterns);
        for (_, marker) in self.locations().filter(|(id, _)| self.marker(*id).is_some()) {
            hidden[marker.lines[0].function.index()] = false;
        }
        let (addresses, mut kept) = (self.matching_addresses(patterns), Vec::new());
        self.map_stacks(|importer, old, new| {
            kept.clear();
            kept.extend(old.iter().filter(|id| !addresses[id.index()]));
            importer.visible_locations(&kept, &hidden, new);
        })
    }

    /// For each location, whether it has a match.
    pub(crate) fn matching_locations(&self, patterns: &[Pattern]) -> Vec<bool> {
        let functions = self.matching_functions(patterns);
        let locations = self.locations().zip(self.matching_addresses(patterns));
        locations
            .map(|((_, at), is_match)| {
                is_match || at.lines.iter().any(|line| functions[line.function.index()])
            })
            .collect()
    }

    fn matching_functions(&self, patterns: &[Pattern]) -> Vec<bool> {
        let mut any = vec![false; self.functions.len()];
        for pattern in patterns {
            any.iter_mut().zip(pattern.functions(self)).for_each(|(any, it)| *any |= it);
        }
        any
    }

    fn matching_addresses(&self, patterns: &[Pattern]) -> Vec<bool> {
        let patterns = Vec::from_iter(patterns.iter().filter(|it| it.text().contains("0x")));
        let is_match = |at| patterns.iter().any(|it| it.is_name(&self.address_name(at)));
        self.locations().map(|(_, at)| at.lines.is_empty() && is_match(at)).collect()
    }

    /// Keeps the innermost `max_stack` physical frames of each stack, as the agent's bound does,
    /// and puts [`Marker::Truncated`] at the root of those that lost any. A marker is not a frame.
    pub(crate) fn truncate(&self, max_stack: NonZeroUsize) -> Self {
        self.map_stacks(|importer, old, new| {
            let is_marked = old.last().is_some_and(|&root| self.marker(root).is_some());
            let is_cut = old.len() - usize::from(is_marked) > max_stack.get();
            let kept = if is_cut { &old[..max_stack.get()] } else { old };
            new.extend(kept.iter().map(|&id| importer.location(id)));
            new.extend(is_cut.then(|| importer.target.marker(Marker::Truncated)));
        })
    }

    /// The samples that have, for each key in `wanted`, one of the values given for it. For a sample
    /// without such a label, the origin's labels and `pid` count.
    pub(crate) fn filter_labels(&self, wanted: &[(String, String)]) -> Self {
        let origin = self.origin();
        let mut shared = origin.labels;
        shared.extend(origin.pid.map(|pid| (Label::PID.to_owned(), pid.to_string())));
        let has = |sample: &Sample<'_>, key: &str| {
            let is_wanted = |value: &str| wanted.iter().any(|it| it.0 == key && it.1 == value);
            let mut own = sample.labels.iter().filter(|it| self.string(it.key) == key).peekable();
            match own.peek() {
                Some(_) => own.any(|label| is_wanted(&self.label_text(label.value))),
                None => shared.get(key).is_some_and(|value| is_wanted(value)),
            }
        };
        self.filter_samples(|sample| wanted.iter().all(|(key, _)| has(sample, key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn by_function() {
        let profile = profile_of(&["a b+x c 1", "a Vec<T>::push 2", "[lost] 4", "b 8"]);
        let any =
            |texts: &[&str]| Vec::from_iter(texts.iter().map(|it| Pattern::anywhere(it).unwrap()));
        let focus = |texts| profile.filter_functions(&any(texts), true);
        assert_eq!(stacks(&focus(&["x"])), ["a b+x c 1"]);
        assert_eq!(stacks(&focus(&["Vec::push", "lost"])), ["[lost] 4", "a Vec<T>::push 2"]);
        assert_eq!(stacks(&focus(&["^a"]).filter_functions(&any(&["<T>"]), false)), ["a b+x c 1"]);
        let hidden = profile.hide_functions(&any(&["b|push|lost"]));
        assert_eq!(stacks(&hidden), [" 8", "[lost] 4", "a 2", "a x c 1"]);
        assert_eq!(stacks(&focus(&["x"]).hide_functions(&any(&["x"]))), ["a b c 1"]);
    }

    #[test]
    fn a_key_may_have_any_of_its_values() {
        let profile = profile_of(&["a cpu=0 1", "a cpu=1 2", "a cpu=2 4", "a 8"]);
        let wanted = ["0", "2"].map(|value| ("cpu".into(), value.into()));
        assert_eq!(profile.filter_labels(&wanted).total(0), 5);
    }

    #[test]
    fn neither_an_inlined_function_nor_a_marker_counts_towards_the_depth() {
        let profile = profile_of(&["a+x b+y 1", "[lost] a b 2", "[truncated] a b c 4"]);
        let cut = profile.truncate(2.try_into().unwrap());
        assert_eq!(stacks(&cut), ["[lost] a b 2", "[truncated] b c 4", "a+x b+y 1"]);
    }
}
