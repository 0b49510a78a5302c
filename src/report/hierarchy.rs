//! The rows of a report, flat or nested, by the rules of Linux perf.

use std::cmp::Ordering;
use std::fmt;

use super::tally::{EntryId, ROOT, Tally};
use super::{Class, Classes, Key, Names, Weight, percent};

/// How samples are grouped into rows, and which rows are shown. The default is every function
/// that was ever the leaf, heaviest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layout {
    /// What rows are keyed by.
    pub sort: Vec<Key>,
    /// Each key is a level under the one before. Otherwise a row has a value for every key.
    pub hierarchy: bool,
    /// An entry weighs what it called as well: rows go by [`Weight::total`], not [`Weight::own`].
    pub children: bool,
    /// How functions are named.
    pub names: Names,
    /// Filters out entries that have less than this percentage in every class.
    pub min_percent: f64,
    /// Filters out all but this many entries under each parent.
    pub limit: Option<usize>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            sort: vec![Key::Function],
            hierarchy: false,
            children: false,
            names: Names::default(),
            min_percent: 0.0,
            limit: None,
        }
    }
}

/// A visible entry of a [`Hierarchy`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// Its level, from 0.
    pub depth: usize,
    /// Its value for each key of its level.
    pub names: Vec<String>,
    /// Its weight in each class.
    pub weights: Vec<Weight>,
    pub(super) entry: EntryId,
}

/// Entries sorted within their parents, heaviest first and then by name. A parent and its
/// children share the same weight, so each level's own weights add up to the total.
pub struct Hierarchy<'a> {
    pub(super) classes: &'a Classes<'a>,
    pub(super) layout: Layout,
    pub(super) tally: Tally<'a>,
    pub(super) rows: Vec<Row>,
    filtered: usize,
}

impl<'a> Hierarchy<'a> {
    /// Groups and sorts the samples of `classes`.
    pub fn new(classes: &'a Classes<'a>, layout: &Layout) -> Self {
        Self::with_progress(classes, layout, |_, _| {})
    }

    /// Like [`new`](Self::new), and now and then tells `progress` how many of how many samples
    /// are done.
    pub fn with_progress(
        classes: &'a Classes<'a>,
        layout: &Layout,
        progress: impl FnMut(usize, usize),
    ) -> Self {
        let tally = Tally::count(&[classes], layout, progress);
        let ranking = Ranking { tally: &tally, classes: classes.classes(), layout };
        let (rows, filtered) = ranking.rows();
        Self { classes, layout: layout.clone(), tally, rows, filtered }
    }

    /// The visible entries, each followed by its children.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// How many more entries the layout's `min_percent` and `limit` filtered out, at all levels.
    pub fn filtered(&self) -> usize {
        self.filtered
    }
}

impl fmt::Debug for Hierarchy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hierarchy").field("rows", &self.rows).finish_non_exhaustive()
    }
}

struct Ranking<'a> {
    tally: &'a Tally<'a>,
    classes: &'a [Class],
    layout: &'a Layout,
}

