//! What the live symbolizer remembers of one image, and how it chooses the files for a lookup.

use super::kept::KeptFiles;
use crate::image::{
    ClosedFile, ElfAddress, ElfFile, ImageError, ImageKind, LoadedImage, Result, Search,
};
use crate::symbolize::cache::{AddressCache, ImageNumber};
use crate::symbolize::frame::Interner;
use crate::symbolize::index::{ImageIndex, Resolved};
use crate::symbolize::inputs::{ImageFiles, LookupOptions};

#[derive(Default)]
pub(super) struct LiveImage {
    pub number: ImageNumber,
    pub last_call: u64,
    index: ImageIndex,
    debug_file: DebugFile,
    pub is_complete: bool,
}

#[derive(Default)]
enum DebugFile {
    #[default]
    Unknown,
    Absent,
    Found(ClosedFile),
}

impl LiveImage {
    pub(super) fn new(number: ImageNumber) -> Self {
        Self { number, ..Self::default() }
    }

    /// Puts the frames of `addresses` in the cache. Returns whether they hold for later windows too,
    /// and what to tell the user.
    pub(super) fn look_up(
        &mut self,
        image: &LoadedImage,
        kept: &KeptFiles,
        addresses: &[ElfAddress],
        options: LookupOptions<'_>,
        cache: &mut AddressCache,
    ) -> (bool, Option<String>) {
        let path = image.path.display();
        self.is_complete = false;
        let resolved = match self.resolve(image, kept, addresses, options, &mut cache.interner) {
            Ok(resolved) => resolved,
            Err(error) => return (false, Some(format!("no function names for {path}: {error}"))),
        };
        // No file anywhere has more to say about the vDSO.
        self.is_complete = resolved.is_complete || matches!(image.kind, ImageKind::Vdso(_));
        let is_stripped = resolved.is_final && !self.is_complete;
        let notice = match resolved.warning {
            Some(ImageError::TooLarge) => Some(format!(
                "falling back from `full` symbols to `names` for {path}: its debug info does not \
                 fit the memory budget. Raise PILOTLIGHT_MEMORY_BUDGET for lines and inlined frames"
            )),
            Some(error) => Some(format!("some symbols of {path} are left out: {error}")),
            None if is_stripped && image.kind == ImageKind::Executable => Some(format!(
                "{path} is stripped, so profiles show addresses in place of function names. In \
                 Cargo.toml, under [profile.release], set `strip = \"debuginfo\"` for names, or \
                 `strip = false` and `debug = \"limited\"` for lines too. Or set \
                 PILOTLIGHT_SYMBOLS=none, and resolve profiles later with `pilotlight symbolize`"
            )),
            None => None,
        };
        resolved.frames.into_iter().for_each(|(at, frames)| cache.insert(self.number, at, frames));
        (resolved.is_final, notice)
    }

    fn resolve(
        &mut self,
        image: &LoadedImage,
        kept: &KeptFiles,
        addresses: &[ElfAddress],
        mut options: LookupOptions<'_>,
        interner: &mut Interner,
    ) -> Result<Resolved> {
        let file = kept.image(image)?;
        let has_enough =
            if options.wants_lines { file.has_dwarf() } else { file.has_symbol_table() };
        let debug = if has_enough { None } else { self.debug_file(&file, kept, options.search) };
        let is_missing = debug.is_none() && matches!(self.debug_file, DebugFile::Found(_));
        // Lines in the distribution's libraries are not worth their price in a running process:
        // libc's take 4 MiB and a quarter of a second. They can be added offline.
        options.wants_lines &= image.kind != ImageKind::Library
            || !debug.as_ref().is_some_and(ElfFile::is_compressed_system_file);
        let mut files = ImageFiles { image: file, debug };
        let error = match self.index.resolve(&files, addresses, options, interner) {
            Err(error) if files.debug.take().is_some() => error,
            resolved => {
                return resolved.map(|it| Resolved { is_final: it.is_final && !is_missing, ..it });
            }
        };
        // The debug file was of no use, but the image itself may have names.
        let resolved = self.index.resolve(&files, addresses, options, interner)?;
        let is_final = !matches!(error, ImageError::Changed);
        if is_final {
            self.debug_file = DebugFile::Absent;
        }
        Ok(Resolved { is_final, warning: Some(error), ..resolved })
    }

    /// Searches once, since that can take a checksum of the whole file. A file that was found and
    /// has gone is tried again each time.
    fn debug_file(
        &mut self,
        image: &ElfFile,
        kept: &KeptFiles,
        search: &Search,
    ) -> Option<ElfFile> {
        match &self.debug_file {
            DebugFile::Absent => return None,
            DebugFile::Unknown => {}
            DebugFile::Found(closed) => match closed.open() {
                Err(ImageError::Changed) => {}
                file => return file.ok().or_else(|| kept.debug_file(image)),
            },
        }
        let search = || search.debug_file(image, &image.path, None);
        let file = kept.debug_file(image).or_else(search);
        self.debug_file =
            file.as_ref().map_or(DebugFile::Absent, |it| DebugFile::Found(it.closed()));
        file
    }
}
