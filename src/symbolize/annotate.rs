//! Writes frames into a profile's locations, the last step of both symbolizers.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::frame::{self, Frame};
use crate::os::pace;
use crate::profile::{
    Function, FunctionId, Line, LocationId, MappingId, Profile, StringId, SymbolEditor,
};

/// Each mapping, with those of `locations` that are in it, and their addresses.
pub(super) fn locations_by_mapping(
    profile: &Profile,
    locations: impl Iterator<Item = LocationId>,
) -> Vec<(MappingId, Vec<(LocationId, u64)>)> {
    let mut all = Vec::from_iter(profile.mappings().map(|(id, _)| (id, Vec::new())));
    for id in locations {
        let location = profile.location(id);
        if let Some(mapping) = location.mapping {
            all[mapping.index()].1.push((id, location.address));
        }
    }
    all
}

/// The functions and files that one profile has been given. Frames share their functions, and those
/// their files, so each is known by its address, and its text is hashed only once.
#[derive(Default)]
pub(super) struct Annotated {
    /// A weak reference keeps an address from going to another, and lets the cache drop what is there.
    functions: HashMap<usize, (Weak<frame::Function>, FunctionId)>,
    files: HashMap<usize, (Weak<str>, StringId)>,
}

/// Gives locations of one mapping their frames. If the image `is_complete`, a location that has no
/// symbol is named by its image and offset.
///
/// It leaves `has_functions` to the caller. Readers take that to mean that nothing is left to resolve:
/// pprof skips the mapping, and Pyroscope drops its addresses. So only a complete image may have it.
pub(super) fn annotate<'f>(
    editor: &mut SymbolEditor<'_>,
    Annotated { functions, files }: &mut Annotated,
    mapping: MappingId,
    is_complete: bool,
    locations: impl Iterator<Item = (LocationId, &'f [Frame])>,
) {
    let (mut has_lines, mut lines) = (false, Vec::new());
    for (location, frames) in locations {
        pace::step();
        lines.clear();
        for Frame { function, line } in frames {
            has_lines |= !function.file.is_empty();
            let (_, id) = functions.entry(Arc::as_ptr(function).addr()).or_insert_with(|| {
                let file = files.entry(Arc::as_ptr(&function.file).addr());
                let new_file = || (Arc::downgrade(&function.file), editor.string(&function.file));
                let filename = file.or_insert_with(new_file).1;
                let (name, start_line) =
                    (editor.string(&function.name), function.start_line.into());
                // The system name stays empty: a mangled name has a hash that changes with every build.
                let added = Function { name, filename, start_line, ..Function::default() };
                (Arc::downgrade(function), editor.function(added))
            });
            lines.push(Line::new(*id, (*line).into()));
        }
        let profile = editor.profile();
        if frames.is_empty() && is_complete && profile.location(location).lines.is_empty() {
            let name = profile.address_name(profile.location(location));
            let name = editor.string(&name);
            lines.push(Line::new(editor.function(Function { name, ..Function::default() }), 0));
        }
        if !lines.is_empty() {
            editor.set_lines(location, &lines);
        }
    }
    let mapping = editor.mapping_mut(mapping);
    mapping.has_filenames |= has_lines;
    mapping.has_line_numbers |= has_lines;
    mapping.has_inline_frames |= has_lines;
}
