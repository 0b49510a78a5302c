//! The windows that a sink has yet to take: the one being offered, those on disk, those in memory.

use std::collections::VecDeque;
use std::io;

use crate::export::Snapshot;
use crate::export::folder::{Claim, Spool};

pub(super) struct Backlog {
    current: Option<Current>,
    spool: Option<Spool>,
    memory: VecDeque<Snapshot>,
    memory_budget: u64,
    losses: Vec<(u64, String)>,
}

struct Current {
    snapshot: Snapshot,
    /// Its file, once it has one.
    claim: Option<Claim>,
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
        Ok(self.current.as_ref().map(|current| current.snapshot.clone()))
    }

    pub(super) fn finish_current(&mut self) {
        if let Some(Current { claim: Some(claim), .. }) = self.current.take() {
            claim.finish();
        }
    }

    /// Moves all that is in memory to the disk, if this sink has a place there.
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

    pub(super) fn is_over_budget(&self) -> bool {
        self.memory.iter().map(Snapshot::memory_bytes).sum::<u64>() > self.memory_budget
    }

    /// Gets back within the budget by losing detail, not time: first the borders between windows,
    /// then the rarest stacks.
    pub(super) fn compact(&mut self) {
        while self.is_over_budget() {
            if let Some((older, newer)) = self.shortest_pair() {
                let merged = self.memory[older].merged_with(&self.memory[newer]);
                match merged {
                    Ok(merged) => {
                        self.memory[older] = merged;
                        self.memory.remove(newer);
                    }
                    Err(error) => {
                        let lost = self.memory.remove(older).map_or(0, |lost| lost.windows());
                        self.losses.push((lost, format!("the queue is full: {error}")));
                    }
                }
                continue;
            }
            // A lone window is about to be sent, and is left whole.
            let merged = self.memory.iter_mut().filter(|snapshot| snapshot.windows() > 1);
            let Some(largest) = merged.max_by_key(|snapshot| snapshot.memory_bytes()) else {
                return;
            };
            match largest.halved() {
                Some(smaller) => *largest = smaller,
                None => return,
            }
        }
    }

    /// The neighbours of one kind that together cover the fewest windows; the oldest of those.
    fn shortest_pair(&self) -> Option<(usize, usize)> {
        let memory = &self.memory;
        let next_alike = |older: usize| {
            (older + 1..memory.len()).find(|&newer| memory[newer].kind() == memory[older].kind())
        };
        (0..memory.len())
            .filter_map(|older| Some((older, next_alike(older)?)))
            .min_by_key(|&(older, newer)| memory[older].windows() + memory[newer].windows())
    }

    /// The windows that were given up since the last call, and why.
    pub(super) fn take_losses(&mut self) -> Vec<(u64, String)> {
        self.losses.extend(self.spool.iter_mut().flat_map(Spool::take_losses));
        std::mem::take(&mut self.losses)
    }
}
