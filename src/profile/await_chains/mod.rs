//! Turns the stacks of await profiles into chains that read as their authors wrote them.
//!
//! ```text
//! checkout::{{closure}}  Pin::poll  load::{{closure}}  Mutex::lock::{{closure}}  Acquire::poll  clone
//! checkout                          load               Mutex::lock
//! ```
//!
//! A wait with several leaves, as under `select!`, comes with their stacks one after the other, each
//! followed by an address that says whether that leaf woke the task. One of them gets the time ([`blame`]).

mod blame;
pub(crate) mod frames;
#[cfg(test)]
mod tests;

use blame::Leaf;
use frames::{Frame, Functions};

use super::{Function, Importer, Label, Line, LocationId, Profile, file_name};

/// Addresses that no code can have.
pub(crate) const END_OF_LEAF: u64 = 1;
pub(crate) const END_OF_WAKING_LEAF: u64 = 2;

const NO_DEBUG_INFO: &str = "warning: most async functions are inlined, and with no debug info they are missing from these chains; add `debug = \"limited\"` under [profile.release]";

impl Profile {
    /// Values never change. Frames that have no names stay, so it can be done again once they have.
    pub(crate) fn with_await_chains(&self) -> Self {
        let functions = Functions::of(self);
        let chains = self.rebuild(|importer| {
            for sample in self.samples() {
                let marker = sample.stack.last().filter(|&&root| self.marker(root).is_some());
                let unmarked = &sample.stack[..sample.stack.len() - usize::from(marker.is_some())];
                let leaf = blame::choose(self.leaves(unmarked, &functions)).unwrap_or_default();

                let mut stack = import(importer, &leaf.chain);
                stack.extend(marker.map(|&marker| importer.location(marker)));
                let mut labels = Vec::from_iter(sample.labels.iter().map(|&it| importer.label(it)));
                if leaf.has_yielded {
                    let ready = importer.target.text_label(Label::STATE, "ready");
                    labels.retain(|label| label.key != ready.key);
                    labels.push(ready);
                }
                importer.target.sample(&stack, &labels, sample.values);
            }
        });
        // Leaves behind the locations that were copied only to be cut.
        let mut chains = chains.filter_samples(|_| true);
        if self.lacks_inlined_functions() && !self.remarks().any(|it| it == NO_DEBUG_INFO) {
            chains.header.comments.push(NO_DEBUG_INFO.into());
        }
        chains
    }

    /// Whether the program's functions have names and no files.
    fn lacks_inlined_functions(&self) -> bool {
        let own = self.locations().filter(|(_, it)| it.mapping.is_some_and(|id| id.index() == 0));
        let mut lines = own.flat_map(|(_, location)| location.lines).peekable();
        lines.peek().is_some()
            && lines.all(|line| self.string(self.function(line.function).filename).is_empty())
    }

    fn leaves<'a>(&self, stack: &[LocationId], functions: &'a Functions) -> Vec<Leaf<'a>> {
        let end_of = |&id: &LocationId| {
            let location = self.location(id);
            let is_end = [END_OF_LEAF, END_OF_WAKING_LEAF].contains(&location.address);
            (is_end && location.mapping.is_none()).then_some(location.address)
        };
        let leaf = |stack: &[LocationId]| {
            let end = stack.last().and_then(end_of);
            let frames = functions.frames(self, &stack[..stack.len() - usize::from(end.is_some())]);
            Leaf::new(frames, end == Some(END_OF_WAKING_LEAF))
        };
        stack.split_inclusive(|id| end_of(id).is_some()).map(leaf).collect()
    }
}

/// The stack of a chain. Each location keeps only the chain's lines, under their plain names.
fn import(importer: &mut Importer<'_>, chain: &[Frame<'_>]) -> Vec<LocationId> {
    let is_inlined = |outer: &Frame<'_>, inner: &Frame<'_>| outer.position == inner.position;
    let import_one = |frames: &[Frame<'_>]| {
        let whole = importer.location(frames[0].location);
        let target = &mut *importer.target;
        let whole = target.profile().location(whole);
        let (mapping, address, all) = (whole.mapping, whole.address, whole.lines.to_vec());
        let lines = frames.iter().rev().filter_map(|frame| {
            let (line, name) = (*all.get(frame.depth)?, &frame.function?.name);
            let function = *target.profile().function(line.function);
            // With line tables alone, the body of an inlined async function is only `{async_fn#0}`.
            let name = match name.starts_with('{') {
                true => {
                    let file = file_name(target.profile().string(function.filename));
                    target.string(&format!("await at {file}:{}", line.line))
                }
                false => target.string(name),
            };
            Some(Line { function: target.function(Function { name, ..function }), ..line })
        });
        let lines = Vec::from_iter(lines);
        target.location(mapping, address, &lines)
    };
    chain.chunk_by(is_inlined).rev().map(import_one).collect()
}
