//! The sampling thread's side of the table: where each block that is in use was allocated.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::sample::TABLE;
use super::table::{BlockId, Fate};
use crate::profile::Marker;
use crate::tally::{Site, Stack, TALLY_BYTES, Tally, Weight};

/// Has no more blocks than the table. Those from one site share it, and sites are bounded as in a tally.
#[derive(Default)]
pub(super) struct InUse {
    blocks: HashMap<BlockId, (Arc<Site>, Weight)>,
    sites: HashSet<Arc<Site>>,
    site_bytes: usize,
    /// The number of blocks at which the freed ones are next forgotten.
    sweep_at: usize,
}

impl InUse {
    pub(super) fn add(&mut self, block: BlockId, site: &Site, weight: Weight) {
        // Most blocks are gone before their record arrives.
        if !TABLE.holds(block) {
            return;
        }
        let site = site.clone().fitted(self.site_bytes, TALLY_BYTES, |it| self.sites.contains(it));
        let site = self.sites.get(&site).cloned().unwrap_or_else(|| {
            self.site_bytes += site.bytes();
            let site = Arc::new(site);
            self.sites.insert(site.clone());
            site
        });
        self.blocks.insert(block, (site, weight));
        if self.blocks.len() >= self.sweep_at {
            self.sweep();
        }
    }

    fn sweep(&mut self) {
        self.blocks.retain(|&block, _| TABLE.holds(block));
        self.sites.retain(|site| Arc::strong_count(site) > 1);
        self.site_bytes = self.sites.iter().map(|site| site.bytes()).sum();
        self.sweep_at = self.blocks.len() * 3 / 2 + 256;
    }

    /// What is still in use of the blocks that a scan found. The records must have been collected
    /// since the scan: then a block that has none will never have one.
    pub(super) fn tally(&mut self, scanned: Vec<(BlockId, Fate, Weight)>) -> Tally {
        self.sweep();
        let mut by_site = HashMap::<*const Site, (&Site, Weight)>::default();
        for (site, weight) in self.blocks.values() {
            by_site.entry(Arc::as_ptr(site)).or_insert((site, Weight::default())).1 += *weight;
        }
        // The sites have been fitted already.
        let mut tally = Tally::with_bound(usize::MAX);
        by_site.into_values().for_each(|(site, weight)| tally.add(site.clone(), weight));
        for (block, fate, weight) in scanned {
            if !self.blocks.contains_key(&block) && TABLE.holds(block) {
                tally.add(without_stack(fate), weight);
            }
        }
        tally
    }
}

/// What stands for the stack of a sample that has no record here.
pub(super) fn without_stack(fate: Fate) -> Site {
    match fate {
        Fate::Lost => Site::missing(Marker::Lost),
        Fate::Agent => Stack::profiler().into(),
        // A record that was sent went to an earlier agent, or to that of the parent process.
        Fate::Unsampled | Fate::Sent => Site::missing(Marker::Unsampled),
    }
}
