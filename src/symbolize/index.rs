//! Resolving the addresses of one image, live or offline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Instant;

use super::budget::Budget;
use super::dwarf::{DwarfIndex, Query};
use super::frame::{Frames, Interner};
use super::names::NameIndex;
use super::span::Code;
use crate::image::{ElfAddress, ElfFile, ImageError, Reading, Search, Stamp};

const DAMAGED_DWARF: ImageError = ImageError::Damaged("debug info");

/// An image and its separate debug file, open for one lookup.
pub(super) struct ImageFiles {
    pub image: ElfFile,
    pub debug: Option<ElfFile>,
}

impl ImageFiles {
    pub(super) fn all(&self) -> impl Iterator<Item = &ElfFile> {
        [&self.image].into_iter().chain(&self.debug)
    }

    pub(super) fn homes(&self) -> Vec<&Path> {
        self.all().map(ElfFile::path).collect()
    }

    pub(super) fn dwarf(&self) -> Option<&ElfFile> {
        self.all().find(|file| file.has_dwarf())
    }
}

/// What a lookup is given to work with.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub budget: &'a Budget,
    pub search: &'a Search,
    pub wants_lines: bool,
    /// When to leave the debug info alone and make do with names.
    pub deadline: Option<Instant>,
}

/// The indexes of one image. It holds no file open.
#[derive(Default)]
pub(super) struct ImageIndex {
    /// Of the files that the indexes were made from.
    stamps: Vec<Stamp>,
    names: Option<NameIndex>,
    dwarf: Dwarf,
}

#[derive(Default)]
enum Dwarf {
    #[default]
    Unread,
    Indexed(Box<DwarfIndex>),
    /// Not to be tried again while the files stay the same.
    Refused,
}

pub(super) struct Resolved {
    /// One for each address.
    pub frames: Vec<Frames>,
    /// False if another try may know more, because the time ran out or a file changed.
    pub is_final: bool,
    /// The image has a full symbol table or debug info, so no other file would name more of it.
    pub is_complete: bool,
    /// Why it has names at best, though the files promise more.
    pub trouble: Option<ImageError>,
}

impl ImageIndex {
    /// `addresses` are sorted. An error means that not even names could be read.
    pub(super) fn resolve(
        &mut self,
        files: &ImageFiles,
        addresses: &[ElfAddress],
        context: Context<'_>,
        interner: &mut Interner,
    ) -> Result<Resolved, ImageError> {
        let stamps: Vec<_> = files.all().map(ElfFile::stamp).collect();
        if stamps != self.stamps {
            *self = Self { stamps, ..Self::default() };
        }
        let reading = Reading::new(None);
        let mut trouble = None;
        let names = self.names.get_or_insert_with(|| {
            let names;
            (names, trouble) = NameIndex::read(files, &context.budget.indexes, &reading);
            names
        });
        let code = Code::of(&files.image);
        let in_code: Vec<_> =
            addresses.iter().filter_map(|&address| code.offset(address)).collect();
        let mut is_complete = names.is_complete;
        let names = names.open(files, &in_code, &reading);

        let mut found = vec![None; in_code.len()];
        let mut is_final = true;
        if let Some(file) = files.dwarf().filter(|_| context.wants_lines) {
            let symbol = &|address| names.symbol(address);
            let query = Query { addresses: &in_code, frames: &mut found, symbol, interner };
            match self.dwarf.resolve(file, files, context, query) {
                Ok(()) => {}
                Err(ImageError::Late) => is_final = false,
                Err(error) => {
                    is_final = !matches!(error, ImageError::Changed);
                    trouble = Some(error);
                }
            }
            is_complete |= matches!(self.dwarf, Dwarf::Indexed(_));
        }

        let mut found = in_code.iter().zip(found).map(|(&address, frames)| {
            frames.or_else(|| Some([interner.named(&names.any(address)?)].into()))
        });
        let frames = addresses
            .iter()
            .map(|&address| code.offset(address).and_then(|_| found.next()?).unwrap_or_default())
            .collect();
        drop(found);
        drop(names);
        files.all().for_each(|file| reading.check_unchanged(file));
        reading.finish().inspect_err(|_| *self = Self::default())?;
        Ok(Resolved { frames, is_final, is_complete, trouble })
    }
}

impl Dwarf {
    fn resolve(
        &mut self,
        file: &ElfFile,
        files: &ImageFiles,
        context: Context<'_>,
        query: Query<'_>,
    ) -> Result<(), ImageError> {
        let reading = Reading::new(context.deadline);
        let Query { addresses, frames, symbol, interner } = query;
        // No input is known to make the parsers panic. If one does, it costs this image's lines.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if matches!(self, Self::Unread) {
                let index = DwarfIndex::read(file, files, context, &reading)?;
                if !reading.has_failed() {
                    *self = Self::Indexed(Box::new(index));
                }
            }
            if let Self::Indexed(index) = self {
                let query = Query { addresses, frames, symbol, interner };
                index.resolve((file, files), (context, &reading), query);
            }
            Ok(())
        }));
        // A failed read is the cause of whatever error the parser made of it.
        let outcome = reading.finish().and(outcome.unwrap_or(Err(DAMAGED_DWARF)));
        match (&outcome, &*self) {
            (Ok(()), Self::Indexed(index)) if index.is_damaged => return Err(DAMAGED_DWARF),
            (Ok(()) | Err(ImageError::Late), _) => {}
            (Err(ImageError::Changed), _) => {
                frames.fill(None);
                *self = Self::Unread;
            }
            (Err(_), _) => *self = Self::Refused,
        }
        outcome
    }
}
