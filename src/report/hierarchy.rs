//! The rows of a report, flat or nested, by the rules of Linux perf.

use std::cmp::Reverse;
use std::fmt;

use super::entries::{Entries, EntryId, ROOT};
use super::{Classes, Layout, Weight, percent};

/// A row of a [`Hierarchy`].
#[derive(Clone, Debug)]
pub struct Row {
    /// What it stands for: by default, the name of one function.
    pub names: Vec<String>,
    /// Its weight in each class.
    pub weights: Vec<Weight>,
    /// Its level, from 0.
    pub(crate) depth: usize,
    pub(super) entry: EntryId,
}

/// The rows of a report, heaviest first and then by name.
pub struct Hierarchy<'a> {
    pub(crate) classes: &'a Classes<'a>,
    pub(crate) layout: Layout,
    pub(super) entries: Entries<'a>,
    /// Each is followed by its children, which share its weight.
    pub(super) rows: Vec<Row>,
    /// How many more entries the layout's `min_percent` and `limit` filtered out, at all levels.
    pub(crate) filtered: usize,
}

impl<'a> Hierarchy<'a> {
    /// Groups and sorts the samples of `classes`.
    pub fn new(classes: &'a Classes<'a>, layout: &Layout) -> Self {
        Self::with_progress(classes, layout, |_, _| {})
    }

    /// Now and then tells `progress` how many of how many samples are done.
    pub(crate) fn with_progress(
        classes: &'a Classes<'a>,
        layout: &Layout,
        progress: impl FnMut(usize, usize),
    ) -> Self {
        let entries = Entries::count(&[classes], layout, progress);
        let mut all =
            Self { classes, layout: layout.clone(), entries, rows: Vec::new(), filtered: 0 };
        // Children come after their parents. A parent whose children cancel out is still needed.
        let mut children = vec![Vec::new(); all.entries.all.len()];
        for (id, entry) in all.entries.all.iter().enumerate().skip(ROOT + 1).rev() {
            if !children[id].is_empty() || all.sizes(id).any(|size| size != 0) {
                children[entry.parent].push(id);
                all.filtered += 1;
            }
        }
        all.add_rows(ROOT, 0, &children);
        all.filtered -= all.rows.len();
        all
    }

    /// The rows, in order.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    fn add_rows(&mut self, parent: EntryId, depth: usize, children: &[Vec<EntryId>]) {
        let mut visible = children[parent].clone();
        visible.retain(|&entry| {
            let mut sizes = self.sizes(entry).zip(&self.classes.classes);
            sizes.any(|(size, class)| percent(size, class.magnitude) >= self.layout.min_percent)
        });
        visible.sort_by_cached_key(|&entry| self.rank(entry));
        for entry in visible.into_iter().take(self.layout.limit) {
            let names = self.entries.names(entry).map(str::to_owned).collect();
            let weights = self.entries.all[entry].weights.clone();
            self.rows.push(Row { names, weights, depth, entry });
            self.add_rows(entry, depth + 1, children);
        }
    }

    /// An entry's absolute weight in each class.
    fn sizes(&self, entry: EntryId) -> impl Iterator<Item = i64> {
        let weights = self.entries.all[entry].weights.iter();
        weights.map(|weight| weight.measure(self.layout.children).saturating_abs())
    }

    /// Classes that measure something else than the first only break ties.
    fn rank(&self, entry: EntryId) -> impl Ord {
        let (classes, mut alike, mut others) = (&self.classes.classes, 0, Vec::new());
        for (size, class) in self.sizes(entry).zip(classes) {
            if class.value_type == classes[0].value_type {
                alike += i128::from(size);
            } else {
                others.push(size);
            }
        }
        (Reverse((alike, others)), Vec::from_iter(self.entries.names(entry)))
    }
}

impl fmt::Debug for Hierarchy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hierarchy").field("rows", &self.rows).finish_non_exhaustive()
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
        (hierarchy.rows().to_vec(), hierarchy.filtered)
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
    fn accumulation_counts_recursion_once_a_sample() {
        let layout = Layout { children: true, ..Layout::default() };
        assert_eq!(
            table(&["a b a b 3", "a 1", "2"], &layout),
            ["a 1/4", "b 3/3", "[no stack] 2/2"]
        );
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
        assert_eq!(table(&samples, &Layout { limit: 1, ..nested }), ["x 7/7", "-a 4/4", "+5"]);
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
