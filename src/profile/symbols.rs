//! Giving names to the locations of a finished profile, for `symbolize`.

use std::borrow::Cow;

use super::tables::Index;
use super::{
    Function, FunctionId, Line, Location, LocationId, Mapping, MappingId, Profile, StringId,
};

/// Adds functions and lines to a profile in place, unless it has them. Every id stays good.
pub(crate) struct SymbolEditor<'a> {
    profile: &'a mut Profile,
    strings: Index,
    functions: Index,
}

#[cfg(sampling)]
impl super::Builder {
    /// Opens what has been built so far to a symbolizer. A location that it names is not found again
    /// by adding it.
    pub(crate) fn edit_symbols<T>(&mut self, edit: impl FnOnce(&mut SymbolEditor<'_>) -> T) -> T {
        use std::mem::take;
        let (strings, functions) = (take(&mut self.strings), take(&mut self.functions));
        let mut editor = SymbolEditor { profile: &mut self.profile, strings, functions };
        let result = edit(&mut editor);
        (self.strings, self.functions) = (editor.strings, editor.functions);
        result
    }
}

impl Profile {
    /// Opens the profile to a symbolizer. This reads every string and function, so do it once.
    pub(crate) fn edit_symbols(&mut self) -> SymbolEditor<'_> {
        let (mut strings, mut functions) = (Index::default(), Index::default());
        for (id, text) in self.strings() {
            strings.find_or_reserve(text, id.index(), |row| self.strings.get(row) == text);
        }
        for (id, function) in self.functions() {
            functions.find_or_reserve(function, id.index(), |row| self.functions[row] == *function);
        }
        SymbolEditor { profile: self, strings, functions }
    }

    /// Gives each function the name that `rename` makes of its own, or else of its symbol.
    pub(crate) fn rename_functions(&mut self, rename: impl Fn(&str) -> Cow<'_, str>) {
        for position in 0..self.functions.len() {
            let Function { name, system_name, .. } = self.functions[position];
            let old = self.string(if self.string(name).is_empty() { system_name } else { name });
            let new = rename(old);
            if new != self.string(name) {
                let new = new.into_owned();
                self.functions[position].name = StringId(self.strings.len() as u32);
                self.strings.push(&new);
            }
        }
    }

    #[cfg(feature = "pull")]
    pub(crate) fn set_address(&mut self, location: LocationId, address: u64) {
        self.locations[location.index()].address = address;
    }

    /// What a location with no symbol goes by: the image and the offset in its file, which unlike
    /// the address is the same in every process.
    pub(crate) fn address_name(&self, location: Location<'_>) -> String {
        let Some(mapping) = location.mapping.map(|id| self.mapping(id)) else {
            return format!("{:#x}", location.address);
        };
        let offset =
            location.address.wrapping_sub(mapping.memory_start).wrapping_add(mapping.file_offset);
        format!("{}+{offset:#x}", file_name(self.string(mapping.filename)))
    }
}

/// The last part of a path, which may have been written on another platform.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl SymbolEditor<'_> {
    pub(crate) fn profile(&self) -> &Profile {
        self.profile
    }

    pub(crate) fn string(&mut self, text: &str) -> StringId {
        StringId(self.strings.intern_str(&mut self.profile.strings, text))
    }

    pub(crate) fn function(&mut self, function: Function) -> FunctionId {
        FunctionId(self.functions.intern(&mut self.profile.functions, function))
    }

    /// Replaces a location's lines, which run from the innermost inlined function outwards.
    pub(crate) fn set_lines(&mut self, location: LocationId, lines: &[Line]) {
        self.profile.locations[location.index()].lines = self.profile.push_lines(lines);
    }

    /// A mapping, to record in its `has_*` flags what its locations were given.
    pub(crate) fn mapping_mut(&mut self, id: MappingId) -> &mut Mapping {
        &mut self.profile.mappings[id.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::stacks;
    use crate::profile::{Builder, ValueType};

    #[test]
    fn names_reach_existing_samples_and_functions_are_shared() {
        let mut builder = Builder::new([ValueType::new("samples", "count")]);
        let mapping = builder.mapping(Mapping::default());
        let bare = builder.location(Some(mapping), 0x10, &[]);
        let root = builder.frame("main");
        builder.sample(&[bare, root], &[], &[1]);
        let mut profile = builder.finish();

        let mut editor = profile.edit_symbols();
        let lines = ["inlined", "main"].map(|name| {
            let name = editor.string(name);
            Line::new(editor.function(Function { name, ..Function::default() }), 7)
        });
        editor.set_lines(bare, &lines);
        editor.mapping_mut(mapping).has_functions = true;

        assert_eq!(stacks(&profile), ["main main+inlined 1"]);
        assert_eq!(profile.functions().len(), 2);
        assert!(profile.mapping(mapping).has_functions);
    }
}
