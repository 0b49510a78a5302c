//! Finds x29 and x30 from sp, by the prologue that compilers give a function with a frame record:
//!
//! ```text
//! stp x29, x30, [sp, #K]; add x29, sp, #K; sub sp, sp, #N
//! ```

use super::need::{Need, plain_rule};
use crate::os::activity::OwnMemory;
use crate::unwind::Tables;
use crate::unwind::stack::StackMemory;
use crate::unwind::walk::within_call;

/// `mov w0, #98`
const SET_FUTEX_NUMBER: u32 = 0x5280_0000 | (libc::SYS_futex as u32) << 5;
/// `mov w2, #129`
const SET_FUTEX_WAKE: u32 =
    0x5280_0002 | ((libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as u32) << 5;
/// Instructions, from the setting of x29, among which the stack pointer may still move.
const LONGEST_PROLOGUE: usize = 24;
/// How many instructions of a function are searched: first a few, and then those of a huge one.
const SEARCHES: [u64; 2] = [512, 32 * 1024];
/// The most bytes of locals in a function that waits on a futex.
const LARGEST_FRAME: u64 = 2048;

pub(super) fn frame_pointer(tables: &Tables, memory: &OwnMemory, need: &Need) -> Option<u64> {
    let (end, code_start) = (need.address.0 & !3, tables.start_of_code(need.address)?.0);
    SEARCHES.into_iter().find_map(|count| {
        let start = end.saturating_sub(count * 4).max(code_start);
        let code = instructions(memory, start, (end - start) / 4);
        let setting = code.iter().rposition(|&instruction| record_offset(instruction).is_some())?;
        need.stack_pointer.checked_add(record_above_sp(&code[setting..])?)
    })
}

/// The return address of a leaf that keeps it in x30, as `syscall` does under every futex wait.
///
/// The caller has saved its own return address, and the call before that address names the caller.
/// A word of the stack is taken for it only if the function so named both waits on a futex and
/// saves x30 exactly there. Of several waits in the function, the first is taken.
pub(super) fn link(
    tables: &Tables,
    memory: &OwnMemory,
    stack: &mut impl StackMemory,
    stack_pointer: u64,
) -> Option<u64> {
    (stack_pointer..stack_pointer.checked_add(LARGEST_FRAME)?).step_by(8).find_map(|place| {
        let call = within_call(stack.word_at(place)?);
        tables.rule_at(call)?;
        let call = call.0 & !3;
        let entry =
            call.wrapping_add_signed(call_distance(*instructions(memory, call, 1).first()?)?);
        let code = instructions(memory, entry, 2 * SEARCHES[0]);
        // The second save is the next function's.
        let end = (0..code.len()).filter(|&at| saves_link(code[at])).nth(1).unwrap_or(code.len());
        let link = entry + through_futex_wait(&code[..end])? as u64 * 4;

        let need = Need { address: within_call(link), stack_pointer, depth: 2 };
        let rule = plain_rule(tables, need.address)?;
        let base = match rule.is_from_frame_pointer {
            true => frame_pointer(tables, memory, &need)?,
            false => stack_pointer,
        };
        let words_above_base = rule.reach / 8;
        (base + u64::from(words_above_base) * 8 == place).then_some(link)
    })
}

/// How many instructions there are up to and with the first call that is set up as a futex wait.
fn through_futex_wait(code: &[u32]) -> Option<usize> {
    let mut count = 0;
    for run in code.split_inclusive(|&instruction| call_distance(instruction).is_some()) {
        count += run.len();
        if run.contains(&SET_FUTEX_NUMBER) && !run.contains(&SET_FUTEX_WAKE) {
            return Some(count);
        }
    }
    None
}

fn instructions(memory: &OwnMemory, start: u64, count: u64) -> Vec<u32> {
    let mut bytes = vec![0; count as usize * 4];
    let length = memory.read(start, &mut bytes);
    bytes[..length].as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// How far above the body's stack pointer the record lies. `code` begins by setting x29.
fn record_above_sp(code: &[u32]) -> Option<u64> {
    let before_calls = code.iter().take_while(|&&instruction| call_distance(instruction).is_none());
    let reserved = before_calls.take(LONGEST_PROLOGUE).map(|&instruction| reserved(instruction));
    // After `ret`, any that follow are another function's.
    let returns = code.iter().position(|&instruction| instruction == 0xd65f_03c0);
    Some(record_offset(*code.first()?)? + reserved.take(returns.unwrap_or(code.len())).sum::<u64>())
}

/// `add x29, sp, #K`
fn record_offset(instruction: u32) -> Option<u64> {
    (instruction & 0xffc0_03ff == 0x9100_03fd).then_some(u64::from(instruction >> 10 & 0xfff))
}

/// `sub sp, sp, #N`, which may shift N by 12 bits.
fn reserved(instruction: u32) -> u64 {
    let bytes = u64::from(instruction >> 10 & 0xfff) << (12 * (instruction >> 22 & 1));
    if instruction & 0xff80_03ff == 0xd100_03ff { bytes } else { 0 }
}

/// `bl`
fn call_distance(instruction: u32) -> Option<i64> {
    (instruction >> 26 == 0b10_0101).then_some(i64::from((instruction << 6) as i32 >> 4))
}

/// `stp` or `str` of x30 to the stack.
fn saves_link(instruction: u32) -> bool {
    let has_link = [instruction, instruction >> 10].iter().any(|field| field & 31 == 30);
    instruction & 0xfe40_03e0 == 0xa800_03e0 && has_link || instruction & 0xfec0_03ff == 0xf800_03fe
}
