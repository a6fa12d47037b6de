//! Text in aligned columns.

use std::fmt::Display;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::{self, BOLD, PLAIN};

/// A wider cell pushes the rest of its own row to the right, and leaves the other rows alone.
const MAX_COLUMN_WIDTH: usize = 60;

pub(super) struct Table<const N: usize> {
    indent: usize,
    rows: Vec<[Cell; N]>,
}

struct Cell {
    style: Style,
    text: String,
}

impl Cell {
    fn new(style: Style, text: &dyn Display) -> Self {
        let text = output::one_line(&text.to_string());
        Self { style, text }
    }
}

impl<const N: usize> Table<N> {
    pub fn new() -> Self {
        Self::indented(0)
    }

    pub fn indented(indent: usize) -> Self {
        Self {
            indent,
            rows: Vec::new(),
        }
    }

    pub fn with_header(titles: [&str; N]) -> Self {
        let mut table = Self::new();
        table.rows.push(titles.map(|title| Cell::new(BOLD, &title)));
        table
    }

    /// Adds a row. Only its first cell gets `style`.
    pub fn row(&mut self, style: Style, cells: [&dyn Display; N]) {
        let mut row = cells.map(|text| Cell::new(PLAIN, text));
        row[0].style = style;
        self.rows.push(row);
    }

    pub fn print(&self) {
        output::write_styled(&self.render());
    }

    fn render(&self) -> String {
        let mut widths = [0; N];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().clamp(*width, MAX_COLUMN_WIDTH);
            }
        }
        let mut rendered = String::new();
        for row in &self.rows {
            // A line ends with its last cell that has text, so that no spaces trail.
            let last = row.iter().rposition(|cell| !cell.text.is_empty());
            let last = last.unwrap_or(0);
            rendered += &" ".repeat(self.indent);
            for (column, Cell { style, text }) in row[..=last].iter().enumerate() {
                rendered += &format!("{style}{text}{style:#}");
                if column < last {
                    rendered += &" ".repeat(widths[column].saturating_sub(text.width()) + 2);
                }
            }
            rendered.push('\n');
        }
        rendered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_after_wide_and_combining_characters() {
        let mut table = Table::new();
        table.row(PLAIN, [&"日本", &1]);
        table.row(PLAIN, [&"e\u{301}", &2]);
        table.row(PLAIN, [&"abc", &""]);
        assert_eq!(table.render(), "日本  1\ne\u{301}     2\nabc\n");
    }
}
