//! Keeping a page small enough to open, by leaving out rare label values and rare calls.
//!
//! What stays is exact: the total of every bar, of every label that is left, and of every node that
//! is kept. A call that goes is counted in a frame named `[folded]` under its caller.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::samples::{Group, Node, ROOT, Row, Rows, Samples, Table};
use crate::report::frames::Name;

/// More would be no use in a menu.
const MOST_VALUES_OF_A_KEY: usize = 200;
const MOST_KEYS: usize = 50;
/// A key with this few values, such as a state, is worth more than the rarest calls.
const FEW_VALUES: usize = 12;
/// With fewer nodes than this, what remains of the labels goes before any more calls do.
const FEW_NODES: usize = 1000;

pub struct Shrinker {
    pub samples: Samples,
    values_of_a_key: usize,
    /// How many values each key had at first.
    values_at_first: BTreeMap<Name, usize>,
}

impl Shrinker {
    pub fn new(samples: Samples, most_bytes: usize) -> Self {
        let values_at_first = values_by_key(&samples);
        let is_too_many = values_at_first.len() > MOST_KEYS
            || values_at_first.values().any(|&values| values > MOST_VALUES_OF_A_KEY);
        let values_of_a_key = MOST_VALUES_OF_A_KEY;
        let mut shrinker = Self { samples, values_of_a_key, values_at_first };
        if is_too_many {
            shrinker.drop_labels();
        }
        // Finding out by writing it all would take many times the memory.
        while let fraction @ ..1.0 = most_bytes as f64 / shrinker.least_bytes() as f64
            && shrinker.shrink(fraction)
        {}
        shrinker
    }

    /// Each number in the data takes a digit and a comma, at least.
    fn least_bytes(&self) -> usize {
        let Samples { sides, nodes, .. } = &self.samples;
        let numbers = sides.iter().map(|side| side.rows.items.len() * (3 + side.values.len()));
        2 * (numbers.sum::<usize>() + 2 * nodes.items.len())
    }

    /// Aims for this fraction of the size. `false` if there is nothing more to leave out.
    pub fn shrink(&mut self, fraction: f64) -> bool {
        let Samples { sides, nodes, labels, .. } = &self.samples;
        let rows = || sides.iter().flat_map(|side| &side.rows.items);
        let unlabelled: HashSet<_> = rows().map(|row| (row.node, row.slice)).collect();
        let is_due_to_labels = rows().count() > 2 * unlabelled.len();
        let nodes = nodes.items.len();
        if !labels.items.is_empty()
            && (nodes < FEW_NODES || is_due_to_labels && self.values_of_a_key > FEW_VALUES)
        {
            self.values_of_a_key /= 4;
            self.drop_labels();
            return true;
        }
        // Each node that stays may gain a `[folded]` child, so not every aim makes the tree smaller.
        let mut aim = (nodes as f64 * fraction * 0.7) as usize;
        while self.fold_calls(aim.max(1)) >= nodes {
            if aim <= 1 {
                return false;
            }
            aim /= 2;
        }
        true
    }

    /// What was left out, for the header.
    pub fn omissions(&self) -> Vec<String> {
        let now = values_by_key(&self.samples);
        let cut = self.values_at_first.iter().filter_map(|(key, &all)| {
            let (kept, key) =
                (now.get(key).copied().unwrap_or(0), self.samples.dictionary.text(*key));
            (kept < all).then(|| format!("{kept} of the {all} values of {key:.100}"))
        });
        let cut = BTreeSet::from_iter(cut).into_iter().take(MOST_KEYS);
        let labels = cut.reduce(|list, key| list + ", " + &key).map(|list| {
            format!("The filter by label offers only the heaviest {list}; --label takes any.")
        });
        let calls = "To keep the page small, rare calls are shown as [folded], \
                     so a function's figures may be too low.";
        labels.into_iter().chain(self.samples.has_folded.then(|| calls.to_owned())).collect()
    }

