//! A copy of a thread's registers and stack, to be walked later.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::registers::{CONTEXT_WORDS, Interrupted};
use super::stack::{LiveStack, StackMemory};
use crate::os::activity::OwnMemory;

/// The registers, and then the stack from [`start_of_copy`] upwards.
pub(crate) struct SavedStack<'a> {
    registers: Interrupted,
    words: &'a [u64],
}

impl<'a> SavedStack<'a> {
    /// The words that a whole copy takes. `None` unless the stack is the thread's own, since no other
    /// is known to end anywhere. Safe in a signal handler.
    pub(crate) fn length_of(registers: &Interrupted, stack: &LiveStack) -> Option<usize> {
        let bytes = stack.proven_end().checked_sub(start_of_copy(registers))?;
        Some(CONTEXT_WORDS.wrapping_add(bytes as usize / 8))
    }

    /// Copies as much as fits. Safe in a signal handler.
    pub(crate) fn copy(registers: &Interrupted, stack: &mut LiveStack, into: &[AtomicU64]) {
        let (mut address, mut index) = (start_of_copy(registers), 0);
        while let Some(word) = into.get(index) {
            if index < CONTEXT_WORDS {
                word.store(registers.0[index], Relaxed);
            } else {
                word.store(stack.word_at(address).unwrap_or(0), Relaxed);
                address = address.wrapping_add(8);
            }
            index += 1;
        }
    }

    pub(crate) fn from_words(words: &'a [u64]) -> Option<Self> {
        let (&registers, words) = words.split_first_chunk::<CONTEXT_WORDS>()?;
        Some(Self { registers: Interrupted(registers), words })
    }

    pub(crate) fn registers(&self) -> Interrupted {
        Interrupted(self.registers.0)
    }
}

/// An epilogue's rules point below the stack pointer.
fn start_of_copy(registers: &Interrupted) -> u64 {
    registers.stack_pointer().saturating_sub(super::cpu::RED_ZONE) & !7
}

impl StackMemory for SavedStack<'_> {
    fn word_at(&mut self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(start_of_copy(&self.registers))?;
        self.words.get(offset as usize / 8).copied().filter(|_| offset.is_multiple_of(8))
    }

    fn leaf_instruction(&mut self, address: u64) -> Option<u32> {
        OwnMemory::open().ok()?.four_bytes_at(address)
    }
}
