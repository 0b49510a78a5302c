//! Telling the program's own code from its libraries', for `--mine` and `--blocking`.
//!
//! `clues` reads names and paths, `rule` decides for each function, and `charge` cuts the stacks.

#[cfg(feature = "cli")]
mod charge;
mod clues;
mod rule;

#[cfg(feature = "cli")]
pub(super) use charge::{Boundary, CALLEE_LABEL, StackFrame, stack_frames};
pub use rule::OwnCode;
#[cfg(feature = "cli")]
pub use {
    charge::{Callee, charge_to_own},
    rule::crates_in,
};
