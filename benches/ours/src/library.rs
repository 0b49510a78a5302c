//! Libraries that a benchmark has built.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Does some work that depends on a seed.
pub type Work = extern "C" fn(u64);

/// It stays loaded for good.
pub struct Library(*mut c_void);

impl Library {
    pub fn open(path: &Path) -> Self {
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        // SAFETY: the benchmark made the library, which runs nothing as it loads.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!handle.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
            Self(handle)
        }
    }

    pub fn work(&self, name: &str) -> Work {
        let name = CString::new(name).unwrap();
        // SAFETY: these libraries export only functions of that type.
        let work = unsafe {
            std::mem::transmute::<*mut c_void, Option<Work>>(libc::dlsym(self.0, name.as_ptr()))
        };
        work.unwrap()
    }
}
