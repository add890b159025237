//! What a row did to the state, and what became of one value.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use mcp_trace_core::path::Path;
use mcp_trace_core::record::{Kind, Record, Text};
use mcp_trace_core::state::StateChange;
use mcp_trace_reconstruct::session::Replica;
use mcp_trace_reconstruct::session::history::{self, Held, RowChanges};
use mcp_trace_reconstruct::session::state::States;
use mcp_trace_reconstruct::{Session, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::Extent;
use super::shorten::shorten;
use crate::viewer::text_diff::TextDiffer;

// The limits of a shortened detail.
const MAX_STATE_BYTES: usize = 2 << 20;
const MAX_CHANGES: usize = 200;
const MAX_CHANGE_CHARS: usize = 10_000;

/// The most characters of the text beside a diff, which has all of the change.
const MAX_DIFFED_CHARS: usize = 300;
/// The most characters of a value in its history.
const MAX_HISTORY_CHARS: usize = 200;
/// There a value is shown from this far before it differs from the last, if they begin alike for twice as long.
const LEAD_CHARS: usize = 12;

#[derive(Default, Serialize)]
pub(super) struct StateView {
    /// The row's last step. The values are those once it had happened.
    step: u64,
    /// The row's own, and those of the rows inside it.
    changes: Vec<Value>,
    /// The number of changes after those.
    more_changes: usize,
    /// Whether some of them may be those of earlier steps, which the session lacks.
    is_after_gap: bool,
    /// The number of its state rows whose changes are not known.
    unknown_changes: usize,
    /// The number of steps that were lost while it lasted, each of which may have been a change.
    missing_steps: u64,
    /// The number of other state rows while it lasted, and the first of them.
    others: usize,
    first_other: Option<u64>,
    /// Whether a change or a value is shortened.
    shortened: bool,
    #[serde(flatten)]
    states: Option<StateValues>,
}

#[derive(Serialize)]
struct StateValues {
    values: Value,
    unknown: Vec<String>,
    /// For each state that several writers have, the one whose value this is.
    writers: BTreeMap<String, String>,
}

impl StateView {
    pub(super) fn add_values(&mut self, session: &Session, extent: Extent) {
        let states = States::at(session, self.step);
        let unknown = states.unknown();
        let as_string = |(name, writer): (String, Text)| (name, writer.to_string());
        let writers = states.writers_shown().into_iter().map(as_string).collect();

        let mut values = Value::from_iter(states.into_known());
        if extent == Extent::Shortened {
            self.shortened |= shorten(&mut values, MAX_STATE_BYTES);
        }
        self.states = Some(StateValues {
            values,
            unknown,
            writers,
        });
    }
}

/// What the state rows among some of a session's steps changed.
pub(super) struct StateChanges<'a> {
    session: &'a Session,
    by_row: HashMap<usize, RowChanges>,
    /// The steps of those rows in order, by their replica if there are several. Each has its own states.
    steps: HashMap<Option<&'a str>, Vec<u64>>,
}

impl<'a> StateChanges<'a> {
    pub(super) fn of_session(session: &'a Session) -> Self {
        Self::among(session, 0..=u64::MAX)
    }

    /// Enough for the view of this one row.
    pub(super) fn during(session: &'a Session, index: usize) -> Self {
        Self::among(session, RowSteps::of(session, index).all)
    }

    fn among(session: &'a Session, steps: RangeInclusive<u64>) -> Self {
        let mut state_steps = HashMap::<_, Vec<_>>::new();
        for row in session.numbered_rows() {
            if row.record.kind == Kind::State && steps.contains(&row.step) {
                let replica = replica_id(session, &row.record);
                state_steps.entry(replica).or_default().push(row.step);
            }
        }
        Self {
            session,
            steps: state_steps,
            by_row: history::changes_by_row(session, steps),
        }
    }

    pub(super) fn view_of(&self, index: usize, extent: Extent) -> StateView {
        let RowSteps { all, of_states } = RowSteps::of(self.session, index);
        let mut view = StateView {
            step: *all.end(),
            missing_steps: count_missing(self.session, &all),
            ..StateView::default()
        };

        let mut changes = Vec::new();
        for step in of_states
            .iter()
            .filter_map(|&number| self.session.step(number))
        {
            let Some(of_row) = self.by_row.get(&step.row) else {
                view.unknown_changes += 1;
                continue;
            };
            changes.extend(&of_row.changes);
            view.is_after_gap |= of_row.is_after_gap;
        }
        if extent == Extent::Shortened {
            view.more_changes = changes.len().saturating_sub(MAX_CHANGES);
            changes.truncate(MAX_CHANGES);
        }
        let differ = TextDiffer::new();
        for change in changes {
            view.add_change(change, extent, &differ);
        }

        let replica = replica_id(self.session, &self.session.row(index));
        let steps = self.steps.get(&replica).map_or(&[][..], Vec::as_slice);
        let meanwhile = within(steps, &all, |&step| step);
        view.others = meanwhile.len().saturating_sub(of_states.len());
        let is_others = |step: &&u64| of_states.binary_search(step).is_err();
        view.first_other = meanwhile.iter().find(is_others).copied();
        view
    }
}

