//! What one lookup in one image is given: its open files, and the limits on the work.

use std::path::Path;
use std::time::Instant;

use super::budget::Budget;
use crate::image::{ElfFile, Search};

/// An image and its separate debug file.
pub(super) struct ImageFiles {
    pub image: ElfFile,
    pub debug: Option<ElfFile>,
}

impl ImageFiles {
    pub(super) fn all(&self) -> impl Iterator<Item = &ElfFile> {
        [&self.image].into_iter().chain(&self.debug)
    }

    pub(super) fn paths(&self) -> Vec<&Path> {
        self.all().map(|file| &*file.path).collect()
    }

    pub(super) fn dwarf(&self) -> Option<&ElfFile> {
        self.all().find(|file| file.has_dwarf())
    }
}

#[derive(Clone, Copy)]
pub(super) struct LookupOptions<'a> {
    pub budget: &'a Budget,
    pub search: &'a Search,
    pub wants_lines: bool,
    /// When to leave the debug info alone and make do with names.
    pub deadline: Option<Instant>,
}
