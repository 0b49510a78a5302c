//! The worker's side of the table: where each block that is in use was allocated.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::table::{BlockId, Fate};
use super::{TABLE, Weight};
use crate::stacks::{Chain, Gap, Place, Tally};

type Site = (Chain, Place);

/// No larger than the table. Blocks from one site share its stack.
#[derive(Default)]
pub(super) struct InUse {
    blocks: HashMap<BlockId, (Rc<Site>, Weight)>,
    sites: HashSet<Rc<Site>>,
    /// The number of blocks at which the freed ones are next forgotten.
    sweep_at: usize,
}

impl InUse {
    pub(super) fn add(&mut self, block: BlockId, site: &Site, weight: Weight) {
        // Most blocks are gone before their record arrives.
        if !TABLE.holds(block) {
            return;
        }
        let site = self.sites.get(site).cloned().unwrap_or_else(|| Rc::new(site.clone()));
        self.sites.insert(site.clone());
        self.blocks.insert(block, (site, weight));
        if self.blocks.len() >= self.sweep_at {
            self.sweep();
        }
    }

    fn sweep(&mut self) {
        self.blocks.retain(|&block, _| TABLE.holds(block));
        self.sites.retain(|site| Rc::strong_count(site) > 1);
        self.sweep_at = self.blocks.len() * 3 / 2 + 256;
    }

    /// What is still in use of the blocks that a scan found. The records must have been collected
    /// since the scan: then a block that has none will never have one.
    pub(super) fn tally(&mut self, scanned: Vec<(BlockId, Fate, Weight)>) -> Tally<Weight> {
        self.sweep();
        let mut by_site = HashMap::<*const Site, (&Site, Weight)>::default();
        for (site, weight) in self.blocks.values() {
            by_site.entry(Rc::as_ptr(site)).or_insert((site, Weight::default())).1 += *weight;
        }
        let mut tally = Tally::default();
        for ((chain, place), weight) in by_site.into_values() {
            tally.add(chain.clone(), place.clone(), weight);
        }
        for (block, fate, weight) in scanned {
            if !self.blocks.contains_key(&block) && TABLE.holds(block) {
                tally.add(without_stack(fate), Place::default(), weight);
            }
        }
        tally
    }
}

/// What stands for the stack of a sample that has no record here.
pub(super) fn without_stack(fate: Fate) -> Chain {
    Chain::empty(match fate {
        Fate::Lost => Gap::Lost,
        Fate::Agent => Gap::Profiler,
        // A record that was sent went to an earlier agent, or to that of the parent process.
        Fate::Unsampled | Fate::Sent => Gap::Unsampled,
    })
}
