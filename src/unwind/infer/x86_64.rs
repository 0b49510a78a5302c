//! Decodes x86_64 as far as to know each instruction's length, and what it does to rsp and rbp.

use super::instruction::{Effect, Flow, Instruction, Kept};

const RSP: u8 = 4;
const RBP: u8 = 5;
/// The bits of a REX prefix.
const WIDE: u8 = 8;
const EXTENDS_REG: u8 = 4;
const EXTENDS_INDEX: u8 = 2;
const EXTENDS_BASE: u8 = 1;

/// The instruction with which `code` begins, and its length.
pub(super) fn instruction(code: &[u8], address: u64) -> Option<(usize, Instruction)> {
    let is_prefix =
        |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, rest) = code.split_at(code.iter().take(15).take_while(is_prefix).count());
    let (rex, rest) = match *rest {
        [rex @ 0x40..=0x4f, ref rest @ ..] => (rex, rest),
        _ => (0, rest),
    };
    // The high byte is the opcode map. With VEX and EVEX, none of those that we look at can occur.
    let (opcode, rest) = match *rest {
        [0x0f, 0x38, opcode, ref rest @ ..] => ([2, opcode], rest),
        [0x0f, 0x3a, opcode, ref rest @ ..] => ([3, opcode], rest),
        [0x0f, opcode, ref rest @ ..] | [0xc5, _, opcode, ref rest @ ..] => ([1, opcode], rest),
        [0xc4, map, _, opcode, ref rest @ ..] | [0x62, map, _, _, opcode, ref rest @ ..] => {
            ([Some(map & 7).filter(|&map| map > 0)?, opcode], rest)
        }
        [opcode, ref rest @ ..] => ([0, opcode], rest),
        [] => return None,
    };
    let opcode = u16::from_be_bytes(opcode);
    let word = if prefixes.contains(&0x66) && rex & WIDE == 0 { 2 } else { 4 };
    let (has_operands, immediate) = layout(opcode, rest.first().copied(), word, rex)?;
    let (operands, rest) =
        rest.split_at_checked(if has_operands { length_of(rest)? } else { 0 })?;
    let (immediate, rest) = rest.split_at_checked(immediate)?;
    let (length, value) = (code.len() - rest.len(), signed(immediate));
    let from_end = |offset: i32| address.wrapping_add(length as u64).wrapping_add(offset as u64);
    let target = from_end(value);
    let flow = match (opcode, operands.first().map(|modrm| modrm >> 3 & 7)) {
        (0x90, _) if rex == 0 && !prefixes.contains(&0xf3) => Flow::Padding,
        (0x11f | 0xcc, _) => Flow::Padding,
        (0x70..=0x7f | 0xe0..=0xe3 | 0x180..=0x18f, _) => Flow::Branch(target),
        (0x8d, _) if operands[0] & 0xc7 == 5 => Flow::Point(from_end(signed(&operands[1..]))),
        (0xe8, _) => Flow::Call(target),
        (0xe9 | 0xeb, _) => Flow::Jump(target),
        (0xff, Some(2)) => Flow::IndirectCall,
        (0xff, Some(4)) => Flow::IndirectJump,
        (0xc2 | 0xc3, _) => Flow::Return,
        (0xf4 | 0x10b, _) => Flow::Trap,
        _ => Flow::Next,
    };
    Some((length, Instruction { flow, effects: effects(opcode, rex, operands, value) }))
}

