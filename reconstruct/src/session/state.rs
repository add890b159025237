//! Rebuilds the application's named states.
//!
//! A state row holds either a whole value or a patch to the version before it. Some markers and
//! events also hold a *checkpoint*: the whole values of all states. Once a row is lost, its state
//! is unknown until the next whole value or checkpoint.
//!
//! Each writer has states of its own, and its rows change only those. Of the replicas that have a state
//! of one name, the one with the latest step is shown.

use std::collections::{BTreeMap, HashMap, HashSet};

use mcp_trace_core::json::Object;
use mcp_trace_core::names;
use mcp_trace_core::path::{self, Path, Segment};
use mcp_trace_core::record::{Kind, Record, Text};
use mcp_trace_core::state::{self, StateChange, stored};
use serde_json::Value;

use super::{Row, Session, data_member};
use crate::difference::{Ignored, differences};

/// The kinds of row that may hold a value, a patch or a checkpoint.
pub(super) const KINDS_WITH_STATE: &[Kind] = &[Kind::State, Kind::Marker, Kind::Event];

/// What is known of one state.
#[derive(Default, Clone)]
struct VersionedState {
    /// `None` from a lost row until the next whole value.
    value: Option<Value>,
    version: i64,
}

/// Which state a row is about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct StateKey {
    pub(crate) name: String,
    pub(crate) writer: Option<Text>,
}

pub(crate) fn state_key(row: &Record) -> StateKey {
    StateKey {
        name: state_name(row).into(),
        writer: row.writer_id.clone(),
    }
}

/// The states of one name.
#[derive(Default, Clone)]
struct Copies {
    by_writer: HashMap<Option<Text>, VersionedState>,
    shown_writer: Option<Text>,
}

impl Copies {
    fn shown(&self) -> Option<&Value> {
        self.by_writer.get(&self.shown_writer)?.value.as_ref()
    }

    fn into_shown(mut self) -> Option<Value> {
        self.by_writer.remove(&self.shown_writer)?.value
    }

    /// A writer's own state, which is the one shown from now on.
    fn of_writer(&mut self, writer: &Option<Text>) -> &mut VersionedState {
        self.shown_writer.clone_from(writer);
        self.by_writer.entry(writer.clone()).or_default()
    }
}

/// All states of a session at one moment.
#[derive(Default, Clone)]
pub struct States {
    by_name: BTreeMap<String, Copies>,
    latest_writer: Option<Text>,
}

impl States {
    /// The states once a step had happened.
    pub fn at(session: &Session, step: u64) -> Self {
        let mut states = Self::default();
        for row in rows_that_decide(session, step) {
            states.apply(&session.row(row));
        }
        for row in last_row_of_each_writer(session, step) {
            states.turn_to_writer_of(&row);
        }
        states
    }

    /// Shows the states of a row's writer, as far as it has any. Returns the names of those for
    /// which that is a change.
    pub(super) fn turn_to_writer_of(&mut self, row: &Record) -> Vec<String> {
        let mut turned = Vec::new();
        if self.latest_writer == row.writer_id {
            return turned;
        }
        self.latest_writer.clone_from(&row.writer_id);
        for (name, copies) in &mut self.by_name {
            let has_own = copies.by_writer.contains_key(&row.writer_id);
            if has_own && copies.shown_writer != row.writer_id {
                copies.shown_writer.clone_from(&row.writer_id);
                turned.push(name.clone());
            }
        }
        turned
    }

    /// For each state that several writers have, the one whose value is shown.
    pub fn writers_shown(&self) -> BTreeMap<String, Text> {
        let mut shown = BTreeMap::new();
        for (name, copies) in &self.by_name {
            if copies.by_writer.len() > 1 {
                shown.insert(
                    name.clone(),
                    copies.shown_writer.clone().unwrap_or_default(),
                );
            }
        }
        shown
    }

    /// The values of the states that are known.
    pub fn into_known(self) -> BTreeMap<String, Value> {
        self.by_name
            .into_iter()
            .filter_map(|(name, copies)| Some((name, copies.into_shown()?)))
            .collect()
    }

