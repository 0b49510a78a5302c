//! What people see: pages of text and tables, messages, and progress.
//!
//! Names come from files that anyone may have written, so all text is escaped by `text`.

mod page;
mod progress;
mod table;
mod text;
pub mod units;

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use console::Style;

use crate::cli::destination::Destination;
pub use page::Page;
pub use progress::ProgressLine;
pub use table::{Cell, Table};

pub fn error(message: impl Display) {
    tell("error:", Style::new().red(), message);
}

pub fn warning(message: impl Display) {
    tell("warning:", Style::new().yellow(), message);
}

fn tell(label: &str, style: Style, message: impl Display) {
    let label = style.bold().for_stderr().apply_to(label);
    // There is nobody left to tell if this fails.
    let _ = writeln!(io::stderr(), "{label} {}", text::escape(&message.to_string()));
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    let text = text::escape_json(&format!("{value:#}"));
    Destination::Stdout.write(|out| writeln!(out, "{text}"))
}
