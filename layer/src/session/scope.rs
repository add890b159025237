//! A place in a session to write to, and the events that an application or a client adds there.

use std::sync::Arc;

use mcp_trace_core::capture::{Capture, ContentKind};
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::{self, Object};
use mcp_trace_core::record::{Kind, Part};
use mcp_trace_core::redact::{Form, Masked, RuleNames};
use mcp_trace_core::{names, units};
use mcp_trace_exporter::journal::{
    DataContent, JournalEntry, Pressure, Priority, RowContent, RowHeading, WholeRow,
};
use mcp_trace_exporter::system;
use serde_json::Value;

use super::{LiveSession, Numbering, UserSource};
use crate::config::Allowance;
use crate::context::RecorderContext;

const MAX_LABEL_BYTES: usize = 4096;
const MAX_EVENT_KIND_BYTES: usize = 128;
/// The most events that are taken from one message of a client's.
const MAX_CLIENT_EVENTS: usize = 256;

/// The kinds of event that describe a conversation. Their names say nothing of its content.
const CONVERSATION_EVENT_KINDS: [&str; 9] = [
    "user_message",
    "assistant_message",
    "reasoning",
    "location",
    "lifecycle",
    "speech",
    "response",
    "interrupt",
    "system",
];

/// Where a row goes, and how much of it is kept: inside a call or a span, or at a session's top.
#[derive(Clone)]
pub(crate) struct SessionScope {
    pub(crate) session: Arc<LiveSession>,
    /// The call or the span that rows go beneath.
    pub(crate) parent: Option<Key>,
    pub(crate) allowance: Allowance,
}

/// A state, a marker or an event: a step whose content is in the `data` column.
pub(super) struct DataRow<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
    pub(super) attributes: Object,
    /// `None` if the capture level keeps none.
    pub(super) json: Option<&'a str>,
    pub(super) masked_by: &'a RuleNames,
    /// Whether the JSON had to be changed to fit its column.
    pub(super) is_repaired: bool,
}

impl SessionScope {
    /// The scope outside all of a session's calls.
    pub(crate) fn top(session: Arc<LiveSession>) -> Self {
        Self {
            allowance: session.context.policy.allowance(None),
            parent: None,
            session,
        }
    }

    /// The same session and allowance, beneath another row or none.
    pub(crate) fn with_parent(&self, parent: Option<Key>) -> Self {
        Self {
            parent,
            ..self.clone()
        }
    }

    /// The parent for a new row: the scope's, else the root of the conversation's trace.
    pub(crate) fn parent_or_root(&self) -> Option<Key> {
        self.parent.or_else(|| self.session.trace_root())
    }

    pub(crate) fn context(&self) -> &RecorderContext {
        &self.session.context
    }

    pub(crate) fn is_off(&self) -> bool {
        self.allowance.capture == Capture::Off
    }

    /// Whether messages in this scope get rows from this process.
    pub(crate) fn records_messages(&self) -> bool {
        !self.is_off() && !self.session.is_behind_proxy()
    }

    /// Whether such content is kept here, as the session stands at this moment.
    #[inline]
    pub(crate) fn keeps(&self, content: ContentKind) -> bool {
        let capture = self.allowance.capture;
        capture.keeps(content, || self.session.is_recording())
    }

    /// Records an event, whose `data` is JSON text.
    pub(crate) fn event(&self, kind: &str, data: &str) {
        let kind = self.mask_label(kind).content;
        let kind = units::prefix(&kind, MAX_EVENT_KIND_BYTES);

        // Readers act on the lifecycle rows, so nobody else may write one.
        if names::LIFECYCLE.contains(&kind) {
            self.write_event(&format!("app.{kind}"), data);
        } else {
            self.write_event(kind, data);
        }
    }

    /// Records the events that a client sent along in `_meta`: a list of `{"kind": …, "data": …}`.
    pub(crate) fn client_events(&self, events: &[u8]) {
        for event in json::elements(events).into_iter().take(MAX_CLIENT_EVENTS) {
            let Some(kind) = json::get(event, &["kind"]).and_then(json::text) else {
                continue;
            };
            // A kind that a client made up is its content too.
            let is_kind_kept =
                self.keeps(ContentKind::Text) || CONVERSATION_EVENT_KINDS.contains(&&*kind);
            let kind = if is_kind_kept { &kind } else { "event" };

            let data = json::get(event, &["data"]).unwrap_or(b"null");
            self.event(kind, &String::from_utf8_lossy(data));
        }
    }

    pub(crate) fn set_user(&self, id: &str) {
        if let Some(id) = self.session.set_user(id, UserSource::Application) {
            let data = Object::default().text("user_id", &id).finish();
            self.write_event(names::SESSION_INFO, &data);
        }
    }

    pub(crate) fn set_metadata(&self, key: &str, value: Value) {
        let metadata = Object::default().json(key, &value).finish();
        let is_change = self.session.set_metadata(key, value);
        if is_change {
            let data = Object::default().json("metadata", metadata).finish();
            self.write_event(names::SESSION_INFO, &data);
        }
    }

    /// A short text that may come from a client, masked and bounded.
    pub(super) fn mask_label(&self, text: &str) -> Masked<String> {
        let mut label = self.mask_or_keep(text, Form::Text);
        label.content = units::prefix(&label.content, MAX_LABEL_BYTES).to_owned();
        label
    }

    fn mask_or_keep(&self, text: &str, form: Form) -> Masked<String> {
        let masked = self.context().redactor.mask_text(text, form);
        masked.unwrap_or_else(|| Masked {
            content: text.to_owned(),
            rules: RuleNames::default(),
        })
    }

    fn write_event(&self, name: &str, data: &str) {
        let data = self.mask_or_keep(data, Form::Json);
        self.write_data_row(DataRow {
            kind: Kind::Event,
            name,
            attributes: Object::default(),
            json: self.keeps(ContentKind::Text).then_some(&data.content),
            masked_by: &data.rules,
            is_repaired: false,
        });
    }

    /// Returns whether the journal took the row with all that it was given.
    pub(super) fn write_data_row(&self, mut row: DataRow<'_>) -> bool {
        if self.is_off() {
            return false;
        }
        let data = DataContent {
            json: row.json,
            masked: !row.masked_by.is_empty(),
            repaired: row.is_repaired,
        };
        if data.masked && data.json.is_some() {
            row.attributes
                .text(names::masked_by(Part::Data), &row.masked_by.to_string());
        }
        let mut attributes = None;
        if !row.attributes.is_empty() {
            attributes = Some(row.attributes.finish());
        }

        let parent = self.parent_or_root();
        let entry = JournalEntry::Whole(WholeRow {
            key: Key::below(parent),
            time: system::now(),
            heading: RowHeading {
                parent: parent.map(|parent| parent.span),
                kind: row.kind,
                name: row.name,
                attributes: attributes.as_deref(),
                ..RowHeading::default()
            },
            content: Some(RowContent::Data(data)),
            ..WholeRow::default()
        });
        let given_up = self
            .session
            .write(&entry, Numbering::Step, Priority::Normal);
        given_up == Pressure::None
    }
}
