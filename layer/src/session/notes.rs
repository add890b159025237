//! What an application adds to a session: markers, events, recordings, and who the user is.

use std::borrow::Cow;
use std::sync::Arc;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::{self, Object};
use mcp_trace_core::record::{Change, Flags, Kind, Part};
use mcp_trace_core::{names, units};
use mcp_trace_exporter::journal::{Entry, Field, Op, Pressure};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;
use serde_json::Value;

use super::{Place, Session, random_id};
use crate::config::Allowance;
use mcp_trace_core::redact::Form;

const MAX_LABEL_BYTES: usize = 4096;
const MAX_METADATA_KEYS: usize = 128;
const CONVERSATION: [&str; 9] = [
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

/// A marked stretch of a session, with a goal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recording {
    /// Names the recording in any `mcp-trace` command.
    pub id: String,
    /// A name that does the same, as long as no other recording has it.
    pub name: Option<String>,
    /// What the work is meant to achieve.
    pub goal: String,
    /// The tool calls that have finished in it.
    pub calls: u64,
    /// How many of them failed.
    pub errors: u64,
}

/// A place in a session to write to: inside a call or a span, or at the top.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) session: Arc<Session>,
    pub(crate) parent: Option<Key>,
    pub(crate) allowance: Allowance,
}

#[derive(Default)]
pub(super) struct Note<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
    /// `None` if the capture level leaves it out.
    pub(super) data: Option<&'a str>,
    pub(super) masked: bool,
    pub(super) repaired: bool,
    pub(super) attributes: Option<&'a str>,
}

impl Session {
    pub(crate) fn recording(&self) -> Option<Recording> {
        lock(&self.progress).recording.clone()
    }

    pub(crate) fn is_recording(&self) -> bool {
        lock(&self.progress).recording.is_some()
    }
}

impl Scope {
    pub(crate) fn top(session: Arc<Session>) -> Self {
        Self {
            allowance: session.sink.policy.allowance(None),
            session,
            parent: None,
        }
    }

    pub(crate) fn keeps_results(&self) -> bool {
        let capture = self.allowance.capture;
        capture.keeps_results(capture == Capture::Requests && self.session.is_recording())
    }

    pub(super) fn mask(&self, json: &str) -> Option<String> {
        self.session
            .sink
            .redactor
            .mask(json.as_bytes(), Form::Json)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A short text that may come from a client, masked and bounded.
    pub(crate) fn label<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.session.sink.redactor.mask(text.as_bytes(), Form::Text) {
            Some(masked) => units::prefix(&String::from_utf8_lossy(&masked), MAX_LABEL_BYTES)
                .to_owned()
                .into(),
            None => units::prefix(text, MAX_LABEL_BYTES).into(),
        }
    }

    pub(super) fn note(&self, note: Note<'_>) -> Pressure {
        if self.allowance.capture == Capture::Off {
            return Pressure::Rows;
        }
        let mut entry = Entry::new(Op::Whole, Key::below(self.parent), system::now());
        entry
            .parent(self.parent.map(|parent| parent.span))
            .kind(note.kind)
            .text(Field::Name, note.name);
        entry.maybe(Field::Attributes, note.attributes);
        let kept = note
            .data
            .map(|data| entry.content(Field::Data, data.as_bytes()))
            .is_some();
        let changes = [
            (Change::Omitted, !kept),
            (Change::Masked, kept && note.masked),
            (Change::Repaired, kept && note.repaired),
        ];
        for (change, _) in changes.into_iter().filter(|(_, made)| *made) {
            entry.flags(Flags::of(Part::Data, change));
        }
        self.session.write(&mut entry, Place::Start)
    }

    /// Adds labels to a row's data, and returns whether any was changed.
    fn add_labels(&self, data: &mut Object, labels: [(&str, Option<&str>); 2]) -> bool {
        let present = labels
            .into_iter()
            .filter_map(|(key, text)| Some((key, text?)));
        present.fold(false, |changed, (key, text)| {
            let label = self.label(text);
            data.text(key, &label);
            changed | (label != text)
        })
    }

    pub(crate) fn marker(&self, label: &str, note: Option<&str>) {
        let mut data = Object::default();
        let masked = self.add_labels(&mut data, [("label", Some(label)), ("note", note)]);
        self.checkpoint(Kind::Marker, "marker", data, masked);
    }

