//! The part of `pilotlight report --blocking` that lists long polls.

use console::Style;
use serde_json::{Value, json};

use crate::cli::sites::{label_words, place_cell};
use crate::cli::terminal::{Cell, Table, units};
use crate::report::{LongPolls, Polls};

/// Sets of labels under one function.
const LABEL_ROWS: usize = 5;

pub fn headline(functions: &[LongPolls], elapsed: &str) -> String {
    match functions.iter().map(|it| it.all).reduce(Polls::and) {
        None => format!("No labelled task was seen computing for 10ms in one poll in {elapsed}"),
        Some(all) => format!(
            "Tasks held their workers by computing for {} in {elapsed}: {}, the longest {}",
            units::duration(all.time),
            units::count(all.count() as usize, "long poll"),
            units::duration(all.longest)
        ),
    }
}

pub fn table(functions: &[LongPolls]) -> Table {
    let mut table = Table::new(&["Held", "Polls", "Longest"], &["Computing in"]);
    let row = |polls: Polls, text: Cell, style: Style| {
        let [time, longest] = [polls.time, polls.longest].map(units::duration);
        let figures = [time, polls.count().to_string(), longest];
        figures.map(|figure| Cell::styled(figure, style.clone())).into_iter().chain([text])
    };
    for LongPolls { site, all, by_labels } in functions {
        let name = if site.function.is_empty() { "[unknown]" } else { &site.function };
        table.row(row(*all, Cell::new(name), Style::new().red().bold()));
        if let Some(place) = place_cell(site) {
            table.row(["", "", ""].map(Cell::new).into_iter().chain([place]));
        }
        if matches!(&by_labels[..], [(labels, _)] if labels.is_empty()) {
            continue;
        }
        let (listed, rest) = by_labels.split_at(LABEL_ROWS.min(by_labels.len()));
        for (labels, polls) in listed {
            table.row(row(*polls, Cell::new(label_words(labels)).after("  "), Style::new()));
        }
        if let Some(polls) = rest.iter().map(|(_, polls)| *polls).reduce(Polls::and) {
            let more = Cell::new(units::count(rest.len(), "more set")).dimmed().after("  ");
            table.row(row(polls, more, Style::new()));
        }
    }
    table
}

pub fn to_json(LongPolls { site, all, by_labels }: &LongPolls) -> Value {
    let share = |(labels, it): &(_, Polls)| json!({ "labels": labels, "value": it.time, "count": it.count(), "longest": it.longest });
    json!({
        "function": site.function,
        "file": site.file,
        "line": site.line,
        "value": all.time,
        "count": all.count(),
        "longest": all.longest,
        "by_labels": by_labels.iter().map(share).collect::<Value>(),
    })
}
