//! Facts about this process, and hooks into its life.

use std::ffi::CStr;
use std::mem;
use std::sync::atomic::AtomicU64;

/// An entry of the auxiliary vector, or 0.
pub(crate) fn auxiliary(key: libc::c_ulong) -> u64 {
    // SAFETY: any key may be asked for.
    unsafe { libc::getauxval(key) }
}

/// An address above every frame of the main thread, on its stack.
pub(crate) fn main_stack_top() -> u64 {
    // The kernel puts these bytes on the stack, above the arguments.
    auxiliary(libc::AT_RANDOM)
}

/// The kernel's major and minor version.
pub(crate) fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: all zeros is a valid `utsname`, whose fields are C strings before and after the call.
    let release = unsafe {
        let mut names: libc::utsname = mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

/// Runs `hook` when the process exits normally. Forked children run it too.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a safe function, and `pin_own_library` keeps its code mapped.
    unsafe { libc::atexit(hook) };
}

/// Gives the system back the whole pages among `words`, whose values are of no more use.
pub(crate) fn release_pages(words: &'static [AtomicU64]) {
    // SAFETY: atomics may change at any time, and to any value.
    unsafe { release_range(words.as_ptr().cast_mut().cast(), size_of_val(words)) };
}

/// Drops a large buffer without leaving its pages resident, as an allocator may for good.
pub(crate) fn discard<T: Copy>(mut buffer: Vec<T>) {
    buffer.clear();
    let spare = buffer.spare_capacity_mut();
    // SAFETY: the memory is ours, and holds no values.
    unsafe { release_range(spare.as_mut_ptr().cast(), size_of_val(spare)) };
}

/// # Safety
/// The caller must be allowed to overwrite the range.
unsafe fn release_range(first: *mut u8, bytes: usize) {
    const LARGEST_PAGE: usize = 64 << 10;
    let start = first.map_addr(|first| first.next_multiple_of(LARGEST_PAGE));
    let length = (first.addr() + bytes).saturating_sub(start.addr()) / LARGEST_PAGE * LARGEST_PAGE;
    if length > 0 {
        // SAFETY: the pages lie within the range.
        unsafe { libc::madvise(start.cast(), length, libc::MADV_DONTNEED) };
    }
}

/// Keeps `dlclose` from unmapping the library that this code is in: its handlers stay installed.
pub(crate) fn pin_own_library() {
    // A static executable has nothing to pin, and musl never unloads.
    #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
    // SAFETY: `dladdr` fills `own` or leaves it null. With `RTLD_NOLOAD`, `dlopen` runs no code.
    unsafe {
        let image_at = |address: usize| {
            let mut image: libc::Dl_info = mem::zeroed();
            libc::dladdr(address as *const _, &mut image);
            image
        };
        let own = image_at(pin_own_library as fn() as usize);
        let program = image_at(auxiliary(libc::AT_PHDR) as usize);
        if !own.dli_fname.is_null() && own.dli_fbase != program.dli_fbase {
            libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
