//! Rebuilds named state from whole values, patches and checkpoints.

use std::collections::{BTreeMap, HashMap};

use json_patch::{Patch, PatchOperation};
use mcp_trace_core::record::{Kind, Record};
use mcp_trace_core::{json, names};
use serde::Serialize;
use serde_json::Value;

use crate::Session;
use crate::compare::{Ignore, differences};
use mcp_trace_core::path::{self, Path, Segment};

/// One place that a state row changed. `None` is no value there.
#[derive(Clone, Serialize)]
pub(crate) struct StateChange {
    pub(crate) path: Path,
    pub(crate) before: Option<Value>,
    pub(crate) after: Option<Value>,
}

#[derive(Default, Clone)]
struct Slot {
    /// `None` from a lost row until the next whole value.
    value: Option<Value>,
    version: i64,
}

#[derive(Default, Clone)]
pub(crate) struct States(BTreeMap<String, Slot>);

pub(crate) fn state_name(row: &Record) -> &str {
    row.name.strip_prefix("state ").unwrap_or(&row.name)
}

fn part<'a>(row: &'a Record, key: &str) -> Option<&'a [u8]> {
    json::get(row.data.as_deref()?.as_bytes(), &[key])
}

fn is_checkpoint(row: &Record) -> bool {
    let may_be = row.kind == Kind::Marker
        || row.is_event(names::RECORDING_START)
        || row.is_event(names::RECORDING_STOP);
    may_be && part(row, "state").is_some()
}

impl States {
    pub(crate) fn known(self) -> BTreeMap<String, Value> {
        self.0
            .into_iter()
            .filter_map(|(name, slot)| Some((name, slot.value?)))
            .collect()
    }

    pub(crate) fn unknown(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|(_, slot)| slot.value.is_none())
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(crate) fn value(&self, name: &str) -> Option<&Value> {
        self.0.get(name)?.value.as_ref()
    }

    /// What is at a path that begins with a state's name. The outer `None` is a state that is not known.
    pub(crate) fn get(&self, path: &Path) -> Option<Option<&Value>> {
        let (Segment::Key(name), rest) = path.0.split_first()? else {
            return None;
        };
        Some(path::get(self.value(name)?, rest))
    }

    /// Takes any row into account, and returns what a state row changed.
    pub(crate) fn apply(&mut self, row: &Record) -> Vec<StateChange> {
        if is_checkpoint(row) {
            let mut data = row.data_value();
            let Value::Object(values) = data["state"].take() else {
                return Vec::new();
            };
            for (name, value) in values {
                let version = data["versions"][&name].as_i64().unwrap_or(0);
                self.0.insert(
                    name,
                    Slot {
                        value: Some(value),
                        version,
                    },
                );
            }
        }
        if row.kind != Kind::State {
            return Vec::new();
        }
        let (root, version) = (
            Path::key(state_name(row)),
            row.attribute_integer(names::STATE_VERSION).unwrap_or(0),
        );
        let slot = self.0.entry(state_name(row).into()).or_default();
        let follows = std::mem::replace(&mut slot.version, version).checked_add(1) == Some(version);
        let before = slot.value.take();
        if let Some(whole) =
            part(row, "value").and_then(|text| serde_json::from_slice::<Value>(text).ok())
        {
            let found = differences(root, before.as_ref(), Some(&whole), &Ignore::default());
            slot.value = Some(whole);
            return found
                .into_iter()
                .map(|found| StateChange {
                    path: found.path,
                    before: found.a,
                    after: found.b,
                })
                .collect();
        }
        let patch = part(row, "patch").and_then(|text| serde_json::from_slice::<Patch>(text).ok());
        let (Some(mut value), Some(patch), true) = (before, patch, follows) else {
            return Vec::new();
        };
        let changes: Option<Vec<_>> = patch
            .iter()
            .map(|operation| apply_operation(&mut value, operation, &root))
            .collect();
        slot.value = changes.is_some().then_some(value);
        changes.unwrap_or_default()
    }
}

fn apply_operation(
    value: &mut Value,
    operation: &PatchOperation,
    root: &Path,
) -> Option<StateChange> {
    let mut path = root.clone();
    for token in operation.path().tokens() {
        let in_list = path::get(value, &path.0[1..]).is_some_and(Value::is_array);
        let key = token.decoded().into_owned();
        path.0.push(
            key.parse()
                .ok()
                .filter(|_| in_list)
                .map_or(Segment::Key(key), Segment::Index),
        );
    }
    let here = |value: &Value| path::get(value, &path.0[1..]).cloned();
    let before = here(value).filter(|_| !matches!(operation, PatchOperation::Add(_)));
    // Only these three are ever written, and a run of `copy` operations could make a value of any size.
    let is_ours = matches!(
        operation,
        PatchOperation::Add(_) | PatchOperation::Remove(_) | PatchOperation::Replace(_)
    );
    (is_ours && path.0.len() <= json::MAX_DEPTH)
        .then(|| json_patch::patch_unsafe(value, std::slice::from_ref(operation)).ok())??;
    let after = here(value).filter(|_| !matches!(operation, PatchOperation::Remove(_)));
    Some(StateChange {
        path,
        before,
        after,
    })
}

impl Session {
    /// The states once the step had happened. Only the rows since each one's last whole value are read.
    pub(crate) fn states_at(&self, step: u64) -> States {
        let (mut needed, mut is_whole, mut has_checkpoint) = (Vec::new(), HashMap::new(), false);
        for (.., row) in self
            .ordered_rows()
            .rev()
            .skip_while(|(number, ..)| *number > step)
        {
            if row.kind == Kind::State {
                let is_whole = is_whole.entry(state_name(row)).or_insert(false);
                needed.extend((!*is_whole).then_some(row));
                *is_whole = *is_whole || part(row, "value").is_some();
            } else if !has_checkpoint && is_checkpoint(row) {
                has_checkpoint = true;
                needed.push(row);
            }
        }
        let mut states = States::default();
        needed
            .into_iter()
            .rev()
            .for_each(|row| drop(states.apply(row)));
        states
    }

    /// The names of the states that a loss has made unknown at the step.
    #[doc(hidden)]
    pub fn unknown_states_at(&self, step: u64) -> Vec<String> {
        self.states_at(step).unknown()
    }
}

/// Follows a session's state forwards.
pub(crate) struct StateWalk<'a> {
    session: &'a Session,
    next: usize,
    pub(crate) states: States,
}

impl<'a> StateWalk<'a> {
    pub(crate) fn new(session: &'a Session) -> Self {
        Self {
            session,
            next: 0,
            states: States::default(),
        }
    }

    /// Moves up to and past a step. Returns the places that changed on the way; for an item that came or went, its list.
    pub(crate) fn advance(&mut self, to: u64) -> Vec<Path> {
        let mut touched = Vec::new();
        while let Some(step) = self
            .session
            .steps
            .get(self.next)
            .filter(|step| step.number <= to)
        {
            self.next += 1;
            for StateChange {
                mut path,
                before,
                after,
            } in self.states.apply(&self.session.rows[step.row])
            {
                if matches!(path.0.last(), Some(Segment::Index(_)))
                    && before.is_some() != after.is_some()
                {
                    path.0.pop();
                }
                touched.push(path);
            }
        }
        outermost(touched)
    }
}

/// Drops each path that lies within another.
pub(crate) fn outermost(mut paths: Vec<Path>) -> Vec<Path> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
    paths
}
