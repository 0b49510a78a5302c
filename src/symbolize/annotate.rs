//! Writing frames into a profile.

use std::sync::Arc;

use foldhash::HashMap;

use super::frame::{self, Frame};
use crate::profile::{
    Function, FunctionId, Line, LocationId, MappingId, Profile, StringId, SymbolEditor,
};

/// The locations of each mapping, with their addresses.
pub(super) fn locations_by_mapping(profile: &Profile) -> Vec<Vec<(LocationId, u64)>> {
    let mut all = vec![Vec::new(); profile.mappings().len()];
    for (id, location) in profile.locations() {
        if let Some(mapping) = location.mapping {
            all[mapping.index()].push((id, location.address));
        }
    }
    all
}

pub(super) struct Annotator<'a> {
    editor: SymbolEditor<'a>,
    /// By address, which is unique while the function that is held beside it lives.
    functions: HashMap<usize, (FunctionId, Arc<frame::Function>)>,
    /// Likewise. Most functions share their file with many others.
    files: HashMap<usize, StringId>,
    lines: Vec<Line>,
}

impl<'a> Annotator<'a> {
    pub(super) fn new(profile: &'a mut Profile) -> Self {
        // There are about as many functions as locations.
        let functions =
            HashMap::with_capacity_and_hasher(profile.locations().len(), Default::default());
        Self {
            editor: profile.edit_symbols(),
            functions,
            files: HashMap::default(),
            lines: Vec::new(),
        }
    }

    /// Gives the locations of one mapping their frames, and sets its flags to match.
    ///
    /// Readers take `has_functions` to mean that nothing is left to resolve: pprof skips the
    /// mapping, and Pyroscope drops its addresses. So it is set only if the image `is_complete`,
    /// and then a location that has no symbol is named by its image and offset.
    pub(super) fn annotate<'f>(
        &mut self,
        mapping: MappingId,
        is_complete: bool,
        locations: impl Iterator<Item = (LocationId, &'f [Frame])>,
    ) {
        let mut has_lines = false;
        for (location, frames) in locations {
            self.lines.clear();
            for frame in frames {
                has_lines |= !frame.function.file.is_empty();
                let function = self.function(&frame.function);
                self.lines.push(Line::new(function, frame.line.into()));
            }
            let profile = self.editor.profile();
            if frames.is_empty() && is_complete && profile.location(location).lines.is_empty() {
                let name = profile.address_name(profile.location(location));
                let name = self.editor.string(&name);
                self.lines.push(Line::new(
                    self.editor.function(Function { name, ..Function::default() }),
                    0,
                ));
            }
            if !self.lines.is_empty() {
                self.editor.set_lines(location, &self.lines);
            }
        }
        let mapping = self.editor.mapping_mut(mapping);
        mapping.has_functions |= is_complete;
        mapping.has_filenames |= has_lines;
        mapping.has_line_numbers |= has_lines;
        mapping.has_inline_frames |= has_lines;
    }

    /// The system name stays empty: a mangled name has a hash that changes with every build.
    fn function(&mut self, function: &Arc<frame::Function>) -> FunctionId {
        let known = self.functions.entry(Arc::as_ptr(function).addr()).or_insert_with(|| {
            let file = self.files.entry(Arc::as_ptr(&function.file).addr());
            let added = Function {
                name: self.editor.string(&function.name),
                filename: *file.or_insert_with(|| self.editor.string(&function.file)),
                start_line: function.start_line.into(),
                ..Function::default()
            };
            (self.editor.function(added), Arc::clone(function))
        });
        known.0
    }
}
