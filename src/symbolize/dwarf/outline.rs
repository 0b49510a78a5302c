//! Where in a unit the entry and the line rows of each function are.

use std::sync::Arc;

use foldhash::HashMap;

use super::Fault;
use super::functions::{EntryOffset, Functions, Shortcuts};
use super::lines::{Checkpoint, LineTable};
use crate::symbolize::budget::{Allowance, Charge};
use crate::symbolize::span::{SpanList, SpanMap};

/// A small fraction of its unit, thanks to which that is read whole only once.
pub(super) struct Outline {
    pub functions: SpanMap<EntryOffset>,
    pub shortcuts: Shortcuts,
    pub checkpoints: SpanMap<Checkpoint>,
    /// The functions are those of a split unit, not of its skeleton.
    is_split: bool,
}

impl Outline {
    pub(super) fn read(
        functions: Functions<'_, '_>,
        lines: Option<&LineTable<'_, '_>>,
        is_split: bool,
        max_bytes: u64,
    ) -> Result<Self, Fault> {
        let mut list = SpanList::new(max_bytes);
        let shortcuts = functions.list(&mut list)?;
        let list = list.finish();
        let mut checkpoints =
            SpanList::new(max_bytes.saturating_sub(list.bytes() + shortcuts.bytes()));
        if let Some(lines) = lines {
            lines.checkpoints(functions.code, &mut checkpoints)?;
        }
        Ok(Self { functions: list, shortcuts, checkpoints: checkpoints.finish(), is_split })
    }
}

/// The outlines of an image's units, by where the unit starts. The least recently used go first.
#[derive(Default)]
pub(super) struct Outlines {
    kept: HashMap<u64, Kept>,
    uses: u64,
}

struct Kept {
    outline: Arc<Outline>,
    last_use: u64,
    _charge: Charge,
}

impl Outlines {
    pub(super) fn get(&mut self, unit: u64, is_split: bool) -> Option<Arc<Outline>> {
        let kept = self.kept.get_mut(&unit).filter(|kept| kept.outline.is_split == is_split)?;
        self.uses += 1;
        kept.last_use = self.uses;
        Some(Arc::clone(&kept.outline))
    }

    /// Keeps nothing if other images hold the whole allowance.
    pub(super) fn keep(&mut self, unit: u64, outline: &Arc<Outline>, allowance: &Allowance) {
        const OVERHEAD: u64 = 192;
        let bytes = outline.functions.bytes()
            + outline.shortcuts.bytes()
            + outline.checkpoints.bytes()
            + OVERHEAD;
        while allowance.room() < bytes && !self.kept.is_empty() {
            let mut uses: Vec<_> = self.kept.values().map(|kept| kept.last_use).collect();
            let oldest_quarter = *uses.select_nth_unstable(self.kept.len() / 4).1;
            self.kept.retain(|_, kept| kept.last_use > oldest_quarter);
        }
        if let Ok(_charge) = allowance.charge(bytes) {
            self.uses += 1;
            self.kept
                .insert(unit, Kept { outline: Arc::clone(outline), last_use: self.uses, _charge });
        }
    }
}
