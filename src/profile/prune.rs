//! Removing uninteresting frames, and all that they called, by the rules of Go's pprof.

use regex_lite::Regex;

use super::{Error, ErrorKind, Line, LocationId, Profile};

/// Compiled drop and keep patterns, for [`Profile::prune`].
///
/// A function *matches* when its whole name, less one leading `.`, matches the drop pattern and
/// not the keep pattern.
#[derive(Clone, Debug, Default)]
pub struct Pruner {
    drop: Option<Regex>,
    keep: Option<Regex>,
}

/// Compiles `expression`, which is the user's `pattern` or a wrapping of it.
pub(super) fn compile(pattern: &str, expression: &str) -> Result<Regex, Error> {
    Regex::new(expression).map_err(|error| {
        Error::new(ErrorKind::InvalidArgument, format!("bad pattern `{pattern}`: {error}"))
    })
}

impl Pruner {
    /// Compiles two regular expressions. An empty one is no pattern.
    pub fn new(drop: &str, keep: &str) -> Result<Self, Error> {
        let whole = |pattern: &str| {
            (!pattern.is_empty()).then(|| compile(pattern, &format!("^({pattern})$"))).transpose()
        };
        Ok(Self { drop: whole(drop)?, keep: whole(keep)? })
    }

    /// Whether there is no drop pattern, so that nothing is pruned whatever the keep pattern.
    pub fn is_empty(&self) -> bool {
        self.drop.is_none()
    }

    /// The drop and the keep pattern, for a header.
    #[cfg(sampling)]
    pub(crate) fn patterns(&self) -> (String, String) {
        let text = |pattern: &Option<Regex>| pattern.as_ref().map_or("", Regex::as_str).to_owned();
        (text(&self.drop), text(&self.keep))
    }

    fn matches(&self, name: &str) -> bool {
        let bare = name.strip_prefix('.').unwrap_or(name);
        let is_in = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|p| p.is_match(bare));
        !name.is_empty() && is_in(&self.drop) && !is_in(&self.keep)
    }
}

/// What pruning makes of one location.
#[derive(Clone, Copy)]
enum Match<'a> {
    Marker,
    Unmatched,
    /// The physical function matches.
    DroppedWhole,
    /// An inlined function matches, and only these lines remain.
    CutPoint(&'a [Line]),
}

impl Profile {
    /// Removes each matching function with everything that it called. Values never change, and
    /// samples that became equal are summed.
    ///
    /// Matches that come before a stack's first other frame are spared, and a marker root is not
    /// such a frame. With `b` matching, `a b c` becomes `a`, `b a c` stays, and `b a b c` becomes
    /// `b a`. A match that was inlined is removed from its location, for every sample.
    pub(crate) fn prune(&self, pruner: &Pruner) -> Self {
        self.prune_functions(&self.functions_named(|name| pruner.matches(name)))
    }

    /// Likewise, given for each function whether it matches.
    pub(crate) fn prune_functions(&self, functions: &[bool]) -> Self {
        let matches = Vec::from_iter(self.locations().map(|(id, at)| {
            match at.lines.iter().rposition(|line| functions[line.function.index()]) {
                _ if self.marker(id).is_some() => Match::Marker,
                None => Match::Unmatched,
                Some(line) if line + 1 == at.lines.len() => Match::DroppedWhole,
                Some(line) => Match::CutPoint(&at.lines[line + 1..]),
            }
        }));
        self.map_stacks(|importer, old, new| {
            let kept = &old[pruned_frames(old, &matches)..];
            new.extend(kept.iter().map(|&id| match matches[id.index()] {
                Match::CutPoint(lines) => importer.location_with_lines(id, lines),
                _ => importer.location(id),
            }));
        })
    }

    /// Prunes by the profile's own `drop_frames` and `keep_frames`, and then clears them, since
    /// pruning twice can remove more than pruning once.
    pub(crate) fn apply_drop_frames(&mut self) -> Result<(), Error> {
        let pruner = Pruner::new(&self.header.drop_frames, &self.header.keep_frames)?;
        if !pruner.is_empty() {
            *self = self.prune(&pruner);
        }
        self.header.drop_frames.clear();
        self.header.keep_frames.clear();
        Ok(())
    }
}

/// How many frames go, from the leaf.
fn pruned_frames(stack: &[LocationId], matches: &[Match<'_>]) -> usize {
    let mut past_the_spared = false;
    for (position, id) in stack.iter().enumerate().rev() {
        match matches[id.index()] {
            Match::Unmatched => past_the_spared = true,
            Match::DroppedWhole if past_the_spared => return position + 1,
            Match::CutPoint(_) if past_the_spared => return position,
            _ => {}
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, random_profile, stacks};

    #[test]
    fn follows_the_rules() {
        for (drop, keep, before, after) in [
            ("b", "", "a b c 1", "a 1"),
            ("b", "", "b a c 1", "b a c 1"),
            ("b", "", "b a b c 1", "b a 1"),
            ("b", "", "b b 1", "b b 1"),
            ("b", "", "a abc c 1", "a abc c 1"),
            ("b|x", "", "a bb xx 1", "a bb xx 1"),
            ("b", "", "a .b c 1", "a 1"),
            ("b", "", "a ..b c 1", "a ..b c 1"),
            ("b.*", "b1", "a b1 b2 c 1", "a b1 1"),
            ("", "b", "a b c 1", "a b c 1"),
            ("b", "", "a b+x c 1", "a 1"),
            ("b", "", "a x+y+b+z c 1", "a x+y 1"),
            ("b", "", "x+b+z a c 1", "x a c 1"),
            ("b", "", "[truncated] b a b 1", "[truncated] b a 1"),
            (r"f<\(A,B\)>", "", "a f<(A,B)> c 1", "a 1"),
        ] {
            let pruned = profile_of(&[before]).prune(&Pruner::new(drop, keep).unwrap());
            assert_eq!(stacks(&pruned), [after], "`{before}` without `{drop}`");
        }
    }

    #[test]
    fn an_empty_name_never_matches() {
        assert!(!Pruner::new(".*", "").unwrap().matches(""));
    }

    #[test]
    fn conserves_the_total() {
        let pruner = Pruner::new("f[1-4]", "f3").unwrap();
        for seed in 0..200 {
            let profile = random_profile(seed);
            let pruned = profile.prune(&pruner);
            assert_eq!(pruned.validate(), Ok(()));
            assert_eq!([0, 1].map(|i| pruned.total(i)), [0, 1].map(|i| profile.total(i)));
        }
    }
}
