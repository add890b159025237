//! The view of a session or a conversation as one file, which needs no server.
//!
//! The page holds lines of JSON: the timeline, each session's edits of its states, the searched text of
//! every row, and then one line for each row's detail. No state is stored for a step, so the file grows
//! only as the recording does. `page/exported.js` reads them.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::units;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::{Interleaving, history};
use serde::Serialize;
use serde_json::{Value, json};

use super::command_lines::CommandLines;
use super::detail::Details;
use super::timeline::{Focus, Timeline, shown_rows};
use super::{page, search};

/// A browser holds no text of much more.
const MAX_DATA_BYTES: usize = 400 << 20;

/// What goes into the file.
pub(crate) struct Standalone<'a> {
    pub(crate) merged: &'a Interleaving<'a>,
    pub(crate) is_conversation: bool,
    /// The trace by which the sessions were found.
    pub(crate) trace: Option<TraceId>,
    /// What of the store could not be read.
    pub(crate) unread: &'a [String],
    /// What the reader must be told, if this is only a part of them.
    pub(crate) part_notice: Option<String>,
}

impl Standalone<'_> {
    pub(crate) fn to_html(&self) -> Result<String> {
        let focus = Focus {
            trace: self.trace,
            ..Focus::default()
        };
        let mut timeline = Timeline::of(self.merged, self.is_conversation, &focus);
        timeline.warn_of_unread(self.unread);
        if let Some(notice) = &self.part_notice {
            timeline.warn(notice.clone());
        }

        let sessions = self.merged.sessions();
        let rows = shown_rows(self.merged);
        let mut data = String::new();
        add_line(&mut data, &timeline)?;
        add_line(&mut data, &Vec::from_iter(sessions.iter().map(edits_of)))?;
        add_line(
            &mut data,
            &Vec::from_iter(rows.iter().map(search::searched_text)),
        )?;

        let command_lines = CommandLines::default();
        let details_of = |session| Details::of_all_rows(session, &command_lines);
        let details: Vec<_> = sessions.iter().map(details_of).collect();
        for row in &rows {
            add_line(
                &mut data,
                &details[row.id.session].without_states(row.id.row),
            )?;
        }
        Ok(page::with_data(&data))
    }
}

fn edits_of(session: &Session) -> Vec<Value> {
    let mut edits = Vec::new();
    history::edits(session, |edit| edits.push(json!(edit)));
    edits
}

fn add_line(data: &mut String, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).context("cannot write the page")?;
    // A message keeps its own layout, but a line break in it can only stand between tokens.
    data.push_str(&json.replace(['\n', '\r'], " "));
    data.push('\n');

    if data.len() > MAX_DATA_BYTES {
        let limit = units::size_text(MAX_DATA_BYTES as u64);
        bail!(
            "the page would have more than {limit}, which no browser opens; \
             export a part with --from and --to, or --since and --until"
        );
    }
    Ok(())
}