    /// Takes the event's body as JSON text.
    pub(crate) fn event(&self, kind: &str, data: &str) {
        let kind = self.label(kind);
        let kind = units::prefix(&kind, 128);
        // Readers act on the lifecycle rows, so nobody else may write one.
        let name = if names::LIFECYCLE.contains(&kind) {
            format!("app.{kind}")
        } else {
            kind.into()
        };
        let masked = self.mask(data);
        let data = self
            .allowance
            .keeps_content()
            .then(|| masked.as_deref().unwrap_or(data));
        self.note(Note {
            kind: Kind::Event,
            name: &name,
            data,
            masked: masked.is_some(),
            ..Note::default()
        });
    }

    pub(crate) fn user(&self, id: &str) {
        let id = units::prefix(id, 256);
        if lock(&self.session.progress)
            .user
            .replace(id.into())
            .as_deref()
            != Some(id)
        {
            self.info(&Object::default().text("user_id", id).finish());
        }
    }

    pub(crate) fn metadata(&self, key: &str, value: Value) {
        let data = Object::default()
            .json("metadata", Object::default().json(key, &value).finish())
            .finish();
        let mut progress = lock(&self.session.progress);
        if progress.metadata.get(key) == Some(&value) {
            return;
        }
        if progress.metadata.len() < MAX_METADATA_KEYS || progress.metadata.contains_key(key) {
            progress.metadata.insert(key.into(), value);
        }
        drop(progress);
        self.info(&data);
    }

    fn info(&self, data: &str) {
        let masked = self.mask(data);
        let data = self
            .allowance
            .keeps_content()
            .then(|| masked.as_deref().unwrap_or(data));
        self.note(Note {
            kind: Kind::Event,
            name: names::SESSION_INFO,
            data,
            masked: masked.is_some(),
            ..Note::default()
        });
    }

    /// A recording that is under way is stopped first.
    pub(crate) fn start_recording(&self, goal: &str, name: Option<&str>) -> Recording {
        self.stop_recording();
        let recording = Recording {
            id: random_id(),
            name: name.map(String::from),
            goal: goal.into(),
            calls: 0,
            errors: 0,
        };
        lock(&self.session.progress).recording = Some(recording.clone());
        let mut data = Object::default();
        let masked = self.add_labels(&mut data, [("goal", Some(goal)), ("name", name)]);
        self.checkpoint(Kind::Event, names::RECORDING_START, data, masked);
        recording
    }

    pub(crate) fn stop_recording(&self) -> Option<Recording> {
        let recording = self.session.recording()?;
        let mut data = Object::default();
        data.json("calls", recording.calls)
            .json("errors", recording.errors);
        self.checkpoint(Kind::Event, names::RECORDING_STOP, data, false);
        lock(&self.session.progress).recording = None;
        Some(recording)
    }

    /// Counts a finished tool call towards the recording that it began in, and writes a checkpoint when one is due.
    pub(crate) fn count_call(&self, failed: bool) {
        let mut progress = lock(&self.session.progress);
        let Some(recording) = &mut progress.recording else {
            return;
        };
        (recording.calls, recording.errors) =
            (recording.calls + 1, recording.errors + u64::from(failed));
        let calls = recording.calls;
        drop(progress);
        if calls.is_multiple_of(self.session.sink.policy.checkpoint_every) {
            let mut data = Object::default();
            data.text("label", &format!("after {calls} calls"))
                .json("automatic", true);
            Self::top(self.session.clone()).checkpoint(Kind::Marker, "marker", data, false);
        }
    }

    /// Records the events that a client sent along in `_meta`: a list of `{"kind": …, "data": …}`.
    pub(crate) fn client_events(&self, events: &[u8]) {
        for event in json::elements(events).into_iter().take(256) {
            if let Some(kind) = json::get(event, &["kind"]).and_then(json::text) {
                // A kind that a client made up is its content too.
                let is_shown = self.allowance.keeps_content() || CONVERSATION.contains(&&*kind);
                self.event(
                    if is_shown { &kind } else { "event" },
                    &String::from_utf8_lossy(json::get(event, &["data"]).unwrap_or(b"null")),
                );
            }
        }
    }
}