fn replica_id<'a>(session: &'a Session, row: &Record) -> Option<&'a str> {
    session.replica_of(row).map(|replica| &*replica.id)
}

/// Those of some items, which are in the order of their steps, that are among these steps.
fn within<'a, T>(items: &'a [T], steps: &RangeInclusive<u64>, step_of: fn(&T) -> u64) -> &'a [T] {
    let first = items.partition_point(|item| step_of(item) < *steps.start());
    let end = items.partition_point(|item| step_of(item) <= *steps.end());
    items.get(first..end).unwrap_or_default()
}

/// A part of a session has holes too, but keeps all that happened inside its calls.
fn count_missing(session: &Session, steps: &RangeInclusive<u64>) -> u64 {
    if session.missing_steps() == 0 || steps.is_empty() {
        return 0;
    }
    let present = within(session.steps(), steps, |step| step.number).len() as u64;
    (steps.end() - steps.start())
        .saturating_add(1)
        .saturating_sub(present)
}

impl StateView {
    fn add_change(&mut self, change: &StateChange, extent: Extent, differ: &TextDiffer) {
        let segments = change.path.segments().iter();
        let mut view = json!({
            "path": Vec::from_iter(segments.map(|segment| segment.text())),
            "place": change.path,
            "removed": change.after.is_none(),
        });

        let mut description = text::describe_change(change);
        if let Some(Value::String(before)) = &change.before
            && let Some(Value::String(after)) = &change.after
            && let Some(pieces) = differ.pieces(before, after)
        {
            view["diff"] = json!(pieces);
            description = text::clip(&description, MAX_DIFFED_CHARS);
        } else if extent == Extent::Shortened && description.chars().count() > MAX_CHANGE_CHARS {
            self.shortened = true;
            description = text::clip(&description, MAX_CHANGE_CHARS);
        }
        view["text"] = description.into();
        self.changes.push(view);
    }
}

/// The steps of a row and of all that happened inside it.
struct RowSteps {
    /// From the first to the last. Those of other calls may lie between them.
    all: RangeInclusive<u64>,
    /// Those of its state rows, in order.
    of_states: Vec<u64>,
}

impl RowSteps {
    fn of(session: &Session, index: usize) -> Self {
        let mut numbers = Vec::new();
        let mut of_states = Vec::new();
        let mut waiting = vec![index];
        while let Some(row) = waiting.pop() {
            let steps = session.numbers_of(row);
            numbers.extend(steps.start);
            numbers.extend(steps.response);
            if session.row(row).kind == Kind::State {
                of_states.extend(steps.start);
            }
            waiting.extend(session.children_of(row));
        }
        of_states.sort_unstable();

        let all = match (numbers.iter().min(), numbers.iter().max()) {
            (Some(&first), Some(&last)) => first..=last,
            _ => after_step_before(session, index),
        };
        Self { all, of_states }
    }
}

/// For a span without a step in it: no steps, ending with the last one before the span began.
fn after_step_before(session: &Session, index: usize) -> RangeInclusive<u64> {
    let start_time = session.row(index).start_time;
    let steps = session.steps();
    let earlier = &steps[..steps.partition_point(|step| step.time <= start_time)];
    let last = earlier.last().map_or(0, |step| step.number);
    last + 1..=last
}

/// Each step at which the value at a path became another.
pub(in crate::viewer) fn history(session: &Session, path: &Path) -> Vec<Value> {
    let mut entries = Vec::new();
    history::follow(session, path, |change| {
        let text = from_first_difference(&held_text(change.before), &held_text(change.after));
        entries.push(json!({
            "step": change.row.step,
            "replica": session.replica_of(&change.row.record).map(Replica::label),
            "is_known": *change.after != Held::Unknown,
            "is_after_gap": change.is_after_gap,
            "text": text,
        }));
    });
    entries
}

fn held_text(held: &Held) -> String {
    match held {
        Held::Nothing => "(nothing)".into(),
        Held::Unknown => "(not known)".into(),
        Held::Value(value) => value.to_string(),
    }
}

fn from_first_difference(before: &str, after: &str) -> String {
    let pairs = before.chars().zip(after.chars());
    let shared = pairs.take_while(|(old, new)| old == new).count();
    if shared <= 2 * LEAD_CHARS {
        return text::clip(after, MAX_HISTORY_CHARS);
    }
    let rest = after
        .chars()
        .skip(shared - LEAD_CHARS)
        .take(MAX_HISTORY_CHARS);
    text::clip(&format!("…{}", String::from_iter(rest)), MAX_HISTORY_CHARS)
}
