//! SHIM: the whole file.
use super::{Style, Tone, clean};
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
