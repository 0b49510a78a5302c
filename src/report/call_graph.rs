//! The callers or callees of a hierarchy's entries, by the rules of Linux perf.

use foldhash::HashMap;

use super::entries::{EntryId, ROOT};
use super::frames::{Dictionary, Name};
use super::{Hierarchy, Key, percent};
use crate::profile::tables::Slices;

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

/// A sample, and how far along its stack the walk has come.
#[derive(Clone, Copy)]
struct Cursor {
    chain: u32,
    position: u32,
}

/// The stacks that some entry needs, each in the direction of the walk.
#[derive(Default)]
struct Chains {
    names: Slices<Name>,
    values: Vec<i64>,
}

impl Hierarchy<'_> {
    /// The call graph of each row in the first class: its branches in the order in which to print
    /// them. Only rows of the last level have any.
    pub(crate) fn call_graphs(&mut self, settings: CallGraph) -> Vec<Vec<Branch>> {
        let (chains, starts) = self.chains(settings.callees);
        let whole = self.classes.classes[0].magnitude;
        let walk = Walk { chains, dictionary: &self.entries.dictionary, settings, whole };
        let graph = |cursors| match settings.mode {
            CallGraphMode::Flat => walk.flat(cursors),
            CallGraphMode::Graph | CallGraphMode::Fractal => walk.tree(cursors),
        };
        starts.into_iter().map(graph).collect()
    }

    /// The stacks that pass through any row, and for each row where it lies in them.
    fn chains(&mut self, callees: bool) -> (Chains, Vec<Vec<Cursor>>) {
        let rows: HashMap<EntryId, usize> =
            self.rows.iter().map(|row| row.entry).zip(0..).collect();
        // A row that names its function need not repeat it.
        let skipped = usize::from(self.layout.sort.contains(&Key::Function));
        let mut chains = Chains::default();
        let mut starts = vec![Vec::<Cursor>::new(); self.rows.len()];
        for member in self.classes.members(0) {
            let mut entries = self.entries.of_frames(&member);
            if !self.layout.children {
                entries[1..].fill(ROOT);
            }
            if callees {
                entries.reverse();
            }
            let (chain, mut is_needed) = (chains.values.len() as u32, false);
            for (position, entry) in entries.iter().enumerate() {
                if let Some(&row) = rows.get(entry)
                    && starts[row].last().is_none_or(|cursor| cursor.chain != chain)
                {
                    starts[row].push(Cursor { chain, position: (position + skipped) as u32 });
                    is_needed = true;
                }
            }
            if is_needed {
                let names = self.entries.profiles[member.event].1.names(member.sample.stack);
                if callees {
                    chains.names.push(names.rev())
                } else {
                    chains.names.push(names)
                };
                chains.values.push(member.value);
            }
        }
        (chains, starts)
    }
}

struct Walk<'a> {
    chains: Chains,
    dictionary: &'a Dictionary,
    settings: CallGraph,
    whole: i64,
}

/// Cursors that have the same functions ahead, for some distance.
struct Group<'a> {
    run: &'a [Name],
    cursors: Vec<Cursor>,
    weight: i64,
}

