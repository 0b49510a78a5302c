//! A function's source with its weights, for people to read.

use std::collections::BTreeSet;

use console::Style;

use crate::cli::terminal::{Cell, Table, units};
use crate::report::{Listing, Weight};

/// Lines shown around one that has samples.
const CONTEXT: i64 = 5;
/// A longer run of lines with no samples is left out.
const LONGEST_GAP: i64 = 40;

/// From the function's start to its end, or to a little after the last line that has samples.
fn shown_lines(listing: &Listing, source: &[&str]) -> BTreeSet<i64> {
    let sampled = Vec::from_iter(listing.lines.keys().copied().filter(|&line| line > 0));
    let mut shown = BTreeSet::from_iter(sampled.iter().copied());
    let (Some(&first), Some(&last)) = (sampled.first(), sampled.last()) else { return shown };
    let start = Some(listing.start_line).filter(|start| (1..=first).contains(start));
    let end = start.and_then(|start| closing_line(source, start)).filter(|&end| end >= last);
    let bounds = [start.unwrap_or(first - CONTEXT), end.unwrap_or(last.saturating_add(CONTEXT))];
    let marks = Vec::from_iter([bounds[0]].into_iter().chain(sampled).chain([bounds[1]]));
    for pair in marks.windows(2) {
        let (from, to) = (pair[0].max(1), pair[1].min(source.len() as i64));
        if to - from <= LONGEST_GAP {
            shown.extend(from..=to);
        } else {
            shown.extend((from..=from + CONTEXT).chain(to - CONTEXT..=to));
        }
    }
    shown
}

/// In formatted code, a function ends at the first closing brace that is indented as its start is.
fn closing_line(source: &[&str], start: i64) -> Option<i64> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (opening, rest) = source.get(start as usize - 1..)?.split_first()?;
    if opening.trim_end().ends_with([';', '}']) {
        return Some(start);
    }
    let is_outside = |line: &&str| {
        let goes_on = [")", "where", "{", "#"].iter().any(|it| line.trim_start().starts_with(it));
        !line.trim().is_empty() && indent(line) <= indent(opening) && !goes_on
    };
    let end = rest.iter().position(is_outside)?;
    rest[end].trim_start().starts_with('}').then_some(start + 1 + end as i64)
}

/// With no `source`, only the lines that have samples, by number.
pub fn table(listing: &Listing, source: &[&str], unit: &str) -> Table {
    let mut table = Table::new(&["Self", "Total", "Line"], &["Source"]);
    let figures = |weight: Option<&Weight>| {
        let Weight { own, total } = weight.copied().unwrap_or_default();
        [own, total].map(|value| match value {
            0 => Cell::styled(".", Style::new().dim()),
            _ => Cell::styled(units::value(value, unit), Style::new().yellow().bold()),
        })
    };
    let mut previous = None;
    for line in shown_lines(listing, source) {
        if !source.is_empty() && previous.replace(line).is_some_and(|it| it + 1 < line) {
            table.row(["", "", "…"].map(Cell::new));
        }
        let number = Cell::styled(line.to_string(), Style::new().dim());
        let text = source.get(line as usize - 1).map(|it| it.trim_end().replace('\t', "    "));
        let text = text.filter(|text| !text.is_empty()).map(Cell::new);
        table.row(figures(listing.lines.get(&line)).into_iter().chain([number]).chain(text));
    }
    if let Some(weight) = listing.lines.get(&0) {
        let rest = ["", "(code that the compiler gave no line)"].map(Cell::new);
        table.row(figures(Some(weight)).into_iter().chain(rest));
    }
    table
}
