//! `pilotlight symbolize`

use std::cmp::Reverse;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::merge::Merge;
use crate::cli::terminal::{Cell, Page, Table, units};
use crate::profile::Profile;
use crate::report::{Coverage, Event, images};
use crate::symbolize::{ImageReport, Outcome};

#[derive(Args)]
#[command(mut_arg("symbolize", |flag| flag.hide(true)), after_help = NOTES)]
pub struct Symbolize {
    #[command(flatten)]
    merge: Merge,
}

const NOTES: &str = "\
What is not on this machine is asked of the servers in DEBUGINFOD_URLS. Samples stay even if their \
image is not found. If that image is the program itself, the exit status is 1.";

impl Symbolize {
    pub fn run(mut self) -> Result<ExitCode> {
        self.merge.inputs.options.symbols.symbolize = true;
        let (profile, options) = (self.merge.run()?, &self.merge.inputs.options);
        let reports = options.symbols.reports();
        if self.merge.output.path().is_some() {
            describe(&profile, &reports, options.sample_index())?;
        }
        let program = profile.mappings().next().map(|(_, it)| profile.string(it.filename));
        let lacks_program =
            reports.iter().any(|it| it.is_unresolved() && Some(it.path()) == program);
        Ok(ExitCode::from(u8::from(lacks_program)))
    }
}

fn describe(profile: &Profile, reports: &[ImageReport], selector: Option<&str>) -> Result<()> {
    let event = Event::new(profile, selector)?;
    let coverage = Coverage::of(event);
    let share = |value| units::share(value, coverage.whole);
    let images = images(event);
    let weight = |it: &ImageReport| images.get(&[it.path(), it.build_id()]).map_or(0, |it| it.own);
    // An image that came with its names, as the vDSO does, is not worth reporting as missing.
    let is_listed = |it: &&ImageReport| {
        it.is_unresolved() || matches!(it.outcome(), Outcome::Full | Outcome::Names)
    };
    let mut rows: Vec<_> =
        reports.iter().filter(is_listed).map(|report| (weight(report), report)).collect();
    rows.sort_by_key(|&(weight, _)| Reverse(weight));

    let mut page = Page::new();
    let mut table = Table::new(&["Self"], &["Symbols", "Image"]);
    for (weight, report) in &rows {
        table.row([&share(*weight), &report.outcome().to_string(), report.path()].map(Cell::new));
        table.row(["", "", report.detail()].map(Cell::new));
    }
    if rows.is_empty() {
        page.paragraph("There were no addresses left to resolve.");
    } else {
        page.table(table);
    }
    let unnamed = share(coverage.unnamed);
    page.paragraph(format!("{unnamed} of the total is in code that has no name."));
    page.print()
}