    /// The names of the states that a loss has made unknown.
    pub fn unknown(&self) -> Vec<String> {
        self.by_name
            .iter()
            .filter(|(_, copies)| copies.shown().is_none())
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(super) fn value(&self, name: &str) -> Option<&Value> {
        self.by_name.get(name)?.shown()
    }

    /// Whether a row is of a state's next version, so that all it changes is its own doing. In a part of
    /// a session, or after a loss, it may bring earlier changes with it.
    pub(super) fn is_followed_by(&self, row: &Record) -> bool {
        if row.kind != Kind::State {
            return false;
        }
        let version = row.attribute_integer(names::STATE_VERSION).unwrap_or(0);
        let copies = self.by_name.get(state_name(row));
        let own = copies.and_then(|copies| copies.by_writer.get(&row.writer_id));
        version <= 1 || own.is_some_and(|own| own.value.is_some() && own.version == version - 1)
    }

    /// The value that a row's writer has, whichever is shown.
    pub(super) fn own_value(&self, name: &str, row: &Record) -> Option<&Value> {
        let copies = self.by_name.get(name)?;
        copies.by_writer.get(&row.writer_id)?.value.as_ref()
    }

    /// What is at a path that begins with a state's name. `None` if that state is not known, and
    /// `Some(None)` if it is known to have nothing there.
    pub(crate) fn get(&self, path: &Path) -> Option<Option<&Value>> {
        let (Segment::Key(name), rest) = path.segments().split_first()? else {
            return None;
        };
        Some(path::get(self.value(name)?, rest))
    }

    /// The `data` of a row that holds this state's whole value. `None` if that is not known.
    pub(super) fn whole_value_data(&self, name: &str) -> Option<Text> {
        let value = self.value(name)?;
        Some(Object::default().json(stored::VALUE, value).finish().into())
    }

    /// Takes the session's next row into account, whatever its kind. Returns what a state row
    /// changed.
    pub fn apply(&mut self, row: &Record) -> Vec<StateChange> {
        self.turn_to_writer_of(row);
        if row.kind == Kind::State {
            let copies = self.by_name.entry(state_name(row).into()).or_default();
            return copies.of_writer(&row.writer_id).apply(row);
        }
        if is_checkpoint(row) {
            self.restore_checkpoint(row);
        }
        Vec::new()
    }

    fn restore_checkpoint(&mut self, row: &Record) {
        let mut data = row.data_value();
        let Value::Object(values) = data[stored::CHECKPOINT_VALUES].take() else {
            return;
        };
        for (name, value) in values {
            let state = VersionedState {
                value: Some(value),
                version: data[stored::CHECKPOINT_VERSIONS][&name]
                    .as_i64()
                    .unwrap_or(0),
            };
            *self
                .by_name
                .entry(name)
                .or_default()
                .of_writer(&row.writer_id) = state;
        }
    }
}

impl VersionedState {
    /// Moves on to the version in a row. The state is unknown afterwards unless the row has a whole
    /// value, or a patch that fits.
    fn apply(&mut self, row: &Record) -> Vec<StateChange> {
        let name = state_name(row);
        let version = row.attribute_integer(names::STATE_VERSION).unwrap_or(0);
        let is_next_version = self.version.checked_add(1) == Some(version);
        let before = self.value.take();
        self.version = version;

        if let Some(text) = data_member(row, stored::VALUE)
            && let Ok(whole) = serde_json::from_slice(text)
        {
            let changes = changes_between(Path::key(name), before.as_ref(), &whole);
            self.value = Some(whole);
            return changes;
        }

        if is_next_version
            && let Some(mut value) = before
            && let Some(patch) = data_member(row, stored::PATCH)
            && let Some(changes) = state::apply(name, &mut value, patch)
        {
            self.value = Some(value);
            return changes;
        }
        Vec::new()
    }
}

fn changes_between(root: Path, before: Option<&Value>, after: &Value) -> Vec<StateChange> {
    let found = differences(root, before, Some(after), &Ignored::default());
    found
        .into_iter()
        .map(|difference| StateChange {
            path: difference.path,
            before: difference.a,
            after: difference.b,
        })
        .collect()
}

/// The name of the state that a state row is about.
pub(crate) fn state_name(row: &Record) -> &str {
    stored::state_name(&row.name)
}

pub(super) fn is_checkpoint(row: &Record) -> bool {
    stored::may_have_checkpoint(row) && data_member(row, stored::CHECKPOINT_VALUES).is_some()
}

/// The rows that the states at a step depend on, in order: each writer's last checkpoint, and each
/// state's rows since its last whole value. Nothing earlier has to be parsed.
fn rows_that_decide(session: &Session, step: u64) -> Vec<usize> {
    let mut needed = Vec::new();
    let mut have_whole_value = HashSet::new();
    let mut have_checkpoint = HashSet::new();

    let backwards = session.numbered_rows_of(KINDS_WITH_STATE).rev();
    for row in backwards.skip_while(|row| row.step > step) {
        let record = &*row.record;
        if record.kind == Kind::State {
            let key = state_key(record);
            if have_whole_value.contains(&key) {
                continue;
            }
            needed.push(row.index);
            if data_member(record, stored::VALUE).is_some() {
                have_whole_value.insert(key);
            }
        } else if !have_checkpoint.contains(&record.writer_id) && is_checkpoint(record) {
            needed.push(row.index);
            have_checkpoint.insert(record.writer_id.clone());
        }
    }

    needed.reverse();
    needed
}

/// For each replica the row of its last step up to this one, in order.
fn last_row_of_each_writer(session: &Session, last_step: u64) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut seen = HashSet::new();
    let backwards = session.steps().iter().rev();
    for step in backwards.skip_while(|step| step.number > last_step) {
        if rows.len() == session.replicas().len() {
            break;
        }
        let row = session.row(step.row);
        if row.writer_id.is_some() && seen.insert(row.writer_id.clone()) {
            rows.push(row);
        }
    }
    rows.reverse();
    rows
}

