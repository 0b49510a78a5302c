//! ELF images: which are loaded, their build ids and their debug files.

mod address;
mod identity;
#[cfg(sampling)]
mod loaded;

pub(crate) use address::{ElfAddress, FileOffset, LoadBias, RuntimeAddress};
pub(crate) use identity::BuildId;
#[cfg(sampling)]
pub(crate) use loaded::{ImageId, ImageKind, LoadedImage, Segment};
