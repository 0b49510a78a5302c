//! `pilotlight report --blocking`

use anyhow::{Result, bail};
use console::Style;
use serde_json::{Value, json};

use super::long_polls as polls;
use crate::cli::input::Kinds;
use crate::cli::mine;
use crate::cli::sites::{label_words, place_cell};
use crate::cli::terminal::{self, Cell, Page, Table, units};
use crate::cli::view::LIMIT_HINT;
use crate::profile::{Kind, Label, Profile};
use crate::report::{BlockingSite, Event, OwnCode, blocking_sites, long_polls};

/// Sets of labels under one site.
const LABEL_ROWS: usize = 5;

pub fn print(kinds: &Kinds, own: &OwnCode, limit: usize, as_json: bool) -> Result<()> {
    let (wall, cpu) = (kinds.get(Kind::Wall), kinds.get(Kind::Cpu));
    let Some((loaded, event)) = wall.or(cpu) else {
        bail!("--blocking needs CPU or wall-clock profiles: set PILOTLIGHT_PROFILES=cpu,wall");
    };
    let sites = wall.map(|(_, wall)| blocking_sites(wall, own)).unwrap_or_default();
    let polls = cpu.map(|(_, cpu)| long_polls(cpu, own)).unwrap_or_default();
    let lost = sites.iter().map(|site| site.value).fold(0, i64::saturating_add);
    let (shown, shown_polls) = (&sites[..limit.min(sites.len())], &polls[..limit.min(polls.len())]);
    let hidden = sites.len() - shown.len() + polls.len() - shown_polls.len();
    let unjudged = wall.map_or(0, |(_, it)| asleep_with_no_root(it.profile, it.sample_index));
    if as_json {
        return terminal::print_json(&json!({
            "source": loaded.to_json(),
            "total": wall.map(|_| lost),
            "asleep_with_incomplete_stack": unjudged,
            "sites": shown.iter().map(site_json).collect::<Value>(),
            "long_polls": cpu.map(|_| shown_polls.iter().map(polls::to_json).collect::<Value>()),
            "filtered_rows": hidden,
        }));
    }

    let mut page = Page::new();
    page.heading(kinds.describe());
    let elapsed = |event: Event<'_>| units::duration(event.profile.header().duration_nanos);
    if let Some(elapsed) = wall.map(|(_, wall)| elapsed(wall)) {
        page.paragraph(match lost {
            0 => format!("No task was seen blocking a tokio worker in {elapsed}"),
            _ => {
                format!("Tasks blocked tokio's workers for {} in {elapsed}", units::duration(lost))
            }
        });
    }
    match cpu {
        Some((_, cpu)) => page.paragraph(polls::headline(&polls, &elapsed(cpu))),
        None => page.note("Long polls are in CPU profiles, of which there are none here"),
    }
    if kinds.lacks_wall() {
        page.note("To see calls that keep a worker asleep too, set PILOTLIGHT_PROFILES=cpu,wall");
    }
    if unjudged > 0 {
        let time = units::duration(unjudged);
        page.note(format!("Threads slept for {time} under incomplete stacks, which may hide more"));
    }
    page.header(&loaded.caveats());
    if !shown.is_empty() || !shown_polls.is_empty() {
        page.header(&mine::describe(own, &[event.profile]));
    }
    if !shown.is_empty() {
        page.table(table(shown, lost));
    }
    if !shown_polls.is_empty() {
        page.table(polls::table(shown_polls));
    }
    page.left_out(hidden, "more site", LIMIT_HINT);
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
        if let Some(place) = place_cell(site) {
            table.row([Cell::new(""), place]);
        }
        if matches!(&site.by_labels[..], [(labels, _)] if labels.is_empty()) {
            continue;
        }
        let (listed, rest) = site.by_labels.split_at(LABEL_ROWS.min(site.by_labels.len()));
        for (labels, value) in listed {
            table.row([Cell::new(share(*value)), Cell::new(label_words(labels)).after("  ")]);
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
