//! ELF images: which are loaded, how their files are read, and where their debug files are.
//!
//! `Loader` lists the loaded images, and `LoadedImage::open` gives the [`ElfFile`] of each. The unwinder
//! reads its CFI from that. The symbolizer reads its symbols and DWARF through a [`PagedSection`], and
//! finds separate debug files with a [`Search`]. Any file may be damaged, or change while it is read.
//! Code that was made at run time is in no file, and a `PerfMap` says what it is.

mod address;
mod build_id;
mod compressed;
mod contents;
mod descriptor;
mod elf;
mod error;
#[cfg(sampling)]
mod loaded;
#[cfg(sampling)]
mod loader;
#[cfg(sampling)]
mod mapped;
mod paged;
#[cfg(sampling)]
mod perf_map;
mod reading;
#[cfg(sampling)]
mod running;
mod search;
#[cfg(feature = "symbol-formats")]
mod xz;

pub(crate) use address::{ElfAddress, FileOffset, LoadBias, RuntimeAddress};
pub(crate) use build_id::BuildId;
pub(crate) use compressed::CompressedSections;
pub(crate) use contents::FileVersion;
pub(crate) use elf::{ClosedFile, Cpu, ElfFile, Section, Segment};
pub(crate) use error::{ImageError, Result};
#[cfg(sampling)]
pub(crate) use loaded::{ImageId, ImageKind, LoadedImage};
#[cfg(sampling)]
pub(crate) use loader::{Change, Loader, copy_from_memory};
pub(crate) use paged::PagedSection;
#[cfg(sampling)]
pub(crate) use perf_map::{Generated, PerfMap};
#[cfg(all(test, sampling))]
pub(crate) use reading::BEFORE_READ;
pub(crate) use reading::Reading;
pub(crate) use search::Search;
#[cfg(feature = "symbol-formats")]
pub(crate) use xz::mini_debug_info;
