//! The callers or callees of a hierarchy's entries, by the rules of Linux perf.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::entries::{EntryId, ROOT};
use super::frames::{Dictionary, Name};
use super::{Hierarchy, Key, percent};

/// The doc comments of the variants are the command line's help.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum CallGraphMode {
    /// A tree, in shares of the whole profile
    Graph,
    /// A tree, in shares of each parent
    Fractal,
    /// Whole chains
    Flat,
}

#[derive(Clone, Copy)]
pub struct CallGraph {
    pub mode: CallGraphMode,
    /// Lead towards the leaves, from an entry's outermost frame, which needs a layout with
    /// `children`. Otherwise towards the root, from its innermost frame.
    pub callees: bool,
    /// A branch needs at least this percentage to be shown.
    pub min_percent: f64,
}

/// A run of calls that all of the same samples go through.
pub struct Branch {
    /// How many branches lie between it and the entry.
    pub depth: usize,
    /// The functions, from the nearest to the entry. Empty for a fractal graph's remainder.
    pub functions: Vec<String>,
    pub weight: i64,
    /// The weight as a percentage of the mode's base.
    pub percent: f64,
}

/// The functions of one sample that the walk has yet to pass, and the sample's value.
type Chain<'a> = (&'a [Name], i64);

impl Hierarchy<'_> {
    /// The call graph of each row in the first class: its branches in the order in which to print
    /// them. Only rows of the last level have any.
    pub(crate) fn call_graphs(&mut self, settings: CallGraph) -> Vec<Vec<Branch>> {
        let rows: HashMap<EntryId, usize> =
            self.rows.iter().map(|row| row.entry).zip(0..).collect();
        // The stacks that pass through any row, each with the row's first position in it.
        let mut stacks = Vec::new();
        for member in self.classes.members(0) {
            let mut entries = self.entries.of_frames(&member);
            let frames = &self.entries.profiles[member.event].1;
            let mut names = Vec::from_iter(frames.names(member.sample.stack));
            if !self.layout.children {
                entries[1..].fill(ROOT);
            }
            if settings.callees {
                entries.reverse();
                names.reverse();
            }
            let found = entries.iter().enumerate().rev();
            let starts: HashMap<_, _> =
                found.filter_map(|(at, it)| Some((*rows.get(it)?, at))).collect();
            stacks.extend((!starts.is_empty()).then_some((names, member.value, starts)));
        }
        // A row that names its function need not repeat it.
        let skipped = usize::from(self.layout.sort.contains(&Key::Function));
        let mut chains = vec![Vec::new(); self.rows.len()];
        for (names, value, starts) in &stacks {
            starts.iter().for_each(|(&row, at)| chains[row].push((&names[at + skipped..], *value)));
        }
        let whole = self.classes.classes[0].magnitude;
        let splitter = Splitter { dictionary: &self.entries.dictionary, settings, whole };
        chains.into_iter().map(|chains| splitter.branches(chains)).collect()
    }
}

fn weigh(chains: &[Chain<'_>]) -> i64 {
    chains.iter().map(|&(_, value)| value).fold(0, i64::saturating_add)
}

struct Splitter<'a> {
    dictionary: &'a Dictionary,
    settings: CallGraph,
    whole: i64,
}

