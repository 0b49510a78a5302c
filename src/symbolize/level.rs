//! How much a profile says about each address.

/// How much the agent finds out about the addresses in a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symbols {
    /// Functions, files, lines and inlined frames, from the debug info where there is any.
    #[default]
    Full,
    /// Function names from the symbol table.
    Names,
    /// Addresses and build ids only, to be resolved later from the debug files.
    None,
}
