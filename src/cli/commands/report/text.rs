//! A report for people to read.

use crate::report::{Branch, CallGraphMode, Class, Direction, Row, percent};
use console::Style;

use super::Findings;
use crate::cli::terminal::{Cell, Column, Page, Table, units};
use crate::cli::view::{describe_total, key_columns};

/// What one class's column takes, at least, with its margin.
const CLASS_WIDTH: usize = 16;
const LEAST_NAME_WIDTH: usize = 32;
const DEEPEST_INDENT: usize = 12;

pub fn describe(findings: &Findings<'_>) -> Page {
    let Findings { loaded, classes, layout, hierarchy, .. } = findings;
    let mut page = Page::new();
    page.heading(loaded.describe());
    match classes.classes() {
        [class] => {
            page.paragraph(describe_total(class));
            loaded.caveats().into_iter().for_each(|caveat| page.note(caveat));
            page.table(self_and_total(findings, class));
        }
        several => {
            let measure = if layout.children { "Total" } else { "Self" };
            let shared = Some(classes.shared()).filter(|shared| !shared.is_empty());
            let shared = shared.map(|shared| format!(" ({shared})")).unwrap_or_default();
            page.paragraph(format!("{measure} by {}{shared}", classes.axis()));
            loaded.caveats().into_iter().for_each(|caveat| page.note(caveat));
            let widest = several
                .iter()
                .map(|class| class.short_name.len() + 2)
                .fold(CLASS_WIDTH, usize::max);
            let side_by_side = (page.width().saturating_sub(LEAST_NAME_WIDTH) / widest).max(1);
            for (band, classes) in several.chunks(side_by_side).enumerate() {
                page.table(by_class(findings, classes, band * side_by_side));
            }
        }
    }
    if hierarchy.filtered() > 0 {
        page.blank();
        let hint = if layout.min_percent > 0.0 { "" } else { "; --limit 0 shows all" };
        page.note(format!("{} not shown{hint}", units::count(hierarchy.filtered(), "more row")));
    }
    page
}

fn share(value: i64, class: &Class) -> Cell {
    let percent = percent(value, class.magnitude);
    let style = match percent.abs() {
        10.0.. => Style::new().red().bold(),
        2.0.. => Style::new().yellow(),
        _ => Style::new(),
    };
    let text =
        format!("{} {:>6}", units::value(value, &class.value_type.unit), units::percent(percent));
    Cell::styled(text, style)
}

fn names(row: &Row) -> impl Iterator<Item = Cell> {
    row.names.iter().map(|name| Cell::new(name).after("  ".repeat(row.depth)))
}

fn self_and_total(findings: &Findings<'_>, class: &Class) -> Table {
    let figures = ["Self", "Total"].map(Column::figures);
    let mut table = Table::new(figures.into_iter().chain(key_columns(&findings.layout)));
    for (index, row) in findings.hierarchy.rows().iter().enumerate() {
        let weight = row.weights[0];
        table.row(
            [weight.own, weight.total]
                .map(|value| share(value, class))
                .into_iter()
                .chain(names(row)),
        );
        if let Some((settings, graphs)) = &findings.call_graphs {
            let arrow = if settings.direction == Direction::Callers { "← " } else { "→ " };
            graphs[index]
                .iter()
                .for_each(|branch| add_branch(&mut table, branch, arrow, settings.mode));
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
fn by_class(findings: &Findings<'_>, classes: &[Class], first: usize) -> Table {
    let figures = classes.iter().map(|class| Column::figures(&class.short_name));
    let mut table = Table::new(figures.chain(key_columns(&findings.layout)));
    let total = |class: &Class| {
        Cell::new(format!("{} {:>6}", units::value(class.total, &class.value_type.unit), ""))
    };
    table.row(classes.iter().map(total).chain([Cell::styled("(all)", Style::new().dim())]));
    for row in findings.hierarchy.rows() {
        let values =
            row.weights[first..].iter().map(|weight| weight.measure(findings.layout.children));
        table.row(values.zip(classes).map(|(value, class)| share(value, class)).chain(names(row)));
    }
    table
}
