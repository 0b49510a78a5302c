//! Rules for the stubs through which aarch64 code calls into another image.

use super::cpu::SP;
use super::rule::{Cfa, FrameRule, Rule, Saved};

/// Rules for a PLT, by offset. Linkers write no CFI for it; only its headers touch the stack.
pub(super) fn rules(code: &[u8]) -> Vec<(usize, Rule)> {
    const PUSH_X16_X30: u32 = 0xa9bf_7bf0;
    const PUSH_X2_X3: u32 = 0xa9bf_0fe2;
    const BRANCH_TO_REGISTER: u32 = 0xd61f_0000;
    const REGISTER_FIELD: u32 = 31 << 5;
    let rule =
        |offset| Rule::Frame(FrameRule::new(Cfa::Register { base: SP, offset }, Saved::Unchanged));
    let mut rules = vec![(0, rule(0))];
    for (index, instruction) in code.as_chunks().0.iter().enumerate() {
        let next = index * 4 + 4;
        match u32::from_le_bytes(*instruction) {
            PUSH_X16_X30 | PUSH_X2_X3 => rules.push((next, rule(16))),
            other if other & !REGISTER_FIELD == BRANCH_TO_REGISTER => rules.push((next, rule(0))),
            _ => {}
        }
    }
    rules.push((code.len(), Rule::Unknown));
    rules
}
