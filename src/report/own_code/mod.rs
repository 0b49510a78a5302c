//! Telling the program's own code from its libraries', for `--mine` and `--blocking`.
//!
//! `clues` reads names and paths, `rule` decides for each function, and `charge` cuts the stacks.

mod charge;
mod clues;
mod rule;

pub(super) use charge::{Boundary, CALLEE_LABEL, StackFrame, stack_frames};
pub use charge::{Callee, charge_to_own};
pub use rule::{OwnCode, crates_in};
