//! The sampling thread's side of the table: where each block that is in use was allocated.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::marks::{FreeCount, Mark};
use super::sample::TABLE;
use super::table::{BlockId, Fate};
use crate::profile::Marker;
use crate::tally::{Site, Stack, TALLY_BYTES, Tally, Weight};

struct Block {
    site: Arc<Site>,
    weight: Weight,
    allocated: FreeCount,
}

/// The table's blocks, and some that were freed lately. Those from one site share it, and sites are
/// bounded as in a tally.
#[derive(Default)]
pub(super) struct InUse {
    blocks: HashMap<BlockId, Block>,
    sites: HashSet<Arc<Site>>,
    site_bytes: usize,
    /// The number of blocks at which the freed ones are next forgotten.
    sweep_at: usize,
}

impl InUse {
    pub(super) fn add(
        &mut self,
        (id, allocated): (BlockId, FreeCount),
        site: &Site,
        weight: Weight,
    ) {
        let site = site.clone().fitted(self.site_bytes, TALLY_BYTES, |it| self.sites.contains(it));
        let site = self.sites.get(&site).cloned().unwrap_or_else(|| {
            self.site_bytes += site.bytes();
            let site = Arc::new(site);
            self.sites.insert(site.clone());
            site
        });
        self.blocks.insert(id, Block { site, weight, allocated });
    }

    pub(super) fn is_sweep_due(&self) -> bool {
        self.blocks.len() >= self.sweep_at
    }

    /// Forgets the blocks that were freed before `count`.
    pub(super) fn sweep(&mut self, count: FreeCount) {
        let gone = Vec::from_iter(self.blocks.keys().copied().filter(|&id| !TABLE.holds(id)));
        let later = count.freed_since();
        gone.iter().filter(|id| !later.contains(id)).for_each(|id| _ = self.blocks.remove(id));
        self.sites.retain(|site| Arc::strong_count(site) > 1);
        self.site_bytes = self.sites.iter().map(|site| site.bytes()).sum();
        self.sweep_at = self.blocks.len() * 3 / 2 + 256;
    }

    /// What was in use at `count`, with the blocks that a scan found after it. The records must have been
    /// collected since the scan: then a block that has none will never have one.
    pub(super) fn tally(&self, count: FreeCount, scanned: Vec<(BlockId, Fate, Weight)>) -> Tally {
        let mut tally = self.recorded_at(count);
        for (block, fate, weight) in scanned {
            if !self.blocks.contains_key(&block) && TABLE.holds(block) {
                tally.add(without_stack(fate), weight);
            }
        }
        tally
    }

    fn recorded_at(&self, count: FreeCount) -> Tally {
        let older = self.blocks.iter().filter(|(_, block)| block.allocated <= count);
        let (held, freed): (Vec<_>, Vec<_>) = older.partition(|(id, _)| TABLE.holds(**id));
        let later = count.freed_since();
        let freed_later = freed.into_iter().filter(|(id, _)| later.contains(id));
        by_site(held.into_iter().chain(freed_later).map(|(_, block)| block))
    }

    /// What was in use at a mark since the last sweep. The records must have been collected since.
    pub(super) fn tally_at(&self, mark: Mark) -> Tally {
        let mut tally = self.recorded_at(mark.frees);
        // A block with no record does not say when it was allocated, so each counts only if there is room.
        let mut rest = mark.bytes.saturating_sub(tally.iter().map(|(_, it)| it.amount).sum());
        for (_, fate, weight) in TABLE.scan().filter(|(_, fate, _)| *fate != Fate::Sent) {
            if let Some(less) = (rest + 1023).checked_sub(weight.amount) {
                rest = less.saturating_sub(1023);
                tally.add(without_stack(fate), weight);
            }
        }
        tally.add(Site::missing(Marker::Unsampled), Weight { amount: rest, objects: 0 });
        tally
    }
}

fn by_site<'a>(blocks: impl Iterator<Item = &'a Block>) -> Tally {
    let mut sums = HashMap::<*const Site, (&Site, Weight)>::default();
    for Block { site, weight, .. } in blocks {
        sums.entry(Arc::as_ptr(site)).or_insert((site, Weight::default())).1 += *weight;
    }
    // The sites have been fitted already.
    let mut tally = Tally::with_bound(usize::MAX);
    sums.into_values().for_each(|(site, weight)| tally.add(site.clone(), weight));
    tally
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
