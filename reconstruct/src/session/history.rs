//! What became of a session's states from step to step.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use mcp_trace_core::json;
use mcp_trace_core::path::{self, Path};
use mcp_trace_core::record::{Kind, Record, Text};
use mcp_trace_core::state::{StateChange, stored};
use serde::Serialize;
use serde_json::Value;

use super::state::{KINDS_WITH_STATE, States, is_checkpoint, state_name};
use super::{NumberedRow, Replica, Session, data_member};

/// What one state row changed.
pub struct RowChanges {
    /// Against the last version that the session has.
    pub changes: Vec<StateChange>,
    /// Whether versions before it are missing, whose changes are among these.
    pub is_after_gap: bool,
}

/// What each state row among some steps changed, by the row's index. A row is left out if that is not
/// known.
pub fn changes_by_row(session: &Session, steps: RangeInclusive<u64>) -> HashMap<usize, RowChanges> {
    let mut states = States::at(session, steps.start().saturating_sub(1));
    let mut by_row = HashMap::new();
    for row in session.numbered_rows_of(KINDS_WITH_STATE) {
        if !steps.contains(&row.step) {
            continue;
        }
        let is_after_gap = !states.is_followed_by(&row.record);
        let changes = states.apply(&row.record);
        if row.record.kind == Kind::State && states.value(state_name(&row.record)).is_some() {
            by_row.insert(
                row.index,
                RowChanges {
                    changes,
                    is_after_gap,
                },
            );
        }
    }
    by_row
}

/// What one place of a state holds.
#[derive(Clone, Default, PartialEq)]
pub enum Held {
    /// The state has no such place, or has not been recorded yet.
    #[default]
    Nothing,
    /// A change of the state was lost.
    Unknown,
    /// This value.
    Value(Value),
}

impl Held {
    /// The value, if there is one.
    pub fn value(&self) -> Option<&Value> {
        match self {
            Self::Value(value) => Some(value),
            Self::Nothing | Self::Unknown => None,
        }
    }
}

/// A step at which one place came to hold something else.
pub struct ValueChange<'a> {
    /// The state's row, or a checkpoint that made the state known again.
    pub row: NumberedRow,
    /// What the row's writer had there until then.
    pub before: &'a Held,
    /// What it has there now.
    pub after: &'a Held,
    /// Whether it may have changed at an earlier step, which the session lacks.
    pub is_after_gap: bool,
}

/// Gives `visit` each change at a path, which begins with the name of a state.
pub fn follow(session: &Session, path: &Path, mut visit: impl FnMut(ValueChange<'_>)) {
    let Some((name, within_state)) = path.segments().split_first() else {
        return;
    };
    let name = name.text();

    let mut states = States::default();
    let mut held_by_writer = HashMap::<Option<Text>, Held>::new();
    for row in session.numbered_rows_of(KINDS_WITH_STATE) {
        if !states_set_by(&row.record).iter().any(|set| *set == name) {
            continue;
        }
        let is_after_gap = !states.is_followed_by(&row.record);
        states.apply(&row.record);

        let held = held_by_writer
            .entry(row.record.writer_id.clone())
            .or_default();
        let after = match states.value(&name) {
            None => Held::Unknown,
            Some(state) => match path::get(state, within_state) {
                None => Held::Nothing,
                Some(value) if Some(value) == held.value() => continue,
                Some(value) => Held::Value(value.clone()),
            },
        };
        if after != *held {
            visit(ValueChange {
                row,
                before: held,
                after: &after,
                is_after_gap,
            });
            *held = after;
        }
    }
}

/// The names of the states that a row has a version of.
fn states_set_by(row: &Record) -> Vec<String> {
    if row.kind == Kind::State {
        return vec![state_name(row).into()];
    }
    if !is_checkpoint(row) {
        return Vec::new();
    }
    let values = data_member(row, stored::CHECKPOINT_VALUES).unwrap_or_default();
    let mut names = Vec::new();
    for (key, _) in json::members(values) {
        let quoted = [b"\"", key, b"\""].concat();
        names.extend(json::text(&quoted).map(String::from));
    }
    names
}

/// One of the edits from which a reader that knows none of the rules can make the states at any
/// step. Each writer has its own copy of a state, and the one with the latest edit is shown.
#[derive(Serialize)]
pub struct StateEdit<'a> {
    step: u64,
    name: &'a str,
    writer: Option<&'a str>,
    /// The writer's short name, if the session had several.
    replica: Option<&'a str>,
    /// See [`ValueChange::is_after_gap`].
    is_after_gap: bool,
    #[serde(flatten)]
    kind: EditKind<'a>,
}

#[derive(Serialize)]
#[serde(tag = "kind", content = "content", rename_all = "snake_case")]
enum EditKind<'a> {
    /// The copy is now this.
    Value(&'a Value),
    /// A JSON Patch that is known to fit.
    Patch(Value),
    /// The copy is no longer known.
    Unknown,
    /// The copy is as it was, and is now the one shown.
    Turn,
}

/// Gives `visit` the edits in order. Together they are no larger than the rows that they come from.
pub fn edits(session: &Session, mut visit: impl FnMut(StateEdit<'_>)) {
    let mut states = States::default();
    for step in session.steps() {
        let row = &*session.row(step.row);
        let is_after_gap = !states.is_followed_by(row);
        let mut edit = |name: &str, kind| {
            visit(StateEdit {
                step: step.number,
                name,
                writer: row.writer_id.as_deref(),
                replica: session.replica_of(row).map(Replica::label),
                is_after_gap,
                kind,
            });
        };

        if !session.replicas().is_empty() {
            for name in states.turn_to_writer_of(row) {
                edit(&name, EditKind::Turn);
            }
        }

        let names = states_set_by(row);
        if names.is_empty() {
            continue;
        }
        // Most checkpoints only repeat what is known.
        let before_checkpoint = (row.kind != Kind::State).then(|| states.clone());
        states.apply(row);
        for name in &names {
            let value = states.value(name);
            let repeats = |before: &States| before.own_value(name, row) == value;
            if !before_checkpoint.as_ref().is_some_and(repeats) {
                edit(name, kind_of_edit(row, value));
            }
        }
    }
}

/// `value` is what the row has left.
fn kind_of_edit<'a>(row: &Record, value: Option<&'a Value>) -> EditKind<'a> {
    let Some(value) = value else {
        return EditKind::Unknown;
    };
    if row.kind == Kind::State
        && data_member(row, stored::VALUE).is_none()
        && let Some(patch) = data_member(row, stored::PATCH)
        && let Ok(patch) = serde_json::from_slice(patch)
    {
        return EditKind::Patch(patch);
    }
    EditKind::Value(value)
}
