//! Turns registers and a stack into a call chain.
//!
//! A thread of the agent's compiles each image's call-frame information into a table of rules, and gathers them
//! in [`Tables`]. The signal handler then only has to [`walk()`]: look a rule up, and read a word or
//! two of the stack.

mod asleep;
mod cache;
mod compile;
mod expression;
mod guess;
mod infer;
mod register;
mod registers;
mod rule;
mod saved;
mod source;
mod stack;
mod table;
mod tables;
#[cfg(any(test, fuzzing))]
pub(crate) mod trials;
mod walk;

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod cpu;
#[cfg_attr(target_arch = "x86_64", path = "plt/x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "plt/aarch64.rs")]
mod plt;

pub(crate) use asleep::walk_asleep;
pub(crate) use cache::RuleCache;
pub(crate) use guess::Guess;
pub(crate) use registers::Interrupted;
pub(crate) use saved::SavedStack;
pub(crate) use stack::{LiveStack, StackBounds};
pub(crate) use tables::{Method, Tables};
pub(crate) use walk::{End, Outcome, walk};
