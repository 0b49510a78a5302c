//! Standing in for a function of the C library.
//!
//! The linker prefers a definition in the program to one in a shared library, so calls by that name,
//! the standard library's included, come to us. In a `cdylib` only the library's own calls do. The
//! definition is weak: a sanitizer's, or that of another copy of this crate, wins without an error.

/// Defines the symbol `$name` as a jump to `$target`, inside the function `$anchor`. Code that is in
/// use must refer to the anchor, or the linker may never see the definition.
macro_rules! interpose {
    ($anchor:ident: $name:literal => $target:path) => {
        #[unsafe(naked)]
        #[allow(named_asm_labels, reason = "a naked function is emitted once")]
        unsafe extern "C" fn $anchor() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                concat!(".ifndef ", $name),
                concat!(".weak ", $name),
                concat!(".type ", $name, ", %function"),
                concat!($name, ":"),
                ".endif",
                $crate::os::interpose::for_cpu!("endbr64; jmp {}", "hint 34; b {}"),
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}

/// The first text on x86_64, and the second on aarch64.
#[cfg(target_arch = "x86_64")]
macro_rules! for_cpu {
    ($x86_64:expr, $aarch64:expr) => {
        $x86_64
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! for_cpu {
    ($x86_64:expr, $aarch64:expr) => {
        $aarch64
    };
}

pub(crate) use {for_cpu, interpose};