/// Follows a session's states forwards.
pub(crate) struct StateWalk<'a> {
    session: &'a Session,
    /// How many of the session's steps are behind it.
    steps_passed: usize,
    pub(crate) states: States,
}

impl<'a> StateWalk<'a> {
    /// A walk that stands before the first step.
    pub(crate) fn new(session: &'a Session) -> Self {
        Self {
            session,
            steps_passed: 0,
            states: States::default(),
        }
    }

    /// The states where the walk stands.
    pub(crate) fn states(&self) -> &States {
        &self.states
    }

    /// Moves on until a step has happened. Returns the places that changed on the way.
    pub(crate) fn advance(&mut self, to: u64) -> Vec<Path> {
        let mut touched = Vec::new();
        while let Some(step) = self.session.steps().get(self.steps_passed)
            && step.number <= to
        {
            self.steps_passed += 1;
            let changes = self.states.apply(&self.session.row(step.row));
            touched.extend(changes.into_iter().map(touched_place));
        }
        outermost(touched)
    }
}

/// The place of a change. An item that came or went moves those behind it, so it touches its list.
fn touched_place(change: StateChange) -> Path {
    let came_or_went = change.before.is_some() != change.after.is_some();
    match change.path.segments() {
        [list @ .., Segment::Index(_)] if came_or_went => list.iter().cloned().collect(),
        _ => change.path,
    }
}

/// Drops each path that lies within another.
pub(crate) fn outermost(mut paths: Vec<Path>) -> Vec<Path> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.segments().starts_with(outer.segments()));
    paths
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cart(version: i64, data: Value) -> Record {
        Record {
            kind: Kind::State,
            name: "state cart".into(),
            attributes: Some(json!({names::STATE_VERSION: version}).to_string().into()),
            data: Some(data.to_string().into()),
            ..Record::default()
        }
    }

    fn add_first(item: &str) -> Value {
        json!({"patch": [{"op": "add", "path": "/0", "value": item}]})
    }

    #[test]
    fn a_patch_changes_the_version_before_it() {
        let mut states = States::default();
        states.apply(&cart(1, json!({"value": ["tea"]})));
        let changes = states.apply(&cart(2, add_first("milk")));

        assert_eq!(states.value("cart"), Some(&json!(["milk", "tea"])));
        assert_eq!(changes[0].path.to_string(), "cart[0]");
        assert_eq!(touched_place(changes[0].clone()).to_string(), "cart");
    }

    #[test]
    fn a_lost_version_makes_a_state_unknown_until_a_checkpoint() {
        let mut states = States::default();
        states.apply(&cart(1, json!({"value": []})));
        states.apply(&cart(3, add_first("milk")));
        assert_eq!(states.unknown(), ["cart"]);

        let checkpoint = json!({"state": {"cart": ["jam"]}, "versions": {"cart": 3}});
        states.apply(&Record {
            kind: Kind::Marker,
            data: Some(checkpoint.to_string().into()),
            ..Record::default()
        });
        states.apply(&cart(4, add_first("tea")));
        assert_eq!(states.value("cart"), Some(&json!(["tea", "jam"])));
    }
}
