//! Reading a signal's name or number, and refusing those that cannot serve.

use super::values::Parsed;
use crate::os::signal_names::{real_time, standard};

const UNCATCHABLE: [&str; 2] = ["KILL", "STOP"];
const FAULTS: [&str; 7] = ["ILL", "TRAP", "ABRT", "BUS", "FPE", "SEGV", "SYS"];

pub(super) const SIGUSR2: i32 = 12;
pub(super) const SIGPROF: i32 = 27;

pub(super) fn parse(text: &str) -> Parsed<i32> {
    const EXPECTED: &str = "expected a signal such as SIGUSR1 or SIGRTMIN+3, or its number";
    let text = text.to_ascii_uppercase().replace(' ', "");
    let name = text.strip_prefix("SIG").unwrap_or(&text);
    let relative = |base: &str, sign: char| match name.strip_prefix(base)? {
        "" => Some(0),
        offset => offset.strip_prefix(sign)?.parse::<u8>().ok().map(i32::from),
    };
    let (first, last) = real_time().into_inner();
    let real_time_number = (relative("RTMIN", '+').map(|offset| first + offset))
        .or(relative("RTMAX", '-').map(|offset| last - offset))
        .or(name.parse().ok());
    if let Some(number) = real_time_number.filter(|number| real_time().contains(number)) {
        return Ok(number);
    }
    match standard().find(|&(number, known)| known == name || name.parse() == Ok(number)) {
        Some((_, name)) if UNCATCHABLE.contains(&name) => {
            Err(format!("SIG{name} cannot be caught; {EXPECTED}"))
        }
        Some((_, name)) if FAULTS.contains(&name) => {
            Err(format!("SIG{name} reports a crash; {EXPECTED}"))
        }
        Some((_, "CHLD")) => Err(format!("SIGCHLD is how a program waits for others; {EXPECTED}")),
        Some((number, _)) => Ok(number),
        None => Err(EXPECTED.into()),
    }
}

#[cfg(all(test, sampling))]
mod tests {
    use super::*;
    use crate::os::signal_names::name;

    #[test]
    fn names_and_numbers_agree_with_the_c_library() {
        for (text, number) in [
            ("SIGUSR1", libc::SIGUSR1),
            ("usr2", libc::SIGUSR2),
            ("SigProf", libc::SIGPROF),
            ("WINCH", libc::SIGWINCH),
            ("pwr", libc::SIGPWR),
            ("26", libc::SIGVTALRM),
            ("SIGRTMIN", libc::SIGRTMIN()),
            ("rtmin + 3", libc::SIGRTMIN() + 3),
            ("SIGRTMAX-1", libc::SIGRTMAX() - 1),
            ("40", 40),
        ] {
            assert_eq!(parse(text), Ok(number), "{text}");
            assert_eq!(parse(&name(number)), Ok(number));
        }
        assert_eq!((SIGUSR2, SIGPROF), (libc::SIGUSR2, libc::SIGPROF));
    }

    #[test]
    fn what_cannot_serve_is_refused() {
        for text in
            ["KILL", "19", "chld", "segv", "6", "0", "32", "65", "-1", "RTMIN+99", "RTMAX-50", "x"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
