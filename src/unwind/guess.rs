//! Walks through code that is in no image as if it kept frame pointers, which compilers that run in
//! the process see to. The frames are tagged, to be checked later. All of it runs in the signal handler.

use super::cpu;
use super::rule::{FrameRule, Rule};
use crate::image::RuntimeAddress;

/// No address has a one and then a zero as its highest bits.
const TAG: u64 = 1 << 63;
/// A frame pointer further up the stack than this is none.
const LARGEST_FRAME: u64 = 1 << 20;

/// A frame whose caller was found by that guess.
#[derive(Clone, Copy)]
pub(crate) struct Guess(pub RuntimeAddress);

impl Guess {
    #[inline]
    pub(crate) fn of(frame: RuntimeAddress) -> Option<Self> {
        (frame.0 >> 62 == TAG >> 62).then_some(Self(RuntimeAddress(frame.0 & !TAG)))
    }

    /// `None` where no code can be.
    #[inline]
    pub(super) fn tagged(self) -> Option<RuntimeAddress> {
        (self.0.0 >> 56 == 0).then_some(RuntimeAddress(self.0.0 | TAG))
    }
}

/// The rule within a function's body, whose frame pointer is `height` above the stack pointer.
#[inline]
pub(super) fn in_body(height: u64) -> &'static Rule {
    if height <= LARGEST_FRAME { &Rule::Frame(FrameRule::FRAME_POINTER) } else { &Rule::Unknown }
}

/// The rule at an interrupted `instruction`, given as its first four bytes. At a function's ends the
/// frame pointer is the caller's, and following it would skip that one.
#[inline]
pub(super) fn at_instruction(instruction: u32, height: u64) -> &'static Rule {
    if cpu::has_no_frame(instruction) {
        &Rule::Frame(FrameRule::ON_ENTRY)
    } else if cpu::sets_frame_pointer(instruction) {
        &Rule::Frame(FrameRule::BEFORE_FRAME_POINTER)
    } else {
        in_body(height)
    }
}
