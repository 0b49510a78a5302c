//! Decodes aarch64 as far as to know where each instruction leads, and what it does to sp, x29 and x30.

use super::instruction::{Effect, Flow, Instruction, Kept};

const SP: u32 = 31;

/// The instruction with which `code` begins, and its length.
pub(super) fn instruction(code: &[u8], address: u64) -> Option<(usize, Instruction)> {
    let word = Word(u32::from_le_bytes(*code.first_chunk()?));
    let target = |low, bits| address.wrapping_add((i64::from(word.signed(low, bits)) * 4) as u64);
    let flow = match word.0 {
        0 | 0xd503_201f => Flow::Padding,
        _ if word.is(0xfc00_0000, 0x9400_0000) => Flow::Call(target(0, 26)),
        _ if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(target(0, 26)),
        // `b.cond`; `cbz` and `cbnz`; `tbz` and `tbnz`.
        _ if word.is(0xff00_0000, 0x5400_0000) => Flow::Branch(target(5, 19)),
        _ if word.is(0x7e00_0000, 0x3400_0000) => Flow::Branch(target(5, 19)),
        _ if word.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(target(5, 14)),
        _ if word.is(0xfeff_0000, 0xd61f_0000) => Flow::IndirectJump,
        _ if word.is(0xfeff_0000, 0xd63f_0000) => Flow::IndirectCall,
        _ if word.is(0xffff_0000, 0xd65f_0000) => Flow::Return,
        // `adr`, of an aligned address.
        _ if word.is(0xff00_0000, 0x1000_0000) => Flow::Point(target(5, 19)),
        // `brk` and `udf`.
        _ if word.is(0xffe0_001f, 0xd420_0000) || word.is(0xffff_0000, 0) => Flow::Trap,
        _ => Flow::Next,
    };
    let effects = transfer(word).unwrap_or([other_effect(word), Effect::None, Effect::None]);
    Some((4, Instruction { flow, effects }))
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, bits: u32) -> bool {
        self.0 & mask == bits
    }

    fn field(self, low: u32, bits: u32) -> u32 {
        self.0 >> low & ((1 << bits) - 1)
    }

    fn signed(self, low: u32, bits: u32) -> i32 {
        (self.0 << (32 - low - bits)) as i32 >> (32 - bits)
    }
}

fn other_effect(word: Word) -> Effect {
    let (to, from) = (word.field(0, 5), word.field(5, 5));
    let adds_a_constant = word.is(0xbf80_0000, 0x9100_0000);
    let constant = (word.field(10, 12) << (12 * word.field(22, 1))) as i32;
    let constant = if word.field(30, 1) == 1 { -constant } else { constant };
    // A register added or subtracted, a mask, and a multiple of the vector length.
    let may_write_sp = word.is(0xbfe0_0000, 0x8b20_0000)
        || word.is(0x9f80_0000, 0x9200_0000) && word.field(29, 2) != 3
        || word.is(0xffa0_f800, 0x0420_5000);
    match (to, from) {
        (SP, SP) if adds_a_constant => Effect::Grow(-constant),
        (SP, _) if adds_a_constant || may_write_sp => Effect::MoveStack,
        (29, SP) if adds_a_constant => {
            constant.try_into().map_or(Effect::None, Effect::PointFramePointerAt)
        }
        (29, _) if word.is(0xffc0_0000, 0xa940_0000) => Effect::ReplaceFramePointer,
        _ => Effect::None,
    }
}

/// `None` unless it loads or stores, one register or a pair, at a constant from sp.
fn transfer(word: Word) -> Option<[Effect; 3]> {
    const AFTER: u32 = 1;
    const BEFORE: u32 = 3;
    (word.field(5, 5) == SP).then_some(())?;
    let (is_vector, size) = (word.field(26, 1) == 1, word.field(30, 2));
    let is_pair = word.is(0x3a00_0000, 0x2800_0000);
    let (offset, write_back) = if is_pair {
        (word.signed(15, 7) << (2 + if is_vector { size } else { size / 2 }), word.field(23, 2))
    } else if word.is(0x3b20_0000, 0x3800_0000) {
        (word.signed(12, 9), word.field(10, 2))
    } else if word.is(0x3b00_0000, 0x3900_0000) {
        (word.field(10, 12) as i32 * 8, 0)
    } else {
        return None;
    };
    let is_of_words = !is_vector && size == if is_pair { 2 } else { 3 };
    let place = if matches!(write_back, AFTER | BEFORE) { 0 } else { offset as i16 };
    let moved = |register, place| {
        let kept = match register {
            29 if is_of_words => Kept::FramePointer,
            30 if is_of_words => Kept::ReturnAddress,
            _ => return Effect::None,
        };
        if word.field(22, 1) == 1 { Effect::Load(kept, place) } else { Effect::Store(kept, place) }
    };
    let first = moved(word.field(0, 5), place);
    let second = if is_pair { moved(word.field(10, 5), place + 8) } else { Effect::None };
    Some(match write_back {
        BEFORE => [Effect::Grow(-offset), first, second],
        AFTER => [first, second, Effect::Grow(-offset)],
        _ => [first, second, Effect::None],
    })
}
