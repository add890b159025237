//! The report of `mcp-trace stats`, as text.

use mcp_trace_core::units;
use mcp_trace_reconstruct::query::stats::{Finding, Stats, ToolStats};
use mcp_trace_reconstruct::text::{self, Style, Tone};

use super::table::{Cell, Heading, Table};

const MAX_SERVICE_WIDTH: usize = 24;
const MAX_TOOL_WIDTH: usize = 40;

/// The bars of a histogram, from one without a call to the tallest.
const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

const HEADINGS: [Heading; 10] = [
    Heading::left("SERVICE"),
    Heading::left("TOOL"),
    Heading::right("CALLS"),
    Heading::right("ERRORS"),
    Heading::right("MEAN"),
    Heading::right("P50"),
    Heading::right("P95"),
    Heading::right("MAX"),
    Heading::right("BYTES"),
    Heading::left("0.1ms … 10s"),
];

/// A table of up to `limit` tools, what is unusual, and a line of totals.
pub(crate) fn report(stats: &Stats, style: Style, limit: usize) -> String {
    let mut table = Table::new(&HEADINGS);
    for tool in stats.tools.iter().take(limit) {
        table.add_row(tool_row(tool));
    }
    let mut report = table.render(style);

    if stats.tools.len() > limit {
        let more = text::count(stats.tools.len() - limit, "more tool");
        report += &format!("and {more}; --limit shows them\n");
    }
    if !stats.unusual.is_empty() {
        report += "\nUnusual:\n";
    }
    for finding in &stats.unusual {
        report += &format!("  {}\n", finding_line(finding, style));
    }
    if let Some(more) = stats.more_loops_text() {
        report += &format!("  {more}\n");
    }
    report += &format!("\n{}\n", totals_line(stats));
    report
}

fn tool_row(tool: &ToolStats) -> Vec<Cell> {
    let errors_tone = (tool.errors > 0).then_some(Tone::Bad);
    vec![
        Cell::plain(text::fit(&tool.service, MAX_SERVICE_WIDTH)),
        Cell::toned(Tone::Strong, text::fit(&tool.tool, MAX_TOOL_WIDTH)),
        Cell::plain(tool.calls),
        Cell::toned(errors_tone, error_rate_text(tool)),
        duration_cell(tool.mean_ms),
        duration_cell(tool.p50_ms),
        duration_cell(tool.p95_ms),
        duration_cell(tool.max_ms),
        Cell::plain(units::size_text(tool.bytes)),
        Cell::toned(Tone::State, histogram(&tool.histogram)),
    ]
}

pub(crate) fn error_rate_text(tool: &ToolStats) -> String {
    format!("{:.1}%", 100.0 * tool.error_rate)
}

fn duration_cell(milliseconds: Option<f32>) -> Cell {
    match milliseconds {
        Some(milliseconds) => Cell::plain(text::duration(milliseconds.into())),
        None => Cell::plain("-"),
    }
}

/// A character for each count. Heights are rounded up, so that a single call still shows.
fn histogram(counts: &[u64]) -> String {
    let tallest = counts.iter().copied().fold(1, u64::max);
    let full_height = BARS.len() as u64 - 1;
    counts
        .iter()
        .map(|count| BARS[(count * full_height).div_ceil(tallest) as usize])
        .collect()
}

fn finding_line(finding: &Finding, style: Style) -> String {
    let mut description = finding.text.clone();
    if let Some(session) = &finding.session
        && let Some(step) = finding.step
    {
        description += &format!(" (session {session}, step {step})");
    }
    let tool = style.paint(Tone::Warning, text::fit(&finding.tool, MAX_TOOL_WIDTH));
    format!("{tool}: {}", text::clean(&description))
}

pub(crate) fn totals_line(stats: &Stats) -> String {
    let store = &stats.store;
    let calls = text::count(stats.calls, "call");
    let sessions = text::count(stats.sessions, "session");
    let dir = text::clean(&store.dir);
    let size = units::size_text(store.bytes);
    let files = text::count(store.files, "Parquet file");

    let mut line = format!("{calls} in {sessions}. {dir} holds {size} in {files}");
    if let Some(first) = &store.first_day
        && let Some(last) = &store.last_day
    {
        line += &format!(", {first} to {last}");
    }
    line + "."
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_call_shows_beside_thousands() {
        assert_eq!(histogram(&[0, 1, 4000, 8000]), "·▁▄█");
        assert_eq!(histogram(&[0, 0]), "··");
    }
}
