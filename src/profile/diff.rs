//! Subtracting one profile from another.

use super::{Error, Profile};

impl Profile {
    /// This profile less `base`, stack by stack: what shrank is negative, and what did not change
    /// vanishes. The header is this profile's.
    pub(crate) fn diff(&self, base: &Self) -> Result<Self, Error> {
        let mut negated = base.clone();
        negated.values.iter_mut().for_each(|value| *value = value.saturating_neg());
        let mut difference = Self::merge([self, &negated])?;
        difference.header = self.header.clone();
        Ok(difference)
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn keeps_what_grew_and_what_shrank() {
        let base = profile_of(&["a b 5", "a c 2", "gone 1"]);
        let new = profile_of(&["a b 5", "a c 6", "fresh 3"]);
        assert_eq!(stacks(&new.diff(&base).unwrap()), ["a c 4", "fresh 3", "gone -1"]);
    }
}
