//! Registers, at the interruption and further up the stack. All of it runs in the signal handler.

use super::cpu;
use super::register::Register;
use crate::image::RuntimeAddress;

impl Register {
    /// Which word of a `ucontext_t` holds it.
    #[inline]
    pub(super) fn context_word(self) -> usize {
        cpu::CONTEXT_REGISTERS + cpu::CONTEXT_ORDER[self.0 as usize % cpu::REGISTERS] as usize
    }
}

/// The words of a `ucontext_t`, up to its last general register.
pub(super) const CONTEXT_WORDS: usize = cpu::CONTEXT_REGISTERS + cpu::REGISTERS;

/// The registers of the code that a signal interrupted, where the kernel saved them.
#[repr(transparent)]
pub(crate) struct Interrupted(pub(super) [u64; CONTEXT_WORDS]);

impl Interrupted {
    /// The caller's own registers, as if it were interrupted here. They can be walked until it returns.
    /// It must be inlined in every build, as must `read_registers`.
    #[inline(always)]
    pub(crate) fn here() -> Self {
        let mut words = [0; CONTEXT_WORDS];
        for (register, value) in cpu::read_registers() {
            words[register.context_word() % CONTEXT_WORDS] = value;
        }
        Self(words)
    }

    /// # Safety
    /// `context` must be the third argument of a signal handler that is running for all of `'a`.
    #[inline]
    pub(crate) unsafe fn from_context<'a>(context: *const std::ffi::c_void) -> &'a Self {
        // SAFETY: a `ucontext_t` begins with this many aligned words.
        unsafe { &*context.cast() }
    }

    #[inline]
    pub(super) fn get(&self, register: Register) -> u64 {
        self.0[register.context_word() % CONTEXT_WORDS]
    }

    #[inline]
    pub(crate) fn program_counter(&self) -> RuntimeAddress {
        RuntimeAddress(self.get(cpu::PC))
    }

    #[inline]
    pub(crate) fn stack_pointer(&self) -> u64 {
        self.get(cpu::SP)
    }
}

/// The registers of one frame. Most of a caller's are not known.
pub(super) struct Registers {
    values: [u64; cpu::REGISTERS],
    known: u64,
}

impl Registers {
    pub(super) const UNKNOWN: Self = Self { values: [0; cpu::REGISTERS], known: 0 };

    /// Takes every register from `read`, which stops the work by giving `None`.
    #[inline]
    pub(super) fn load(&mut self, mut read: impl FnMut(Register) -> Option<u64>) -> Option<()> {
        for register in (0..cpu::REGISTERS as u8).map(Register) {
            self.set(register, read(register)?);
        }
        Some(())
    }

    #[inline]
    pub(super) fn get(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(usize::from(register.0))?;
        (self.known >> register.0 & 1 != 0).then_some(value)
    }

    #[inline]
    pub(super) fn set(&mut self, register: Register, value: u64) {
        if let Some(place) = self.values.get_mut(usize::from(register.0)) {
            *place = value;
            self.known |= 1 << register.0;
        }
    }

    #[inline]
    pub(super) fn keep_only(&mut self, mask: u64) {
        self.known &= mask;
    }
}
