//! What a function has done to the stack so far.

use super::instruction::{Effect, Flow, Kept};
use crate::unwind::cpu;
use crate::unwind::rule::{Cfa, FrameRule, Rule, Saved};

/// What a call pushes.
const PUSHED_BY_CALL: i32 = if cpu::LINK.is_some() { 0 } else { 8 };

/// All in bytes below the CFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    stack_pointer: Option<i32>,
    /// Where each of [`Kept`] is saved, or 0 while it is in its register.
    slots: [i32; 2],
    /// The frame pointer points at its own slot.
    is_anchored: bool,
}

impl Frame {
    pub(super) const ENTRY: Self = Self {
        stack_pointer: Some(PUSHED_BY_CALL),
        slots: [0, PUSHED_BY_CALL],
        is_anchored: false,
    };

    pub(super) fn is_entry(self) -> bool {
        self == Self::ENTRY
    }

    pub(super) fn is_lost(self) -> bool {
        self.stack_pointer.is_none() && !self.is_anchored
    }

    /// With a frame pointer it may have been lost on another path.
    pub(super) fn knows_the_stack_pointer(self) -> bool {
        self.stack_pointer.is_some_and(|it| it >= PUSHED_BY_CALL) && !self.is_anchored
    }

    /// Whether it is as the ABI wants it for a call, which it never is on entry.
    pub(super) fn is_ready_to_call(self) -> bool {
        self.slot(Kept::ReturnAddress) != 0 && self.stack_pointer.is_some_and(|it| it % 16 == 0)
    }

    /// With a frame pointer, one path may have taken more of the stack than another.
    pub(super) fn agrees_with(self, other: Self) -> bool {
        self == other || self.is_anchored && other.is_anchored && self.slots == other.slots
    }

    fn slot(self, kept: Kept) -> i32 {
        self.slots[kept as usize]
    }

    pub(super) fn after(mut self, effect: Effect) -> Self {
        let slot_at = |place: i16| self.stack_pointer?.checked_sub(place.into());
        match effect {
            Effect::Grow(bytes) => {
                self.stack_pointer = self.stack_pointer.and_then(|it| it.checked_add(bytes));
                if let Some(top) = self.stack_pointer.filter(|_| !self.is_anchored) {
                    self.slots = self.slots.map(|slot| if slot > top { 0 } else { slot });
                }
            }
            Effect::MoveStack => self.stack_pointer = None,
            Effect::ReplaceFramePointer if self.slot(Kept::FramePointer) == 0 => {
                self.stack_pointer = None;
            }
            Effect::Store(kept, place) if self.slot(kept) == 0 => {
                self.slots[kept as usize] = slot_at(place).unwrap_or(0).max(0);
            }
            // However the stack pointer has got here, the slot says where it is.
            Effect::Load(kept @ Kept::FramePointer, place) if self.is_anchored => {
                self.stack_pointer = self.slot(kept).checked_add(place.into());
                (self.slots[kept as usize], self.is_anchored) = (0, false);
            }
            Effect::Load(kept, place) if slot_at(place) == Some(self.slot(kept)) => {
                self.slots[kept as usize] = 0;
            }
            Effect::PointFramePointerAt(place) => {
                // Elsewhere, the register is only a pointer to some local.
                let slot = self.slot(Kept::FramePointer);
                self.is_anchored = slot > 0
                    && slot_at(place) == Some(slot)
                    && self.slot(Kept::ReturnAddress) == slot - 8;
            }
            _ => {}
        }
        self
    }

    /// The rule at an instruction with this `flow`.
    pub(super) fn rule(self, flow: Flow) -> Rule {
        let saved = |kept| match self.slot(kept) {
            0 => Saved::Unchanged,
            slot => Saved::AtCfa(-slot),
        };
        let cfa = match self.stack_pointer {
            _ if self.is_anchored => {
                Cfa::Register { base: cpu::FP, offset: self.slot(Kept::FramePointer) }
            }
            // How `clone` starts a thread: it pops the argument from the new stack, and calls.
            Some(..PUSHED_BY_CALL) if flow == Flow::IndirectCall => return Rule::Root,
            Some(offset @ PUSHED_BY_CALL..) => Cfa::Register { base: cpu::SP, offset },
            _ => return Rule::Unknown,
        };
        let return_address = saved(Kept::ReturnAddress);
        if return_address == Saved::Unchanged && (flow.is_call() || cpu::LINK.is_none()) {
            return Rule::Unknown;
        }
        let mut preserved = [Saved::Lost; cpu::PRESERVED.len()];
        preserved[0] = saved(Kept::FramePointer);
        Rule::Frame(FrameRule { cfa, return_address, preserved })
    }
}
