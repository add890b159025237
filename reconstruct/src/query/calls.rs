//! Tool calls across a store, for `calls` and `stats`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use mcp_trace_core::ids::Key;
use mcp_trace_core::json;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::{CallFacts, Snapshot};
use serde_json::json;

use crate::session::trim::Selection;
use crate::text::{self, Style, Tone};

/// Which calls `calls` and `stats` look at.
#[derive(Clone)]
pub struct CallFilter {
    /// When they started.
    pub times: RangeInclusive<Micros>,
    /// The service's name.
    pub service: Option<String>,
    /// The session's id.
    pub session: Option<String>,
    /// Only `only` and `skip` count.
    pub tools: Selection,
    /// How they ended.
    pub status: Option<Status>,
    /// Text in the request or the response.
    pub text: Option<String>,
    /// Whether calls over HTTP are left out.
    pub local_only: bool,
}

impl Default for CallFilter {
    fn default() -> Self {
        Self {
            times: 0..=Micros::MAX,
            service: None,
            session: None,
            tools: Selection::default(),
            status: None,
            text: None,
            local_only: false,
        }
    }
}

impl CallFilter {
    pub(crate) fn admits_facts(&self, call: &CallFacts<'_>) -> bool {
        self.service
            .as_ref()
            .is_none_or(|service| service == call.service)
            && self
                .session
                .as_ref()
                .is_none_or(|session| session == call.session)
            && self.status.is_none_or(|status| status == call.status)
            && self.tools.admits(methods::TOOLS_CALL, Some(call.tool))
    }

    /// The text may stand in the message as it is, or escaped once or twice.
    fn admits_text(&self, row: &Record) -> bool {
        let Some(text) = &self.text else { return true };
        let escape = |text: &String| {
            Some(json::quote(text)).map(|quoted| quoted[1..quoted.len() - 1].to_owned())
        };
        let ascii = text
            .encode_utf16()
            .map(|unit| {
                if unit < 128 {
                    char::from(unit as u8).to_string()
                } else {
                    format!("\\u{unit:04x}")
                }
            })
            .collect();
        let mut forms: Vec<String> = std::iter::successors(Some(text.clone()), escape)
            .take(3)
            .chain([ascii])
            .collect();
        forms.dedup();
        let payloads = [&row.request, &row.response]
            .into_iter()
            .filter_map(|payload| payload.bytes());
        payloads.into_iter().any(|bytes| {
            forms
                .iter()
                .any(|form| memchr::memmem::find(bytes, form.as_bytes()).is_some())
        })
    }

    /// The latest calls that pass, oldest first. Each goes through `keep`, since a row holds on to the page it came from.
    pub fn latest<T>(
        &self,
        snapshot: &Snapshot,
        limit: usize,
        keep: impl Fn(&Record) -> T,
    ) -> Vec<T> {
        let mut found = BTreeMap::<(Micros, Key), T>::new();
        // The index tells when the wanted calls begin, unless the rows themselves have a say.
        let mut earliest = *self.times.start();
        if self.text.is_none() && !self.local_only {
            let mut times = std::collections::BinaryHeap::new();
            snapshot.calls(self.times.clone(), |call| {
                if self.admits_facts(&call) {
                    times.push(std::cmp::Reverse(call.start_time));
                    (times.len() > limit).then(|| times.pop());
                }
            });
            earliest = times.peek().map_or(Micros::MAX, |time| time.0);
        }
        snapshot.scan_calls(
            earliest..=*self.times.end(),
            |call| self.admits_facts(call),
            |row| {
                if self.admits_text(&row) && !(self.local_only && row.is_over_http()) {
                    found.insert((row.start_time, row.key), keep(&row));
                    (found.len() > limit).then(|| found.pop_first());
                }
                found
                    .first_key_value()
                    .filter(|_| found.len() == limit)
                    .map_or(0, |((time, _), _)| *time)
            },
        );
        found.into_values().collect()
    }
}

/// A call on one line.
pub fn call_line(row: &Record, style: Style) -> String {
    let tone = if row.status == Status::Ok {
        Tone::Faint
    } else {
        Tone::Bad
    };
    let room = style.width.saturating_sub(90).max(60);
    let given = text::clip(&text::arguments(row), room / 2);
    let got = text::clip(&text::outcome(row), room - given.chars().count());
    format!(
        "{}  {}  {}  {} {given} → {}  {}",
        style.paint(Tone::Faint, text::moment(row.start_time)),
        style.paint(Tone::Faint, row.key.trace),
        text::clip(row.service_name.as_deref().unwrap_or_default(), 30),
        style.paint(Tone::Strong, text::clip(text::title(row), 60)),
        if row.status == Status::Ok {
            got
        } else {
            style.paint(tone, got)
        },
        style.paint(
            Tone::Faint,
            row.duration_ms.map_or(String::new(), text::duration)
        ),
    )
}

/// A call as one line of JSON, with its arguments and its result as they were on the wire.
pub fn call_json(row: &Record) -> String {
    let part = |text: Option<&str>| text.unwrap_or("null").replace(['\n', '\r'], " ");
    let mut call = json::Object::default();
    call.text("time", &units::rfc3339(row.start_time))
        .text("trace_id", &row.key.trace.to_string())
        .text("session", row.session());
    call.json("service", json!(row.service_name.as_deref()))
        .json("tool", json!(row.tool.as_deref()))
        .text("status", row.status.as_str());
    call.json("duration_ms", json!(row.duration_ms))
        .json("error", json!(crate::document::error_of(row)))
        .json("flags", json!(row.flags.names()));
    call.json("arguments", part(row.request.get(&["params", "arguments"])))
        .json("result", part(row.response.get(&["result"])))
        .finish()
}
