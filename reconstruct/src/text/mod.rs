//! Text for terminals. Everything recorded passes through [`clean`], so that it stays text.

mod brief;
mod timeline;

use std::borrow::Cow;
use std::fmt::Display;

pub use brief::{arguments, outcome, step_lines};
pub(crate) use brief::{describe_change, event_text, title};
pub use timeline::{Timeline, header};

/// A meaning that a colour stands for.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Tone {
    Strong = 1,
    Faint = 2,
    Highlight = 7,
    Bad = 31,
    Good = 32,
    Warning = 33,
    State = 36,
}

/// How text is to be shown.
#[derive(Clone, Copy)]
pub struct Style {
    /// Whether to use ANSI colours.
    pub colour: bool,
    /// The columns that a line should fit.
    pub width: usize,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            colour: false,
            width: 160,
        }
    }
}

impl Style {
    /// Text, made safe, in a tone.
    pub fn paint(self, tone: Tone, text: impl Display) -> String {
        let text = clean(&text.to_string()).into_owned();
        if self.colour && !text.is_empty() {
            format!("\x1b[{}m{text}\x1b[0m", tone as u8)
        } else {
            text
        }
    }
}

/// Escapes what a terminal would act on: control characters, and those that reorder or break lines.
pub fn clean(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let escape = |c: char| match c {
        '\n' => "\\n".into(),
        '\r' => "\\r".into(),
        '\t' => "\\t".into(),
        c if is_active(c) => format!("\\u{:04x}", c as u32),
        c => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// Text, made safe, of at most this many characters.
pub fn clip(text: &str, most: usize) -> String {
    let beginning = |text: &str, count| {
        text.char_indices()
            .nth(count)
            .map_or(text.len(), |(at, _)| at)
    };
    let text = clean(&text[..beginning(text, most.saturating_add(1))]);
    if beginning(&text, most) == text.len() {
        text.into_owned()
    } else {
        format!("{}…", &text[..beginning(&text, most.saturating_sub(1))])
    }
}

/// `0.4 ms`, `212 ms`, `3.1 s`, `4m 05s`, `2h 10m`.
pub fn duration(milliseconds: f64) -> String {
    let seconds = (milliseconds / 1000.0) as u64;
    match milliseconds {
        ..0.995 => format!("{milliseconds:.2} ms"),
        ..99.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        ..60_000.0 => format!("{:.1} s", milliseconds / 1000.0),
        ..3_600_000.0 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `2026-01-31 23:59:59`, in UTC.
pub fn moment(time: i64) -> String {
    mcp_trace_core::units::rfc3339(time)
        .chars()
        .take(19)
        .collect::<String>()
        .replace('T', " ")
}

/// `1 call`, `2 calls`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A text as one word of a POSIX shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./:=@".contains(c));
    if is_plain {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Aligned columns. A heading that begins with `>` is that of a column of numbers.
pub fn table(style: Style, headings: &[&str], rows: &[Vec<(Option<Tone>, String)>]) -> String {
    let heading_row: Vec<_> = headings
        .iter()
        .map(|heading| {
            (
                Some(Tone::Faint),
                heading.trim_start_matches('>').to_owned(),
            )
        })
        .collect();
    let all = || std::iter::once(&heading_row).chain(rows);
    let length = |text: &str| clean(text).chars().count();
    let widths: Vec<_> = (0..headings.len())
        .map(|at| {
            all()
                .filter_map(|row| row.get(at))
                .map(|(_, text)| length(text))
                .max()
                .unwrap_or(0)
        })
        .collect();
    let line = |row: &Vec<(Option<Tone>, String)>| {
        let cells =
            row.iter()
                .zip(&widths)
                .zip(headings)
                .map(|(((tone, text), width), heading)| {
                    let (gap, text) = (
                        " ".repeat(width - length(text)),
                        tone.map_or_else(
                            || clean(text).into_owned(),
                            |tone| style.paint(tone, text),
                        ),
                    );
                    if heading.starts_with('>') {
                        gap + &text
                    } else {
                        text + &gap
                    }
                });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    all().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorded_text_cannot_drive_a_terminal() {
        assert_eq!(
            clean("a\x1b]0;x\x07\u{9b}\u{202e}\n"),
            r"a\u001b]0;x\u0007\u009b\u202e\n"
        );
        assert_eq!(
            [clip("héllo", 5), clip("héllo!", 5), clip("a\nb\nc", 5)],
            ["héllo", "héll…", r"a\nb…"]
        );
    }
}
