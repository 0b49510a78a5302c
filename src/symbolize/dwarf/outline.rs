//! Where in a unit the entry and the line rows of each function are.

use foldhash::HashMap;

use super::Fault;
use super::functions::{EntryOffset, Functions};
use super::lines::{Checkpoint, LineTable, Program};
use super::memo::Memo;
use crate::symbolize::budget::{Allowance, Charge};
use crate::symbolize::span::{SpanList, SpanMap};

/// A small fraction of its unit, thanks to which that is read whole only once.
pub(super) struct Outline {
    pub functions: SpanMap<EntryOffset>,
    pub checkpoints: SpanMap<Checkpoint>,
    /// The functions are those of a split unit, not of its skeleton.
    pub is_split: bool,
    pub memo: Memo,
    /// These two are the skeleton's, if there is one.
    pub abbreviations: Box<[u8]>,
    pub program: Option<Program>,
}

impl Outline {
    pub(super) fn read(
        functions: Functions<'_, '_>,
        lines: Option<&LineTable<'_, '_>>,
        (abbreviations, is_split): (Box<[u8]>, bool),
        max_bytes: u64,
    ) -> Result<Self, Fault> {
        let mut list = SpanList::new(max_bytes);
        functions.list(&mut list)?;
        let list = list.finish();
        let mut checkpoints = SpanList::new(max_bytes.saturating_sub(list.bytes()));
        if let Some(lines) = lines {
            lines.checkpoints(functions.code, &mut checkpoints)?;
        }
        Ok(Self {
            functions: list,
            checkpoints: checkpoints.finish(),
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

/// The outlines of an image's units, by where the unit starts. The least recently used go first.
#[derive(Default)]
pub(super) struct Outlines {
    kept: HashMap<u64, Kept>,
    uses: u64,
}

struct Kept {
    outline: Outline,
    last_use: u64,
    _charge: Charge,
}

impl Outlines {
    /// A lookup adds to its outline, so that is charged anew when it comes back.
    pub(super) fn take(&mut self, unit: u64) -> Option<Outline> {
        self.kept.remove(&unit).map(|kept| kept.outline)
    }

    /// Keeps nothing if other images hold the whole allowance.
    pub(super) fn keep(&mut self, unit: u64, mut outline: Outline, allowance: &Allowance) {
        // One unit may be all that there is, and it is the indexes that are dear to make.
        if outline.bytes() > allowance.room() {
            outline.memo = Memo::default();
        }
        let bytes = outline.bytes();
        while allowance.room() < bytes && !self.kept.is_empty() {
            let mut uses: Vec<_> = self.kept.values().map(|kept| kept.last_use).collect();
            let oldest_quarter = *uses.select_nth_unstable(self.kept.len() / 4).1;
            self.kept.retain(|_, kept| kept.last_use > oldest_quarter);
        }
        if let Ok(_charge) = allowance.charge(bytes) {
            self.uses += 1;
            self.kept.insert(unit, Kept { outline, last_use: self.uses, _charge });
        }
    }
}
