//! Resolves the addresses of one image, for both symbolizers.
//!
//! Frames come from the DWARF where that is wanted and describes the address, and else from the symbol
//! tables. The indexes are made on the first call, and again whenever a file has changed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::context::{Context, ImageFiles};
use super::dwarf::{DwarfIndex, Query};
use super::frame::{Frames, Interner};
use super::names::NameIndex;
use super::span::Code;
use crate::image::{ElfAddress, ElfFile, ImageError, Reading, Stamp};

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
    pub warning: Option<ImageError>,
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
        let mut warning = None;
        let names = self.names.get_or_insert_with(|| {
            let names;
            (names, warning) = NameIndex::read(files, &context.budget.images, &reading);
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
            let query = &mut Query { addresses: &in_code, frames: &mut found, symbol, interner };
            match self.dwarf.resolve(file, files, context, query) {
                Ok(()) => {}
                Err(ImageError::Late) => is_final = false,
                Err(error) => {
                    is_final = !matches!(error, ImageError::Changed);
                    warning = Some(error);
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
        Ok(Resolved { frames, is_final, is_complete, warning })
    }
}

impl Dwarf {
    fn resolve(
        &mut self,
        file: &ElfFile,
        files: &ImageFiles,
        context: Context<'_>,
        query: &mut Query<'_>,
    ) -> Result<(), ImageError> {
        let reading = Reading::new(context.deadline);
        // No input is known to make the parsers panic. If one does, it costs this image's lines.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if matches!(self, Self::Unread) {
                let index = DwarfIndex::read(file, files, context, &reading)?;
                if !reading.has_failed() {
                    *self = Self::Indexed(Box::new(index));
                }
            }
            if let Self::Indexed(index) = self {
                index.resolve(file, files, context, &reading, query);
            }
            Ok(())
        }));
        // A failed read is the cause of whatever error the parser made of it.
        let outcome = reading.finish().and(outcome.unwrap_or(Err(ImageError::DAMAGED_DWARF)));
        match (&outcome, &*self) {
            (Ok(()), Self::Indexed(index)) if index.is_damaged => {
                return Err(ImageError::DAMAGED_DWARF);
            }
            (Ok(()) | Err(ImageError::Late), _) => {}
            (Err(ImageError::Changed), _) => {
                query.frames.fill(None);
                *self = Self::Unread;
            }
            (Err(_), _) => *self = Self::Refused,
        }
        outcome
    }
}
