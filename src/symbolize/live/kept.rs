//! Files that are opened as the agent starts, and stay open until it stops.
//!
//! A daemon calls `chroot` or `setuid` right after `start()`, and no path leads to them after that.

use std::time::Instant;

use crate::image::{ElfFile, ImageKind, LoadBias, LoadedImage, Loader, Result, Search};

/// Each costs `start()` some tens of microseconds, and the host a descriptor or two.
const MAX_IMAGES: usize = 16;

#[derive(Default)]
pub(super) struct KeptFiles {
    images: Vec<(LoadBias, ElfFile)>,
    debug_files: Vec<ElfFile>,
    /// They have a name for each of the program's functions.
    pub name_the_program: bool,
}

impl KeptFiles {
    /// Opens the program, its first libraries and their separate debug files. Reads only headers.
    pub(super) fn open() -> Self {
        let loaded = Loader::default().poll().map(|change| change.images).unwrap_or_default();
        let with_files = loaded.iter().filter(|image| !matches!(image.kind, ImageKind::Vdso(_)));
        let opened = with_files.take(MAX_IMAGES).filter_map(|it| Some((it.bias, it.open().ok()?)));
        let images: Vec<_> = opened.collect();
        // With the time up, no debug file is read whole for its checksum.
        let (search, no_time) = (Search::default(), Some(Instant::now()));
        let stripped = images.iter().map(|(_, file)| file).filter(|file| !file.has_dwarf());
        let debug_files = stripped.filter_map(|it| search.debug_file(it, &it.path, no_time));
        let mut kept = Self { debug_files: debug_files.collect(), images, name_the_program: false };
        let program = loaded.iter().find(|image| image.kind == ImageKind::Executable);
        kept.name_the_program = (program.and_then(|image| kept.image(image).ok()))
            .is_some_and(|file| file.has_symbol_table() || kept.debug_file(&file).is_some());
        kept
    }

    /// The file of any image, kept or not.
    pub(super) fn image(&self, image: &LoadedImage) -> Result<ElfFile> {
        let kept = self.images.iter().find(|(bias, _)| *bias == image.bias);
        image.open_or_reopen(kept.map(|(_, file)| file))
    }

    pub(super) fn debug_file(&self, image: &ElfFile) -> Option<ElfFile> {
        let belongs = |file: &ElfFile| file.build_id == image.build_id;
        self.debug_files.iter().find(|file| belongs(file))?.reopen().ok().filter(belongs)
    }
}
