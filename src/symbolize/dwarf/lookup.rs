//! From the addresses in one unit to their frames.

use super::functions::{Call, EntryRef, Functions, Name};
use super::lines::{FileLine, LineTable};
use super::unit_index::UnitIndex;
use crate::image::Result;
use crate::os::pace;
use crate::symbolize::frame::{Frame, Frames, Function, Interner};
use crate::symbolize::span::CodeOffset;

pub(super) struct Lookup<'l, 'u, 'a, 'b> {
    pub functions: Functions<'u, 'b>,
    /// The skeleton's, if the functions are in a split unit.
    pub lines: Option<&'l LineTable<'l, 'a>>,
    pub unit_index: &'l mut UnitIndex,
    pub interner: &'l mut Interner,
}

impl Lookup<'_, '_, '_, '_> {
    /// The frames at each of the sorted `addresses`, where there is a function to name.
    /// `symbol` gives the name that the symbol table has for an address.
    pub(super) fn frames(
        mut self,
        addresses: &[CodeOffset],
        symbol: &dyn Fn(CodeOffset) -> Option<String>,
    ) -> Result<Vec<Option<Frames>>> {
        let function_at = |address: &CodeOffset| self.unit_index.functions.get(*address).copied();
        let runs = addresses.chunk_by(|a, b| function_at(a) == function_at(b));
        let runs = Vec::from_iter(runs.map(|run| (function_at(&run[0]), run)));
        let mut all = Vec::with_capacity(addresses.len());
        for (function, run) in runs {
            let (physical, chains) = match function {
                Some(entry) => {
                    let chains =
                        self.functions.calls(entry, &mut self.unit_index.memo.shortcuts, run)?;
                    (self.name(EntryRef::Unit(entry)), chains)
                }
                None => (Name::default(), vec![Vec::new(); run.len()]),
            };
            for (&address, chain) in run.iter().zip(chains) {
                pace::step();
                let mut physical = physical.clone();
                // With `line-tables-only` the debug info says `poll` where the symbol says whose.
                if !physical.is_qualified
                    && let Some(symbol) = symbol(address)
                {
                    physical.text = Some(self.interner.string(&symbol));
                }
                all.push(self.frames_at(address, physical, &chain)?);
            }
        }
        Ok(all)
    }

    fn frames_at(
        &mut self,
        address: CodeOffset,
        physical: Name,
        chain: &[Call],
    ) -> Result<Option<Frames>> {
        let (code, checkpoints) = (self.functions.code, &self.unit_index.checkpoints);
        let mut place = self.lines.map_or(Ok(None), |it| it.place(code, checkpoints, address))?;
        let mut frames = Vec::with_capacity(chain.len() + 1);
        for call in chain.iter().rev() {
            let callee = self.name(call.callee);
            frames.extend(self.frame(callee, place));
            place = call.from;
        }
        let Some(outermost) = self.frame(physical, place) else { return Ok(None) };
        frames.push(outermost);
        Ok(Some(frames.into()))
    }

    fn frame(&mut self, function: Name, place: Option<FileLine>) -> Option<Frame> {
        let name = function.text?;
        let file = match place.zip(self.lines) {
            Some((place, lines)) => self.unit_index.memo.path(place.file, || {
                self.interner.string(&lines.path(place.file).unwrap_or_default())
            }),
            None => self.interner.string(""),
        };
        let function = Function { name, file, start_line: function.start_line };
        Some(self.interner.frame(function, place.map_or(0, |place| place.line)))
    }

    fn name(&mut self, origin: EntryRef) -> Name {
        self.unit_index.memo.name(origin, || {
            let found = self.functions.name(origin);
            Name { text: found.text.map(|text| self.interner.string(&text)), ..found }
        })
    }
}
