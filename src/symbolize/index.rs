//! Resolves the addresses of one image, for both symbolizers.
//!
//! Frames come from the DWARF where that is wanted and describes the address, and else from the symbol
//! tables. The indexes are made on the first call, and again whenever a file has changed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use super::dwarf::{DwarfIndex, Query};
use super::frame::{Frames, Interner};
use super::inputs::{ImageFiles, LookupOptions};
use super::names::NameIndex;
use super::span::CodeRange;
use crate::image::{ElfAddress, FileVersion, ImageError, Reading, Result};
use crate::os::pace;

/// The indexes of one image. It holds no file open.
#[derive(Default)]
pub(super) struct ImageIndex {
    /// Of the files that the indexes were made from.
    versions: Vec<FileVersion>,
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
    pub frames: Vec<(ElfAddress, Frames)>,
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
        options: LookupOptions<'_>,
        interner: &mut Interner,
    ) -> Result<Resolved> {
        let versions: Vec<_> = files.all().map(|file| file.version).collect();
        if versions != self.versions {
            *self = Self { versions, ..Self::default() };
        }
        let reading = Reading::new(None);
        let read_names = || NameIndex::read(files, &options.budget.images, &reading);
        let names = self.names.get_or_insert_with(read_names);
        let mut warning = names.warning.take();
        let code = CodeRange::of(&files.image);
        let in_code: Vec<_> =
            addresses.iter().filter_map(|&address| code.offset(address)).collect();
        let mut is_complete = names.is_complete;
        let names = names.open(files, &in_code, &reading);

        let mut found = vec![None; in_code.len()];
        let mut is_final = true;
        let dwarf =
            files.dwarf().filter(|_| options.wants_lines && !matches!(self.dwarf, Dwarf::Refused));
        if dwarf.is_some() && options.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            is_final = false;
            is_complete |= matches!(self.dwarf, Dwarf::Indexed(_));
        } else if let Some(file) = dwarf {
            let symbol = &|address| names.symbol(address);
            let (addresses, frames) = (&in_code[..], &mut found[..]);
            let query = &mut Query { file, files, options, addresses, frames, symbol, interner };
            match self.dwarf.resolve(query) {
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
            pace::step();
            frames.or_else(|| Some([interner.named(&names.any(address)?)].into()))
        });
        let mut frames_at = |address| code.offset(address).and_then(|_| found.next()?);
        let frames = addresses.iter().map(|&it| (it, frames_at(it).unwrap_or_default())).collect();
        drop(names);
        files.all().for_each(|file| reading.check_unchanged(file));
        reading.finish().inspect_err(|_| *self = Self::default())?;
        Ok(Resolved { frames, is_final, is_complete, warning })
    }
}

impl Dwarf {
    fn resolve(&mut self, query: &mut Query<'_>) -> Result<()> {
        let reading = Reading::new(query.options.deadline);
        // No input is known to make the parsers panic. If one does, it costs this image's lines.
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if matches!(self, Self::Unread) {
                let index = DwarfIndex::read(query, &reading)?;
                if !reading.has_failed() {
                    *self = Self::Indexed(Box::new(index));
                }
            }
            if let Self::Indexed(index) = self {
                index.resolve(query, &reading);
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
