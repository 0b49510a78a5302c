//! A copy of a thread's registers and stack, to be walked later.

use super::registers::{CONTEXT_WORDS, Interrupted};
use super::stack::{LiveStack, Stack};

/// The registers, and then the stack from their stack pointer upwards.
pub(crate) struct SavedStack<'a> {
    registers: Interrupted,
    words: &'a [u64],
}

impl<'a> SavedStack<'a> {
    /// The words of a copy, with at most `most` of the stack; their size hint is exact. `None` unless
    /// the stack is the thread's own, since no other is known to end anywhere.
    pub(crate) fn words_of(
        registers: &Interrupted,
        mut stack: LiveStack,
        most: usize,
    ) -> Option<impl Iterator<Item = u64>> {
        let start = registers.stack_pointer();
        let count = (stack.proven_end().checked_sub(start)? as usize / 8).min(most);
        let read = move |index| stack.word_at(start + 8 * index as u64).unwrap_or(0);
        Some(registers.0.into_iter().chain((0..count).map(read)))
    }

    pub(crate) fn from_words(words: &'a [u64]) -> Option<Self> {
        let (&registers, words) = words.split_first_chunk::<CONTEXT_WORDS>()?;
        Some(Self { registers: Interrupted(registers), words })
    }

    pub(crate) fn registers(&self) -> Interrupted {
        Interrupted(self.registers.0)
    }
}

impl Stack for SavedStack<'_> {
    fn word_at(&mut self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.registers.stack_pointer())?;
        self.words.get(offset as usize / 8).copied().filter(|_| offset.is_multiple_of(8))
    }
}
