//! jemalloc or mimalloc as a `GlobalAlloc`, through its own interface, when `LD_PRELOAD` has loaded it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_int};
use std::mem::transmute;
use std::sync::OnceLock;

/// With neither library, this is [`System`].
pub struct Preloaded;

/// Each function takes the block, the size and the alignment, as far as it needs them.
enum Library {
    Jemalloc {
        alloc: unsafe extern "C" fn(usize, c_int) -> *mut u8,
        realloc: unsafe extern "C" fn(*mut u8, usize, c_int) -> *mut u8,
        free: unsafe extern "C" fn(*mut u8, usize, c_int),
    },
    Mimalloc {
        alloc: unsafe extern "C" fn(usize, usize) -> *mut u8,
        realloc: unsafe extern "C" fn(*mut u8, usize, usize) -> *mut u8,
        free: unsafe extern "C" fn(*mut u8),
    },
    None,
}

impl Preloaded {
    pub fn name() -> &'static str {
        match library() {
            Library::Jemalloc { .. } => "jemalloc",
            Library::Mimalloc { .. } => "mimalloc",
            Library::None => "system",
        }
    }
}

#[inline(always)]
#[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
fn library() -> &'static Library {
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    // SAFETY: the functions have the types that their headers give them.
    LIBRARY.get_or_init(|| unsafe {
        let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if !find(c"mallocx").is_null() {
            let [alloc, realloc, free] = [c"mallocx", c"rallocx", c"sdallocx"].map(find);
            Library::Jemalloc {
                alloc: transmute(alloc),
                realloc: transmute(realloc),
                free: transmute(free),
            }
        } else if !find(c"mi_free").is_null() {
            let [alloc, realloc, free] =
                [c"mi_malloc_aligned", c"mi_realloc_aligned", c"mi_free"].map(find);
            Library::Mimalloc {
                alloc: transmute(alloc),
                realloc: transmute(realloc),
                free: transmute(free),
            }
        } else {
            Library::None
        }
    })
}

/// jemalloc's flags. Only a call without any takes its fastest path.
#[inline(always)]
fn flags(size: usize, align: usize) -> c_int {
    if align <= size.min(16) { 0 } else { align.ilog2() as c_int }
}

// SAFETY: each library's functions keep the contract, and the library never changes.
unsafe impl GlobalAlloc for Preloaded {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: the caller's promise.
        unsafe {
            match library() {
                Library::Jemalloc { alloc, .. } => alloc(size, flags(size, align)),
                Library::Mimalloc { alloc, .. } => alloc(size, align),
                Library::None => System.alloc(layout),
            }
        }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (size, align) = (layout.size(), layout.align());
        // SAFETY: the caller's promise.
        unsafe {
            match library() {
                Library::Jemalloc { free, .. } => free(block, size, flags(size, align)),
                Library::Mimalloc { free, .. } => free(block),
                Library::None => System.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            match library() {
                Library::Jemalloc { realloc, .. } => {
                    realloc(block, size, flags(size, layout.align()))
                }
                Library::Mimalloc { realloc, .. } => realloc(block, size, layout.align()),
                Library::None => System.realloc(block, layout, size),
            }
        }
    }
}
