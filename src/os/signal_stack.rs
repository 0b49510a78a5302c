//! Alternate signal stacks that stay mapped, and on which signals can nest.
//!
//! Our handlers run on the alternate stack, since a thread's own may be nearly full. The one that
//! Rust's runtime makes will not do: it is sized for one signal, and `std::process::exit` on any
//! thread unmaps the main thread's while that thread still runs. So this module stands in for
//! `sigaltstack`, and installs a stack of its own wherever the caller's is too small. Rust's always
//! is. The caller's memory then goes unused, and it may unmap it whenever it likes.
//!
//! A stack belongs to its thread until that ends, and then waits for another or is unmapped. Nothing
//! here takes a lock or uses the allocator.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::interpose::interpose;
use super::process::auxiliary;
use super::thread_key::ThreadKey;

/// The host's handlers run here too. Only the pages that are used take memory.
const STACK_BYTES: usize = 256 << 10;
/// The largest page.
const GUARD_BYTES: usize = 64 << 10;

static OWN: ThreadKey = ThreadKey::new(at_thread_end);
/// Stacks of threads that have ended, which spare the next ones three system calls.
static SPARE: [AtomicPtr<c_void>; 16] = [const { AtomicPtr::new(ptr::null_mut()) }; 16];

/// True from the start, since Rust's runtime makes the main thread's stack before `main`.
static IS_WANTED: AtomicBool = AtomicBool::new(true);

interpose!(anchor: "sigaltstack" => replace_if_small);

/// A stack that no thread has. It points at the lowest byte above the guard.
pub(crate) struct SignalStack(NonNull<c_void>);

impl SignalStack {
    /// `None` if there is no memory to be had.
    pub(crate) fn new() -> Option<Self> {
        let take = |spare: &AtomicPtr<_>| NonNull::new(spare.swap(ptr::null_mut(), Acquire));
        SPARE.iter().find_map(take).or_else(map).map(Self)
    }

    /// Gives up ownership for an aligned pointer to the top 64 bytes, which the caller may use until
    /// it calls [`from_raw`](Self::from_raw).
    pub(crate) fn into_raw(self) -> *mut c_void {
        std::mem::ManuallyDrop::new(self).0.as_ptr().wrapping_byte_add(STACK_BYTES - 64)
    }

    /// # Safety
    /// `top` must come from [`into_raw`](Self::into_raw), and be used only once.
    pub(crate) unsafe fn from_raw(top: *mut c_void) -> Self {
        // SAFETY: this is the pointer that `into_raw` started from.
        Self(unsafe { NonNull::new_unchecked(top.byte_sub(STACK_BYTES - 64)) })
    }

    /// Gives it to the calling thread, which has none of ours yet.
    pub(crate) fn give_to_this_thread(self) {
        if OWN.set(self.0.as_ptr()) {
            std::mem::forget(self);
        }
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let (none, stack) = (ptr::null_mut(), self.0.as_ptr());
        if !SPARE.iter().any(|spare| spare.compare_exchange(none, stack, Release, Relaxed).is_ok())
        {
            // SAFETY: this is the mapping that `map` made, and no thread has it.
            unsafe { libc::munmap(stack.byte_sub(GUARD_BYTES), GUARD_BYTES + STACK_BYTES) };
        }
    }
}

/// Says whether our handlers may run. If not, the host's calls are passed straight on.
pub(crate) fn set_wanted(is_wanted: bool) {
    IS_WANTED.store(is_wanted, Relaxed);
    if is_wanted {
        ensure();
    }
}

/// Sees to it that the calling thread has an alternate stack that is large enough.
pub(crate) fn ensure() {
    black_box(anchor as unsafe extern "C" fn());
    if is_small(&installed())
        && let Some(own) = own_stack(0)
    {
        // SAFETY: the stack stays mapped until the thread has disabled it.
        unsafe { exchange(&own, ptr::null_mut()) };
    }
}

/// Has the contract of `sigaltstack`.
unsafe extern "C" fn replace_if_small(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller's pointers are null or valid, and our stack is sound as in `ensure`.
    unsafe {
        let small =
            new.as_ref().filter(|new| new.ss_flags & libc::SS_DISABLE == 0 && is_small(new));
        let own =
            small.filter(|_| IS_WANTED.load(Relaxed)).and_then(|small| own_stack(small.ss_flags));
        exchange(own.as_ref().map_or(new, ptr::from_ref), old)
    }
}

/// Whether it may not hold a handler of the host's with one of ours on top.
fn is_small(stack: &libc::stack_t) -> bool {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    const TWO_HANDLERS: usize = 8 << 10;
    // The kernel's frame for one signal is about 11 KiB with AMX. Linux before 5.14 does not say.
    let frame = (auxiliary(AT_MINSIGSTKSZ) as usize).max(libc::MINSIGSTKSZ).max(4 << 10);
    stack.ss_size < (2 * frame + TWO_HANDLERS).min(STACK_BYTES)
}

fn own_stack(flags: c_int) -> Option<libc::stack_t> {
    if OWN.get().is_null() {
        SignalStack::new()?.give_to_this_thread();
    }
    let bottom = NonNull::new(OWN.get())?;
    Some(libc::stack_t { ss_sp: bottom.as_ptr(), ss_flags: flags, ss_size: STACK_BYTES })
}

unsafe extern "C" fn at_thread_end(bottom: *mut c_void) {
    let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: disabling involves no memory. It fails for a thread that is on the stack.
    let is_unused = installed().ss_sp != bottom || unsafe { exchange(&none, ptr::null_mut()) } == 0;
    drop(NonNull::new(bottom).filter(|_| is_unused).map(SignalStack));
}

/// Its size is 0 if there is none.
fn installed() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the kernel writes `stack`, and changes nothing.
    unsafe { exchange(ptr::null(), &mut stack) };
    stack
}

/// # Safety
/// As for `sigaltstack`.
unsafe fn exchange(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_sigaltstack, new, old) as c_int }
}

fn map() -> Option<NonNull<c_void>> {
    let (bytes, access) = (GUARD_BYTES + STACK_BYTES, libc::PROT_READ | libc::PROT_WRITE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;
    // SAFETY: a fresh mapping at an address of the kernel's choice.
    unsafe {
        let guard = libc::mmap(ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0);
        if guard == libc::MAP_FAILED {
            return None;
        }
        let bottom = guard.byte_add(GUARD_BYTES);
        if libc::mprotect(bottom, STACK_BYTES, access) != 0 {
            libc::munmap(guard, bytes);
            return None;
        }
        NonNull::new(bottom)
    }
}
