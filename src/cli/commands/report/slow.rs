//! `pilotlight report --slow`

use anyhow::{Result, bail};
use console::Style;
use serde_json::{Map, Value, json};

use crate::cli::input::Kinds;
use crate::cli::sites::place_cell;
use crate::cli::terminal::{self, Cell, Page, Table, units};
use crate::cli::view::LIMIT_HINT;
use crate::profile::Kind;
use crate::report::{Activity, Cause, Means, OwnCode, SlowRoute, Topic, signed, slow_routes};

pub const KINDS: [Kind; 3] = [Kind::Cpu, Kind::Await, Kind::Wall];

/// Under one route.
const CAUSE_ROWS: usize = 6;
/// Time that no sample explains is worth a hint from one part in this many of a request.
const MATERIAL: i64 = 5;

/// With `only`, other routes are left out.
pub fn print(
    kinds: &Kinds,
    own: &OwnCode,
    only: &[&str],
    limit: usize,
    as_json: bool,
) -> Result<()> {
    let (all, events): (Vec<_>, Vec<_>) = KINDS.into_iter().filter_map(|it| kinds.get(it)).unzip();
    let Some(loaded) = all.first() else {
        bail!(
            "these profiles have no requests; add pilotlight::labels::tower::Layer to the router, or write \
             future.with_labels([(\"route\", name)]), and see that PILOTLIGHT_SLOW_REQUEST is not `none`"
        );
    };
    let mut routes = slow_routes(&events, own);
    routes.retain(|it| only.is_empty() || only.contains(&&*it.route));
    let sum = |count: fn(&SlowRoute) -> u64| routes.iter().map(count).fold(0, u64::saturating_add);
    let slow = sum(|it| it.requests.all_slow());
    let count = slow.saturating_add(sum(|it| it.requests.normal));
    routes.retain(|it| it.requests.all_slow() > 0);
    let (shown, hidden) = routes.split_at(limit.min(routes.len()));
    if as_json {
        return terminal::print_json(&json!({
            "source": loaded.to_json(),
            "requests": count,
            "slow": slow,
            "routes": shown.iter().map(route_json).collect::<Value>(),
            "filtered_rows": hidden.len(),
        }));
    }

    let mut page = Page::new();
    page.heading(kinds.describe());
    let requests = units::count(count as usize, "request");
    page.paragraph(match slow {
        0 => format!("None of {requests} was slow"),
        1 => format!("1 of {requests} was slow"),
        _ => format!("{slow} of {requests} were slow, on {}", units::count(routes.len(), "route")),
    });
    let mut caveats = loaded.caveats();
    caveats.retain(|line| matches!(line.topic, Topic::Warning | Topic::Filter | Topic::Gauge));
    for line in all[1..].iter().flat_map(|other| other.caveats()) {
        let is_new = line.topic == Topic::Warning && !caveats.contains(&line);
        caveats.extend(is_new.then_some(line));
    }
    page.header(&caveats);
    if only.is_empty() && caveats.iter().any(|line| line.topic == Topic::Filter) {
        page.note("Filters choose among the samples. The counts and lengths are of all requests.");
    }
    shown.iter().for_each(|route| describe(route, &mut page));
    page.left_out(hidden.len(), "more route", LIMIT_HINT);
    page.print()
}

