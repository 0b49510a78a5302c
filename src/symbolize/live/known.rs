//! What the symbolizer remembers of one loaded image.

use std::path::PathBuf;

use super::kept::KeptFiles;
use super::notices::Notices;
use crate::image::{ElfAddress, ElfFile, ImageError, ImageKind, LoadedImage, Reading, Stamp};
use crate::symbolize::answers::{Answers, ImageNumber};
use crate::symbolize::frame::Interner;
use crate::symbolize::index::{Context, ImageFiles, ImageIndex, Resolved};

pub(super) struct KnownImage {
    pub number: ImageNumber,
    pub last_call: u64,
    index: ImageIndex,
    debug_file: DebugFile,
    pub is_complete: bool,
}

enum DebugFile {
    Unsought,
    Absent,
    Found(PathBuf, Stamp),
}

impl KnownImage {
    pub(super) fn new(number: ImageNumber) -> Self {
        let (index, debug_file) = (ImageIndex::default(), DebugFile::Unsought);
        Self { number, last_call: 0, index, debug_file, is_complete: false }
    }

    /// Adds the answers for `addresses`, and says whether they hold for later windows too.
    pub(super) fn learn(
        &mut self,
        image: &LoadedImage,
        kept: &KeptFiles,
        addresses: &[ElfAddress],
        context: Context<'_>,
        answers: &mut Answers,
        notices: &mut Notices,
    ) -> bool {
        let resolved = match self.resolve(image, kept, addresses, context, &mut answers.interner) {
            Ok(resolved) => resolved,
            Err(error) => {
                notices.unreadable(&image.path, &error);
                self.is_complete = false;
                return false;
            }
        };
        // No file anywhere has more to say about the vDSO.
        self.is_complete = resolved.is_complete || matches!(image.kind, ImageKind::Vdso(_));
        if let Some(error) = &resolved.trouble {
            notices.degraded(&image.path, error);
        } else if image.kind == ImageKind::Executable && resolved.is_final && !self.is_complete {
            notices.stripped(&image.path);
        }
        answers.extend(self.number, addresses, resolved.frames);
        resolved.is_final
    }

    fn resolve(
        &mut self,
        image: &LoadedImage,
        kept: &KeptFiles,
        addresses: &[ElfAddress],
        context: Context<'_>,
        interner: &mut Interner,
    ) -> Result<Resolved, ImageError> {
        let file = kept.image(image)?;
        let has_enough =
            if context.wants_lines { file.has_dwarf() } else { file.has_symbol_table() };
        let debug = if has_enough { None } else { self.debug_file.open(&file, kept, context) };
        let is_away = debug.is_none() && matches!(self.debug_file, DebugFile::Found(..));
        // Lines in the distribution's libraries are not worth their price in a running process:
        // libc's take 4 MiB and a quarter of a second. They can be added offline.
        let is_costly = image.kind == ImageKind::Library
            && debug.as_ref().is_some_and(ElfFile::is_compressed_system_file);
        let context = Context { wants_lines: context.wants_lines && !is_costly, ..context };
        let mut files = ImageFiles { image: file, debug };
        let error = match self.index.resolve(&files, addresses, context, interner) {
            Err(error) if files.debug.take().is_some() => error,
            resolved => {
                return resolved.map(|it| Resolved { is_final: it.is_final && !is_away, ..it });
            }
        };
        // The debug file failed us, and the image itself may still have names.
        let resolved = self.index.resolve(&files, addresses, context, interner)?;
        let is_final = !matches!(error, ImageError::Changed);
        if is_final {
            self.debug_file = DebugFile::Absent;
        }
        Ok(Resolved { is_final, trouble: Some(error), ..resolved })
    }
}

impl DebugFile {
    /// Searches once, since that can take a checksum of the whole file. A file that was found and
    /// has gone is looked for until it is back.
    fn open(&mut self, image: &ElfFile, kept: &KeptFiles, context: Context<'_>) -> Option<ElfFile> {
        match self {
            Self::Absent => return None,
            Self::Unsought => {}
            Self::Found(path, stamp) => {
                match kept.debug_file(image).or_else(|| ElfFile::open(path).ok())? {
                    file if file.stamp() == *stamp => return Some(file),
                    _ => {}
                }
            }
        }
        let file = kept
            .debug_file(image)
            .or_else(|| context.search.debug_file(image, image.path(), &Reading::new(None)));
        *self =
            file.as_ref().map_or(Self::Absent, |it| Self::Found(it.path().to_owned(), it.stamp()));
        file
    }
}
