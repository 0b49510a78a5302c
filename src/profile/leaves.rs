//! Removing frames from the inner end of each stack.

use super::{Line, Profile};

impl Profile {
    /// Removes matching functions from the leaf outwards, until one does not match. With `b`
    /// matching, `a b b` becomes `a`, and `a b c` stays. So does a stack in which all match.
    pub(crate) fn trim_leaves(&self, matches: impl Fn(&str) -> bool) -> Self {
        let matches: Vec<_> =
            self.functions().map(|(id, _)| matches(self.function_name(id))).collect();
        let first_kept_line = |lines: &[Line]| match lines {
            [] => Some(0),
            _ => lines.iter().position(|line| !matches[line.function.index()]),
        };
        self.map_stacks(|importer, old, new| {
            let kept = (old.iter().enumerate())
                .find_map(|(at, &id)| Some((at, first_kept_line(self.location(id).lines)?)));
            let (frame, line) = kept.unwrap_or_default();
            new.extend(old[frame..].iter().map(|&id| importer.location(id)));
            // Elsewhere the location may be a caller, and keeps all its lines.
            if line > 0 {
                let leaf = importer.target.profile().location(new[0]);
                let (mapping, address, lines) =
                    (leaf.mapping, leaf.address, leaf.lines[line..].to_vec());
                new[0] = importer.target.location(mapping, address, &lines);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn only_the_innermost_run_goes() {
        let profile = profile_of(&["a b b 1", "a b c 2", "b b 4", "d+b b 8", "d+b c 16", "a 32"]);
        assert_eq!(
            stacks(&profile.trim_leaves(|name| name == "b")),
            ["a 33", "a b c 2", "b b 4", "d 8", "d+b c 16"]
        );
    }
}
