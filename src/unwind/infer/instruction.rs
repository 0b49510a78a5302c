//! All that unwinding needs to know of an instruction, on any CPU.

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub flow: Flow,
    /// In the order in which they happen.
    pub effects: [Effect; 3],
}

/// Where it leads. Targets are addresses in the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    /// Leads on too, but is mostly found between functions.
    Padding,
    /// Leads on too, and takes this address.
    Point(u64),
    Call(u64),
    IndirectCall,
    Branch(u64),
    Jump(u64),
    IndirectJump,
    Return,
    Trap,
}

impl Flow {
    pub(super) fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::IndirectCall)
    }
}

/// What it does to the frame. Places are in bytes above the stack pointer.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    None,
    /// Moves the stack pointer down by this much.
    Grow(i32),
    /// Moves it by an amount that is not known.
    MoveStack,
    Store(Kept, i16),
    Load(Kept, i16),
    PointFramePointerAt(i16),
    /// Loads it from elsewhere, as `longjmp` does.
    ReplaceFramePointer,
}

/// The registers that a walk needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kept {
    FramePointer,
    ReturnAddress,
}