    /// The sum, for each of `count` things, of its shares of each sample type of each side.
    fn weigh(&self, count: usize, thing: impl Fn(&Row) -> u32) -> Vec<f64> {
        let mut weights = vec![0.0; count];
        for Rows { rows, values } in &self.samples.sides {
            for values in values {
                let sizes = values.iter().map(|value| value.unsigned_abs() as f64);
                let whole = sizes.clone().sum::<f64>().max(1.0);
                for (row, size) in rows.items.iter().zip(sizes) {
                    weights[thing(row) as usize] += size / whole;
                }
            }
        }
        weights
    }

    fn drop_labels(&mut self) {
        let Samples { labels, groups, .. } = &self.samples;
        let mut weights = vec![0.0; labels.items.len()];
        for (group, weight) in
            groups.items.iter().zip(self.weigh(groups.items.len(), |it| it.group))
        {
            group.labels.iter().for_each(|&label| weights[label as usize] += weight);
        }
        let (mut kept, mut taken) = (Table::of([]), HashMap::<Name, usize>::default());
        let mut new_labels = vec![None; weights.len()];
        for label in heaviest_first(&weights) {
            let [key, _] = labels.items[label];
            if taken.len() < MOST_KEYS || taken.contains_key(&key) {
                let count = taken.entry(key).or_default();
                *count += 1;
                new_labels[label] =
                    (*count <= self.values_of_a_key).then(|| kept.id(labels.items[label]));
            }
        }
        let mut merged = Table::of([]);
        let new_groups = Vec::from_iter(groups.items.iter().map(|group| {
            let labels = group.labels.iter().filter_map(|&it| new_labels[it as usize]).collect();
            merged.id(Group { labels, ..*group })
        }));
        (self.samples.labels, self.samples.groups) = (kept, merged);
        self.move_rows(|row| Row { group: new_groups[row.group as usize], ..row });
    }

    /// Keeps the heaviest nodes, and returns how many the tree then has.
    fn fold_calls(&mut self, count: usize) -> usize {
        let mut weights = self.weigh(self.samples.nodes.items.len(), |row| row.node);
        let folded = self.samples.folded_frame();
        let nodes = &mut self.samples.nodes;
        for (id, node) in nodes.items.iter().enumerate().skip(1).rev() {
            weights[node.parent as usize] += weights[id];
        }
        // A parent weighs at least as much as its child and comes first, so it is kept if that is.
        let mut is_kept = vec![false; weights.len()];
        heaviest_first(&weights).into_iter().take(count).for_each(|node| is_kept[node] = true);
        let (mut kept, mut new_nodes) = (Table::of([ROOT]), vec![0]);
        for (id, node) in nodes.items.iter().enumerate().skip(1) {
            let parent = new_nodes[node.parent as usize];
            let frame = if is_kept[id] { node.frame } else { folded };
            let is_inside_folded = !is_kept[node.parent as usize];
            new_nodes.push(if is_inside_folded { parent } else { kept.id(Node { parent, frame }) });
        }
        *nodes = kept;
        self.move_rows(|row| Row { node: new_nodes[row.node as usize], ..row });
        self.samples.nodes.items.len()
    }

    fn move_rows(&mut self, moved: impl Fn(Row) -> Row) {
        for side in &mut self.samples.sides {
            let old = std::mem::replace(side, Rows::new(side.values.len()));
            for (position, &row) in old.rows.items.iter().enumerate() {
                side.add(moved(row), old.values.iter().map(|values| values[position]));
            }
        }
    }
}

fn values_by_key(samples: &Samples) -> BTreeMap<Name, usize> {
    let mut counts = BTreeMap::new();
    samples.labels.items.iter().for_each(|[key, _]| *counts.entry(*key).or_default() += 1);
    counts
}

/// Positions. Of equal weights, the earlier comes first.
fn heaviest_first(weights: &[f64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..weights.len());
    order.sort_by(|&a, &b| weights[b].total_cmp(&weights[a]));
    order
}
