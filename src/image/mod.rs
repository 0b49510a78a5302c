//! ELF images: which are loaded, their build ids and their debug files.

mod address;
mod elf;
mod error;
mod identity;
#[cfg(sampling)]
mod loaded;
#[cfg(sampling)]
mod running;
mod source;

pub(crate) use address::{ElfAddress, FileOffset, LoadBias, RuntimeAddress};
pub(crate) use elf::{ElfFile, Section, Segment};
pub(crate) use error::ImageError;
pub(crate) use identity::BuildId;
#[cfg(sampling)]
pub(crate) use loaded::{ImageId, ImageKind, LoadedImage};
