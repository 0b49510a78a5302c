//! How to get from a frame to its caller.
//!
//! Everything is said from the *canonical frame address* (CFA): the stack pointer just before the
//! call that made the frame.

use super::cpu;
use super::register::Register;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    /// Nothing is known, and nothing is guessed.
    Unknown,
    /// The frame has no caller.
    Root,
    /// The code that a signal handler returns to. The kernel saved every register on the stack.
    SignalReturn,
    Frame(FrameRule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FrameRule {
    pub cfa: Cfa,
    pub return_address: Saved,
    /// In the order of [`cpu::PRESERVED`].
    pub preserved: [Saved; cpu::PRESERVED.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    /// `base + offset`
    Register { base: Register, offset: i32 },
    /// `*(base + offset + index * scale) + add`: code that realigns its stack keeps the old
    /// pointer in memory.
    Loaded { base: Register, offset: i32, index: Option<(Register, u8)>, add: i32 },
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Saved {
    Unchanged,
    Lost,
    AtCfa(i32),
    AtRegister(Register, i32),
    InRegister(Register),
}

impl FrameRule {
    /// A frame that keeps a frame pointer. On aarch64 the true CFA may be higher, which does not
    /// matter as long as every caller is found by its frame pointer too.
    pub(super) const FRAME_POINTER: Self = {
        let mut preserved = [Saved::Lost; cpu::PRESERVED.len()];
        preserved[0] = Saved::AtCfa(-16);
        let cfa = Cfa::Register { base: cpu::FP, offset: 16 };
        Self { cfa, return_address: Saved::AtCfa(-8), preserved }
    };

    /// Such a frame when its record has been pushed, and the frame pointer is yet to point at it.
    pub(super) const BEFORE_FRAME_POINTER: Self =
        Self { cfa: Cfa::Register { base: cpu::SP, offset: 16 }, ..Self::FRAME_POINTER };

    /// Any frame at its function's first instruction.
    pub(super) const ON_ENTRY: Self = match cpu::LINK {
        Some(_) => Self::new(Cfa::Register { base: cpu::SP, offset: 0 }, Saved::Unchanged),
        None => Self::new(Cfa::Register { base: cpu::SP, offset: 8 }, Saved::AtCfa(-8)),
    };

    /// A frame that has changed none of the preserved registers.
    pub(super) const fn new(cfa: Cfa, return_address: Saved) -> Self {
        Self { cfa, return_address, preserved: [Saved::Unchanged; cpu::PRESERVED.len()] }
    }
}

/// The rules of nearly all compiled code, which need only the stack and frame pointers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PlainRule {
    /// Flags rather than a kind, which the compiler would turn into a jump table in the walk's loop.
    pub is_root: bool,
    /// Otherwise the base register is the stack pointer.
    pub is_from_frame_pointer: bool,
    /// Bytes from the base register up to the return address, or to the CFA if that is still in its
    /// register. Each step of a walk waits for this, so it is kept ready to add.
    pub reach: u32,
    /// Words from the CFA down to the return address, or 0 if it is still in its register.
    pub return_address: u32,
    /// Likewise for the caller's frame pointer.
    pub frame_pointer: u32,
}

impl PlainRule {
    const ROOT: Self = Self {
        is_root: true,
        is_from_frame_pointer: false,
        reach: 0,
        return_address: 0,
        frame_pointer: 0,
    };
}

impl Rule {
    /// The short form, if this rule has one. Safe in a signal handler.
    #[inline]
    pub(super) fn plain(&self) -> Option<PlainRule> {
        let (base, offset, rule) = match self {
            Self::Root => return Some(PlainRule::ROOT),
            Self::Frame(rule @ FrameRule { cfa: Cfa::Register { base, offset }, .. }) => {
                (*base, *offset, rule)
            }
            _ => return None,
        };
        let words = |bytes: i32| (bytes >= 0 && bytes % 8 == 0).then_some(bytes as u32 / 8);
        let below_cfa = |saved| match saved {
            Saved::Unchanged => Some(0),
            Saved::AtCfa(offset @ ..0) => words(offset.wrapping_neg()),
            _ => None,
        };
        let return_address = below_cfa(rule.return_address)?;
        Some(PlainRule {
            is_root: false,
            is_from_frame_pointer: match base {
                cpu::SP => false,
                cpu::FP => true,
                _ => return None,
            },
            reach: words(offset)?.checked_sub(return_address)? << 3,
            return_address,
            frame_pointer: below_cfa(rule.preserved[0])?,
        })
    }
}
