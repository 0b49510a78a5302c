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

/// Whether the effective user is forbidden to make files in the folder, by its permissions or by a
/// read-only mount.
#[cfg(unix)]
pub(crate) fn is_denied(folder: &Path) -> bool {
    let Ok(folder) = std::ffi::CString::new(folder.as_os_str().as_encoded_bytes()) else {
        return false;
    };
    let wanted = libc::W_OK | libc::X_OK;
    // SAFETY: the path is a C string that outlives the call.
    let result =
        unsafe { libc::faccessat(libc::AT_FDCWD, folder.as_ptr(), wanted, libc::AT_EACCESS) };
    let error = std::io::Error::last_os_error().raw_os_error();
    result != 0 && matches!(error, Some(libc::EACCES | libc::EROFS))
}

#[cfg(not(unix))]
pub(crate) fn is_denied(_: &Path) -> bool {
    false
}

/// Identifies the root directory, which `chroot` changes.
#[cfg(unix)]
pub(crate) fn root_directory() -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata("/").ok().map(|root| (root.dev(), root.ino()))
}

#[cfg(not(unix))]
pub(crate) fn root_directory() -> Option<(u64, u64)> {
    None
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
