//! The functions of `c/awkward.c`.

use std::ffi::{c_int, c_void};

pub type Callback = extern "C" fn();

// SAFETY: the signatures are those of the C source, and the safe ones accept any arguments.
#[link(name = "awkward", kind = "static")]
unsafe extern "C" {
    pub safe fn call_without_cfi(work: Callback, fp: usize);
    pub safe fn call_with_wrong_cfi(work: Callback, fp: usize);
    pub safe fn recurse_with_frame_pointers(depth: c_int);
    pub safe fn realign(count: usize);
    pub safe fn call_as_last_instruction(work: Callback);
    pub fn survives(work: extern "C" fn(*mut c_void), argument: *mut c_void) -> c_int;
    pub safe fn signs_return_addresses() -> c_int;
}

/// Frame pointers that are odd, unmapped, in the kernel, zero, and pointing at themselves.
pub const BAD_FRAME_POINTERS: [usize; 5] = [0x7fff_1234_5677, 0x7000, usize::MAX - 15, 0, 1];

/// Runs `work` on a stack that is mapped for this one call.
pub fn on_own_stack(work: Callback) {
    unsafe extern "C" {
        fn call_on_own_stack(work: Callback, stack: *mut c_void, size: usize);
    }
    const SIZE: usize = 256 << 10;
    let stack = crate::system::map_with_guard(SIZE);
    // SAFETY: the stack is ours, and nothing uses it after the call.
    unsafe {
        call_on_own_stack(work, stack.cast(), SIZE);
        libc::munmap(stack.sub(crate::system::GUARD).cast(), SIZE + crate::system::GUARD);
    }
}
