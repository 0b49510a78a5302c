//! A command's output for people, fitted to the terminal.

use std::env;

use anyhow::Result;
use console::{Style, Term};
use unicode_width::UnicodeWidthStr;

use super::{Table, text, units};
use crate::cli::destination::Destination;
use crate::report::{HeaderLine, Topic};

pub struct Page {
    width: usize,
    lines: Vec<String>,
}

impl Page {
    /// As wide as `COLUMNS` or the terminal. Into a pipe, nothing is cut.
    pub fn new() -> Self {
        let stated = env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
        let measured = || Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
        let width = stated.filter(|width| *width > 0).or_else(measured).unwrap_or(usize::MAX);
        Self { width, lines: Vec::new() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn heading(&mut self, text: impl AsRef<str>) {
        self.wrap(text.as_ref(), &Style::new().bold());
    }

    pub fn paragraph(&mut self, text: impl AsRef<str>) {
        self.wrap(text.as_ref(), &Style::new());
    }

    pub fn note(&mut self, text: impl AsRef<str>) {
        self.wrap(text.as_ref(), &Style::new().dim());
    }

    pub fn header(&mut self, lines: &[HeaderLine]) {
        for line in lines {
            match line.topic {
                Topic::Source => self.heading(line),
                Topic::Total | Topic::Warning => self.paragraph(line),
                _ => self.note(line),
            }
        }
    }

    /// A paragraph that hangs from a styled `lead`.
    pub fn item(&mut self, lead: &str, style: &Style, text: &str) {
        let indent = " ".repeat(lead.width());
        let lines = text::wrap(&text::escape(text), self.width.saturating_sub(indent.len()));
        let leads = [style.apply_to(lead).to_string()].into_iter().chain(std::iter::repeat(indent));
        self.lines.extend(leads.zip(lines).map(|(lead, line)| lead + &line));
    }

    fn wrap(&mut self, text: &str, style: &Style) {
        let lines = text::wrap(&text::escape(text), self.width);
        self.lines.extend(lines.iter().map(|line| style.apply_to(line).to_string()));
    }

    /// Ends the paragraph. Several in a row count as one.
    pub fn blank(&mut self) {
        if self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
    }

    pub fn table(&mut self, table: Table) {
        self.blank();
        self.lines.extend(table.lines(self.width));
    }

    /// Says how many rows a table does not show, if any.
    pub fn left_out(&mut self, count: usize, noun: &str, hint: &str) {
        if count > 0 {
            self.blank();
            self.note(format!("{} not shown{hint}", units::count(count, noun)));
        }
    }

    pub fn print(self) -> Result<()> {
        Destination::Stdout
            .write(|out| self.lines.iter().try_for_each(|line| writeln!(out, "{line}")))
    }
}
