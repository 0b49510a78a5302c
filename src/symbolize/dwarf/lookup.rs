//! From the addresses in one unit to their frames.

use std::sync::Arc;

use foldhash::HashMap;

use super::Fault;
use super::functions::{Call, EntryOffset, Functions};
use super::lines::{LineTable, Place};
use super::outline::Outline;
use crate::symbolize::frame::{Frame, Frames, Function, Interner};
use crate::symbolize::span::CodeOffset;

pub(super) struct Lookup<'l, 'u, 'a, 'b> {
    functions: Functions<'u, 'b>,
    /// The skeleton's, if the functions are in a split unit.
    lines: Option<&'l LineTable<'l, 'a>>,
    outline: &'l Outline,
    interner: &'l mut Interner,
    paths: HashMap<u32, Arc<str>>,
    names: HashMap<EntryOffset, Named>,
}

#[derive(Clone, Default)]
struct Named {
    name: Option<Arc<str>>,
    is_qualified: bool,
    start_line: u32,
}

impl<'l, 'u, 'a, 'b> Lookup<'l, 'u, 'a, 'b> {
    pub(super) fn new(
        functions: Functions<'u, 'b>,
        lines: Option<&'l LineTable<'l, 'a>>,
        outline: &'l Outline,
        interner: &'l mut Interner,
    ) -> Self {
        Self {
            functions,
            lines,
            outline,
            interner,
            paths: HashMap::default(),
            names: HashMap::default(),
        }
    }

    /// The frames at each of the sorted `addresses`, where there is a function to name.
    /// `symbol` gives the name that the symbol table has for an address.
    pub(super) fn frames(
        mut self,
        addresses: &[CodeOffset],
        symbol: &dyn Fn(CodeOffset) -> Option<String>,
    ) -> Result<Vec<Option<Frames>>, Fault> {
        let outline = self.outline;
        let function_at = |&address: &CodeOffset| outline.functions.get(address).copied();
        let mut all = Vec::with_capacity(addresses.len());
        for run in addresses.chunk_by(|a, b| function_at(a) == function_at(b)) {
            let (physical, chains) = match function_at(&run[0]) {
                Some(entry) => {
                    (self.named(entry), self.functions.calls(entry, &outline.shortcuts, run)?)
                }
                None => (Named::default(), vec![Vec::new(); run.len()]),
            };
            for (&address, chain) in run.iter().zip(chains) {
                let mut physical = physical.clone();
                // With `line-tables-only` the debug info says `poll` where the symbol says whose.
                if !physical.is_qualified
                    && let Some(symbol) = symbol(address)
                {
                    physical.name = Some(self.interner.string(&symbol));
                }
                all.push(self.frames_at(address, physical, &chain)?);
            }
            self.names.clear();
        }
        Ok(all)
    }

    fn frames_at(
        &mut self,
        address: CodeOffset,
        physical: Named,
        chain: &[Call],
    ) -> Result<Option<Frames>, Fault> {
        let mut place = match self.lines {
            Some(lines) => lines.place(self.functions.code, &self.outline.checkpoints, address)?,
            None => None,
        };
        let mut frames = Vec::with_capacity(chain.len() + 1);
        for call in chain.iter().rev() {
            let callee = self.named(call.callee);
            frames.extend(self.frame(callee, place));
            place = call.from;
        }
        Ok(self.frame(physical, place).map(|outermost| {
            frames.push(outermost);
            frames.into()
        }))
    }

    fn frame(&mut self, function: Named, place: Option<Place>) -> Option<Frame> {
        let name = function.name?;
        let file = match place.zip(self.lines) {
            Some((place, lines)) => Arc::clone(self.paths.entry(place.file).or_insert_with(|| {
                self.interner.string(&lines.path(place.file).unwrap_or_default())
            })),
            None => self.interner.string(""),
        };
        let function = Function { name, file, start_line: function.start_line };
        Some(self.interner.frame(function, place.map_or(0, |place| place.line)))
    }

    fn named(&mut self, entry: EntryOffset) -> Named {
        let named = self.names.entry(entry).or_insert_with(|| {
            let found = self.functions.name(entry);
            let name = found.text.map(|text| self.interner.string(&text));
            Named { name, is_qualified: found.is_qualified, start_line: found.start_line }
        });
        named.clone()
    }
}