impl Walk<'_> {
    fn ahead(&self, cursor: Cursor) -> &[Name] {
        &self.chains.names.get(cursor.chain as usize)[cursor.position as usize..]
    }

    fn weigh(&self, cursors: &[Cursor]) -> i64 {
        let values = cursors.iter().map(|cursor| self.chains.values[cursor.chain as usize]);
        values.fold(0, i64::saturating_add)
    }

    fn texts(&self, run: &[Name]) -> impl Iterator<Item = &str> {
        run.iter().map(|&name| self.dictionary.text(name))
    }

    /// Groups cursors by their next `distance` functions, heaviest first.
    fn groups(&self, cursors: Vec<Cursor>, distance: usize) -> Vec<Group<'_>> {
        let mut by_run = HashMap::<&[Name], Vec<Cursor>>::default();
        for cursor in cursors {
            let ahead = self.ahead(cursor);
            if !ahead.is_empty() {
                by_run.entry(&ahead[..distance.min(ahead.len())]).or_default().push(cursor);
            }
        }
        let group =
            |(run, cursors): (_, Vec<_>)| Group { run, weight: self.weigh(&cursors), cursors };
        let mut groups: Vec<_> = by_run.into_iter().map(group).collect();
        groups.sort_unstable_by(|left, right| {
            let by_weight = right.weight.unsigned_abs().cmp(&left.weight.unsigned_abs());
            by_weight.then_with(|| self.texts(left.run).cmp(self.texts(right.run)))
        });
        groups
    }

    fn is_shown(&self, group: &Group<'_>, base: i64) -> bool {
        percent(group.weight, base).abs() >= self.settings.min_percent
    }

    fn branch(&self, depth: usize, run: &[Name], weight: i64, base: i64) -> Branch {
        let functions = self.texts(run).map(str::to_owned).collect();
        Branch { depth, functions, weight, percent: percent(weight, base) }
    }

    fn flat(&self, cursors: Vec<Cursor>) -> Vec<Branch> {
        let groups = self.groups(cursors, usize::MAX).into_iter();
        let shown = groups.filter(|group| self.is_shown(group, self.whole));
        shown.map(|group| self.branch(0, group.run, group.weight, self.whole)).collect()
    }

    /// Without recursion, since a stack may be very deep.
    fn tree(&self, cursors: Vec<Cursor>) -> Vec<Branch> {
        let mut branches = Vec::new();
        let mut pending = self.fork(cursors, 0);
        while let Some((branch, cursors)) = pending.pop() {
            pending.extend(self.fork(cursors, branch.depth + 1));
            branches.push(branch);
        }
        branches
    }

    /// The branches that leave from where `cursors` stand, last first, each with its own cursors
    /// moved to its end.
    fn fork(&self, cursors: Vec<Cursor>, depth: usize) -> Vec<(Branch, Vec<Cursor>)> {
        let is_fractal = self.settings.mode == CallGraphMode::Fractal;
        let base = if is_fractal { self.weigh(&cursors).saturating_abs() } else { self.whole };
        let groups = self.groups(cursors, 1).into_iter();
        let (shown, hidden): (Vec<_>, Vec<_>) =
            groups.partition(|group| self.is_shown(group, base));
        let mut branches = Vec::new();
        if is_fractal && !hidden.is_empty() {
            let weight = hidden.iter().map(|group| group.weight).fold(0, i64::saturating_add);
            branches.push((self.branch(depth, &[], weight, base), Vec::new()));
        }
        for Group { mut cursors, weight, .. } in shown.into_iter().rev() {
            let run = cursors.iter().fold(self.ahead(cursors[0]), |run, &cursor| {
                &run[..run.iter().zip(self.ahead(cursor)).take_while(|(a, b)| a == b).count()]
            });
            cursors.iter_mut().for_each(|cursor| cursor.position += run.len() as u32);
            branches.push((self.branch(depth, run, weight, base), cursors));
        }
        branches
    }
}

#[cfg(test)]
mod tests {
    use super::CallGraphMode::{Flat, Fractal, Graph};
    use super::*;
    use crate::profile::testing::profile_of;
    use crate::report::{Classes, Event, Layout};

    /// `leaf` has half of the total of 200.
    const SAMPLES: &[&str] = &[
        "main a x leaf 60",
        "main b x leaf 20",
        "main c leaf 16",
        "main d leaf 4",
        "main other 100",
    ];

    fn graph(samples: &[&str], layout: Layout, of: &str, settings: CallGraph) -> Vec<String> {
        let profile = profile_of(samples);
        let classes = Classes::single(Event::new(&profile, None).unwrap());
        let mut hierarchy = Hierarchy::new(&classes, &layout);
        let row = hierarchy.rows().iter().position(|row| row.names == [of]).unwrap();
        let line =
            |b: &Branch| format!("{}{} {}", "-".repeat(b.depth), b.percent, b.functions.join(" "));
        hierarchy.call_graphs(settings)[row].iter().map(line).collect()
    }

    fn callers(mode: CallGraphMode, min_percent: f64) -> Vec<String> {
        let settings = CallGraph { mode, callees: false, min_percent };
        graph(SAMPLES, Layout::default(), "leaf", settings)
    }

    #[test]
    fn graph_mode_keeps_what_reaches_a_share_of_the_whole() {
        assert_eq!(callers(Graph, 10.0), ["40 x", "-30 a main", "-10 b main"]);
    }

    #[test]
    fn fractal_mode_goes_by_the_parent_and_shows_a_remainder() {
        assert_eq!(callers(Fractal, 10.0), ["80 x", "-75 a main", "-25 b main", "16 c main", "4 "]);
        assert_eq!(callers(Fractal, 30.0), ["80 x", "-75 a main", "-25 ", "20 "]);
    }

    #[test]
    fn flat_mode_lists_whole_chains() {
        assert_eq!(callers(Flat, 8.0), ["30 x a main", "10 x b main", "8 c main"]);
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
