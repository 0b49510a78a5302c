//! Walks the stack of a thread that sleeps, from outside it.
//!
//! Only its stack pointer and program counter are known. That is enough until a function's rule
//! rests on a register that no frame below it has saved, as the frame pointer does in all of Rust's
//! standard library. Such a register is worked out from the function's prologue, which says how far
//! it has moved the stack pointer. The walk itself is the handler's.

mod need;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod prologue;
#[cfg(test)]
mod tests;

use super::cpu;
use super::register::Register;
use super::registers::{CONTEXT_WORDS, Interrupted};
use super::stack::StackMemory;
use super::tables::Tables;
use super::walk::{End, Outcome, walk};
use crate::image::RuntimeAddress;
use crate::os::activity::{OwnMemory, Position};
use crate::os::probe::PAGE;
use need::{first_need, plain_rule};

/// Most stacks fit in one read of this size.
const WINDOW_BYTES: usize = 2 * PAGE as usize;

/// The frames of a sleeping thread, the leaf first, and why there are no more. They are the
/// thread's only if it has not run meanwhile.
pub(crate) fn walk_asleep(
    tables: &Tables,
    memory: &OwnMemory,
    position: Position,
    bound: usize,
) -> (Vec<RuntimeAddress>, Outcome) {
    let mut stack = CopiedStack::new(memory);
    let link = infer_link(tables, &mut stack, position);
    let need = first_need(tables, &mut stack, position, link, bound);
    let frame_pointer = need.and_then(|need| prologue::frame_pointer(tables, memory, &need));

    let mut registers = Interrupted([0; CONTEXT_WORDS]);
    let mut set = |register: Register, value| registers.0[register.context_word()] = value;
    set(cpu::PC, position.program_counter);
    set(cpu::SP, position.stack_pointer);
    // Where a rule needs it, an odd frame pointer ends the walk as a failure.
    set(cpu::FP, frame_pointer.unwrap_or(1));
    if let Some((register, link)) = cpu::LINK.zip(link) {
        set(register, link);
    }
    let (mut frames, outcome) = frames(tables, &registers, &mut stack, bound);
    // What rests on an inference counts only if it leads all the way.
    if outcome.end == End::Failed {
        frames.truncate(link.map(|_| 1).or(need.map(|need| need.depth)).unwrap_or(bound));
    }
    (frames, outcome)
}

fn frames(
    tables: &Tables,
    registers: &Interrupted,
    stack: &mut CopiedStack<'_>,
    bound: usize,
) -> (Vec<RuntimeAddress>, Outcome) {
    let mut frames = Vec::new();
    let (depth, outcome) = walk(tables, registers, stack, bound, |index, address| {
        frames.truncate(index);
        frames.push(address);
    });
    frames.truncate(depth);
    (frames, outcome)
}

/// The leaf's return address, if it is in a register.
fn infer_link(tables: &Tables, stack: &mut CopiedStack<'_>, position: Position) -> Option<u64> {
    let rule = plain_rule(tables, RuntimeAddress(position.program_counter))?;
    (!rule.is_root && !rule.is_from_frame_pointer && rule.return_address == 0).then_some(())?;
    prologue::link(
        tables,
        stack.memory,
        stack,
        position.stack_pointer.checked_add(rule.reach.into())?,
    )
}

/// A window onto another thread's stack, which may be unmapped at any moment.
struct CopiedStack<'a> {
    memory: &'a OwnMemory,
    start: u64,
    length: usize,
    bytes: [u8; WINDOW_BYTES],
}

impl<'a> CopiedStack<'a> {
    fn new(memory: &'a OwnMemory) -> Self {
        Self { memory, start: 0, length: 0, bytes: [0; WINDOW_BYTES] }
    }

    fn copied(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.bytes[..self.length].get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

impl StackMemory for CopiedStack<'_> {
    fn word_at(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            return None;
        }
        self.copied(address).or_else(|| {
            self.start = address - address % PAGE;
            self.length = self.memory.read(self.start, &mut self.bytes);
            self.copied(address)
        })
    }

    fn leaf_instruction(&mut self, address: u64) -> Option<u32> {
        self.memory.four_bytes_at(address)
    }
}
