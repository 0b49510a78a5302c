//! ELF images: which are loaded, their build ids and their debug files.

mod address;
mod compressed;
mod descriptor;
mod elf;
mod error;
mod identity;
#[cfg(sampling)]
mod loaded;
#[cfg(sampling)]
mod loader;
#[cfg(sampling)]
mod mapped;
mod paged;
mod reading;
#[cfg(sampling)]
mod running;
mod search;
mod source;
#[cfg(feature = "symbol-formats")]
mod xz;

pub(crate) use address::{ElfAddress, FileOffset, LoadBias, RuntimeAddress};
pub(crate) use compressed::{UnpackedSections, mini_debug_info};
pub(crate) use elf::{Cpu, ElfFile, Section, Segment};
pub(crate) use error::ImageError;
pub(crate) use identity::BuildId;
#[cfg(sampling)]
pub(crate) use loaded::{ImageId, ImageKind, LoadedImage};
#[cfg(sampling)]
pub(crate) use loader::{Change, Loader, copy_from_memory};
pub(crate) use paged::PagedSection;
#[cfg(all(test, sampling))]
pub(crate) use reading::BEFORE_READ;
pub(crate) use reading::Reading;
pub(crate) use search::Search;
pub(crate) use source::Stamp;
