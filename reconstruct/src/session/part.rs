//! The rows that a part of a session needs to stand alone.
//!
//! A part has the selected calls with all that happened inside them. It also has the handshake, the
//! tool definitions, the session's start and end, and the states that the calls started from.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Text};
use mcp_trace_core::units::Micros;

use super::state::{StateKey, States, state_key};
use super::turn::{is_client_request, is_handshake};
use super::{NumberedRow, RowCollector, Session};

/// The events that say whose session it is and how it ended. Every part has them.
const SESSION_EVENTS: [&str; 3] = [
    names::SESSION_START,
    names::SESSION_END,
    names::SESSION_INFO,
];

/// What a part is to hold.
pub(super) struct PartRules<'a> {
    pub(super) steps: RangeInclusive<u64>,
    /// When the rows that are no steps must have begun.
    pub(super) times: RangeInclusive<Micros>,
    /// Whether a client's request is wanted, by its method and its tool.
    pub(super) admits: &'a dyn Fn(&str, Option<&str>) -> bool,
    /// The tool definitions say which calls are safe to replay, so they stay unless they are
    /// skipped by name.
    pub(super) keeps_tool_lists: bool,
}

/// The rows of the part.
pub(super) fn rows_of_part(session: &Session, rules: &PartRules<'_>) -> RowCollector {
    let mut whole_states = WholeStates::for_part(session, *rules.steps.start());
    // Rows remember their step numbers, unless those are their writer's counts anyway.
    let is_count = |row: NumberedRow| row.record.seq == Some(row.step as i64);
    let remembers_numbers = !session.numbered_rows().all(is_count);

    let mut kept = RowCollector::default();
    for row in session.numbered_rows() {
        let is_selected = is_kept(session, row.index, rules);
        let whole_value = whole_states.data_for(&row, is_selected);
        if !is_selected && whole_value.is_none() {
            continue;
        }

        let mut record = row.record;
        if whole_value.is_some() {
            Arc::make_mut(&mut record).data = whole_value;
        }
        if remembers_numbers {
            session
                .numbers_of(row.index)
                .remember_in(Arc::make_mut(&mut record));
        }
        kept.push(record);
    }
    for index in 0..session.rows().len() {
        if session.numbers_of(index).start.is_none() && is_kept(session, index, rules) {
            kept.push(session.row(index));
        }
    }
    kept
}

/// From the time of the first step in a range to that of the last.
pub(super) fn times_of(session: &Session, steps: &RangeInclusive<u64>) -> RangeInclusive<Micros> {
    let mut times = session
        .steps()
        .iter()
        .filter(|step| steps.contains(&step.number))
        .map(|step| step.time);
    let first = times.next().unwrap_or(Micros::MAX);
    let last = times.next_back().unwrap_or(first);
    first..=last
}

/// From the first step within some times to the last. It is empty if there is none.
pub(super) fn steps_at(session: &Session, times: &RangeInclusive<Micros>) -> RangeInclusive<u64> {
    let steps = session.steps();
    let first = steps.iter().find(|step| step.time >= *times.start());
    let last = steps.iter().rfind(|step| step.time <= *times.end());
    first.map_or(u64::MAX, |step| step.number)..=last.map_or(0, |step| step.number)
}

fn is_kept(session: &Session, index: usize, rules: &PartRules<'_>) -> bool {
    let row = session.row(index);
    if SESSION_EVENTS.iter().any(|name| row.is_event(name)) || row.is_trace_root() {
        return true;
    }
    // A recording that a handler starts begins inside a call that is not part of it.
    if row.is_event(names::RECORDING_START)
        && let Some(step) = session.numbers_of(index).start
        && rules.steps.contains(&step)
    {
        return true;
    }

    // Any other row goes with the outermost call that it is in.
    let outermost = outermost_call(session, index);
    let call = session.row(outermost);
    let step = session.numbers_of(outermost).start;
    let method = call.method.as_deref().unwrap_or_default();

    let is_preamble =
        is_handshake(method) || (method == methods::TOOLS_LIST && rules.keeps_tool_lists);
    if is_preamble && step.is_none_or(|step| step <= *rules.steps.end()) {
        return true;
    }
    if is_client_request(&call) && !(rules.admits)(method, call.tool.as_deref()) {
        return false;
    }
    match step {
        Some(step) => rules.steps.contains(&step),
        None => rules.times.contains(&call.start_time),
    }
}

/// The outermost request that a row happened inside, else the row itself.
fn outermost_call(session: &Session, mut row: usize) -> usize {
    while let Some(call) = session.call_of(row) {
        row = call;
    }
    row
}

/// Sees to it that each patch in the part has its base there.
struct WholeStates {
    /// For each state, its last row before the part begins.
    starting_rows: HashMap<StateKey, usize>,
    states: States,
    base_left_out: HashSet<StateKey>,
}

impl WholeStates {
    fn for_part(session: &Session, first_step: u64) -> Self {
        let mut starting_rows = HashMap::new();
        for row in session.numbered_rows_of(&[Kind::State]) {
            if row.step < first_step {
                starting_rows.insert(state_key(&row.record), row.index);
            }
        }
        Self {
            starting_rows,
            states: States::default(),
            base_left_out: HashSet::new(),
        }
    }

    /// Takes the session's next row. That gets its state's whole value if it is the last before the
    /// part begins, or if it is selected and the one before is not.
    fn data_for(&mut self, row: &NumberedRow, is_selected: bool) -> Option<Text> {
        self.states.apply(&row.record);
        if row.record.kind != Kind::State {
            return None;
        }

        let key = state_key(&row.record);
        let is_starting_value = self.starting_rows.get(&key) == Some(&row.index);
        if !is_selected && !is_starting_value {
            self.base_left_out.insert(key);
            return None;
        }
        if is_selected && !self.base_left_out.contains(&key) {
            return None;
        }
        let data = self.states.whole_value_data(&key.name)?;
        self.base_left_out.remove(&key);
        Some(data)
    }
}
