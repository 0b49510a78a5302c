//! `pilotlight report --stuck`

use anyhow::{Result, bail};
use console::Style;
use serde_json::{Value, json};

use crate::cli::input::Loaded;
use crate::cli::sites::label_words;
use crate::cli::terminal::{self, Cell, Page, Table, units};
use crate::cli::view::LIMIT_HINT;
use crate::report::{ChainFrame, Concern, Event, OpenWaits, OwnCode, Topic, Waiters, open_waits};

/// The sample type that counts them.
const OPEN_WAITS: &str = "open_waits";
/// Sets of labels under one chain.
const LABEL_ROWS: usize = 5;

pub fn print(mut loaded: Loaded, own: &OwnCode, limit: usize, as_json: bool) -> Result<()> {
    // A program that was stripped has only now been given its names.
    loaded.parts[0].profile = loaded.parts[0].profile.with_await_chains();
    loaded.selector = Some(OPEN_WAITS.into());
    let Ok(event) = Event::new(&loaded.parts[0].profile, Some(OPEN_WAITS)) else {
        bail!("--stuck needs await profiles: set PILOTLIGHT_PROFILES=cpu,await");
    };
    let groups = open_waits(event, own);
    let (stuck, idle) = groups.split_at(groups.partition_point(|it| it.concern != Concern::Idle));
    let [(stuck_shown, stuck_hidden), (idle_shown, idle_hidden)] =
        [stuck, idle].map(|groups| groups.split_at(limit.min(groups.len())));
    let hidden = stuck_hidden.len() + idle_hidden.len();
    if as_json {
        return terminal::print_json(&json!({
            "source": loaded.to_json(),
            "tasks": tasks(stuck),
            "idle_tasks": tasks(idle),
            "chains": stuck_shown.iter().map(group_json).collect::<Value>(),
            "idle_chains": idle_shown.iter().map(group_json).collect::<Value>(),
            "filtered_rows": hidden,
        }));
    }

    let mut page = Page::new();
    page.heading(loaded.summary.describe());
    let besides = match tasks(idle) {
        0 => String::new(),
        idle => format!(", apart from {idle} idle"),
    };
    page.paragraph(match tasks(stuck) {
        0 => format!("At the end, no watched task had been waiting for a second or more{besides}"),
        count => {
            let tasks = units::count(count, "task");
            format!("At the end, {tasks} had been waiting for a second or more{besides}")
        }
    });
    let mut caveats = loaded.caveats();
    caveats.retain(|line| line.topic != Topic::Basis);
    page.header(&caveats);
    if stuck.iter().any(|group| group.is_ready) {
        page.note("A task that is ready has been woken and not polled, so something holds its executor: see `report --blocking`, or the CPU profile.");
    }
    if !stuck_shown.is_empty() {
        page.table(detailed(stuck_shown));
    }
    if !idle_shown.is_empty() {
        let mut table = Table::new(&["Tasks", "Oldest"], &["Idle in"]);
        idle_shown
            .iter()
            .for_each(|group| table.row(row(group.all, title(group), Style::new().dim())));
        page.table(table);
    }
    page.left_out(hidden, "more chain", LIMIT_HINT);
    page.print()
}

fn tasks(groups: &[OpenWaits]) -> usize {
    groups.iter().map(|group| group.all).fold(Waiters::default(), Waiters::and).count as usize
}

fn row(Waiters { count, oldest_seconds }: Waiters, text: Cell, style: Style) -> [Cell; 3] {
    let age = match oldest_seconds {
        ..100 => format!("{oldest_seconds}s"),
        _ => units::value(oldest_seconds, "seconds"),
    };
    [Cell::styled(count.to_string(), style.clone()), Cell::styled(age, style), text]
}

fn detailed(groups: &[OpenWaits]) -> Table {
    let mut table = Table::new(&["Tasks", "Oldest"], &["Waiting in"]);
    let detail = |text: String| Cell::styled(text, Style::new().dim()).after("  ");
    for group in groups {
        table.row(row(group.all, title(group), Style::new().red().bold()));
        for frame in group.chain.iter().filter(|frame| frame.is_own && frame.line > 0) {
            let ChainFrame { function, file, line, .. } = frame;
            table.row([
                Cell::new(""),
                Cell::new(""),
                detail(format!("{function} at {file}:{line}")),
            ]);
        }
        if matches!(&group.by_labels[..], [(labels, _)] if labels.is_empty()) {
            continue;
        }
        let (listed, rest) = group.by_labels.split_at(LABEL_ROWS.min(group.by_labels.len()));
        for (labels, waiters) in listed {
            table.row(row(*waiters, Cell::new(label_words(labels)).after("  "), Style::new()));
        }
        if let Some(waiters) = rest.iter().map(|(_, waiters)| *waiters).reduce(Waiters::and) {
            table.row(row(waiters, detail(units::count(rest.len(), "more set")), Style::new()));
        }
    }
    table
}

/// `checkout > load_cart > Pool::get > … > Semaphore::acquire`: the program's functions, the one that the
/// last of them awaits, and the leaf.
fn title(OpenWaits { chain, is_ready, .. }: &OpenWaits) -> Cell {
    let callee = chain.iter().rposition(|frame| frame.is_own).map_or(0, |last| last + 1);
    let mut names = Vec::from_iter(chain.iter().enumerate().map(|(place, frame)| {
        let is_shown = frame.is_own || place == callee || place + 1 == chain.len();
        if is_shown { brief(&frame.function) } else { "…" }
    }));
    names.dedup_by(|name, before| [*name, *before] == ["…"; 2]);
    Cell::new(names.join(" > ") + if *is_ready { " (ready)" } else { "" })
}

/// Without its module: `Pool::get`, `checkout`, and `Sleep` for `<tokio::time::Sleep as Future>::poll`.
fn brief(function: &str) -> &str {
    let path = function.strip_prefix('<').and_then(|rest| rest.split_once(" as "));
    let path = path.map_or(function, |(of_type, _)| of_type);
    let mut starts = path.rmatch_indices("::").map(|(at, _)| at + 2).chain([0]);
    let (last, before) = (starts.next().unwrap_or(0), starts.next());
    &path[before.filter(|&at| path[at..].starts_with(char::is_uppercase)).unwrap_or(last)..]
}

fn group_json(OpenWaits { is_ready, chain, all, by_labels, .. }: &OpenWaits) -> Value {
    let frame = |ChainFrame { function, file, line, is_own }: &ChainFrame| json!({ "function": function, "file": file, "line": line, "is_own": is_own });
    let share = |(labels, Waiters { count, oldest_seconds }): &(_, Waiters)| json!({ "labels": labels, "tasks": count, "oldest_seconds": oldest_seconds });
    json!({
        "state": if *is_ready { "ready" } else { "waiting" },
        "tasks": all.count,
        "oldest_seconds": all.oldest_seconds,
        "chain": chain.iter().map(frame).collect::<Value>(),
        "by_labels": by_labels.iter().map(share).collect::<Value>(),
    })
}
