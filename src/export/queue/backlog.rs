//! The windows that a sink has yet to take: the one being offered, those on disk, those in memory.

use std::collections::VecDeque;
use std::io;

use super::compact::{self, Losses};
use crate::export::folder::{ClaimedFile, Spool};
use crate::export::snapshot::Snapshot;
use crate::os::job_thread;

pub(super) struct Backlog {
    current: Option<Current>,
    spool: Option<Spool>,
    memory: VecDeque<Snapshot>,
    memory_budget: u64,
    losses: Losses,
}

struct Current {
    snapshot: Snapshot,
    /// Its file, once it has one.
    claim: Option<ClaimedFile>,
}

impl Backlog {
    pub(super) fn new(spool: Option<Spool>, memory_budget: u64) -> Self {
        Self { current: None, spool, memory: VecDeque::new(), memory_budget, losses: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.current.is_none() && self.memory.is_empty() && self.windows_on_disk() == 0
    }

    pub(super) fn windows_in_memory(&self) -> u64 {
        let current = self.current.iter().filter(|current| current.claim.is_none());
        current.map(|current| &current.snapshot).chain(&self.memory).map(Snapshot::windows).sum()
    }

    pub(super) fn windows_on_disk(&self) -> u64 {
        let current = self.current.iter().filter(|current| current.claim.is_some()).count();
        (current + self.spool.as_ref().map_or(0, Spool::len)) as u64
    }

    pub(super) fn add(&mut self, snapshots: VecDeque<Snapshot>) {
        if let (None, Some(spool)) = (&self.current, &mut self.spool) {
            spool.rescan_if_due();
        }
        self.memory.extend(snapshots);
        compact::drop_older_profiles(&mut self.memory);
    }

    /// The oldest snapshot. It stays the same until [`Self::finish_current`].
    pub(super) fn current(&mut self) -> io::Result<Option<Snapshot>> {
        if self.current.is_none() {
            self.current = match self.spool.as_mut().map_or(Ok(None), Spool::claim_oldest) {
                Ok(Some((snapshot, claim))) => Some(Current { snapshot, claim: Some(claim) }),
                Err(error) if self.memory.is_empty() => return Err(error),
                _ => self.memory.pop_front().map(|snapshot| Current { snapshot, claim: None }),
            };
        }
        // Only the first attempt gets the profile, so that a slow answer does not keep it in memory.
        Ok(self.current.as_mut().map(|Current { snapshot, .. }| {
            let whole = snapshot.clone();
            snapshot.drop_profile();
            whole
        }))
    }

    pub(super) fn finish_current(&mut self) {
        if let Some(Current { claim: Some(claim), .. }) = self.current.take() {
            claim.finish();
        }
    }

    /// Keeps only the encodings, and moves them to the disk if this sink has a place there.
    pub(super) fn save(&mut self) -> io::Result<()> {
        let current = self.current.iter_mut().map(|current| &mut current.snapshot);
        current.chain(&mut self.memory).for_each(Snapshot::drop_profile);
        let Some(spool) = &mut self.spool else { return Ok(()) };
        if let Some(current @ Current { claim: None, .. }) = &mut self.current {
            current.claim = spool.store(&current.snapshot, true)?;
        }
        while let Some(oldest) = self.memory.front() {
            spool.store(oldest, false)?;
            self.memory.pop_front();
        }
        Ok(())
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        compact::memory_bytes(&self.memory)
    }

    pub(super) fn is_over_budget(&self) -> bool {
        self.memory_bytes() > self.memory_budget
    }

    /// Gets back within the budget.
    pub(super) fn compact(&mut self) {
        if self.is_over_budget() {
            let (mut windows, budget) = (std::mem::take(&mut self.memory), self.memory_budget);
            let losses;
            (losses, self.memory) =
                job_thread::run(move || (compact::to_budget(&mut windows, budget), windows));
            self.losses.extend(losses);
        }
    }

    /// The windows that were given up since the last call, and why.
    pub(super) fn take_losses(&mut self) -> Losses {
        self.losses.extend(self.spool.iter_mut().flat_map(Spool::take_losses));
        std::mem::take(&mut self.losses)
    }
}
