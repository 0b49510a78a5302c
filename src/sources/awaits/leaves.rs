//! The stacks at which one wait is registered. Waits with the same leaves share them.

use std::sync::Arc;

use foldhash::HashSet;

use super::events::LeafIndex;
use crate::image::RuntimeAddress;
use crate::label_store::SampleLabels;
use crate::profile::Marker;
use crate::profile::await_chains::{END_OF_LEAF, END_OF_WAKING_LEAF};
use crate::tally::{Site, Stack};

/// About 2,000 distinct waits in full detail. The work of a handover grows with their number.
const MOST_BYTES: usize = 2 << 20;

/// Never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Leaves(Arc<[(LeafIndex, Site)]>);

impl Leaves {
    /// `leaf`, if it makes a difference which one woke the task.
    pub(super) fn waking(&self, leaf: Option<LeafIndex>) -> Option<LeafIndex> {
        leaf.filter(|&leaf| self.0.len() > 1 && self.0.iter().any(|(index, _)| *index == leaf))
    }

    /// The site to count the wait at. Which of several leaves is to blame takes their names to tell, so
    /// their stacks go on together, in the form that [`await_chains`](crate::profile::await_chains) reads.
    pub(super) fn site(&self, waking: Option<LeafIndex>) -> Site {
        // A sample has one set of labels. A deadline or a shutdown signal is seldom the one with more.
        let rank =
            |(index, site): &&(_, Site)| (site.labels.iter().count(), Some(*index) == waking);
        let Some((_, first)) = self.0.iter().max_by_key(rank) else { return Site::default() };
        let rivals = || self.0.iter().filter(|(_, site)| site.labels == first.labels);
        if rivals().count() == 1 {
            return first.clone();
        }
        let frames = rivals().flat_map(|(index, site)| {
            let end = if Some(*index) == waking { END_OF_WAKING_LEAF } else { END_OF_LEAF };
            site.stack.frames().iter().copied().chain([RuntimeAddress(end)])
        });
        let image_at = |frame| rivals().find_map(|(_, site)| site.stack.image_at(frame));
        let marker = rivals().find_map(|(_, site)| site.stack.marker());
        Site { stack: Stack::new(frames.collect(), marker, image_at), ..first.clone() }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(_, site)| site.bytes()).sum()
    }
}

/// The leaves that are in use, in bounded memory.
#[derive(Default)]
pub(super) struct LeafTable {
    known: HashSet<Leaves>,
    bytes: usize,
}

impl LeafTable {
    /// As in a tally, new leaves lose their labels' values when room is short, and at last their stacks.
    pub(super) fn intern(&mut self, mut leaves: Vec<(LeafIndex, Site)>) -> Leaves {
        if let Some(leaves) = self.find_or_add(&leaves, MOST_BYTES / 4 * 3) {
            return leaves;
        }
        for (_, site) in &mut leaves {
            site.labels = site.labels.with_values_replaced(|_, _| false);
        }
        self.find_or_add(&leaves, MOST_BYTES).unwrap_or_else(|| {
            let lost = [(LeafIndex(0), Site::missing(Marker::Lost))];
            self.find_or_add(&lost, usize::MAX).unwrap_or_else(|| Leaves(lost.into()))
        })
    }

    /// For a wait that has no stack, for this reason.
    pub(super) fn missing(&mut self, marker: Marker, labels: SampleLabels) -> Leaves {
        self.intern(vec![(LeafIndex(0), Site { labels, ..Site::missing(marker) })])
    }

    fn find_or_add(&mut self, leaves: &[(LeafIndex, Site)], room: usize) -> Option<Leaves> {
        let leaves = Leaves(leaves.into());
        self.known.get(&leaves).cloned().or_else(|| {
            (self.bytes < room).then(|| {
                self.bytes += leaves.bytes();
                self.known.insert(leaves.clone());
                leaves
            })
        })
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.bytes >= MOST_BYTES / 2
    }

    /// Forgets those that nothing uses.
    pub(super) fn sweep(&mut self) {
        self.known.retain(|leaves| Arc::strong_count(&leaves.0) > 1);
        self.bytes = self.known.iter().map(Leaves::bytes).sum();
    }
}
