//! `pilotlight diff`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use console::Style;
use serde_json::{Value, json};

use crate::cli::header;
use crate::cli::input::{Loaded, Options, time_range_in};
use crate::cli::terminal::{self, Cell, Page, Table, units};
use crate::cli::view::{LIMIT_HINT, View, class_json, key_columns, keyed_json, parse_percent};
use crate::report::{Callee, Change, Comparison, Layout};

#[derive(Args)]
pub struct Diff {
    /// Before: a file, a folder, -, or a time range such as 14:00..14:05 or 20m..10m
    #[arg(value_hint = ValueHint::AnyPath)]
    base: PathBuf,

    /// After, likewise. An open range such as 10m.. runs until now
    #[arg(value_hint = ValueHint::AnyPath)]
    new: PathBuf,

    /// The files and folders from which time ranges are taken [default: the agent's folder]
    #[arg(value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,

    /// Scale the base to the duration of the new, so that rates are compared
    #[arg(long)]
    normalize: bool,

    /// Exit with status 1 if the total, or any row, grew by more than this share of the base's total
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    #[command(flatten)]
    view: View,

    #[command(flatten)]
    options: Options,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        ensure!(
            self.paths.is_empty()
                || [&self.base, &self.new].iter().any(|side| time_range_in(side).is_some()),
            "diff compares two things, and got {}; put the files of each side in a folder",
            self.paths.len() + 2
        );
        let layout = Layout { hierarchy: false, ..self.view.layout(None) };
        let (request, range) = (self.view.request(&layout)?, self.options.time_range()?);
        let mut base =
            self.options.load_side(&self.base, range, &self.paths, &request).context("the base")?;
        let mut new = self.options.load_side(&self.new, range, &self.paths, &request)?;
        self.view.mine.apply(&mut [&mut base, &mut new], Callee::AsLabel)?;
        let (base_classes, new_classes) = (self.view.arrange(&base)?, self.view.arrange(&new)?);
        let pairs = Comparison::between(&base_classes, &new_classes, &layout, self.normalize)?;
        if self.view.json {
            let columns: Value = pairs.iter().map(|pair| pair.to_json(&layout)).collect();
            terminal::print_json(
                &json!({ "base": base.to_json(), "new": new.to_json(), "columns": columns }),
            )?;
        } else {
            self.describe([&base, &new], &pairs, &layout).print()?;
        }
        Ok(self.verdict(&pairs))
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
        let mut table = Table::new(&["Base", "New", "Change"], &key_columns(layout));
        let value = |value| units::value(value, &self.new.value_type.unit);
        let figures = |change: &Change| {
            let (sign, style) = match change.growth {
                1.. => ("+", Style::new().red()),
                0 => ("", Style::new()),
                _ => ("", Style::new().blue()),
            };
            let percent = format!("{sign}{}", units::percent(change.percent));
            let growth =
                Cell::styled(format!("{sign}{} {percent:>7}", value(change.growth)), style);
            [Cell::new(value(change.base)), Cell::new(value(change.new)), growth].into_iter()
        };
        let all = format!("(all {})", self.new.value_type.name);
        table.row(figures(&self.total).chain([Cell::styled(all, Style::new().bold())]));
        for change in shown {
            table.row(figures(change).chain(change.names.iter().map(Cell::new)));
        }
        table
    }

    fn to_json(&self, layout: &Layout) -> Value {
        let row = |change: &Change| {
            let mut value = keyed_json(&layout.sort, &change.names);
            value["base"] = change.base.into();
            value["new"] = change.new.into();
            value["percent"] = change.percent.into();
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
