//! What people type to choose functions: a regular expression, or a name pasted from a report.

use regex_lite::Regex;

use super::prune::compile;
use super::{Error, Marker, Profile, short_name};

/// Frames that reports show beside the markers. As expressions they would match nearly any name.
const BRACKETED_FRAMES: [&str; 5] =
    ["[folded]", "[profiler]", "[runtime]", "[no stack]", "[no own code]"];
/// What a table puts for the middle of a name that is too long for the terminal.
const CUT: char = '…';

/// Matches a name as recorded or as reports shorten it, if its text is found there literally or as
/// a regular expression. Text that is the whole name of some function is taken literally only.
pub(crate) struct Pattern {
    text: String,
    regex: Option<Regex>,
    is_whole: bool,
}

impl Pattern {
    /// Matches anywhere in a name.
    pub fn anywhere(text: &str) -> Result<Self, Error> {
        Self::new(text, text, false)
    }

    /// Matches a whole name. As in Go's pprof, it may leave out one leading `.`.
    pub fn whole(text: &str) -> Result<Self, Error> {
        Self::new(text, &format!("^({text})$"), true)
    }

    fn new(text: &str, expression: &str, is_whole: bool) -> Result<Self, Error> {
        let name = text.trim();
        let is_frame =
            BRACKETED_FRAMES.contains(&name) || Marker::ALL.iter().any(|it| it.name() == name);
        let pairs_up =
            |[open, close]: [char; 2]| name.matches(open).count() == name.matches(close).count();
        let could_be_name =
            name.contains(CUT) || [['(', ')'], ['[', ']']].into_iter().all(pairs_up);
        let regex = match compile(text, expression) {
            Ok(regex) => Some(regex).filter(|_| !is_frame),
            Err(_) if could_be_name => None,
            Err(error) => return Err(error),
        };
        Ok(Self { text: text.to_owned(), regex, is_whole })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is all of `name`, as a report may have shown it.
    pub fn is_name(&self, name: &str) -> bool {
        let is_same = |name: &str| match self.text.trim().split_once(CUT) {
            Some((head, tail)) => name.strip_prefix(head).is_some_and(|it| it.ends_with(tail)),
            None => name == self.text.trim(),
        };
        !name.is_empty() && (is_same(name) || is_same(&short_name(name)))
    }

    /// For each function of `profile`, whether it matches.
    pub fn functions(&self, profile: &Profile) -> Vec<bool> {
        let mut matches = profile.functions_named(|name| self.is_name(name));
        let regex = self.regex.as_ref().filter(|_| !matches.contains(&true));
        let is_match = |name: &str| regex.is_some_and(|regex| regex.is_match(name));
        let is_in = |name: &str| name.contains(&self.text) || is_match(name);
        for ((id, _), matches) in profile.functions().zip(&mut matches) {
            let name = profile.function_name(id);
            *matches |= match self.is_whole {
                true => {
                    let bare = name.strip_prefix('.').unwrap_or(name);
                    !name.is_empty() && (bare == self.text || is_match(bare))
                }
                false => is_in(name) || name.contains('<') && is_in(&short_name(name)),
            };
        }
        matches
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Builder;

    #[test]
    fn a_pasted_name_matches_itself_and_no_other() {
        let names = [
            "shop::products::{{closure}}",
            "shop::list::{closure#0}",
            "core::slice::<impl [T]>::sort",
            "main.(*Server).run",
            "operator|",
            "libc.so.6+0x9a2f1",
            "[unsampled]",
            "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
        ];
        let mut builder = Builder::new([]);
        names.iter().for_each(|name| _ = builder.frame(name));
        let profile = builder.finish();
        let matched = |pattern: Result<Pattern, _>| {
            let matches = pattern.unwrap().functions(&profile);
            Vec::from_iter((0..names.len()).filter(|&at| matches[at]))
        };
        let shown = [("<alloc::vec::Vec as Drop>::drop", 7), ("core::s…T]>::sort", 2)];
        for (text, position) in names.into_iter().zip(0..).chain(shown) {
            assert_eq!(matched(Pattern::anywhere(text)), [position], "{text}");
            assert_eq!(matched(Pattern::whole(text)), [position], "{text}");
        }
        assert_eq!(matched(Pattern::anywhere("{{closure}}")), [0]);
        assert_eq!(matched(Pattern::anywhere("^shop|sort$")), [0, 1, 2]);
        assert_eq!(matched(Pattern::anywhere("[lost]")), [0; 0]);
        assert!(Pattern::anywhere("(shop|core").is_err());
    }
}