fn describe(route: &SlowRoute, page: &mut Page) {
    let SlowRoute { requests, length, split, causes, .. } = route;
    let name = if route.route.is_empty() { "(no route)" } else { &route.route };
    let [threshold, longest] =
        [requests.threshold, requests.longest].map(|it| units::duration(signed(it)));
    let open = match requests.open {
        0 => String::new(),
        open => format!(", and {open} had not ended"),
    };
    let count =
        units::count(requests.all_slow().saturating_add(requests.normal) as usize, "request");
    page.blank();
    page.heading(format!("{name}: {} of {count} took over {threshold}{open}", requests.all_slow()));
    let others = match requests.normal {
        0 => String::new(),
        _ => format!(" A normal one took {}.", units::duration(length.normal)),
    };
    let mean = units::duration(length.slow);
    page.paragraph(format!(
        "A slow one took {mean} on average, and the longest {longest}.{others}"
    ));

    let unseen = route.unseen();
    let parts = split.iter().map(|(activity, time)| (activity.name(), time.slow));
    let parts = parts.chain((unseen > 0).then_some(("not seen", unseen)));
    let parts = parts.map(|(name, time)| format!("{} {name}", units::duration(time)));
    page.paragraph(format!("Its time: {}.", Vec::from_iter(parts).join(", ")));
    if unseen > length.slow / MATERIAL {
        page.note(format!(
            "{} of it was not seen. {}",
            units::share(unseen, length.slow),
            hint(route)
        ));
    } else if unseen < -length.slow / MATERIAL {
        page.note(
            "That is more than its length: work that it handed on ran beside it, or after it.",
        );
    }
    if !causes.is_empty() {
        page.table(table(&causes[..CAUSE_ROWS.min(causes.len())]));
    }
}

/// How to see the time that no sample explains.
fn hint(route: &SlowRoute) -> &'static str {
    match [Activity::Computing, Activity::Waiting, Activity::Blocking]
        .map(|it| route.split.contains_key(&it))
    {
        [_, false, _] => "To see what requests wait for, set PILOTLIGHT_PROFILES=cpu,await.",
        [false, ..] => "To see what requests compute, set PILOTLIGHT_PROFILES=cpu,await.",
        [.., false] => {
            "Its thread got no CPU, or slept in a blocking call, which PILOTLIGHT_PROFILES=cpu,await,wall shows."
        }
        _ => "Its thread got no CPU, or it had not been polled yet.",
    }
}

fn table(causes: &[Cause]) -> Table {
    let mut table = Table::new(&["More", "Slow", "Normal"], &["State", "In"]);
    for Cause { activity, site, callers, time } in causes {
        let name = match (activity, &*site.function, &*site.callee) {
            (Activity::Ready, ..) => "the executor's queue: see `report --blocking`".into(),
            (_, "", _) => "[unknown]".into(),
            (Activity::Computing, function, _) | (_, function, "") => function.into(),
            (_, function, callee) => format!("{function} → {callee}"),
        };
        let more = format!("+{}", units::duration(time.excess()));
        let [slow, normal] = [time.slow, time.normal].map(units::duration);
        let rest = [slow, normal, activity.name().into(), name].map(Cell::new);
        table.row([Cell::styled(more, Style::new().red().bold())].into_iter().chain(rest));
        let from = (!callers.is_empty()).then(|| format!("from {}", callers.join(" > ")));
        let from = from.map(|text| Cell::new(text).dimmed().after("  "));
        for detail in place_cell(site).into_iter().chain(from) {
            table.row([""; 4].map(Cell::new).into_iter().chain([detail]));
        }
    }
    table
}

fn route_json(route: &SlowRoute) -> Value {
    let means = |time: Means| json!({ "slow": time.slow, "normal": time.normal });
    let cause = |Cause { activity, site, callers, time }: &Cause| {
        json!({
            "state": activity.name(),
            "function": site.function,
            "file": site.file,
            "line": site.line,
            "callee": site.callee,
            "callers": callers,
            "time": means(*time),
        })
    };
    let split = route.split.iter().map(|(activity, time)| (activity.name().into(), means(*time)));
    json!({
        "route": route.route,
        "normal": route.requests.normal,
        "slow": route.requests.all_slow(),
        "not_ended": route.requests.open,
        "threshold": route.requests.threshold,
        "longest": route.requests.longest,
        "length": means(route.length),
        "split": Map::from_iter(split),
        "unseen": route.unseen().max(0),
        "causes": route.causes.iter().map(cause).collect::<Value>(),
    })
}