impl Ranking<'_> {
    /// An entry's absolute weight in each class.
    fn sizes(&self, entry: EntryId) -> impl Iterator<Item = i64> {
        let weights = self.tally.weights(entry).iter();
        weights.map(|weight| weight.measure(self.layout.children).saturating_abs())
    }

    /// Classes that measure something else than the first only break ties.
    fn heavier_first(&self, left: EntryId, right: EntryId) -> Ordering {
        let sum = |entry| {
            let alike = |(_, class): &(i64, &Class)| class.value_type == self.classes[0].value_type;
            let sizes = self.sizes(entry).zip(self.classes).filter(alike);
            sizes.map(|(size, _)| i128::from(size)).sum::<i128>()
        };
        let unlike = |entry| {
            let sizes = self.sizes(entry).zip(self.classes);
            sizes
                .filter(|(_, class)| class.value_type != self.classes[0].value_type)
                .map(|(size, _)| size)
        };
        (sum(right).cmp(&sum(left)))
            .then_with(|| unlike(right).cmp(unlike(left)))
            .then_with(|| self.tally.names(left).cmp(self.tally.names(right)))
    }

    fn is_large_enough(&self, entry: EntryId) -> bool {
        let mut sizes = self.sizes(entry).zip(self.classes);
        sizes.any(|(size, class)| percent(size, class.magnitude) >= self.layout.min_percent)
    }

    /// The visible rows, and the count of the other entries.
    fn rows(&self) -> (Vec<Row>, usize) {
        let entries = &self.tally.entries;
        // Children come after their parents. A parent whose children cancel out is still needed.
        let mut children = vec![Vec::new(); entries.len()];
        for entry in (ROOT + 1..entries.len()).rev() {
            if !children[entry].is_empty() || self.sizes(entry).any(|size| size != 0) {
                children[entries[entry].parent].push(entry);
            }
        }
        let count: usize = children.iter().map(Vec::len).sum();

        let mut rows = Vec::new();
        let mut pending = vec![(ROOT, 0)];
        while let Some((entry, level)) = pending.pop() {
            if entry != ROOT {
                let names = self.tally.names(entry).map(str::to_owned).collect();
                let weights = self.tally.weights(entry).to_vec();
                rows.push(Row { depth: level - 1, names, weights, entry });
            }
            let mut visible = std::mem::take(&mut children[entry]);
            visible.retain(|&child| self.is_large_enough(child));
            visible.sort_unstable_by(|&left, &right| self.heavier_first(left, right));
            visible.truncate(self.layout.limit.unwrap_or(usize::MAX));
            pending.extend(visible.into_iter().rev().map(|child| (child, level + 1)));
        }
        let filtered = count - rows.len();
        (rows, filtered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Profile;
    use crate::profile::testing::{profile_of, random_profile};
    use crate::report::Event;

    fn layout(keys: &str) -> Layout {
        Layout {
            sort: keys.split(',').map(|key| key.parse().unwrap()).collect(),
            ..Layout::default()
        }
    }

    fn rows_of(profile: &Profile, layout: &Layout) -> (Vec<Row>, usize) {
        let classes = Classes::single(Event::new(profile, None).unwrap());
        let hierarchy = Hierarchy::new(&classes, layout);
        (hierarchy.rows().to_vec(), hierarchy.filtered())
    }

    fn table(samples: &[&str], layout: &Layout) -> Vec<String> {
        let (rows, filtered) = rows_of(&profile_of(samples), layout);
        let line = |row: &Row| {
            let Weight { own, total } = row.weights[0];
            format!("{}{} {own}/{total}", "-".repeat(row.depth), row.names.join(" "))
        };
        rows.iter().map(line).chain((filtered > 0).then(|| format!("+{filtered}"))).collect()
    }

    #[test]
    fn heaviest_first_and_ties_by_name() {
        let samples = ["main z 2", "main z+y 2", "main b 5"];
        assert_eq!(table(&samples, &Layout::default()), ["b 5/5", "y 2/2", "z 2/4"]);
    }

    #[test]
    fn accumulation_counts_recursion_once_a_sample() {
        let layout = Layout { children: true, ..Layout::default() };
        assert_eq!(
            table(&["a b a b 3", "a 1", "2"], &layout),
            ["a 1/4", "b 3/3", "[no stack] 2/2"]
        );
    }

    #[test]
    fn instances_of_a_generic_function_count_as_one_unless_names_are_full() {
        let samples = ["f<A> 1", "f<B> 2"];
        assert_eq!(table(&samples, &Layout::default()), ["f 3/3"]);
        let full = Layout { names: Names::Full, ..Layout::default() };
        assert_eq!(table(&samples, &full), ["f<B> 2/2", "f<A> 1/1"]);
    }

    #[test]
    fn keys_are_columns_or_levels_and_filtered_entries_are_counted_apart() {
        let samples = ["a thread_name=x 4", "b thread_name=x 3", "a thread_name=y 5", "c 1"];
        let flat = layout("thread,function");
        assert_eq!(table(&samples, &flat), ["y a 5/5", "x a 4/4", "x b 3/3", "[unknown] c 1/1"]);
        let nested = Layout { hierarchy: true, min_percent: 10.0, ..flat };
        assert_eq!(
            table(&samples, &nested),
            ["x 7/7", "-a 4/4", "-b 3/3", "y 5/5", "-a 5/5", "+2"]
        );
        assert_eq!(
            table(&samples, &Layout { limit: Some(1), ..nested }),
            ["x 7/7", "-a 4/4", "+5"]
        );
    }

    #[test]
    fn every_level_conserves_the_total() {
        let all = "application,process,thread,cpu,image,function,file,line,label:cpu";
        for seed in 0..100 {
            let mut layout = Layout { hierarchy: true, children: seed % 2 == 0, ..layout(all) };
            fastrand::Rng::with_seed(seed).shuffle(&mut layout.sort);
            let profile = random_profile(seed);
            let (rows, _) = rows_of(&profile, &layout);
            for depth in 0..layout.sort.len() {
                let level = rows.iter().filter(|row| row.depth == depth);
                assert_eq!(level.map(|row| row.weights[0].own).sum::<i64>(), profile.total(1));
            }
            for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.depth < 8) {
                let below = rows[index + 1..].iter().take_while(|other| other.depth > row.depth);
                let children = below.filter(|other| other.depth == row.depth + 1);
                assert_eq!(children.map(|row| row.weights[0].own).sum::<i64>(), row.weights[0].own);
                assert!((row.weights[0].own..=profile.total(1)).contains(&row.weights[0].total));
            }
        }
    }

    #[test]
    fn progress_runs_to_the_end() {
        let profile = profile_of(&["a 1", "b 1"]);
        let mut reports = Vec::new();
        let classes = Classes::single(Event::new(&profile, None).unwrap());
        Hierarchy::with_progress(&classes, &Layout::default(), |done, of| reports.push((done, of)));
        assert_eq!(reports, [(0, 2), (2, 2)]);
    }
}
