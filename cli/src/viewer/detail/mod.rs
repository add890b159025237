//! All there is to see of one row: its messages, its logs and what it did to the state.

mod message;
mod shorten;
mod state;

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::{Kind, Payload, Status};
use mcp_trace_core::units::{self, Micros};
use mcp_trace_reconstruct::session::{Activity, Step};
use mcp_trace_reconstruct::{Session, text};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use message::data_of;
pub(super) use state::history;

use super::command_lines::CommandLines;
use super::labels::{duration_ms_of, kind_of, status_of, title_of};
use message::MessageView;
use state::{StateChanges, StateView};

/// In a shortened detail.
const MAX_LOG_LINES: usize = 500;

/// How much of a large row is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// What opens at once. It says what it leaves out.
    Shortened,
    Whole,
}

#[derive(Serialize)]
pub(super) struct Detail {
    /// `None` for one of the application's own spans.
    step: Option<u64>,
    title: String,
    kind: &'static str,
    status: &'static str,
    time: String,
    duration: Option<String>,
    error: Option<String>,
    /// What is known of the server's death, if this call was open then.
    death: Option<String>,
    trace_id: TraceId,
    replay: Option<String>,
    /// The call that it happened in.
    call: Option<Value>,
    flags: Vec<String>,
    is_pairing_guessed: bool,
    request: Option<MessageView>,
    response: Option<MessageView>,
    data: Option<MessageView>,
    logs: Value,
    /// The number of lines before those in `logs`.
    earlier_logs: usize,
    spans: Value,
    nearby_logs: Value,
    earlier_nearby_logs: usize,
    state: StateView,
}

/// Makes the details of a session's rows.
pub(super) struct Details<'a> {
    session: &'a Session,
    command_lines: &'a CommandLines,
    extent: Extent,
    changes: StateChanges<'a>,
}

impl<'a> Details<'a> {
    pub(super) fn of_all_rows(session: &'a Session, command_lines: &'a CommandLines) -> Self {
        Self {
            session,
            command_lines,
            extent: Extent::Whole,
            changes: StateChanges::of_session(session),
        }
    }

    pub(super) fn of_one_row(
        session: &'a Session,
        index: usize,
        command_lines: &'a CommandLines,
        extent: Extent,
    ) -> Self {
        Self {
            session,
            command_lines,
            extent,
            changes: StateChanges::during(session, index),
        }
    }

    /// A row's detail with the whole states that it left, which takes a walk through the session.
    pub(super) fn with_states(&self, index: usize) -> Detail {
        let mut detail = self.without_states(index);
        detail.state.add_values(self.session, self.extent);
        detail
    }

    /// The same for other programs, with a marker's checkpoint in its data.
    pub(super) fn as_stored(&self, index: usize) -> Detail {
        let mut detail = self.with_states(index);
        let row = self.session.row(index);
        if matches!(row.kind, Kind::Marker | Kind::Event) {
            let data = Payload {
                json: row.data.clone(),
                ..Payload::default()
            };
            detail.data = MessageView::of(&data, self.extent);
        }
        detail
    }

    /// A request and its response have the same.
    pub(super) fn without_states(&self, index: usize) -> Detail {
        let session = self.session;
        let row = &*session.row(index);
        let inside = activity_inside(session, index);
        let nearby = activity_until_next_step(session, index);
        let earlier_logs = self.count_left_out(inside.logs.len());
        let earlier_nearby_logs = self.count_left_out(nearby.logs.len());

        let mut spans = json!(inside.spans);
        add_duration_texts(&mut spans);

        Detail {
            step: session.numbers_of(index).start,
            title: text::title(row).into(),
            kind: kind_of(row),
            status: status_of(session, row),
            time: units::rfc3339(row.start_time),
            duration: duration_ms_of(row).map(text::duration),
            error: (row.status == Status::Error).then(|| text::outcome(row)),
            death: session
                .died_during(row)
                .then(|| text::death_text(session, index)),
            trace_id: row.key.trace,
            replay: self.replay_command(index),
            call: session.call_of(index).map(|call| call_view(session, call)),
            flags: row.flags.names(),
            is_pairing_guessed: row.is_pairing_guessed(),
            request: MessageView::of(&row.request, self.extent),
            response: MessageView::of(&row.response, self.extent),
            data: MessageView::of(&data_of(row), self.extent),
            logs: json!(inside.logs[earlier_logs..]),
            earlier_logs,
            spans,
            nearby_logs: json!(nearby.logs[earlier_nearby_logs..]),
            earlier_nearby_logs,
            state: self.changes.view_of(index, self.extent),
        }
    }

    /// The last lines before a failure say the most, so it is the first that are left out.
    fn count_left_out(&self, log_lines: usize) -> usize {
        match self.extent {
            Extent::Shortened => log_lines.saturating_sub(MAX_LOG_LINES),
            Extent::Whole => 0,
        }
    }

    /// The command that replays the session up to a row's call.
    fn replay_command(&self, index: usize) -> Option<String> {
        let call = self.session.call_of(index).unwrap_or(index);
        let step = self.session.numbers_of(call).start?;
        Some(self.command_lines.replay(self.session.id(), step))
    }
}

/// A row's log lines, and those of its spans that are no rows of the timeline themselves.
pub(super) fn activity_inside(session: &Session, index: usize) -> Activity {
    let mut activity = Activity::inside(session, index);
    if session.facts_of(index).kind != Kind::Request && session.call_of(index).is_none() {
        activity.spans.clear();
    }
    activity
}

/// What was logged outside any call or span, from a top-level step to the next. The first step also
/// gets all that was logged before it.
pub(super) fn activity_until_next_step(session: &Session, index: usize) -> Activity {
    let Some(number) = session.numbers_of(index).start else {
        return Activity::default();
    };
    if session.parent_of(index).is_some() {
        return Activity::default();
    }

    let steps = session.steps();
    let is_first = steps.first().is_some_and(|first| first.row == index);
    let start = if is_first {
        Micros::MIN
    } else {
        session.facts_of(index).start_time
    };

    let later_steps = &steps[steps.partition_point(|step| step.number <= number)..];
    let is_top_level = |step: &&Step| !step.is_response && session.parent_of(step.row).is_none();
    let end = match later_steps.iter().find(is_top_level) {
        Some(next) => next.time.max(start),
        None => Micros::MAX,
    };
    let mut activity = Activity::outside_calls(session, start..end);
    activity.spans.clear();
    activity
}

fn call_view(session: &Session, index: usize) -> Value {
    let call = &*session.row(index);
    json!({
        "step": session.numbers_of(index).start,
        "title": title_of(session, call),
        "text": text::arguments_gist(call),
        "outcome": text::outcome_gist(call),
    })
}

fn add_duration_texts(spans: &mut Value) {
    for span in spans.as_array_mut().into_iter().flatten() {
        span["duration"] = json!(span["duration_ms"].as_f64().map(text::duration));
        add_duration_texts(&mut span["spans"]);
    }
}
