//! Who and where the process is.

use std::fs::Metadata;
use std::path::Path;

/// The effective user id.
#[cfg(unix)]
pub(crate) fn id() -> u32 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

#[cfg(not(unix))]
pub(crate) fn id() -> u32 {
    0
}

/// Whether the file belongs to the effective user.
#[cfg(unix)]
pub(crate) fn owns(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::uid(file) == id()
}

#[cfg(not(unix))]
pub(crate) fn owns(_: &Metadata) -> bool {
    true
}

/// Whether files can be made in the folder, which a read-only mount forbids even to its owner.
#[cfg(unix)]
pub(crate) fn may_write(folder: &Path) -> bool {
    let Ok(folder) = std::ffi::CString::new(folder.as_os_str().as_encoded_bytes()) else {
        return false;
    };
    // SAFETY: the path is a C string that outlives the call.
    unsafe { libc::access(folder.as_ptr(), libc::W_OK) == 0 }
}

#[cfg(not(unix))]
pub(crate) fn may_write(_: &Path) -> bool {
    true
}

/// Whether the program has more privileges than whoever set its environment (`AT_SECURE`).
#[cfg(target_os = "linux")]
pub(crate) fn is_privileged_program() -> bool {
    // SAFETY: the call only reads the auxiliary vector, and accepts any key.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_privileged_program() -> bool {
    false
}

/// The machine's name, which in Kubernetes is the pod's.
#[cfg(unix)]
pub(crate) fn host_name() -> Option<String> {
    let mut name = [0_u8; 256];
    // SAFETY: the pointer and the length describe `name`.
    let failed = unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) } != 0;
    let name = std::ffi::CStr::from_bytes_until_nul(&name).ok()?;
    (!failed && !name.is_empty()).then(|| name.to_string_lossy().into_owned())
}

#[cfg(not(unix))]
pub(crate) fn host_name() -> Option<String> {
    std::env::var("COMPUTERNAME").ok()
}
