//! A word for each thread, and a function that gets it when the thread ends.
//!
//! Unlike a Rust thread-local with a destructor, it takes neither the loader's lock nor the global
//! allocator, so it can be set in a thread that an allocator has started.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const NOT_CREATED: u64 = u64::MAX;

pub(crate) struct ThreadKey {
    key: AtomicU64,
    at_end: unsafe extern "C" fn(*mut c_void),
}

impl ThreadKey {
    /// `at_end` runs on each ending thread whose word is not null, and must accept any that is set.
    pub(crate) const fn new(at_end: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self { key: AtomicU64::new(NOT_CREATED), at_end }
    }

    /// Null if this thread has set none.
    pub(crate) fn get(&self) -> *mut c_void {
        // SAFETY: the key exists, and is never deleted.
        self.key().map_or(ptr::null_mut(), |key| unsafe { libc::pthread_getspecific(key) })
    }

    /// False if the process has run out of keys.
    pub(crate) fn set(&self, word: *mut c_void) -> bool {
        // SAFETY: as in `get`.
        self.key().is_some_and(|key| unsafe { libc::pthread_setspecific(key, word) } == 0)
    }

    fn key(&self) -> Option<libc::pthread_key_t> {
        if self.key.load(Acquire) == NOT_CREATED {
            let mut key = 0;
            // SAFETY: the call writes `key`, which is deleted only if nobody else has seen it.
            unsafe {
                if libc::pthread_key_create(&mut key, Some(self.at_end)) == 0
                    && self.key.compare_exchange(NOT_CREATED, key.into(), AcqRel, Acquire).is_err()
                {
                    libc::pthread_key_delete(key);
                }
            }
        }
        self.key.load(Acquire).try_into().ok()
    }
}