/// Whether a ModRM byte follows the opcode, and the bytes of the immediate after that.
fn layout(opcode: u16, modrm: Option<u8>, word: usize, rex: u8) -> Option<(bool, usize)> {
    Some(match opcode {
        0x00..=0x3f => [(true, 0), (true, 0), (true, 0), (true, 0), (false, 1), (false, word)]
            .get(usize::from(opcode & 7))
            .copied()?,
        0x50..=0x5f | 0x90..=0x99 | 0x9b..=0x9f | 0xa4..=0xa7 | 0xaa..=0xaf => (false, 0),
        0xc3 | 0xc9 | 0xcc | 0xd7 | 0xf4 | 0xf5 | 0xf8..=0xfd => (false, 0),
        0x105 | 0x10b | 0x131 | 0x177 | 0x1a2 | 0x1c8..=0x1cf => (false, 0),
        0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe0..=0xe3 | 0xeb => (false, 1),
        0xc2 => (false, 2),
        0xe8 | 0xe9 | 0x180..=0x18f => (false, 4),
        0xa0..=0xa3 => (false, 8),
        0xb8..=0xbf if rex & WIDE != 0 => (false, 8),
        0x68 | 0xa9 | 0xb8..=0xbf => (false, word),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 | 0x300..=0x3ff => (true, 1),
        0x170..=0x173 | 0x1a4 | 0x1ac | 0x1ba | 0x1c2 | 0x1c4..=0x1c6 => (true, 1),
        0x69 | 0x81 | 0xc7 => (true, word),
        // Of this group, only `test` has an immediate.
        0xf6 | 0xf7 if modrm? >> 3 & 7 < 2 => (true, if opcode == 0xf6 { 1 } else { word }),
        0x63 | 0x84..=0x8f | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => (true, 0),
        0x101 | 0x10d | 0x110..=0x12f | 0x140..=0x19f | 0x1a3 | 0x1a5 | 0x1ab..=0x2ff => (true, 0),
        _ => return None,
    })
}

/// The bytes of the ModRM with which `code` begins, of its SIB and of its displacement.
fn length_of(code: &[u8]) -> Option<usize> {
    let (mode, base) = (code.first()? >> 6, code.first()? & 7);
    let has_sib = mode != 3 && base == RSP;
    let base = if has_sib { code.get(1)? & 7 } else { base };
    let displacement = match (mode, base) {
        (1, _) => 1,
        (2, _) | (0, RBP) => 4,
        _ => 0,
    };
    Some(1 + usize::from(has_sib) + displacement)
}

fn signed(bytes: &[u8]) -> i32 {
    match *bytes {
        [byte] => (byte as i8).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
        _ => 0,
    }
}

fn effects(opcode: u16, rex: u8, operands: &[u8], value: i32) -> [Effect; 3] {
    use Effect::{Grow, Load, MoveStack, PointFramePointerAt, Store};
    const FP: Kept = Kept::FramePointer;
    let modrm = operands.first().copied().unwrap_or(0);
    let group = modrm >> 3 & 7;
    let reg = group | (rex & EXTENDS_REG) << 1;
    let rm = (modrm >> 6 == 3).then_some(modrm & 7 | (rex & EXTENDS_BASE) << 3);
    let in_opcode = opcode as u8 & 7 | (rex & EXTENDS_BASE) << 3;
    let is_from_rsp = operands.get(1) == Some(&0x24)
        && modrm & 7 == RSP
        && rex & (EXTENDS_INDEX | EXTENDS_BASE) == 0;
    let effect = match (opcode, group) {
        (0x55, _) if in_opcode == RBP => return [Grow(8), Store(FP, 0), Effect::None],
        (0x5d, _) if in_opcode == RBP => return [Load(FP, 0), Grow(-8), Effect::None],
        (0xc9, _) => return [MoveStack, Load(FP, 0), Grow(-8)],
        (0x5c | 0x94 | 0xbc, _) if in_opcode == RSP => MoveStack,
        (0x50..=0x57 | 0x68 | 0x6a | 0x9c, _) | (0xff, 6) => Grow(8),
        (0x58..=0x5f | 0x8f | 0x9d, _) => Grow(-8),
        (0x81 | 0x83, 0) if rm == Some(RSP) => Grow(value.wrapping_neg()),
        (0x81 | 0x83, 5) if rm == Some(RSP) => Grow(value),
        (0x8d, _) if reg == RSP && is_from_rsp => Grow(signed(&operands[2..]).wrapping_neg()),
        (0x89, _) if (rm, reg) == (Some(RBP), RSP) => PointFramePointerAt(0),
        (0x8b, _) if reg == RBP => Effect::ReplaceFramePointer,
        // Comparisons write nothing.
        (0x39 | 0x3b, _) | (0x81 | 0x83, 7) => Effect::None,
        (0x00..=0x3f, _) if opcode & 7 == 1 && rm == Some(RSP) => MoveStack,
        (0x00..=0x3f, _) if opcode & 7 == 3 && reg == RSP => MoveStack,
        (0x81 | 0x83 | 0x87 | 0x89 | 0xc1 | 0xc7 | 0xff, _) if rm == Some(RSP) => MoveStack,
        (0x87 | 0x8b | 0x8d | 0x140..=0x14f, _) if reg == RSP => MoveStack,
        _ => Effect::None,
    };
    [effect, Effect::None, Effect::None]
}
