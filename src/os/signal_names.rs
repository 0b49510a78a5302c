//! What signals are called. The numbers are Linux's, the same on x86_64 and aarch64, so that
//! settings read alike on every platform.

use std::ops::RangeInclusive;

/// From number 1.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

/// The signals below the real-time ones, each with its name after `SIG`.
pub(crate) fn standard() -> impl Iterator<Item = (i32, &'static str)> {
    (1..).zip(NAMES)
}

/// The C library keeps the first few for itself.
pub(crate) fn real_time() -> RangeInclusive<i32> {
    #[cfg(sampling)]
    return libc::SIGRTMIN()..=libc::SIGRTMAX();
    #[cfg(not(sampling))]
    return 34..=64;
}

pub(crate) fn name(number: i32) -> String {
    match standard().find(|&(known, _)| known == number) {
        Some((_, name)) => format!("SIG{name}"),
        None if real_time().contains(&number) => {
            format!("SIGRTMIN+{}", number - real_time().start())
        }
        None => format!("signal {number}"),
    }
}
