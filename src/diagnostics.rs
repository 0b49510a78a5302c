//! The one route by which the library speaks to its user.
//!
//! A message goes to the `log` crate if a logger wants it from `pilotlight`, and to standard
//! error if none does. Callers see to it that a lasting fault is told once.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use crate::os::monitor::lock;

const TARGET: &str = "pilotlight";

/// Tells the user about a problem, in one line.
pub(crate) fn warn(message: impl Display) {
    tell(log::Level::Warn, message);
}

/// Tells the user the outcome of something that they asked for.
pub(crate) fn inform(message: impl Display) {
    tell(log::Level::Info, message);
}

fn tell(level: log::Level, message: impl Display) {
    let line = one_line(&message.to_string());
    // The host's logger may panic, for one when it is called after its thread-locals are gone.
    let logged = catch_unwind(AssertUnwindSafe(|| {
        let wanted = log::log_enabled!(target: TARGET, level);
        if wanted {
            log::log!(target: TARGET, level, "{line}");
        }
        wanted
    }));
    if !logged.unwrap_or(false) {
        write_to_stderr(&format!("{TARGET}: {line}\n"));
    }
}

/// What one agent has had to say, for its status. Each subject is kept, and told, once.
#[derive(Debug, Default)]
pub(crate) struct Notices(Mutex<Vec<(String, String)>>);

impl Notices {
    /// More subjects than this are a flood, which helps nobody.
    const MOST: usize = 64;

    /// Keeps something that the user need not act on.
    pub(crate) fn note(&self, message: impl Display) {
        let message = message.to_string();
        self.keep(&message, &message);
    }

    /// Keeps a problem, and tells the user.
    pub(crate) fn warn(&self, message: impl Display) {
        let message = message.to_string();
        self.warn_about(&message, &message);
    }

    /// The same, for a problem whose details vary.
    pub(crate) fn warn_about(&self, subject: &str, message: impl Display) {
        let message = message.to_string();
        if self.keep(subject, &message) {
            warn(message);
        }
    }

    pub(crate) fn list(&self) -> Vec<String> {
        lock(&self.0).iter().map(|(_, message)| message.clone()).collect()
    }

    fn keep(&self, subject: &str, message: &str) -> bool {
        let mut kept = lock(&self.0);
        let is_new = kept.len() < Self::MOST && !kept.iter().any(|(known, _)| known == subject);
        if is_new {
            kept.push((subject.to_owned(), one_line(message)));
        }
        is_new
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
    let fails =
        || unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) } < 0;
    #[cfg(sampling)]
    crate::os::signal::without_write_signals(fails);
    #[cfg(not(sampling))]
    fails();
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
