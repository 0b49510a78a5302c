//! Tables whose text columns give way when the terminal is narrow.

use console::{Style, truncate_str};

use super::text;

const GAP: &str = "  ";
const NARROWEST_TEXT: usize = 8;

pub struct Column {
    title: String,
    /// Figures stand on the right and are never cut.
    is_figures: bool,
}

impl Column {
    pub fn figures(title: impl AsRef<str>) -> Self {
        Self { title: title.as_ref().to_owned(), is_figures: true }
    }

    pub fn text(title: impl AsRef<str>) -> Self {
        Self { is_figures: false, ..Self::figures(title) }
    }
}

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

    pub fn after(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    fn width(&self) -> usize {
        text::width(&self.prefix) + text::width(&self.text)
    }

    /// The styled text, and the columns that it leaves free.
    fn render(&self, room: usize) -> (String, usize) {
        let room = room.saturating_sub(text::width(&self.prefix));
        let fitted = text::fit(&self.text, room);
        let free = room.saturating_sub(text::width(&fitted));
        (format!("{}{}", self.prefix, self.style.apply_to(fitted)), free)
    }
}

enum Row {
    Cells(Vec<Cell>),
    /// Runs across the table, and widens no column.
    Free(Cell),
}

pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let columns: Vec<_> = columns.into_iter().collect();
        let titles =
            columns.iter().map(|column| Cell::styled(&column.title, Style::new().underlined()));
        let has_titles = columns.iter().any(|column| !column.title.is_empty());
        Self { rows: Vec::from_iter(has_titles.then(|| Row::Cells(titles.collect()))), columns }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(Row::Cells(cells.into_iter().collect()));
    }

    pub fn free_row(&mut self, cell: Cell) {
        self.rows.push(Row::Free(cell));
    }

    fn widths(&self, room: usize) -> Vec<usize> {
        let mut widths = vec![0; self.columns.len()];
        for row in &self.rows {
            let Row::Cells(cells) = row else { continue };
            widths
                .iter_mut()
                .zip(cells)
                .for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        // The narrower text columns take what they need, and the wider ones share the rest.
        let (figures, mut texts): (Vec<_>, Vec<_>) =
            (0..widths.len()).partition(|&column| self.columns[column].is_figures);
        let taken: usize = figures.iter().map(|&column| widths[column]).sum();
        let mut left = room.saturating_sub(taken + GAP.len() * widths.len().saturating_sub(1));
        texts.sort_by_key(|&column| widths[column]);
        for (position, &column) in texts.iter().enumerate() {
            let share = left / (texts.len() - position);
            widths[column] = widths[column].min(share.max(NARROWEST_TEXT));
            left = left.saturating_sub(widths[column]);
        }
        widths
    }

    pub(super) fn lines(&self, room: usize) -> impl Iterator<Item = String> {
        let widths = self.widths(room);
        let lines = self.rows.iter().map(move |row| match row {
            Row::Cells(cells) => self.line(cells, &widths),
            Row::Free(cell) => cell.render(room).0,
        });
        // In a terminal too narrow even for the figures, a cut line is better than a broken one.
        lines.map(move |line| truncate_str(&line, room, "").into_owned())
    }

    fn line(&self, cells: &[Cell], widths: &[usize]) -> String {
        let mut line = String::new();
        for (position, (cell, column)) in cells.iter().zip(&self.columns).enumerate() {
            let (text, free) = cell.render(widths[position]);
            let is_last = position + 1 == cells.len();
            let (before, after) = if column.is_figures { (free, 0) } else { (0, free) };
            line.extend([" ".repeat(before), text]);
            if !is_last {
                line.extend([&" ".repeat(after), GAP]);
            }
        }
        line
    }
}
