//! An image as the loader mapped it into this process.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{BuildId, ElfAddress, FileOffset, LoadBias, RuntimeAddress, Segment};

/// Names one load of one image. Never used twice in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ImageId(pub u64);

impl ImageId {
    pub(super) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// Where an image's bytes can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ImageKind {
    /// The program itself.
    Executable,
    Library,
    /// The kernel's library has no file, so this is a copy of it.
    Vdso(Box<[u8]>),
    /// One function that was made at run time. Its name is all there is to read.
    Generated(Box<str>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LoadedImage {
    pub id: ImageId,
    pub kind: ImageKind,
    /// Absolute, or `[vdso]`. Another file may be there by now.
    pub path: PathBuf,
    pub build_id: Option<BuildId>,
    /// The inode that is mapped, where known: the identity of an image with no build id.
    pub inode: Option<u64>,
    pub bias: LoadBias,
    pub segments: Vec<Segment>,
    pub eh_frame_hdr: Option<ElfAddress>,
}

impl LoadedImage {
    /// The executable segments, each with its place in the process.
    pub(crate) fn code(&self) -> impl Iterator<Item = (Range<RuntimeAddress>, &Segment)> {
        self.segments.iter().filter(|segment| segment.executable).map(|segment| {
            let start = self.bias.to_runtime(segment.address);
            (start..RuntimeAddress(start.0.saturating_add(segment.size)), segment)
        })
    }

    pub(crate) fn has_code_at(&self, address: RuntimeAddress) -> bool {
        self.code().any(|(range, _)| range.contains(&address))
    }

    pub(crate) fn generated_name(&self) -> Option<&str> {
        if let ImageKind::Generated(name) = &self.kind { Some(name) } else { None }
    }

    /// One that is linked at the addresses at which it runs.
    pub(super) fn without_file(id: ImageId, kind: ImageKind, code: &Range<u64>) -> Arc<Self> {
        let (address, size) = (ElfAddress(code.start), code.end - code.start);
        Arc::new(Self {
            id,
            kind,
            path: PathBuf::new(),
            build_id: None,
            inode: None,
            bias: LoadBias(0),
            segments: vec![Segment { address, offset: FileOffset(0), size, executable: true }],
            eh_frame_hdr: None,
        })
    }

    #[cfg(test)]
    pub(crate) fn for_test(id: u64, code: Range<u64>) -> Arc<Self> {
        Self::without_file(ImageId(id), ImageKind::Library, &code)
    }
}
