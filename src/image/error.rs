//! Why an image could not be read.

use std::{fmt, io};

pub(crate) type Result<T> = std::result::Result<T, ImageError>;

/// What went wrong with one file. Whoever shows it adds the path.
#[derive(Debug)]
pub(crate) enum ImageError {
    Io(io::Error),
    NotElf,
    /// ELF, but not the 64-bit little-endian kind.
    Unsupported,
    /// Names the part that makes no sense.
    Damaged(&'static str),
    /// The file is not the build that ran.
    OtherBuild,
    /// It was written to while it was being read.
    Changed,
    /// Reading it would take more memory than is allowed.
    TooLarge,
    /// Its compression needs the `symbol-formats` feature, or is unknown.
    Compression,
    /// The time for reading it ran out.
    Late,
}

impl ImageError {
    pub(crate) const DAMAGED_DWARF: Self = Self::Damaged("debug info");

    pub(crate) fn is_missing(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io(error) if matches!(error.kind(), NotFound | NotADirectory))
    }
}

impl fmt::Display for ImageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::NotElf => f.write_str("not an ELF file"),
            Self::Unsupported => f.write_str("not a 64-bit little-endian ELF file"),
            Self::Damaged(part) => write!(f, "truncated or damaged ({part})"),
            Self::OtherBuild => f.write_str("the file is not the build that ran"),
            Self::Changed => f.write_str("a file changed while it was being read"),
            Self::TooLarge => f.write_str("too large for the memory budget"),
            Self::Compression => f.write_str(
                "unsupported compression (zstd and xz need the feature `symbol-formats`)",
            ),
            Self::Late => f.write_str("out of time"),
        }
    }
}

impl From<gimli::Error> for ImageError {
    fn from(_: gimli::Error) -> Self {
        Self::DAMAGED_DWARF
    }
}

impl From<io::Error> for ImageError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Damaged("the file ends early"),
            _ => Self::Io(error),
        }
    }
}
