//! Facts about this process, and hooks into its life.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// An entry of the auxiliary vector, or 0.
pub(crate) fn auxiliary(key: libc::c_ulong) -> u64 {
    // SAFETY: any key may be asked for.
    unsafe { libc::getauxval(key) }
}

/// An address above every frame of the main thread, on its stack. Safe in the allocator, and after
/// the first call in a signal handler.
pub(crate) fn main_stack_top() -> u64 {
    static TOP: AtomicU64 = AtomicU64::new(0);
    if TOP.load(Relaxed) == 0 {
        // The kernel puts these bytes on the stack, above the arguments.
        TOP.store(auxiliary(libc::AT_RANDOM), Relaxed);
    }
    TOP.load(Relaxed)
}

/// The address of the program's `main`, or 0 where this code is in a library that cannot see it.
#[unsafe(naked)]
pub(crate) extern "C" fn main_function() -> u64 {
    std::arch::naked_asm!(
        ".cfi_startproc",
        // With LTO, another copy of this crate may be in the same assembly.
        ".ifndef .Lpilotlight_has_main",
        ".set .Lpilotlight_has_main, 1",
        ".weakref pilotlight_main, main",
        ".endif",
        super::interpose::for_cpu!(
            "mov rax, [rip + pilotlight_main@GOTPCREL]",
            "adrp x0, :got:pilotlight_main; ldr x0, [x0, :got_lo12:pilotlight_main]"
        ),
        "ret",
        ".cfi_endproc",
    )
}

/// Runs `hook` when the process exits normally. Forked children run it too.
pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a safe function, and `pin_own_library` keeps its code mapped.
    unsafe { libc::atexit(hook) };
}

/// Gives the system back the whole pages among `words`, whose values are of no more use.
pub(crate) fn release_pages(words: &[AtomicU64]) {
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

/// `ulimit -n`
pub(crate) fn descriptor_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur
}

/// How many CPUs the process may use. It reads files.
pub(crate) fn cpus() -> usize {
    std::thread::available_parallelism().map_or(8, usize::from)
}

/// Keeps `dlclose` from unmapping the library that this code is in: its handlers stay installed.
pub(crate) fn pin_own_library() {
    // A static executable has nothing to pin, and musl never unloads.
    #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
    // SAFETY: `dladdr` fills `own` or leaves it null. With `RTLD_NOLOAD`, `dlopen` runs no code.
    unsafe {
        let mut own: libc::Dl_info = std::mem::zeroed();
        if is_in_a_library() && libc::dladdr(pin_own_library as *const _, &mut own) != 0 {
            libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}

/// Whether this code is in a shared library, rather than in the program.
pub(crate) fn is_in_a_library() -> bool {
    unsafe extern "C" {
        /// The ELF header of the image that refers to it. Every linker defines it.
        static __ehdr_start: libc::Elf64_Ehdr;
    }
    // SAFETY: the header is mapped, and never written.
    let own_headers = &raw const __ehdr_start as u64 + unsafe { __ehdr_start.e_phoff };
    own_headers != auxiliary(libc::AT_PHDR)
}
