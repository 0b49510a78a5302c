//! The one route by which the library speaks to its user.
//!
//! A message goes to the `log` crate if a logger wants warnings from `pilotlight`, and to standard
//! error if none does. Callers see to it that a lasting fault is told once.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

const TARGET: &str = "pilotlight";

/// Tells the user about a problem, in one line.
pub(crate) fn warn(message: impl Display) {
    let line = one_line(&message.to_string());
    // The host's logger may panic, for one when it is called after its thread-locals are gone.
    let logged = catch_unwind(AssertUnwindSafe(|| {
        let wanted = log::log_enabled!(target: TARGET, log::Level::Warn);
        if wanted {
            log::warn!(target: TARGET, "{line}");
        }
        wanted
    }));
    if !logged.unwrap_or(false) {
        write_to_stderr(&format!("{TARGET}: {line}\n"));
    }
}

/// Escapes control characters: messages quote paths, settings and replies that we did not write.
fn one_line(message: &str) -> String {
    let mut line = String::with_capacity(message.len());
    for character in message.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line
}

/// Bypasses the standard library's lock, which a `fork` would leave held in the child.
#[cfg(unix)]
fn write_to_stderr(line: &str) {
    // SAFETY: the pointer and the length describe `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

#[cfg(not(unix))]
fn write_to_stderr(line: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(one_line("a\n\x1b[2Jé"), "a\\n\\u{1b}[2Jé");
    }
}
