//! Opens the file that a loaded image came from, and never one that took its place.
//!
//! The unwinder and the symbolizer call this each time they need the file. By then a deploy may have
//! replaced it, or the process may have changed its root, its user or its mounts.

use std::path::Path;

use super::contents::Contents;
use super::descriptor::inode;
use super::loader::map_file;
use super::{ElfFile, ImageError, ImageKind, LoadedImage, Result};

/// The first fails once the main thread has exited, and the second is an emulator's own. In a program
/// run as `ld.so PROGRAM`, both lead to the loader.
const LINKS_TO_THE_PROGRAM: [&str; 2] = ["/proc/self/exe", "/proc/thread-self/exe"];

impl LoadedImage {
    /// The file that is really running, or the reason why it is out of reach.
    pub(crate) fn open(&self) -> Result<ElfFile> {
        self.open_or_reopen(None)
    }

    /// Like [`open`](Self::open), but first tries `earlier`: the file that was loaded at this
    /// image's address when the agent started.
    pub(crate) fn open_or_reopen(&self, earlier: Option<&ElfFile>) -> Result<ElfFile> {
        let links = LINKS_TO_THE_PROGRAM.iter().filter(|_| self.kind == ImageKind::Executable);
        let linked = links.map(|link| ElfFile::open(Path::new(link)));
        let mut loaded = earlier.map(ElfFile::reopen).into_iter().chain(linked).flatten();
        let mut file = match &self.kind {
            ImageKind::Vdso(bytes) => ElfFile::from_bytes(bytes.clone()),
            _ => loaded.find(|file| self.is_still(file)).map_or_else(|| self.by_path(), Ok),
        }?;
        file.path.clone_from(&self.path);
        Ok(file)
    }

    fn by_path(&self) -> Result<ElfFile> {
        let error = match ElfFile::open(&self.path) {
            Ok(file) if self.is_in(&file) => return Ok(file),
            Ok(_) => ImageError::OtherBuild,
            Err(error) => error,
        };
        // If it is being rewritten in place, its mapping is no better, and reading that is not safe.
        let is_rewritten = !matches!(error, ImageError::Io(_))
            && self.path.metadata().is_ok_and(|now| inode(&now) == self.inode);
        let mapped = (!is_rewritten).then(|| map_file(self)).flatten();
        let file = mapped.and_then(|it| ElfFile::parse(Contents::Mapped(it), "".into()).ok());
        file.filter(|file| self.is_still(file)).ok_or(error)
    }

    /// For any file. With no build id, headers alone do not tell two builds apart.
    fn is_in(&self, file: &ElfFile) -> bool {
        let same_inode = self.inode.is_some() && file.version.inode == self.inode;
        self.has_headers_of(file) && (self.build_id.is_some() || same_inode)
    }

    /// For a file that was loaded at this image's address. That is evidence enough for the program,
    /// which is never unloaded, and all there is to go by without `/proc`.
    fn is_still(&self, file: &ElfFile) -> bool {
        let is_enough = self.kind == ImageKind::Executable || self.inode.is_none();
        self.is_in(file) || is_enough && self.has_headers_of(file)
    }

    fn has_headers_of(&self, file: &ElfFile) -> bool {
        file.build_id == self.build_id && file.segments == self.segments
    }
}
