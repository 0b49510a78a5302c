//! Reads the stack without ever faulting. All of it runs in the signal handler.
//!
//! 1. Both glibc and musl put a thread's control block just above its stack, and the kernel puts
//!    the auxiliary vector above the main thread's. That address is the stack's *top*.
//! 2. A guard page or a gap lies below a stack. So if every page from the top down to the stack
//!    pointer is readable, they are the thread's own stack, which stays mapped while it runs.
//! 3. On any other stack, such as a coroutine's, nothing is remembered from one sample to the
//!    next, and each page is probed just before it is read.

use std::arch::asm;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::cpu;
use crate::os::prefetch::Hint;
use crate::os::probe::{self, PAGE};

/// Bounds one sample's time on proving, at about 10 µs. The next sample carries on.
const PROBES_PER_SAMPLE: u32 = 32;
/// Less than the gap that the kernel leaves below the main stack, which a probe would grow.
const DEEPEST_STACK: u64 = 64 << 20;

/// The words that a walk may read.
pub(crate) trait StackMemory {
    fn word_at(&mut self, address: u64) -> Option<u64>;

    /// The four bytes at the interrupted instruction, or fewer and zeros where its page ends.
    fn leaf_instruction(&mut self, address: u64) -> Option<u32>;
}

/// What has been proven about one thread's own stack. Only that thread may use it.
pub(crate) struct StackBounds {
    top: AtomicU64,
    /// Every page from here to the top is readable.
    proven: AtomicU64,
    /// The page below `proven` is not.
    reached_guard: AtomicBool,
}

impl StackBounds {
    pub(crate) const fn new() -> Self {
        Self {
            top: AtomicU64::new(0),
            proven: AtomicU64::new(0),
            reached_guard: AtomicBool::new(false),
        }
    }

    /// Starts afresh for a stack with this top, or for none with 0.
    #[inline]
    pub(crate) fn reset(&self, top: u64) {
        self.top.store(top & !7, Relaxed);
        self.proven.store(top & !7, Relaxed);
        self.reached_guard.store(false, Relaxed);
    }

    /// Whether `address` is known to be on this stack.
    #[inline(always)]
    pub(crate) fn holds(&self, address: u64) -> bool {
        self.proven.load(Relaxed) <= address && address < self.top.load(Relaxed)
    }

    /// Proves what it can of the pages down to `low`, and says whether they are all proven.
    #[inline]
    fn reach(&self, low: u64) -> bool {
        let top = self.top.load(Relaxed);
        low < top
            && top - low <= DEEPEST_STACK
            && (self.proven.load(Relaxed) <= low || self.prove(low))
    }

    #[cold]
    #[inline(never)]
    fn prove(&self, low: u64) -> bool {
        let mut proven = self.proven.load(Relaxed);
        let mut probes = 0;
        while proven > low && probes < PROBES_PER_SAMPLE && !self.reached_guard.load(Relaxed) {
            if probe::is_readable(proven - 1) {
                proven = probe::page_of(proven - 1);
                self.proven.store(proven, Relaxed);
            } else {
                self.reached_guard.store(true, Relaxed);
            }
            probes += 1;
        }
        proven <= low
    }
}

/// The stack of the running thread.
pub(crate) struct LiveStack {
    /// `length` bytes from `start` are readable. Both are multiples of 8.
    start: u64,
    length: u64,
    may_probe: bool,
}

impl LiveStack {
    /// Before any read: the top, if rule 2 applies, and otherwise 0.
    pub(super) fn proven_end(&self) -> u64 {
        self.start + self.length
    }

    /// Rule 3.
    #[inline]
    pub(crate) fn probed() -> Self {
        Self { start: 0, length: 0, may_probe: true }
    }

    /// For a kernel whose probes cannot be trusted.
    #[inline]
    fn unreadable() -> Self {
        Self { start: 0, length: 0, may_probe: false }
    }

    /// Moves the readable range to the page of `address`, if a word can be read there.
    #[cold]
    #[inline(never)]
    fn probe(&mut self, address: u64) -> bool {
        let is_readable = self.may_probe && address & 7 == 0 && probe::is_readable(address);
        if is_readable {
            (self.start, self.length) = (probe::page_of(address), PAGE);
        }
        is_readable
    }

    /// Has the CPU find the stack's pages, all at once rather than as the walk comes to each.
    #[inline(always)]
    fn fetch_pages(&self) {
        const MOST_PAGES: u64 = 12;
        let mut offset = PAGE;
        while offset < self.length && offset <= MOST_PAGES * PAGE {
            Hint(self.start.wrapping_add(offset) as usize).fetch();
            offset += PAGE;
        }
    }

    /// Rule 2 where it applies, and otherwise rule 3.
    ///
    /// # Safety
    /// `bounds` must have been reset for the calling thread's top, and used by no other thread since.
    #[inline]
    pub(crate) unsafe fn within(bounds: &StackBounds, stack_pointer: u64) -> Self {
        let start = stack_pointer.saturating_sub(cpu::RED_ZONE) & !7;
        if !probe::works() {
            Self::unreadable()
        } else if bounds.reach(start) {
            let length = bounds.top.load(Relaxed).saturating_sub(start);
            let stack = Self { start, length, may_probe: false };
            stack.fetch_pages();
            stack
        } else {
            Self::probed()
        }
    }
}

impl StackMemory for LiveStack {
    #[inline]
    fn word_at(&mut self, address: u64) -> Option<u64> {
        // The rotation makes an offset that is not aligned too large.
        if address.wrapping_sub(self.start).rotate_right(3) >= self.length >> 3
            && !self.probe(address)
        {
            return None;
        }
        let word;
        // In assembly because, to Rust, these bytes belong to other frames and may be uninitialized.
        // SAFETY: the aligned word lies in the readable range, by rule 2 or 3.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(readonly, nostack));
            #[cfg(target_arch = "aarch64")]
            asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(readonly, nostack));
        }
        Some(word)
    }

    /// The page stays mapped, since this thread is running the code in it.
    #[inline]
    fn leaf_instruction(&mut self, address: u64) -> Option<u32> {
        let (mut page, first) = (Self::probed(), address & !7);
        let low = probe::works().then(|| page.word_at(first))??;
        page.may_probe = false;
        let high = page.word_at(first.wrapping_add(8)).unwrap_or(0);
        Some(((u128::from(high) << 64 | u128::from(low)) >> ((address & 7) << 3)) as u32)
    }
}
