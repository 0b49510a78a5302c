//! Choosing samples by their functions and labels.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::prune::compile;
use super::{Error, Label, Profile, Sample, short_name};

/// Which samples and frames to keep, for [`Profile::filter`]. The default keeps everything.
///
/// A pattern is a regular expression that may match anywhere in a function's name, either as
/// recorded or as reports shorten it. Of several patterns of one sort, any may match.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    focus: Vec<Regex>,
    ignore: Vec<Regex>,
    hide: Vec<Regex>,
    labels: BTreeMap<String, Vec<String>>,
}

impl Filter {
    /// Keeps only the samples that have a matching function.
    ///
    /// # Errors
    ///
    /// Quotes a pattern that does not compile, as do [`ignore`](Self::ignore) and
    /// [`hide`](Self::hide).
    pub fn focus(mut self, pattern: &str) -> Result<Self, Error> {
        self.focus.push(compile(pattern, pattern)?);
        Ok(self)
    }

    /// Drops the samples that have a matching function.
    pub fn ignore(mut self, pattern: &str) -> Result<Self, Error> {
        self.ignore.push(compile(pattern, pattern)?);
        Ok(self)
    }

    /// Removes matching functions from every stack, so that their callers get their values. With
    /// `b` matching, `a b c` becomes `a c`. Markers are never hidden.
    pub fn hide(mut self, pattern: &str) -> Result<Self, Error> {
        self.hide.push(compile(pattern, pattern)?);
        Ok(self)
    }

    /// Keeps only the samples whose label `key` is `value`, or another value given for that key.
    /// For a sample without such a label, the [`Origin`](super::Origin)'s labels and `pid` count.
    #[must_use]
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.entry(key.to_owned()).or_default().push(value.to_owned());
        self
    }

    /// Whether it keeps everything.
    pub fn is_empty(&self) -> bool {
        [&self.focus, &self.ignore, &self.hide].iter().all(|patterns| patterns.is_empty())
            && self.labels.is_empty()
    }
}

impl Profile {
    /// The samples that pass `filter`, less their hidden frames.
    #[must_use]
    pub fn filter(&self, filter: &Filter) -> Self {
        let locations_with = |patterns: &[Regex]| -> Vec<bool> {
            let matches = self.matching_functions(patterns);
            let has_match =
                |lines: &[super::Line]| lines.iter().any(|l| matches[l.function.index()]);
            self.locations().map(|(_, location)| has_match(location.lines)).collect()
        };
        let (focused, ignored) = (locations_with(&filter.focus), locations_with(&filter.ignore));
        let mut hidden = self.matching_functions(&filter.hide);
        for (_, marker) in self.locations().filter(|(id, _)| self.marker(*id).is_some()) {
            hidden[marker.lines[0].function.index()] = false;
        }
        let labelled = self.matching_label_sets(&filter.labels);
        let passes = |sample: &Sample<'_>| {
            let has = |matches: &[bool]| sample.stack.iter().any(|id| matches[id.index()]);
            labelled[sample.label_set_id.index()]
                && (filter.focus.is_empty() || has(&focused))
                && !has(&ignored)
        };
        self.rebuild(|importer| {
            let mut stack = Vec::new();
            for sample in self.samples().filter(passes) {
                stack.clear();
                importer.visible_locations(sample.stack, &hidden, &mut stack);
                importer.sample_with_stack(sample, &stack);
            }
        })
    }

    fn matching_functions(&self, patterns: &[Regex]) -> Vec<bool> {
        let matches = |pattern: &Regex, name: &str| {
            pattern.is_match(name) || (name.contains('<') && pattern.is_match(&short_name(name)))
        };
        let names = self.functions().map(|(id, _)| self.function_name(id));
        names.map(|name| patterns.iter().any(|pattern| matches(pattern, name))).collect()
    }

    fn matching_label_sets(&self, wanted: &BTreeMap<String, Vec<String>>) -> Vec<bool> {
        let origin = self.origin();
        let mut shared = origin.labels;
        shared.extend(origin.pid.map(|pid| (Label::PID.to_owned(), pid.to_string())));
        let has = |labels: &[Label], key: &str, values: &[String]| {
            let mut own = labels.iter().filter(|label| self.string(label.key) == key).peekable();
            match own.peek() {
                Some(_) => own.any(|label| values.contains(&self.label_text(label.value).into())),
                None => shared.get(key).is_some_and(|value| values.contains(value)),
            }
        };
        (0..self.label_sets.len())
            .map(|set| {
                wanted.iter().all(|(key, values)| has(self.label_sets.get(set), key, values))
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn by_function() -> Result<(), Error> {
        let profile = profile_of(&["a b+x c 1", "a Vec<T>::push 2", "[lost] 4", "b 8"]);
        let after = |filter: Filter| stacks(&profile.filter(&filter));
        let all = Filter::default;
        assert_eq!(after(all().focus("x")?), ["a b+x c 1"]);
        assert_eq!(
            after(all().focus("Vec::push")?.focus("lost")?),
            ["[lost] 4", "a Vec<T>::push 2"]
        );
        assert_eq!(after(all().focus("^a")?.ignore("<T>")?), ["a b+x c 1"]);
        assert_eq!(after(all().hide("b|push|lost")?), [" 8", "[lost] 4", "a 2", "a x c 1"]);
        assert_eq!(after(all().focus("x")?.hide("x")?), ["a b c 1"]);
        Ok(())
    }

    #[test]
    fn by_label() {
        let mut profile = profile_of(&["a cpu=0 t=x 1", "a cpu=1 t=x 2", "a t=y 4", "a host=db 8"]);
        profile.header_mut().comments = vec!["label:host=web".into(), "pid=7".into()];
        let total = |labels: &[(&str, &str)]| {
            let filter =
                labels.iter().fold(Filter::default(), |f, (key, value)| f.label(key, value));
            profile.filter(&filter).total(0)
        };
        assert_eq!(total(&[("t", "x")]), 3);
        assert_eq!(total(&[("t", "x"), ("t", "y")]), 7);
        assert_eq!(total(&[("t", "x"), ("cpu", "0")]), 1);
        assert_eq!(total(&[("host", "web")]), 7);
        assert_eq!(total(&[("pid", "7")]), 15);
        assert_eq!(total(&[("pid", "8")]), 0);
    }
}
