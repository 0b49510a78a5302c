//! The windows that a sink has yet to take: the one being offered, those on disk, those in memory.

use std::collections::VecDeque;
use std::io;

use super::compact::{self, Losses};
use super::recipient::Disk;
use crate::export::folder::{ClaimedFile, OpenFiles, Piece, Spool};
use crate::export::snapshot::Snapshot;
use crate::os::job_thread;
use crate::profile::Kind;

/// Oldest first: the current window, the spool's, the fresh ones, and those in memory alone.
pub(super) struct Backlog {
    current: Option<Current>,
    spool: Option<Spool>,
    /// The latest of those on disk, which are in memory too, since they are about to be sent.
    fresh: VecDeque<(Snapshot, ClaimedFile)>,
    memory: VecDeque<Snapshot>,
    open: Option<OpenFiles>,
    pieces: Vec<Piece>,
    memory_budget: u64,
    losses: Losses,
}

struct Current {
    snapshot: Snapshot,
    /// Its file, once it has one.
    claim: Option<ClaimedFile>,
}

impl Backlog {
    pub(super) fn new(disk: Option<Disk>, memory_budget: u64) -> Self {
        let (spool, open) = match disk {
            None => (None, None),
            Some(Disk::Snapshots(folder)) => (None, Some(OpenFiles::new(folder, String::new()))),
            Some(Disk::Spool(folder, collector)) => Some(Spool::open(folder, collector)).unzip(),
        };
        let (current, fresh, memory, pieces, losses) = Default::default();
        Self { current, spool, fresh, memory, open, pieces, memory_budget, losses }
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
        (current + self.spool.as_ref().map_or(0, Spool::len) + self.fresh.len()) as u64
    }

    pub(super) fn add(&mut self, snapshots: VecDeque<Snapshot>) {
        self.spool.iter_mut().for_each(Spool::rescan_if_due);
        self.pieces.retain(|piece| snapshots.iter().all(|closed| closed.kind() != piece.kind));
        self.memory.extend(snapshots);
        compact::drop_older_profiles(&mut self.memory);
    }

    /// The folder's wait for the snapshots before them, so that a kill leaves no gap.
    pub(super) fn add_pieces(&mut self, pieces: Vec<Piece>) {
        self.pieces.extend(pieces);
        if self.spool.is_some() {
            self.append_pieces();
        }
    }

    pub(super) fn append_pieces(&mut self) {
        for piece in self.pieces.drain(..) {
            self.open.iter_mut().for_each(|open| open.append(&piece));
        }
    }

    /// Writes a snapshot to the service's folder, in place of its open window.
    pub(super) fn write_snapshot(&mut self, window: &Snapshot) -> io::Result<()> {
        self.open.as_mut().map_or(Ok(()), |open| open.write_snapshot(window))
    }

    /// The oldest snapshot. It stays the same until [`Self::finish_current`].
    pub(super) fn current(&mut self) -> io::Result<Option<Snapshot>> {
        if self.current.is_none() {
            let stored = self.spool.as_mut().map_or(Ok(None), Spool::claim_oldest);
            let stored = match stored {
                Err(error) if self.fresh.is_empty() && self.memory.is_empty() => return Err(error),
                stored => stored.ok().flatten().or_else(|| self.fresh.pop_front()),
            };
            self.current = match stored {
                Some((snapshot, claim)) => Some(Current { snapshot, claim: Some(claim) }),
                None => self.memory.pop_front().map(|snapshot| Current { snapshot, claim: None }),
            };
        }
        // Only the first attempt gets the profile, so that a slow answer does not keep it in memory.
        Ok(self.current.as_mut().map(|Current { snapshot, .. }| {
            let whole = snapshot.clone();
            snapshot.drop_profile();
            whole
        }))
    }

    /// Notes on disk whether the collector may be getting the current window, so that the next process
    /// does not send it again.
    #[cfg(feature = "push")]
    pub(super) fn set_sending(&mut self, is_sending: bool) {
        match (&mut self.current, &mut self.open) {
            (Some(Current { claim: Some(claim), .. }), _) => claim.set_sending(is_sending),
            (Some(Current { snapshot, .. }), Some(open)) => open.discard(snapshot),
            _ => {}
        }
    }

    pub(super) fn finish_current(&mut self, was_delivered: bool) {
        match self.current.take().and_then(|current| current.claim) {
            Some(claim) if was_delivered => claim.finish(),
            Some(claim) => claim.give_up(),
            None => {}
        }
    }

    /// Whether a window that is worth keeping would die with the process, though there is a spool.
    pub(super) fn has_unstored(&self) -> bool {
        self.spool.is_some() && self.memory.iter().any(|window| !window.is_idle)
    }

    /// Puts the windows on disk, if this sink has a place there.
    pub(super) fn store(&mut self) -> io::Result<()> {
        let (Some(spool), Some(open)) = (&mut self.spool, &mut self.open) else { return Ok(()) };
        if let Some(current @ Current { claim: None, .. }) = &mut self.current {
            current.claim = Some(Spool::store(open, &current.snapshot)?);
        }
        while let Some(oldest) = self.memory.front() {
            let claim = Spool::store(open, oldest)?;
            self.fresh.extend(self.memory.pop_front().map(|window| (window, claim)));
            let surplus = self.fresh.len().saturating_sub(Kind::ALL.len());
            self.fresh.drain(..surplus).for_each(|(_, claim)| spool.release(claim));
        }
        Ok(())
    }

    /// Keeps no more in memory than it must, and lets other processes send what is on disk.
    pub(super) fn shed(&mut self) {
        let current = self.current.iter_mut().map(|current| &mut current.snapshot);
        current.chain(&mut self.memory).for_each(Snapshot::drop_profile);
        if let Some(spool) = &mut self.spool {
            self.fresh.drain(..).for_each(|(_, claim)| spool.release(claim));
        }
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
