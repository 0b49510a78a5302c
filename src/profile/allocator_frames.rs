//! The frames between the code that wants memory and the allocator.

use super::names::is_primitive_method;
use super::{Line, Profile};

impl Profile {
    /// Starts each stack at the code that wanted the memory. One with no such code stays whole.
    pub(crate) fn without_allocator_frames(self) -> Self {
        let matches = Vec::from_iter(self.functions().map(|(id, function)| {
            // With line tables only, an inlined function's name has no path.
            let file = self.string(function.filename);
            is_allocator_frame(self.function_name(id))
                || ["/rustc/", "/rust/deps/"].iter().any(|folder| file.starts_with(folder))
        }));
        let first_kept_line = |lines: &[Line]| match lines {
            [] => Some(0),
            _ => lines.iter().position(|line| !matches[line.function.index()]),
        };
        self.map_stacks(|importer, old, new| {
            let kept = (old.iter().enumerate())
                .find_map(|(at, &id)| Some((at, first_kept_line(self.location(id).lines)?)));
            let (frame, line) = kept.unwrap_or_default();
            new.extend(old[frame..].iter().map(|&id| importer.location(id)));
            // Elsewhere the location may be a caller, and keeps all its lines.
            if line > 0 {
                let leaf = importer.target.profile().location(new[0]);
                let (mapping, address, lines) =
                    (leaf.mapping, leaf.address, leaf.lines[line..].to_vec());
                new[0] = importer.target.location(mapping, address, &lines);
            }
        })
    }
}

/// Whether a function is the allocator's or the standard library's. Those that lie between the code
/// that wants memory and the allocator are left out: they would be the leaf of every stack, and most
/// are inlined, so only a build with debug information would have them at all.
fn is_allocator_frame(function: &str) -> bool {
    const MODULES: [&str; 6] =
        ["alloc::", "core::", "std::", "hashbrown::", "pilotlight::heap::", "__rustc::"];
    let is_listed = |path: &str| {
        let path = path.trim_start_matches(['<', '&', '[', '(']).trim_start_matches("mut ");
        MODULES.iter().any(|module| path.starts_with(module))
    };
    match function.strip_prefix('<').and_then(|rest| rest.split_once(" as ")) {
        Some((of, implements)) => {
            // The newer mangling names a generic implementation after the type that it was used for.
            let is_generic = of.starts_with(['[', '('])
                || ["::Spec", "::ConvertVec", "::ToString>"]
                    .iter()
                    .any(|it| implements.contains(it));
            is_listed(implements) && (is_generic || is_listed(of) || !of.contains("::"))
        }
        None => {
            is_listed(function) || is_primitive_method(function) || function.starts_with("__rust_")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::testing::{profile_of, stacks};

    #[test]
    fn only_the_innermost_run_goes() {
        let samples =
            ["a std::x std::x 1", "a std::x c 2", "std::x 4", "d+std::x 8", "d+std::x c 16"];
        assert_eq!(
            stacks(&profile_of(&samples).without_allocator_frames()),
            ["a 1", "a std::x c 2", "d 8", "d+std::x c 16", "std::x 4"]
        );
    }

    #[test]
    fn tells_the_allocators_frames_from_those_of_its_callers() {
        for name in [
            "__rustc::__rust_alloc_zeroed",
            "__rust_realloc",
            "<str>::repeat",
            "<[shop::Item]>::to_vec",
            "<[shop::Item] as alloc::borrow::ToOwned>::to_owned",
            "<shop::Id as alloc::string::SpecToString>::spec_to_string",
            "<pilotlight::heap::allocator::Allocator<A> as core::alloc::global::GlobalAlloc>::alloc",
            "<alloc::raw_vec::RawVecInner>::try_allocate_in",
            "alloc::vec::Vec<T,A>::push",
            "<T as alloc::slice::<impl [T]>::to_vec_in::ConvertVec>::to_vec",
            "<&mut alloc::string::String as core::fmt::Write>::write_str",
            "hashbrown::raw::RawTable<T,A>::reserve_rehash",
        ] {
            assert!(is_allocator_frame(name), "{name}");
        }
        for name in [
            "shop::load<alloc::string::String>",
            "<shop::Cart as core::clone::Clone>::clone",
            "<alloc::vec::Vec<T> as shop::Decode>::decode",
            "<shop::Cart>::new",
            "<str as shop::Shout>::shout",
            "allocate",
        ] {
            assert!(!is_allocator_frame(name), "{name}");
        }
    }
}
