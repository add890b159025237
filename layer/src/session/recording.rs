//! Recordings and markers, which mark out the work in a session.
//!
//! Each of their rows is a *checkpoint*: it also holds the whole state.

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::json::Object;
use mcp_trace_core::names;
use mcp_trace_core::record::Kind;
use mcp_trace_core::redact::RuleNames;
use mcp_trace_core::state::stored;
use mcp_trace_exporter::system::lock;

use super::random_id;
use super::scope::{DataRow, SessionScope};

const MARKER_NAME: &str = "marker";

/// A marked stretch of a session, with a goal.
///
/// ```
/// mcp_trace::start_recording("Buy a rope", Some("checkout"));
///
/// // Some calls later:
/// let finished: Option<mcp_trace::Recording> = mcp_trace::stop_recording();
/// ```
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

/// Starts a recording, after stopping the one under way.
pub(crate) fn start(scope: &SessionScope, goal: &str, name: Option<&str>) -> Recording {
    stop(scope);

    let recording = Recording {
        id: random_id(),
        name: name.map(String::from),
        goal: goal.to_owned(),
        calls: 0,
        errors: 0,
    };
    // This comes first, so that the row below is in the recording.
    scope.session.set_recording(Some(recording.clone()));

    let mut checkpoint = Checkpoint::new(scope);
    checkpoint.add_label("goal", goal);
    if let Some(name) = name {
        checkpoint.add_label("name", name);
    }
    checkpoint.write(Kind::Event, names::RECORDING_START);
    recording
}

pub(crate) fn stop(scope: &SessionScope) -> Option<Recording> {
    let recording = scope.session.recording()?;

    let mut checkpoint = Checkpoint::new(scope);
    checkpoint.data.json("calls", recording.calls);
    checkpoint.data.json("errors", recording.errors);
    checkpoint.write(Kind::Event, names::RECORDING_STOP);

    scope.session.set_recording(None);
    Some(recording)
}

pub(crate) fn add_marker(scope: &SessionScope, label: &str, note: Option<&str>) {
    let mut checkpoint = Checkpoint::new(scope);
    checkpoint.add_label("label", label);
    if let Some(note) = note {
        checkpoint.add_label("note", note);
    }
    checkpoint.write(Kind::Marker, MARKER_NAME);
}

/// Counts a finished tool call towards the recording, and adds a marker when one is due.
pub(crate) fn count_call(scope: &SessionScope, has_failed: bool) {
    let Some(calls) = scope.session.count_recorded_call(has_failed) else {
        return;
    };
    if !calls.is_multiple_of(scope.context().policy.checkpoint_every) {
        return;
    }

    let top = SessionScope::top(scope.session.clone());
    let mut checkpoint = Checkpoint::new(&top);
    let label = format!("after {calls} calls");
    checkpoint.data.text("label", &label);
    checkpoint.data.json("automatic", true);
    checkpoint.write(Kind::Marker, MARKER_NAME);
}

/// A row being put together, to which the whole state is added as it is written.
struct Checkpoint<'a> {
    scope: &'a SessionScope,
    data: Object,
    masked_by: RuleNames,
}

impl<'a> Checkpoint<'a> {
    fn new(scope: &'a SessionScope) -> Self {
        Self {
            scope,
            data: Object::default(),
            masked_by: RuleNames::default(),
        }
    }

    /// Adds a text that the application or a client wrote.
    fn add_label(&mut self, key: &str, text: &str) {
        let label = self.scope.mask_label(text);
        self.masked_by.extend(&label.rules);
        self.data.text(key, &label.content);
    }

    fn write(mut self, kind: Kind, name: &str) {
        let scope = self.scope;
        // Held to the end, so that no change of state falls between the copy and its row.
        let mut states = lock(&scope.session.states);
        let keeps_state = scope.keeps(ContentKind::State);
        let is_recording = scope.session.is_recording();

        if keeps_state {
            let whole = states.whole(is_recording);
            self.data.json(stored::CHECKPOINT_VALUES, whole.values);
            self.data.json(stored::CHECKPOINT_VERSIONS, whole.versions);
            self.masked_by.extend(&whole.masked_by);
        }

        let json = self.data.finish();
        let is_stored = scope.write_data_row(DataRow {
            kind,
            name,
            attributes: Object::default(),
            json: scope.keeps(ContentKind::Text).then_some(&json),
            masked_by: &self.masked_by,
            is_repaired: false,
        });
        if is_stored && keeps_state {
            states.note_stored_whole(is_recording);
        }
    }
}
