//! A report for people to read.

use console::Style;

use super::results::Results;
use crate::cli::sites;
use crate::cli::terminal::{Cell, Page, Table, units};
use crate::cli::view::{LIMIT_HINT, key_columns};
use crate::report::{Branch, CallGraphMode, Class, HeaderLine, Hierarchy, Row, percent};

/// What one class's column takes, at least, with its margin.
const CLASS_WIDTH: usize = 16;
const LEAST_NAME_WIDTH: usize = 32;
const DEEPEST_INDENT: usize = 12;

/// A table of the program's own code to lead with, and its lines of the header.
pub struct OwnRows {
    pub header: Vec<HeaderLine>,
    pub table: Table,
}

pub fn describe(results: &Results<'_>, own_rows: Option<OwnRows>) -> Page {
    let Results { loaded, hierarchy, .. } = results;
    let Hierarchy { classes, layout, .. } = hierarchy;
    let mut page = Page::new();
    match &classes.classes[..] {
        [class] => {
            page.header(&loaded.header());
            if let Some(OwnRows { header, table }) = own_rows {
                page.header(&header);
                page.table(table);
            }
            if !hierarchy.rows().is_empty() {
                page.table(self_and_total(results, class, &key_columns(layout)));
            }
        }
        several => {
            let measure = if layout.children { "Total" } else { "Self" };
            let shared = Some(&classes.shared).filter(|shared| !shared.is_empty());
            let shared = shared.map(|shared| format!(" ({shared})")).unwrap_or_default();
            page.heading(loaded.summary.describe());
            page.paragraph(format!("{measure} by {}{shared}", classes.axis));
            page.header(&loaded.caveats());
            let widths = several.iter().map(|class| class.short_name.len() + 2);
            let widest = widths.fold(CLASS_WIDTH, usize::max);
            let side_by_side = (page.width().saturating_sub(LEAST_NAME_WIDTH) / widest).max(1);
            for (band, classes) in several.chunks(side_by_side).enumerate() {
                page.table(by_class(hierarchy, classes, band * side_by_side));
            }
        }
    }
    let hint = if layout.min_percent > 0.0 { "" } else { LIMIT_HINT };
    page.left_out(hierarchy.filtered, "more row", hint);
    page
}

fn share(value: i64, class: &Class) -> Cell {
    let percent = percent(value, class.magnitude);
    let style = match percent.abs() {
        10.0.. => Style::new().red().bold(),
        2.0.. => Style::new().yellow(),
        _ => Style::new(),
    };
    Cell::styled(share_text(value, class), style)
}

fn share_text(value: i64, class: &Class) -> String {
    let share = units::share(value, class.magnitude);
    format!("{} {share:>6}", units::value(value, &class.value_type.unit))
}

fn names(row: &Row) -> impl Iterator<Item = Cell> {
    row.names.iter().map(|name| Cell::new(name).after("  ".repeat(row.depth)))
}

pub fn self_and_total(results: &Results<'_>, class: &Class, titles: &[String]) -> Table {
    let mut table = Table::new(&["Self", "Total"], titles);
    for (index, row) in results.hierarchy.rows().iter().enumerate() {
        let weight = row.weights[0];
        let shares = [weight.own, weight.total].map(|value| share(value, class));
        table.row(shares.into_iter().chain(names(row)));
        let sites = results.call_sites.get(index).map_or(&[][..], Vec::as_slice);
        for site in sites::worth_showing(sites, |site| site.value) {
            let Some(text) = site.cell(row.depth) else { continue };
            let share = Cell::styled(share_text(site.value, class), Style::new().dim());
            let blanks = (0..row.names.len()).map(|_| Cell::new(""));
            table.row([share].into_iter().chain(blanks).chain([text]));
        }
        if let Some((settings, graphs)) = &results.call_graphs {
            let arrow = if settings.callees { "→ " } else { "← " };
            graphs[index].iter().for_each(|it| add_branch(&mut table, it, arrow, settings.mode));
            if !graphs[index].is_empty() {
                table.free_row(Cell::new(""));
            }
        }
    }
    table
}

/// A branch's share stands by its first function, and the rest of its run lines up under that.
fn add_branch(table: &mut Table, branch: &Branch, arrow: &str, mode: CallGraphMode) {
    let rail = format!("    {}", "│ ".repeat(branch.depth.min(DEEPEST_INDENT)));
    let first = format!("{rail}{:>6} {arrow}", units::percent(branch.percent));
    let bar = if mode == CallGraphMode::Flat { ' ' } else { '│' };
    let later = format!("{rail}{bar:<6} {arrow}");
    if branch.functions.is_empty() {
        table.free_row(Cell::styled("[others]", Style::new().dim()).after(&first));
    }
    for (position, function) in branch.functions.iter().enumerate() {
        table.free_row(Cell::new(function).after(if position == 0 { &first } else { &later }));
    }
}

/// `first` is the position of `classes[0]` among all the classes.
fn by_class(hierarchy: &Hierarchy<'_>, classes: &[Class], first: usize) -> Table {
    let titles = Vec::from_iter(classes.iter().map(|class| class.short_name.as_str()));
    let mut table = Table::new(&titles, &key_columns(&hierarchy.layout));
    let total = |class: &Class| {
        Cell::new(format!("{} {:>6}", units::value(class.total, &class.value_type.unit), ""))
    };
    table.row(classes.iter().map(total).chain([Cell::styled("(all)", Style::new().dim())]));
    for row in hierarchy.rows() {
        let values = row.weights[first..].iter().map(|it| it.measure(hierarchy.layout.children));
        table.row(values.zip(classes).map(|(value, class)| share(value, class)).chain(names(row)));
    }
    table
}
