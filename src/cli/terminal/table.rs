//! Tables whose text columns give way when the terminal is narrow.

use console::{Style, truncate_str};
use unicode_width::UnicodeWidthStr;

use super::text;

const GAP: &str = "  ";
const NARROWEST_TEXT: usize = 8;

pub struct Cell {
    /// An indent or a tree's rails, which stay when the text is cut.
    prefix: String,
    text: String,
    style: Style,
}

impl Cell {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self::styled(text, Style::new())
    }

    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { prefix: String::new(), text: text::escape(text.as_ref()), style }
    }

    pub fn dimmed(self) -> Self {
        Self { style: Style::new().dim(), ..self }
    }

    pub fn after(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    fn width(&self) -> usize {
        self.prefix.width() + self.text.width()
    }

    /// The styled text, and the columns that it leaves free.
    fn render(&self, room: usize) -> (String, usize) {
        let room = room.saturating_sub(self.prefix.width());
        let fitted = text::fit(&self.text, room);
        let free = room.saturating_sub(fitted.width());
        (format!("{}{}", self.prefix, self.style.apply_to(fitted)), free)
    }
}

enum TableRow {
    Cells(Vec<Cell>),
    /// Runs across the table, and widens no column.
    Free(Cell),
}

pub struct Table {
    /// How many columns hold figures. They come first, stand on the right and are never cut.
    figures: usize,
    columns: usize,
    rows: Vec<TableRow>,
}

impl Table {
    /// Takes the titles of the columns of figures, and of those of text.
    pub fn new(figures: &[&str], texts: &[impl AsRef<str>]) -> Self {
        let titles = Vec::from_iter(figures.iter().copied().chain(texts.iter().map(AsRef::as_ref)));
        let mut table = Self { figures: figures.len(), columns: titles.len(), rows: Vec::new() };
        if titles.iter().any(|title| !title.is_empty()) {
            table.row(titles.iter().map(|title| Cell::styled(title, Style::new().underlined())));
        }
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(TableRow::Cells(cells.into_iter().collect()));
    }

    pub fn free_row(&mut self, cell: Cell) {
        self.rows.push(TableRow::Free(cell));
    }

    fn widths(&self, room: usize) -> Vec<usize> {
        let mut widths = vec![0; self.columns];
        for row in &self.rows {
            let TableRow::Cells(cells) = row else { continue };
            widths.iter_mut().zip(cells).for_each(|(most, cell)| *most = cell.width().max(*most));
        }
        // The narrower text columns take what they need, and the wider ones share the rest.
        let taken = widths[..self.figures].iter().sum::<usize>() + GAP.len() * (self.columns - 1);
        let mut left = room.saturating_sub(taken);
        let mut texts = Vec::from_iter(&mut widths[self.figures..]);
        texts.sort();
        for (sharers, width) in (1..=texts.len()).rev().zip(texts) {
            *width = (left / sharers).max(NARROWEST_TEXT).min(*width);
            left = left.saturating_sub(*width);
        }
        widths
    }

    pub(super) fn lines(&self, room: usize) -> impl Iterator<Item = String> {
        let widths = self.widths(room);
        let lines = self.rows.iter().map(move |row| match row {
            TableRow::Cells(cells) => self.line(cells, &widths),
            TableRow::Free(cell) => cell.render(room).0,
        });
        // In a terminal too narrow even for the figures, a cut line is better than a broken one.
        lines.map(move |line| truncate_str(&line, room, "").into_owned())
    }

    fn line(&self, cells: &[Cell], widths: &[usize]) -> String {
        let mut line = String::new();
        for (position, (cell, &width)) in cells.iter().zip(widths).enumerate() {
            let (text, free) = cell.render(width);
            let is_last = position + 1 == cells.len();
            let (before, after) = if position < self.figures { (free, 0) } else { (0, free) };
            line.extend([" ".repeat(before), text]);
            if !is_last {
                line.extend([&" ".repeat(after), GAP]);
            }
        }
        line
    }
}
