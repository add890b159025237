//! One short line for each step, for an agent that asks about its own session.

use mcp_trace_core::record::{Kind, Record};
use mcp_trace_core::state::StateChange;

use super::{arguments, clip, describe_change, event_text, outcome, title};
use crate::session::Session;
use crate::session::state::States;

/// The most changes that the line of a state row describes.
const MAX_CHANGES: usize = 20;

/// The number and the line of each step that `is_shown`. A line is safe to show, and no part of it
/// (a name, the arguments, a result) has more than `part_chars` characters.
pub fn step_lines(
    session: &Session,
    part_chars: usize,
    is_shown: impl Fn(&Record) -> bool,
) -> Vec<(u64, String)> {
    let mut states = States::default();
    let mut lines = Vec::new();
    for row in session.numbered_rows() {
        // A row that is not shown may still be the base of a patch that is.
        let changes = states.apply(&row.record);
        if is_shown(&row.record) {
            lines.push((row.step, line(&row.record, &changes, part_chars)));
        }
    }
    lines
}

fn line(row: &Record, changes: &[StateChange], part_chars: usize) -> String {
    let part = |text: &str| clip(text, part_chars);
    match row.kind {
        Kind::State => {
            let shown = changes.iter().take(MAX_CHANGES);
            let descriptions: Vec<_> = shown.map(describe_change).collect();
            format!("state {}", part(&descriptions.join("; ")))
        }
        Kind::Marker | Kind::Event => format!("{} {}", part(&row.name), part(&event_text(row))),
        _ => format!(
            "{} {} → {}",
            part(title(row)),
            part(&arguments(row)),
            part(&outcome(row))
        ),
    }
}
