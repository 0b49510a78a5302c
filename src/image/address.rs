//! The three ways to say where a byte of an image is.

/// Where a byte is in the running process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RuntimeAddress(pub u64);

/// Where the linker put a byte: what symbols, DWARF and CFI speak of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ElfAddress(pub u64);

/// Where a byte is in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileOffset(pub u64);

/// How far the loader moved an image from where the linker put it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LoadBias(pub u64);

impl LoadBias {
    pub(crate) fn to_runtime(self, address: ElfAddress) -> RuntimeAddress {
        RuntimeAddress(address.0.wrapping_add(self.0))
    }

    /// Safe in the signal handler.
    #[inline]
    pub(crate) fn to_elf(self, address: RuntimeAddress) -> ElfAddress {
        ElfAddress(address.0.wrapping_sub(self.0))
    }
}
