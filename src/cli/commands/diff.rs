//! `pilotlight diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use console::Style;
use serde_json::{Value, json};

use crate::cli::input::{LoadRequest, Loaded, Options, Side};
use crate::cli::terminal::{self, Cell, Page, Table, units};
use crate::cli::view::{LIMIT_HINT, View, class_json, key_columns, keyed_json, parse_percent};
use crate::cli::{header, sites};
use crate::report::{CallSite, Callee, Change, Comparison, Layout};

#[derive(Args)]
pub struct Diff {
    /// Before: a file, a folder, -, a time range such as 20m..10m, or a label such as version=1.
    /// With no NEW, a folder in which to compare the newest build with the one before it
    #[arg(value_hint = ValueHint::AnyPath)]
    base: Option<PathBuf>,

    /// After, likewise. An open range such as 10m.. runs until now
    #[arg(value_hint = ValueHint::AnyPath)]
    new: Option<PathBuf>,

    /// The files and folders from which time ranges and labels are taken [default: the agent's folder]
    #[arg(value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,

    /// Scale the base to the duration of the new, so that rates are compared [default for labels
    /// and builds]
    #[arg(long)]
    normalize: bool,

    /// Compare labels or builds by their sums, however long each ran
    #[arg(long, conflicts_with = "normalize")]
    no_normalize: bool,

    /// Exit with status 1 if the total, or any row, grew by more than this share of the base's total
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    #[command(flatten)]
    view: View,

    #[command(flatten)]
    options: Options,
}

impl Diff {
    pub fn run(mut self) -> Result<ExitCode> {
        let layout = Layout { hierarchy: false, ..self.view.layout(None) };
        let ([mut base, mut new], is_deploy) = self.load(&self.view.request(&layout)?)?;
        base.warn_of_unmatched(&new);
        base.align(&mut new)?;
        self.view.mine.apply(&mut [&mut base, &mut new], Callee::AsLabel)?;
        let is_timed =
            |side: &Loaded| side.parts.iter().all(|it| it.profile.header().duration_nanos > 0);
        self.normalize |= is_deploy && !self.no_normalize && is_timed(&base) && is_timed(&new);
        let (base_classes, new_classes) = (self.view.arrange(&base)?, self.view.arrange(&new)?);
        let pairs = Comparison::between(&base_classes, &new_classes, &layout, self.normalize)?;
        if self.view.json {
            let columns: Value = pairs.iter().map(|pair| pair.to_json(&layout)).collect();
            terminal::print_json(
                &json!({ "base": base.to_json(), "new": new.to_json(), "normalized": self.normalize, "columns": columns }),
            )?;
        } else {
            self.describe([&base, &new], &pairs, &layout).print()?;
        }
        Ok(self.verdict(&pairs))
    }

    /// The two sides, and whether they are builds or labels, which run for as long as they happen to.
    fn load(&self, request: &LoadRequest<'_>) -> Result<([Loaded; 2], bool)> {
        let (Some(base), Some(new)) = (&self.base, &self.new) else {
            if let Some(only) = &self.base {
                let is_path = matches!(Side::of(only)?, Side::Path(_));
                ensure!(is_path, "diff needs something to compare {} with", only.display());
            }
            return Ok((self.options.load_builds(self.base.as_slice(), request)?, true));
        };
        let sides = [Side::of(base)?, Side::of(new)?];
        ensure!(
            self.paths.is_empty() || !sides.iter().all(|side| matches!(side, Side::Path(_))),
            "diff compares two things, and got {}; put the files of each side in a folder",
            self.paths.len() + 2
        );
        let range = self.options.time_range()?;
        let load = |side| self.options.load_side(side, range, &self.paths, request);
        let loaded = [load(base).context("the base")?, load(new)?];
        Ok((loaded, sides.iter().any(|side| matches!(side, Side::Label(_)))))
    }

    fn describe(&self, sides: [&Loaded; 2], pairs: &[Comparison<'_>], layout: &Layout) -> Page {
        let mut page = Page::new();
        page.header(&header::of_diff(sides[0], sides[1], self.normalize));
        for pair in pairs {
            let shown = pair.shown(layout);
            if pairs.len() > 1 {
                page.blank();
                page.heading(pair.name());
            }
            page.table(pair.table(shown, layout));
            page.left_out(pair.changes.len() - shown.len(), "smaller change", LIMIT_HINT);
        }
        page
    }

    fn verdict(&self, pairs: &[Comparison<'_>]) -> ExitCode {
        let Some(limit) = self.fail_above else { return ExitCode::SUCCESS };
        let mut status = ExitCode::SUCCESS;
        for pair in pairs.iter().filter(|pair| pair.worst().percent > limit) {
            let Change { names, percent, .. } = pair.worst();
            let what = if names.is_empty() { "the total".to_owned() } else { names.join(" ") };
            terminal::error(format_args!(
                "{}: {what} grew by {percent:.2}% of the base's total, which is above {limit}%",
                pair.name()
            ));
            status = ExitCode::FAILURE;
        }
        status
    }
}

impl Comparison<'_> {
    fn name(&self) -> String {
        let (base, new) = (&self.base.short_name, &self.new.short_name);
        if base == new { new.clone() } else { format!("{base} → {new}") }
    }

    fn shown(&self, layout: &Layout) -> &[Change] {
        &self.changes[..self.changes.len().min(layout.limit)]
    }

    fn table(&self, shown: &[Change], layout: &Layout) -> Table {
        let mut table = Table::new(&["Base", "New", "Change", "Of total"], &key_columns(layout));
        let value = |value| units::value(value, &self.new.value_type.unit);
        let figures = |change: &Change| {
            let (sign, style) = match change.growth {
                1.. => ("+", Style::new().red()),
                0 => ("", Style::new()),
                _ => ("", Style::new().blue()),
            };
            let growth = [value(change.growth), units::percent(change.percent)];
            let growth = growth.map(|text| Cell::styled(format!("{sign}{text}"), style.clone()));
            [change.base, change.new].map(|it| Cell::new(value(it))).into_iter().chain(growth)
        };
        let all = format!("(all {})", self.new.value_type.name);
        table.row(figures(&self.total).chain([Cell::styled(all, Style::new().bold())]));
        for change in shown {
            table.row(figures(change).chain(change.names.iter().map(Cell::new)));
            for (site, part) in sites::worth_showing(&change.call_sites, |(_, it)| it.growth) {
                let Some(text) = site.cell(0) else { continue };
                let blanks = (1..change.names.len()).map(|_| Cell::new(""));
                table.row(figures(part).map(Cell::dimmed).chain(blanks).chain([text]));
            }
        }
        table
    }

    fn to_json(&self, layout: &Layout) -> Value {
        let row = |change: &Change| {
            let mut value = keyed_json(&layout.sort, &change.names);
            value["base"] = change.base.into();
            value["new"] = change.new.into();
            value["percent"] = change.percent.into();
            if layout.call_sites && !change.names.is_empty() {
                value["sites"] = change.call_sites.iter().map(site_json).collect();
            }
            value
        };
        json!({
            "base": class_json(self.base),
            "new": class_json(self.new),
            "total": row(&self.total),
            "rows": self.shown(layout).iter().map(row).collect::<Value>(),
        })
    }
}

fn site_json((site, change): &(CallSite, Change)) -> Value {
    let CallSite { file, line, callee, .. } = site;
    json!({ "file": file, "line": line, "callee": callee, "base": change.base, "new": change.new })
}