impl Splitter<'_> {
    /// Without recursion, since a stack may be very deep.
    fn branches(&self, chains: Vec<Chain<'_>>) -> Vec<Branch> {
        let mut branches = Vec::new();
        let mut pending = self.fork(chains, 0);
        while let Some((branch, chains)) = pending.pop() {
            pending.extend(self.fork(chains, branch.depth + 1));
            branches.push(branch);
        }
        branches
    }

    /// The branches into which `chains` divide, the last to print first, each with what is left of
    /// its chains. In flat mode, only equal chains share a branch, so nothing is left.
    fn fork<'a>(&self, chains: Vec<Chain<'a>>, depth: usize) -> Vec<(Branch, Vec<Chain<'a>>)> {
        let CallGraph { mode, min_percent, .. } = self.settings;
        let is_fractal = mode == CallGraphMode::Fractal;
        let base = if is_fractal { weigh(&chains).saturating_abs() } else { self.whole };
        let mut groups = HashMap::<&[Name], Vec<Chain<'a>>>::default();
        for (names, value) in chains.into_iter().filter(|(names, _)| !names.is_empty()) {
            let key = if mode == CallGraphMode::Flat { names } else { &names[..1] };
            groups.entry(key).or_default().push((names, value));
        }
        let is_shown = |chains: &Vec<_>| percent(weigh(chains), base).abs() >= min_percent;
        let (shown, hidden): (Vec<_>, Vec<_>) = groups.into_values().partition(is_shown);
        let branch = |run: &[Name], chains: &[Chain<'_>]| {
            let functions = run.iter().map(|&name| self.dictionary.text(name).into()).collect();
            let weight = weigh(chains);
            Branch { depth, functions, weight, percent: percent(weight, base) }
        };
        let mut branches = Vec::new();
        for mut chains in shown {
            let run = chains.iter().fold(chains[0].0, |run, (names, _)| {
                &run[..run.iter().zip(*names).take_while(|(a, b)| a == b).count()]
            });
            chains.iter_mut().for_each(|(names, _)| *names = &names[run.len()..]);
            branches.push((branch(run, &chains), chains));
        }
        branches.sort_by_cached_key(|(it, _)| {
            (it.weight.unsigned_abs(), Reverse(it.functions.clone()))
        });
        if is_fractal && !hidden.is_empty() {
            branches.insert(0, (branch(&[], &hidden.concat()), Vec::new()));
        }
        branches
    }
}

#[cfg(test)]
mod tests {
    use super::CallGraphMode::{Fractal, Graph};
    use super::*;
    use crate::profile::testing::profile_of;
    use crate::report::{Classes, Event, Layout};

    fn graph(samples: &[&str], layout: Layout, of: &str, settings: CallGraph) -> Vec<String> {
        let profile = profile_of(samples);
        let classes = Classes::single(Event::new(&profile, None).unwrap());
        let mut hierarchy = Hierarchy::new(&classes, &layout);
        let row = hierarchy.rows().iter().position(|row| row.names == [of]).unwrap();
        let line =
            |b: &Branch| format!("{}{} {}", "-".repeat(b.depth), b.percent, b.functions.join(" "));
        hierarchy.call_graphs(settings)[row].iter().map(line).collect()
    }

    #[test]
    fn fractal_mode_goes_by_the_parent_and_shows_a_remainder() {
        let samples = ["a x leaf 60", "b x leaf 20", "c leaf 16", "d leaf 4", "other 100"];
        let callers = |min_percent| {
            let settings = CallGraph { mode: Fractal, callees: false, min_percent };
            graph(&samples, Layout::default(), "leaf", settings)
        };
        assert_eq!(callers(10.0), ["80 x", "-75 a", "-25 b", "16 c", "4 "]);
        assert_eq!(callers(30.0), ["80 x", "-75 a", "-25 ", "20 "]);
    }

    #[test]
    fn with_accumulation_the_base_is_the_total_and_recursion_counts_once() {
        let samples = ["main f g f h 30", "main f 10"];
        let walk = |callees| {
            let layout = Layout { children: true, ..Layout::default() };
            graph(&samples, layout, "f", CallGraph { mode: Fractal, callees, min_percent: 0.0 })
        };
        assert_eq!(walk(true), ["75 g f h"]);
        assert_eq!(walk(false), ["75 g f main", "25 main"]);
    }

    #[test]
    fn only_the_last_level_has_chains() {
        let layout =
            Layout { sort: vec![Key::Function, Key::Cpu], hierarchy: true, ..Layout::default() };
        let settings = CallGraph { mode: Graph, callees: false, min_percent: 0.0 };
        let of = |name| graph(&["a b cpu=1 1"], layout.clone(), name, settings);
        assert_eq!((of("b"), of("1")), (vec![], vec!["100 a".to_owned()]));
    }
}
