//! The call sites and labels under a row of a report or a diff.

use std::collections::BTreeMap;
use std::path::Path;

use console::Style;
use serde_json::{Value, json};

use crate::cli::terminal::Cell;
use crate::cli::workspace;
use crate::profile::file_name;
use crate::report::{BlockingSite, CallSite, percent};

/// Under one row.
const MOST_SITES: usize = 3;
/// Of the row's own value. The heaviest site shows whatever its share.
const LEAST_PERCENT: f64 = 10.0;

/// The sites worth a line, of some that are sorted by `size`.
pub fn worth_showing<T>(sites: &[T], size: impl Fn(&T) -> i64) -> &[T] {
    let whole = sites.iter().map(|it| size(it).saturating_abs()).fold(0, i64::saturating_add);
    let large = sites.iter().take_while(|it| percent(size(it), whole).abs() >= LEAST_PERCENT);
    &sites[..large.count().clamp(1, MOST_SITES).min(sites.len())]
}

impl CallSite {
    /// `src/shop.rs:47 → regex::Regex::new`. `None` if that would say nothing.
    pub fn cell(&self, depth: usize) -> Option<Cell> {
        let place = (self.line > 0).then(|| format!("{}:{}", short_path(&self.file), self.line));
        let call = (!self.callee.is_empty()).then(|| format!("→ {}", self.callee));
        let text = place.into_iter().chain(call).reduce(|place, call| place + " " + &call)?;
        Some(Cell::styled(text, Style::new().dim()).after("  ".repeat(depth + 1)))
    }

    pub fn to_json(&self) -> Value {
        json!({ "file": self.file, "line": self.line, "callee": self.callee, "value": self.value })
    }
}

/// `at src/shop.rs:47`, if the line is known.
pub fn place_cell(BlockingSite { file, line, .. }: &BlockingSite) -> Option<Cell> {
    (*line > 0).then(|| Cell::new(format!("at {}:{line}", short_path(file))).dimmed().after("  "))
}

/// `route=/cart tenant=acme`
pub fn label_words(labels: &BTreeMap<String, String>) -> String {
    let words = labels.iter().map(|(key, value)| format!("{key}={value}"));
    words.reduce(|words, word| words + " " + &word).unwrap_or("(no labels)".into())
}

/// From the workspace's root if the file is there, and otherwise from its package's.
fn short_path(file: &str) -> &str {
    let inside =
        workspace::root().and_then(|root| Path::new(file).strip_prefix(root).ok()?.to_str());
    let from_package = || match file.rfind("/src/") {
        _ if !file.starts_with('/') => file,
        Some(sources) => &file[sources + 1..],
        None => file_name(file),
    };
    inside.unwrap_or_else(from_package)
}
