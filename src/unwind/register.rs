//! The name of a register, on any CPU.

/// A register's DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Register(pub u8);
