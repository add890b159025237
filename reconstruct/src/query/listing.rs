//! Sessions across a store, for `list`.

use std::ops::RangeInclusive;

use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::{SessionStatus, Summary};
use serde_json::{Value, json};

use crate::text::{self, Style, Tone};

/// A session's figures as `list --format json` gives them.
pub fn summary_json(summary: &Summary) -> Value {
    json!({
        "id": summary.id,
        "service": summary.service,
        "status": summary.status(),
        "end_reason": summary.end_reason,
        "started": units::rfc3339(summary.first),
        "last_activity": units::rfc3339(summary.last),
        "duration_ms": (summary.last - summary.first) as f64 / 1000.0,
        "server": summary.server,
        "client": summary.client,
        "user": summary.user,
        "metadata": summary.metadata,
        "requests": summary.requests,
        "calls": summary.calls,
        "errors": summary.errors,
        "error_summary": summary.error_types,
        "bytes": summary.bytes,
        "tools": summary.tools,
        "recordings": summary.recordings,
    })
}

/// Which sessions `list` shows.
pub struct SessionFilter {
    /// The session must have been going on at some moment of these.
    pub times: RangeInclusive<Micros>,
    /// The service's name.
    pub service: Option<String>,
    /// The user's id.
    pub user: Option<String>,
    /// Keys of the metadata with their values.
    pub metadata: Vec<(String, String)>,
    /// Whether it must have an error.
    pub errors_only: bool,
}

impl SessionFilter {
    /// Whether the session passes.
    pub fn admits(&self, summary: &Summary) -> bool {
        let has = |(key, wanted): &(String, String)| {
            summary.metadata.get(key).is_some_and(|value| {
                value.as_str().map_or(value.to_string(), String::from) == *wanted
            })
        };
        summary.last >= *self.times.start()
            && summary.first <= *self.times.end()
            && self
                .service
                .as_ref()
                .is_none_or(|service| *service == summary.service)
            && self.user.as_ref().is_none_or(|user| summary.has_user(user))
            && self.metadata.iter().all(has)
            && (!self.errors_only || summary.errors > 0)
    }
}

/// Whether there is more to a session than a client that connected and looked around.
pub fn is_notable(summary: &Summary) -> bool {
    summary.work > 0 || summary.unanswered > 0 || !summary.recordings.is_empty()
}

/// A line for each session, and beneath it one for each of its recordings.
pub fn session_table(summaries: &[Summary], style: Style) -> String {
    let row = |summary: &Summary| {
        let tone = match summary.status() {
            SessionStatus::Killed => Some(Tone::Bad),
            SessionStatus::Active => Some(Tone::Good),
            _ => None,
        };
        let about = match summary.metadata.get("replay_of").and_then(Value::as_str) {
            Some(original) => format!("replay of {original}"),
            None => [&summary.user, &summary.client]
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(", "),
        };
        vec![
            (Some(Tone::Strong), text::clip(&summary.id, 40)),
            (None, text::moment(summary.first)),
            (None, text::clip(&summary.service, 30)),
            (tone, summary.status().to_string()),
            (
                None,
                text::duration((summary.last - summary.first) as f64 / 1000.0),
            ),
            (None, summary.calls.to_string()),
            (
                (summary.errors > 0).then_some(Tone::Bad),
                summary.errors.to_string(),
            ),
            (None, text::clip(&about, 50)),
        ]
    };
    let headings = [
        "SESSION",
        "STARTED (UTC)",
        "SERVICE",
        "STATUS",
        ">DURATION",
        ">CALLS",
        ">ERRORS",
        "WHO",
    ];
    let table = text::table(
        style,
        &headings,
        &summaries.iter().map(row).collect::<Vec<_>>(),
    );
    let recordings = |summary: &Summary| {
        let lines = summary.recordings.iter().map(|recording| {
            let name = recording
                .name
                .as_ref()
                .map_or(String::new(), |name| format!(" {name}"));
            format!(
                "  {}\n",
                text::clip(
                    &format!(
                        "recording {}{name}: {}",
                        recording.id,
                        recording.goal.as_deref().unwrap_or("(not recorded)")
                    ),
                    style.width
                )
            )
        });
        lines.collect::<String>()
    };
    table
        .split_inclusive('\n')
        .zip(
            [String::new()]
                .into_iter()
                .chain(summaries.iter().map(recordings)),
        )
        .map(|(line, more)| format!("{line}{more}"))
        .collect()
}
