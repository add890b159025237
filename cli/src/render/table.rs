//! Text in aligned columns.

use mcp_trace_reconstruct::text::{self, Style, Tone, clean};

const COLUMN_GAP: &str = "  ";

#[derive(Clone, Copy)]
enum Alignment {
    Left,
    Right,
}

/// The title of a column, and the side that its cells keep to.
#[derive(Clone, Copy)]
pub(crate) struct Heading {
    title: &'static str,
    alignment: Alignment,
}

impl Heading {
    /// For a column of words.
    pub(crate) const fn left(title: &'static str) -> Self {
        Self {
            title,
            alignment: Alignment::Left,
        }
    }

    /// For a column of numbers.
    pub(crate) const fn right(title: &'static str) -> Self {
        Self {
            title,
            alignment: Alignment::Right,
        }
    }
}

/// The text at one row and column. It may be recorded text: control characters are escaped.
pub(crate) struct Cell {
    text: String,
    tone: Option<Tone>,
}

impl Cell {
    /// A cell in the terminal's own colour.
    pub(crate) fn plain(text: impl ToString) -> Self {
        Self::toned(None, text)
    }

    /// A cell in a tone, which may also be given as an `Option`.
    pub(crate) fn toned(tone: impl Into<Option<Tone>>, text: impl ToString) -> Self {
        Self {
            text: clean(&text.to_string()).into_owned(),
            tone: tone.into(),
        }
    }

    /// The columns that it takes on a terminal, where a Chinese character or an emoji takes two.
    fn width(&self) -> usize {
        text::width(&self.text)
    }

    fn paint(&self, style: Style) -> String {
        match self.tone {
            Some(tone) => style.paint(tone, &self.text),
            None => self.text.clone(),
        }
    }
}

enum Line {
    Row(Vec<Cell>),
    Note(String),
}

/// Rows of cells beneath a row of headings.
pub(crate) struct Table {
    headings: Vec<Heading>,
    lines: Vec<Line>,
}

impl Table {
    pub(crate) fn new(headings: &[Heading]) -> Self {
        let titles = headings
            .iter()
            .map(|heading| Cell::toned(Tone::Faint, heading.title))
            .collect();
        Self {
            headings: headings.to_vec(),
            lines: vec![Line::Row(titles)],
        }
    }

    /// Adds a row, which has a cell for each heading.
    pub(crate) fn add_row(&mut self, cells: Vec<Cell>) {
        self.lines.push(Line::Row(cells));
    }

    /// Adds an indented line beneath the last row. It runs across the columns and widens none.
    pub(crate) fn add_note(&mut self, text: &str) {
        self.lines.push(Line::Note(format!("  {}", clean(text))));
    }

    /// The table as text, with a line break after each line.
    pub(crate) fn render(&self, style: Style) -> String {
        let widths = self.column_widths();
        let mut text = String::new();
        for line in &self.lines {
            match line {
                Line::Row(cells) => text += self.render_row(cells, &widths, style).trim_end(),
                Line::Note(note) => text += note,
            }
            text.push('\n');
        }
        text
    }

    fn column_widths(&self) -> Vec<usize> {
        let mut widths = vec![0; self.headings.len()];
        for line in &self.lines {
            let Line::Row(cells) = line else { continue };
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        widths
    }

    fn render_row(&self, cells: &[Cell], widths: &[usize], style: Style) -> String {
        let mut padded = Vec::new();
        for (column, (cell, heading)) in cells.iter().zip(&self.headings).enumerate() {
            let padding = " ".repeat(widths[column] - cell.width());
            let text = cell.paint(style);
            padded.push(match heading.alignment {
                Alignment::Left => text + &padding,
                Alignment::Right => padding + &text,
            });
        }
        padded.join(COLUMN_GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_of(names: &[&str]) -> Table {
        let mut table = Table::new(&[Heading::left("NAME"), Heading::right("CALLS")]);
        for name in names {
            table.add_row(vec![Cell::plain(name), Cell::plain(7)]);
        }
        table
    }

    #[test]
    fn wide_characters_keep_the_columns_aligned() {
        let text = table_of(&["move", "移動する"]).render(Style::default());
        assert_eq!(text, "NAME      CALLS\nmove          7\n移動する      7\n");
    }

    #[test]
    fn control_characters_are_escaped_before_they_are_measured() {
        let text = table_of(&["a\tb\n"]).render(Style::default());
        assert_eq!(text, "NAME    CALLS\na\\tb\\n      7\n");
    }

    #[test]
    fn a_note_widens_no_column() {
        let mut table = table_of(&["move"]);
        table.add_note("longer than the table");
        assert_eq!(
            table.render(Style::default()),
            "NAME  CALLS\nmove      7\n  longer than the table\n"
        );
    }
}
