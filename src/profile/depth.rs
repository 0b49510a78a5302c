//! Cutting stacks to a depth.

use std::num::NonZeroUsize;

use super::{Marker, Profile};

impl Profile {
    /// Keeps the innermost `max_stack` physical frames of each stack, as the agent's bound does,
    /// and puts [`Marker::Truncated`] at the root of those that lost any. A marker is not a frame.
    ///
    /// With a bound of 2, `a b c` becomes `[truncated] b c`, and `a b` stays.
    pub(crate) fn truncate(&self, max_stack: NonZeroUsize) -> Self {
        self.map_stacks(|importer, old, new| {
            let is_marked = old.last().is_some_and(|&root| self.marker(root).is_some());
            let is_cut = old.len() - usize::from(is_marked) > max_stack.get();
            let kept = if is_cut { &old[..max_stack.get()] } else { old };
            new.extend(kept.iter().map(|&id| importer.location(id)));
            new.extend(is_cut.then(|| importer.target.marker(Marker::Truncated)));
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn keeps_the_innermost_physical_frames() {
        for (before, after) in [
            ("a b c 1", "[truncated] b c 1"),
            ("a b 1", "a b 1"),
            ("a+x b+y 1", "a+x b+y 1"),
            ("[lost] a b 1", "[lost] a b 1"),
            ("[truncated] a b c 1", "[truncated] b c 1"),
        ] {
            assert_eq!(stacks(&profile_of(&[before]).truncate(2.try_into().unwrap())), [after]);
        }
    }
}
