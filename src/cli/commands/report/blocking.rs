//! `pilotlight report --blocking`

use anyhow::{Result, bail};
use console::Style;
use serde_json::{Value, json};

use crate::cli::input::Loaded;
use crate::cli::mine;
use crate::cli::terminal::{self, Cell, Page, Table, units};
use crate::cli::view::LIMIT_HINT;
use crate::profile::{Label, Profile};
use crate::report::{BlockingSite, Event, OwnCode, blocking_sites};

/// Sets of labels under one site.
const LABEL_ROWS: usize = 5;

pub fn print(loaded: &Loaded, own: &OwnCode, limit: usize, as_json: bool) -> Result<()> {
    let profile = &loaded.parts[0].profile;
    let Ok(wall) = profile.sample_index(Some("wall")) else {
        bail!("--blocking needs wall-clock profiles: set PILOTLIGHT_PROFILES=cpu,wall");
    };
    let sites = blocking_sites(Event::new(profile, Some("wall"))?, own);
    let lost = sites.iter().map(|site| site.value).fold(0, i64::saturating_add);
    let (shown, hidden) = sites.split_at(limit.min(sites.len()));
    let unjudged = asleep_with_no_root(profile, wall);
    if as_json {
        return terminal::print_json(&json!({
            "source": loaded.to_json(),
            "total": lost,
            "asleep_with_incomplete_stack": unjudged,
            "sites": shown.iter().map(site_json).collect::<Value>(),
            "filtered_rows": hidden.len(),
        }));
    }

    let mut page = Page::new();
    page.heading(loaded.summary.describe());
    let elapsed = units::duration(profile.header().duration_nanos);
    page.paragraph(match lost {
        0 => format!("No task was seen blocking a tokio worker in {elapsed}"),
        _ => format!("Tasks blocked tokio's workers for {} in {elapsed}", units::duration(lost)),
    });
    if unjudged > 0 {
        let time = units::duration(unjudged);
        page.note(format!("Threads slept for {time} under incomplete stacks, which may hide more"));
    }
    page.header(&loaded.caveats());
    if !shown.is_empty() {
        page.header(&mine::describe(own, &[profile]));
        page.table(table(shown, lost));
    }
    page.left_out(hidden.len(), "more site", LIMIT_HINT);
    page.print()
}

/// Without its outer frames, a stack does not say whether it is a worker's.
fn asleep_with_no_root(profile: &Profile, wall: usize) -> i64 {
    let asleep = profile.filter_labels(&[(Label::STATE.into(), "sleeping".into())]);
    let marked = asleep
        .samples()
        .filter(|sample| sample.stack.last().is_none_or(|&root| asleep.marker(root).is_some()));
    marked.map(|sample| sample.values[wall]).fold(0, i64::saturating_add)
}

fn table(sites: &[BlockingSite], lost: i64) -> Table {
    let mut table = Table::new(&["Lost"], &["Call site"]);
    let share = |value| format!("{} {:>6}", units::duration(value), units::share(value, lost));
    let detail = |text: String| Cell::styled(text, Style::new().dim()).after("  ");
    for site in sites {
        let callee = if site.callee.is_empty() { "" } else { " → " };
        let call = format!("{}{callee}{}", site.function, site.callee);
        table.row([Cell::styled(share(site.value), Style::new().red().bold()), Cell::new(call)]);
        if site.line > 0 {
            table.row([Cell::new(""), detail(format!("at {}:{}", site.file, site.line))]);
        }
        if matches!(&site.by_labels[..], [(labels, _)] if labels.is_empty()) {
            continue;
        }
        let (listed, rest) = site.by_labels.split_at(LABEL_ROWS.min(site.by_labels.len()));
        for (labels, value) in listed {
            let words: Vec<_> =
                labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let text = if words.is_empty() { "(no labels)".into() } else { words.join(" ") };
            table.row([Cell::new(share(*value)), Cell::new(text).after("  ")]);
        }
        if !rest.is_empty() {
            let value = rest.iter().map(|(_, value)| *value).fold(0, i64::saturating_add);
            table.row([Cell::new(share(value)), detail(units::count(rest.len(), "more set"))]);
        }
    }
    table
}

fn site_json(site: &BlockingSite) -> Value {
    let BlockingSite { function, file, line, callee, value, by_labels } = site;
    let share = |(labels, value): &(_, i64)| json!({ "labels": labels, "value": value });
    json!({
        "function": function,
        "file": file,
        "line": line,
        "callee": callee,
        "value": value,
        "by_labels": by_labels.iter().map(share).collect::<Value>(),
    })
}
