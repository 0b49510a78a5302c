//! Opening the file that a loaded image came from, and never one that took its place.

use std::path::{Path, PathBuf};

use super::{ElfFile, ImageError, ImageKind, LoadedImage};

impl LoadedImage {
    /// The file that is really running, even after a deploy, or the reason why it is out of reach.
    pub(crate) fn open(&self) -> Result<ElfFile, ImageError> {
        let mut file = self.open_anywhere()?;
        file.path.clone_from(&self.path);
        Ok(file)
    }

    fn open_anywhere(&self) -> Result<ElfFile, ImageError> {
        match &self.kind {
            ImageKind::Vdso(bytes) => ElfFile::from_bytes(bytes.clone()),
            // The link leads to the loader in a program run as `ld.so PROGRAM`, and `/proc` can be
            // missing.
            ImageKind::Executable => ElfFile::open(Path::new("/proc/self/exe"))
                .ok()
                .filter(|file| self.has_headers_of(file))
                .map_or_else(|| self.open_checked(&self.path), Ok),
            ImageKind::Library => self.open_checked(&self.path).or_else(|error| {
                self.mapped_file().and_then(|path| self.open_checked(&path).ok()).ok_or(error)
            }),
        }
    }

    fn has_headers_of(&self, file: &ElfFile) -> bool {
        file.build_id() == self.build_id.as_ref() && file.segments() == self.segments
    }

    fn open_checked(&self, path: &Path) -> Result<ElfFile, ImageError> {
        let file = ElfFile::open(path)?;
        let same_inode = self.inode.is_some() && file.stamp().inode == self.inode;
        let same = self.has_headers_of(&file) && (self.build_id.is_some() || same_inode);
        if same { Ok(file) } else { Err(ImageError::OtherBuild) }
    }

    /// The kernel's link to a mapped file, which outlives the file's name. Following it takes
    /// `CAP_CHECKPOINT_RESTORE` or `CAP_SYS_ADMIN`.
    fn mapped_file(&self) -> Option<PathBuf> {
        let code = self.code().next()?.0.start.0;
        std::fs::read_dir("/proc/self/map_files").ok()?.flatten().find_map(|entry| {
            let name = entry.file_name();
            let (start, end) = name.to_str()?.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            range.contains(&code).then(|| entry.path())
        })
    }
}
