//! An image as the loader mapped it into this process.

use std::ops::Range;
use std::path::PathBuf;

use super::{BuildId, ElfAddress, LoadBias, RuntimeAddress, Segment};

/// Names one load of one image. Never used twice in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ImageId(pub u64);

/// Where an image's bytes can be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ImageKind {
    /// The program itself.
    Executable,
    Library,
    /// The kernel's library has no file, so this is a copy of it.
    Vdso(Box<[u8]>),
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

    /// A library with no file, linked at the addresses at which it runs.
    #[cfg(test)]
    pub(crate) fn for_test(id: u64, code: Range<u64>) -> std::sync::Arc<Self> {
        let (address, offset) = (ElfAddress(code.start), super::FileOffset(0));
        std::sync::Arc::new(Self {
            id: ImageId(id),
            kind: ImageKind::Library,
            path: PathBuf::new(),
            build_id: None,
            inode: None,
            bias: LoadBias(0),
            segments: vec![Segment {
                address,
                offset,
                size: code.end - code.start,
                executable: true,
            }],
            eh_frame_hdr: None,
        })
    }
}
