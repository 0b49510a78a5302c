//! Finds rbp from rsp, by the prologue that compilers give a function with a frame pointer:
//!
//! ```text
//! push rbp; mov rbp, rsp; push ...; sub rsp, N
//! ```

use super::need::{Need, plain_rule};
use crate::image::RuntimeAddress;
use crate::os::activity::OwnMemory;
use crate::os::probe::PAGE;
use crate::unwind::Tables;
use crate::unwind::rule::{Rule, Saved};
use crate::unwind::stack::StackMemory;

const PUSH_RBP: u8 = 0x55;
const MOV_RBP_RSP: [u8; 3] = [0x48, 0x89, 0xe5];
/// GCC mixes other instructions into the prologue.
const LONGEST_PROLOGUE: usize = 96;
/// How far before the call the prologue is looked for: first nearby, and then in a huge function.
const SEARCHES: [u64; 2] = [PAGE / 2, 32 * PAGE];

pub(super) fn frame_pointer(tables: &Tables, memory: &OwnMemory, need: &Need) -> Option<u64> {
    let has_frame = |address| {
        let rule = plain_rule(tables, RuntimeAddress(address));
        rule.is_some_and(|rule| rule.is_from_frame_pointer)
    };
    let (end, code_start) = (need.address.0, tables.start_of_code(need.address)?.0);
    let prologue = SEARCHES.into_iter().find_map(|distance| {
        let start = end.saturating_sub(distance).max(code_start);
        let mut code = vec![0; (end - start) as usize];
        (memory.read(start, &mut code) == code.len()).then_some(())?;
        // The bytes could be an operand, so either the push or the CFI must bear them out.
        let sets_frame = |&at: &usize| {
            code[at..].starts_with(&MOV_RBP_RSP)
                && has_frame(start + at as u64 + 3)
                && (code[at - 1] == PUSH_RBP || !has_frame(start + at as u64))
        };
        let body = (1..code.len()).rfind(sets_frame)? + MOV_RBP_RSP.len();
        let own = (body..code.len()).take_while(|&at| has_frame(start + at as u64));
        Some(own.take(LONGEST_PROLOGUE).map(|at| code[at]).collect::<Vec<_>>())
    })?;
    let saved = tables.rule_at(need.address).map_or(0, bytes_saved);
    let frame = pushed(&prologue).max(saved) + reserved(&prologue);
    // rbp is aligned, which accounts for a last push that only pads.
    need.stack_pointer.checked_add(frame)?.checked_next_multiple_of(16)
}

/// A return address is always on the stack.
pub(super) fn link(_: &Tables, _: &OwnMemory, _: &mut impl StackMemory, _: u64) -> Option<u64> {
    None
}

/// How far below rbp the CFI says that registers are saved.
fn bytes_saved(rule: &Rule) -> u64 {
    let Rule::Frame(rule) = rule else { return 0 };
    let below_rbp = |saved: &Saved| match *saved {
        Saved::AtCfa(offset) => u64::try_from(-i64::from(offset) - 16).ok(),
        _ => None,
    };
    rule.preserved.iter().filter_map(below_rbp).max().unwrap_or(0)
}

/// The bytes of the pushes with which `code` begins.
fn pushed(mut code: &[u8]) -> u64 {
    let mut bytes = 0;
    while let [0x50..=0x57, rest @ ..] | [0x41, 0x50..=0x57, rest @ ..] = code {
        (bytes, code) = (bytes + 8, rest);
    }
    bytes
}

/// The bytes of the first `sub rsp`, and of those that follow it between probes of the stack.
fn reserved(code: &[u8]) -> u64 {
    const PROBES: [&[u8]; 2] =
        [&[0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0], &[0x48, 0x83, 0x0c, 0x24, 0]];
    fn subtraction(code: &[u8]) -> Option<(u64, &[u8])> {
        match *code {
            [0x48, 0x83, 0xec, bytes @ ..0x80, ref rest @ ..] => Some((bytes.into(), rest)),
            // `add rsp, -128` is shorter than the subtraction.
            [0x48, 0x83, 0xc4, 0x80, ref rest @ ..] => Some((128, rest)),
            [0x48, 0x81, 0xec, a, b, c, 0, ref rest @ ..] => {
                Some((u32::from_le_bytes([a, b, c, 0]).into(), rest))
            }
            _ => None,
        }
    }
    let first = (0..code.len()).find_map(|at| subtraction(&code[at..]));
    let sizes = std::iter::successors(first, |&(_, rest)| {
        subtraction(PROBES.iter().find_map(|&probe| rest.strip_prefix(probe))?)
    });
    sizes.map(|(bytes, _)| bytes).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measures_the_prologues_of_llvm_and_gcc() {
        let measure = |hex: &str| {
            let byte = |word| u8::from_str_radix(word, 16).unwrap();
            let code: Vec<_> = hex.split_whitespace().map(byte).collect();
            (pushed(&code), reserved(&code))
        };
        // push r15; push r14; push rbx; sub rsp, 24
        assert_eq!(measure("41 57 41 56 53 48 83 ec 18"), (24, 24));
        // push rbx; push rax; mov rbx, rdi
        assert_eq!(measure("53 50 48 89 fb"), (16, 0));
        // push r12; mov r12, rdi; push rbx; add rsp, -128
        assert_eq!(measure("41 54 49 89 fc 53 48 83 c4 80"), (8, 128));
        // sub rsp, 4096; mov qword [rsp], 0; sub rsp, 272
        let probed = "48 81 ec 00 10 00 00 48 c7 04 24 00 00 00 00 48 81 ec 10 01 00 00";
        assert_eq!(measure(probed), (0, 4368));
    }
}
