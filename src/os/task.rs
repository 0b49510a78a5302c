//! The threads of this process, as the kernel knows them.

use std::os::unix::fs::MetadataExt;
use std::{fmt, fs, io};

use super::signal::Signal;
use super::{process, syscall};

pub(super) const TASKS: &str = "/proc/self/task";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadId(pub u32);

impl ThreadId {
    /// Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn current() -> Self {
        // SAFETY: the call takes no arguments.
        Self(unsafe { syscall::raw(libc::SYS_gettid, [0; 4]) } as u32)
    }

    /// Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn main() -> Self {
        // SAFETY: the call takes no arguments.
        Self(unsafe { syscall::raw(libc::SYS_getpid, [0; 4]) } as u32)
    }

    pub(crate) fn name(self) -> Option<ThreadName> {
        let text = fs::read(format!("{TASKS}/{}/comm", self.0)).ok()?;
        Some(ThreadName::from_bytes(text.strip_suffix(b"\n").unwrap_or(&text)))
    }

    /// The main thread stays listed after its end, for as long as others run.
    pub(crate) fn has_ended(self) -> bool {
        status_field(&format!("{TASKS}/{}/status", self.0), "State:")
            .is_some_and(|state| state.starts_with('Z'))
    }

    /// How often the thread has gone to sleep.
    pub(crate) fn sleeps(self) -> Option<u64> {
        status_field(&format!("{TASKS}/{}/status", self.0), "voluntary_ctxt_switches:")?
            .parse()
            .ok()
    }

    /// Whether the thread blocks `signal` right now.
    pub(crate) fn blocks(self, signal: Signal) -> bool {
        status_field(&format!("{TASKS}/{}/status", self.0), "SigBlk:")
            .and_then(|mask| u64::from_str_radix(&mask, 16).ok())
            .is_some_and(|mask| mask & signal.bit() != 0)
    }

    pub(crate) fn has_seccomp_filter(self) -> bool {
        status_field(&format!("{TASKS}/{}/status", self.0), "Seccomp:").is_some_and(|it| it != "0")
    }
}

/// The kernel's name for a thread: up to 15 bytes, padded with zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadName(pub [u64; 2]);

impl ThreadName {
    /// Safe in a signal handler.
    #[inline(always)]
    pub(crate) fn current() -> Self {
        let mut name = [0; 2];
        let arguments = [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize, 0, 0];
        // SAFETY: the kernel writes 16 bytes, which is the size of `name`.
        unsafe { syscall::raw(libc::SYS_prctl, arguments) };
        Self(name)
    }

    pub(crate) fn from_bytes(name: &[u8]) -> Self {
        let bits = name.iter().take(15).rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        Self([bits as u64, (bits >> 64) as u64])
    }
}

impl fmt::Display for ThreadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = (u128::from(self.0[1]) << 64 | u128::from(self.0[0])).to_le_bytes();
        let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        f.write_str(&String::from_utf8_lossy(name))
    }
}

/// Lists the threads. The cost grows with their number.
pub(crate) fn list() -> io::Result<impl Iterator<Item = ThreadId>> {
    let own = format!("{}/task/{}", ThreadId::main().0, ThreadId::current().0);
    if fs::read_link("/proc/thread-self").ok().is_none_or(|link| link.as_os_str() != &*own) {
        return Err(io::Error::other("/proc is not mounted, or is that of another pid namespace"));
    }
    let entries = fs::read_dir(TASKS)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(ThreadId)))
}

/// Ids that other threads of this process are likely to have, for when they cannot be listed. The
/// kernel gives out ids in order, so those older than the caller lie between it and the main thread.
pub(crate) fn likely_ids() -> impl Iterator<Item = ThreadId> {
    const REACH: u32 = 4096;
    let (main, own) = (ThreadId::main().0, ThreadId::current().0);
    let near_own = own.saturating_sub(REACH).max(1)..own + REACH;
    let after_main = (main..main + REACH).filter({
        let near_own = near_own.clone();
        move |id| !near_own.contains(id)
    });
    after_main.chain(near_own).map(ThreadId)
}

/// Counts the threads, at a cost that does not grow with their number.
pub(crate) fn count() -> Option<usize> {
    // A folder has a link for each subfolder, and two more.
    usize::try_from(fs::metadata(TASKS).ok()?.nlink()).ok()?.checked_sub(2)
}

/// How many more timers may be made before half of the user's `RLIMIT_SIGPENDING` is in use. Each
/// holds a place in that queue, and the host needs places for its own timers and real-time signals.
pub(crate) fn spare_timers() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call writes `limit`.
    unsafe { libc::getrlimit(libc::RLIMIT_SIGPENDING, &mut limit) };
    let queue = status_field("/proc/self/status", "SigQ:");
    let used = queue.and_then(|queue| queue.split('/').next()?.parse().ok());
    (limit.rlim_cur / 2).saturating_sub(used.unwrap_or(0))
}

/// That of the calling thread, where 0 is no filter. `None` if `/proc` does not say.
pub(crate) fn seccomp_mode() -> Option<u32> {
    status_field("/proc/thread-self/status", "Seccomp:")?.parse().ok()
}

fn status_field(path: &str, name: &str) -> Option<String> {
    let status = fs::read(path).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// The CPU that runs this thread. Safe in a signal handler.
#[inline(always)]
pub(crate) fn current_cpu() -> u32 {
    let mut cpu = 0_u32;
    // SAFETY: the kernel writes one `u32`, and skips the null pointers.
    unsafe { syscall::raw(libc::SYS_getcpu, [&raw mut cpu as usize, 0, 0, 0]) };
    cpu
}

/// An address above every frame of the calling thread, on its stack, or 0. Safe in a signal handler.
#[inline]
pub(crate) fn stack_top(own: ThreadId) -> u64 {
    if own == ThreadId::main() { process::main_stack_top() } else { thread_pointer() }
}

/// The address of this thread's control block, or 0.
#[inline(always)]
fn thread_pointer() -> u64 {
    let mut pointer = 0_u64;
    // Reading `fs:0` would be quicker, but faults on a thread that no C library has set up.
    // SAFETY: the kernel writes one `u64`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        const ARCH_GET_FS: usize = 0x1003;
        syscall::raw(libc::SYS_arch_prctl, [ARCH_GET_FS, &raw mut pointer as usize, 0, 0]);
    }
    // SAFETY: reads a register.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", inout(reg) pointer, options(nomem, nostack));
    }
    pointer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_has_the_same_name_from_inside_and_outside() {
        let thread = std::thread::Builder::new().name("a rather long thread name".into());
        let check = || {
            assert_eq!(ThreadName::current().to_string(), "a rather long t");
            assert_eq!(ThreadId::current().name(), Some(ThreadName::current()));
            assert!(list().unwrap().any(|id| id == ThreadId::current()));
        };
        thread.spawn(check).unwrap().join().unwrap();
    }
}
