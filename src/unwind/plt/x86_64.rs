//! Rules for the stubs through which x86_64 code calls into another image.

use super::cpu::SP;
use super::rule::{Cfa, FrameRule, Rule, Saved};

/// Rules for a PLT, by offset. Most linkers write no CFI for it, so this follows the pushes in the
/// few instructions that stubs are made of.
pub(super) fn rules(code: &[u8]) -> Vec<(usize, Rule)> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    let rule = |pushed: i32| {
        let cfa = Cfa::Register { base: SP, offset: 8 + 8 * pushed };
        Rule::Frame(FrameRule::new(cfa, Saved::AtCfa(-8)))
    };
    // A header that begins by pushing the library's id is entered with the symbol's index pushed.
    let mut pushed = code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(&[0xff, 0x35]).into();
    let (mut rules, mut at) = (Vec::new(), 0);
    while let Some(rest) = code.get(at..).filter(|_| pushed <= 2) {
        let (length, pushed_after) = match rest {
            [0x41, 0x53, ..] => (2, pushed + 1),
            [0x68, ..] => (5, pushed + 1),
            [0xff, 0x35, ..] => (6, pushed + 1),
            // Jumps, with and without a `bnd` prefix, end a stub.
            [0xe9, ..] => (5, 0),
            [0xff, 0x25, ..] | [0xf2, 0xe9, ..] => (6, 0),
            [0xf2, 0xff, 0x25, ..] => (7, 0),
            // Padding, `endbr64`, and a move to r11d.
            [0x00 | 0x90 | 0xcc | 0x66, ..] => (1, pushed),
            [0x0f, 0x1f, 0x00, ..] => (3, pushed),
            [0x0f, 0x1f, 0x40, ..] | [0xf3, 0x0f, 0x1e, 0xfa, ..] => (4, pushed),
            [0x0f, 0x1f, 0x44, ..] => (5, pushed),
            [0x41, 0xbb, ..] => (6, pushed),
            _ => break,
        };
        rules.push((at, rule(pushed)));
        (at, pushed) = (at + length, pushed_after);
    }
    rules.push((at.min(code.len()), Rule::Unknown));
    rules
}
