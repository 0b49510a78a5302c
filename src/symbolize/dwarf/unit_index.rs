//! Where in a unit each function's entry and line rows are.
//!
//! It takes one pass over the unit to make, at the first address there, and is a small part of its size.

use foldhash::HashMap;

use super::functions::{EntryOffset, Functions};
use super::lines::{Checkpoint, LineTable, Program};
use super::memo::Memo;
use crate::image::Result;
use crate::os::sort;
use crate::symbolize::budget::{Allowance, Charge};
use crate::symbolize::span::{SpanList, SpanMap};

pub(super) struct UnitIndex {
    pub functions: SpanMap<EntryOffset>,
    pub checkpoints: SpanMap<Checkpoint>,
    /// The functions are those of a split unit, not of its skeleton.
    pub is_split: bool,
    pub memo: Memo,
    /// These two are the skeleton's, if there is one.
    pub abbreviations: Box<[u8]>,
    pub program: Option<Program>,
}

impl UnitIndex {
    pub(super) fn read(
        functions: Functions<'_, '_>,
        lines: Option<&LineTable<'_, '_>>,
        (abbreviations, is_split): (Box<[u8]>, bool),
        max_bytes: u64,
    ) -> Result<Self> {
        let entries = functions.list(max_bytes)?;
        let room = max_bytes.saturating_sub(entries.bytes());
        let checkpoints = lines.map(|lines| lines.checkpoints(functions.code, room)).transpose()?;
        Ok(Self {
            functions: entries,
            checkpoints: checkpoints.unwrap_or_else(|| SpanList::new(0).finish()),
            is_split,
            memo: Memo::default(),
            abbreviations,
            program: lines.map(|lines| lines.program.clone()),
        })
    }

    fn bytes(&self) -> u64 {
        let indexes = self.functions.bytes() + self.checkpoints.bytes();
        indexes + self.memo.bytes() + self.abbreviations.len() as u64 + 2 * size_of::<Kept>() as u64
    }
}

/// The indexes of an image's units, by where the unit starts. The least recently used go first.
#[derive(Default)]
pub(super) struct UnitIndexes {
    kept: HashMap<u64, Kept>,
    uses: u64,
}

struct Kept {
    unit_index: UnitIndex,
    last_use: u64,
    _charge: Charge,
}

impl UnitIndexes {
    /// A lookup adds to its index, so that is charged anew when it comes back.
    pub(super) fn take(&mut self, unit: u64) -> Option<UnitIndex> {
        self.kept.remove(&unit).map(|kept| kept.unit_index)
    }

    /// Keeps nothing if other images hold the whole allowance.
    pub(super) fn keep(&mut self, unit: u64, mut unit_index: UnitIndex, allowance: &Allowance) {
        // One unit may be all that there is, and its memo is the cheap part to make again.
        if unit_index.bytes() > allowance.room() {
            unit_index.memo = Memo::default();
        }
        let bytes = unit_index.bytes();
        while allowance.room() < bytes && !self.kept.is_empty() {
            let mut uses: Vec<_> = self.kept.values().map(|kept| kept.last_use).collect();
            sort::by(&mut uses, Ord::cmp);
            let oldest_quarter = uses[uses.len() / 4];
            self.kept.retain(|_, kept| kept.last_use > oldest_quarter);
        }
        if let Ok(_charge) = allowance.charge(bytes) {
            self.uses += 1;
            self.kept.insert(unit, Kept { unit_index, last_use: self.uses, _charge });
        }
    }
}
