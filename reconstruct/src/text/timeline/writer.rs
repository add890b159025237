//! The lines of a timeline below its header.

use std::collections::HashMap;
use std::fmt::{self, Write};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Direction, Kind, Part, Record, Status};
use mcp_trace_core::units::{self, Micros};
use serde_json::Value;

use super::Timeline;
use crate::session::history::{RowChanges, changes_by_row};
use crate::session::state::state_name;
use crate::session::{
    Interleaving, LogLine, Row, RowId, Session, is_failure, is_lifecycle_event, is_log_row,
};
use crate::text::brief::{fields_text, span_fields};
use crate::text::conversation_header::padded_labels;
use crate::text::header::death_text;
use crate::text::words::time_of_day;
use crate::text::{
    Tone, arguments, clean, count, describe_change, duration, event_text, fit, outcome, title,
    width,
};

/// Unless the timeline is full, the most log lines shown for one call.
const MAX_LOG_LINES: usize = 20;
/// Unless the timeline is full, the most changes shown for one state row.
const MAX_CHANGES: usize = 8;

// The layout of a line, in columns.
const STEP_COLUMNS: usize = 6;
const TIME_COLUMNS: usize = 12;
/// Between the step, the time and the text; before a duration; and for each level of nesting.
const GAP: &str = "  ";
/// What a line needs besides its text: the step, the time, and a gap behind each of the three.
const MARGIN_COLUMNS: usize = STEP_COLUMNS + TIME_COLUMNS + 3 * GAP.len();
/// What a span's line leaves free for its duration.
const DURATION_COLUMNS: usize = 12;
/// The spaces and the arrow between a message's name, arguments, outcome and duration.
const SEPARATOR_COLUMNS: usize = 6;
const MAX_NAME_COLUMNS: usize = 60;

// However narrow the screen is, these texts are not cut shorter. The line wraps instead.
const MIN_TEXT_COLUMNS: usize = 20;
const MIN_ERROR_COLUMNS: usize = 100;
const MIN_PANIC_COLUMNS: usize = 400;

/// A silence of this length between the rows of several sessions gets a line.
const LONG_PAUSE: Micros = 30 * units::SECOND;

/// Something that is shown beneath a row.
enum Nested {
    Row(RowId),
    Log(LogLine),
}

/// The rows and the log lines directly inside a row, in the order of their times.
fn nested_in(merged: &Interleaving<'_>, row: RowId) -> Vec<Nested> {
    let logs_of = |row: &Record| LogLine::all_in(row).into_iter().map(Nested::Log);

    let mut nested: Vec<_> = logs_of(&merged.row(row)).collect();
    for child in merged.children_of(row) {
        if is_log_row(&merged.row(child)) {
            nested.extend(logs_of(&merged.row(child)));
        } else {
            nested.push(Nested::Row(child));
        }
    }

    let time_of = |item: &Nested| -> Option<Micros> {
        match item {
            Nested::Row(child) => Some(merged.row(*child).start_time),
            Nested::Log(log) => units::parse_rfc3339(&log.time),
        }
    };
    nested.sort_by_cached_key(time_of);
    nested
}

/// Writes the lines below the header. A `depth` is the number of rows that a line is inside.
pub(super) struct TimelineWriter<'a> {
    out: &'a mut dyn Write,
    timeline: &'a Timeline<'a>,
    /// For each session, what the column for the server shows. `None` if there is no such column.
    labels: Option<Vec<String>>,
    /// The width of that column, with its gap.
    server_columns: usize,
    /// The width of the column for the replica, with its gap. Zero if no session had several.
    replica_columns: usize,
    /// For each session.
    changes: Vec<HashMap<usize, RowChanges>>,
    /// That of the line before.
    day: String,
    /// When the rows so far were last known to be at work.
    busy_until: Option<Micros>,
}

impl<'a> TimelineWriter<'a> {
    /// `start` is the time that the header gives.
    pub(super) fn new(out: &'a mut dyn Write, timeline: &'a Timeline<'a>, start: Micros) -> Self {
        let merged = timeline.merged;
        let labels = timeline.subject.map(|_| padded_labels(merged));
        let label_columns = labels.iter().flatten().map(|label| width(label)).min();
        let replicas = merged.sessions().iter().flat_map(Session::replicas);
        let replica_columns = replicas.map(|replica| width(&clean(replica.label()))).max();
        let all_changes = |session| changes_by_row(session, 0..=u64::MAX);
        Self {
            out,
            timeline,
            labels,
            server_columns: label_columns.map_or(0, |columns| columns + GAP.len()),
            replica_columns: replica_columns.map_or(0, |columns| columns + GAP.len()),
            changes: merged.sessions().iter().map(all_changes).collect(),
            day: units::day(start),
            busy_until: None,
        }
    }

    fn row(&self, id: RowId) -> Row {
        self.timeline.merged.row(id)
    }

    fn paint(&self, tone: Tone, text: impl fmt::Display) -> String {
        self.timeline.style.paint(tone, text)
    }

    /// Among several sessions, an agent's one span may be around everything.
    fn shows_time(&self, depth: usize) -> bool {
        depth == 0 || self.labels.is_some()
    }

    /// Writes the pause before a row and its day, where the reader would not expect them.
    fn write_passing_time(&mut self, row: &Record) -> fmt::Result {
        // Where steps are left out, the time between the others was no pause.
        let shows_pauses =
            self.labels.is_some() && !self.timeline.errors_only && !self.timeline.lacks_calls;
        let pause = self
            .busy_until
            .map_or(0, |until| row.start_time.saturating_sub(until));
        if shows_pauses && pause >= LONG_PAUSE {
            self.write_aside(&format!("… a pause of {}", duration(pause as f64 / 1000.0)))?;
        }
        let is_work =
            row.kind == Kind::Request && !row.is_request_for(methods::SUBSCRIPTIONS_LISTEN);
        self.busy_until = self.busy_until.max(Some(row.start_time));
        if is_work {
            self.busy_until = self.busy_until.max(row.end_time);
        }

        let day = units::day(row.start_time);
        if day != self.day {
            self.write_aside(&day)?;
            self.day = day;
        }
        Ok(())
    }

    fn write_aside(&mut self, text: &str) -> fmt::Result {
        let line = format!("{:STEP_COLUMNS$}{GAP}{text}", "");
        writeln!(self.out, "{}", self.paint(Tone::Faint, line))
    }

    /// Writes a row and all that is inside it.
    pub(super) fn write_row(&mut self, id: RowId, depth: usize) -> fmt::Result {
        let row = self.row(id);
        if self.shows_time(depth) {
            self.write_passing_time(&row)?;
        }
        if is_log_row(&row) {
            // It has no line of its own.
            return self.write_nested(id, depth);
        }

        match row.kind {
            Kind::State => self.write_state(id, depth)?,
            Kind::Span => self.write_span(id, depth)?,
            Kind::Marker | Kind::Event => self.write_event(id, depth)?,
            _ => {
                self.write_message(id, depth)?;
                self.write_message_details(&row, depth + 1)?;
            }
        }
        self.write_nested(id, depth + 1)
    }

    fn write_span(&mut self, id: RowId, depth: usize) -> fmt::Result {
        let row = self.row(id);
        let fields = span_fields(&row);
        let room = self.room(depth).saturating_sub(DURATION_COLUMNS);
        let text = self.shorten(&format!("{}{fields}", row.name), room);

        let ending = match row.duration_ms {
            Some(milliseconds) => duration(milliseconds),
            None => row.status.as_str().into(),
        };
        let tone = if is_failure(&row) {
            Tone::Bad
        } else {
            Tone::Faint
        };
        let ending = self.paint(tone, ending);
        self.write_line(Some(id), depth, &format!("{text}{GAP}{ending}"))
    }

    fn write_event(&mut self, id: RowId, depth: usize) -> fmt::Result {
        let row = self.row(id);
        let (tone, label) = event_label(&row);

        let is_from_application = row.kind == Kind::Event && !is_lifecycle_event(&row);
        let text = match &row.data {
            Some(data) if self.timeline.full && is_from_application => data.to_string(),
            _ => event_text(&row),
        };
        let text = self.shorten(&text, self.room(depth).saturating_sub(label.len()));

        let label = self.paint(tone, label);
        let flags = self.flags_text(&row);
        self.write_line(Some(id), depth, &format!("{label} {text}{flags}"))
    }

    /// `name arguments → outcome  duration`
    fn write_message(&mut self, id: RowId, depth: usize) -> fmt::Result {
        let row = self.row(id);
        let mut name = fit(title(&row), MAX_NAME_COLUMNS);
        if row.direction == Some(Direction::Outbound) {
            name.insert_str(0, "← ");
        }
        let time = match row.duration_ms {
            Some(milliseconds) if row.kind == Kind::Request => duration(milliseconds),
            _ => String::new(),
        };

        let taken = width(&name) + width(&time) + SEPARATOR_COLUMNS;
        let exchange = self.exchange_text(id, self.room(depth).saturating_sub(taken));

        let name_tone = if row.tool.is_some() {
            Tone::Strong
        } else {
            Tone::Faint
        };
        let name = self.paint(name_tone, name);
        let time = self.paint(Tone::Faint, time);
        let flags = self.flags_text(&row);
        let line = format!("{name}{exchange}{GAP}{time}{flags}");
        self.write_line(Some(id), depth, &line)
    }

    /// ` arguments → outcome`, less whichever is empty.
    fn exchange_text(&self, id: RowId, room: usize) -> String {
        let row = self.row(id);
        let session = self.timeline.merged.session_of(id);
        let outcome = if session.died_during(&row) {
            death_text(session, id.row)
        } else {
            outcome(&row)
        };

        // Each gets the room that the other leaves, and at least half.
        let arguments_room = room.saturating_sub(width(&outcome)).max(room / 2);
        let arguments = fit(&arguments(&row), arguments_room.max(MIN_TEXT_COLUMNS));
        let outcome_room = room.saturating_sub(width(&arguments));
        let outcome = if row.status == Status::Ok {
            fit(&outcome, outcome_room.max(MIN_TEXT_COLUMNS))
        } else {
            let tone = if is_failure(&row) {
                Tone::Bad
            } else {
                Tone::Warning
            };
            let text = fit(&outcome, outcome_room.max(MIN_ERROR_COLUMNS));
            self.paint(tone, text)
        };

        let mut text = String::new();
        if !arguments.is_empty() {
            text += &format!(" {arguments}");
        }
        if !outcome.is_empty() {
            text += &format!(" → {outcome}");
        }
        text
    }

    /// The whole payloads in a full timeline, and the trace id where a reader will want to look it
    /// up.
    fn write_message_details(&mut self, row: &Record, depth: usize) -> fmt::Result {
        if self.timeline.full {
            self.write_payload(Part::Request, row.request.bytes(), depth)?;
            self.write_payload(Part::Response, row.response.bytes(), depth)?;
        }
        if self.timeline.full || (row.kind == Kind::Request && is_failure(row)) {
            self.write_remark(depth, &format!("trace {}", row.key.trace))?;
        }
        Ok(())
    }

    fn write_payload(&mut self, part: Part, bytes: Option<&[u8]>, depth: usize) -> fmt::Result {
        let Some(bytes) = bytes else {
            return Ok(());
        };
        let label = self.paint(Tone::Faint, part.as_str());
        let text = String::from_utf8_lossy(bytes);
        self.write_line(None, depth, &format!("{label} {}", clean(&text)))
    }

    fn write_state(&mut self, id: RowId, depth: usize) -> fmt::Result {
        for (position, text) in self.change_texts(id).iter().enumerate() {
            let text = self.shorten(text, self.room(depth));
            let text = self.paint(Tone::State, format!("Δ {text}"));
            if position == 0 {
                let flags = self.flags_text(&self.row(id));
                self.write_line(Some(id), depth, &format!("{text}{flags}"))?;
            } else {
                self.write_line(None, depth, &text)?;
            }
        }
        Ok(())
    }

    /// The lines of a state row. There is at least one.
    fn change_texts(&self, id: RowId) -> Vec<String> {
        let changes = self.changes[id.session]
            .get(&id.row)
            .map(|row| &row.changes);
        let Some(changes) = changes.filter(|changes| !changes.is_empty()) else {
            // What it changed is not known, so the row is shown as it is stored.
            let row = self.row(id);
            let data = row.data.as_deref().unwrap_or("was set");
            return vec![format!("{} {data}", state_name(&row))];
        };

        let limit = if self.timeline.full {
            usize::MAX
        } else {
            MAX_CHANGES
        };
        let mut texts: Vec<_> = changes.iter().take(limit).map(describe_change).collect();
        let left_out = changes.len() - texts.len();
        if left_out > 0 {
            texts.push(format!("and {} more", count(left_out, "change")));
        }
        texts
    }

    /// Writes the rows and the log lines inside a row.
    fn write_nested(&mut self, id: RowId, depth: usize) -> fmt::Result {
        let nested = nested_in(self.timeline.merged, id);

        // The last lines before a failure say the most, so it is the first that are left out.
        let mut logs_to_skip = 0;
        if !self.timeline.full {
            let logs = nested.iter().filter(|item| matches!(item, Nested::Log(_)));
            logs_to_skip = logs.count().saturating_sub(MAX_LOG_LINES);
        }
        if logs_to_skip > 0 {
            let skipped = count(logs_to_skip, "earlier log line");
            self.write_remark(depth, &format!("({skipped}; --full shows them)"))?;
        }

        for item in nested {
            match item {
                Nested::Row(child) => self.write_row(child, depth)?,
                Nested::Log(_) if logs_to_skip > 0 => logs_to_skip -= 1,
                Nested::Log(log) => self.write_log(&log, id, depth)?,
            }
        }
        Ok(())
    }

    fn write_log(&mut self, log: &LogLine, holder: RowId, depth: usize) -> fmt::Result {
        let level = log.level.as_ref().and_then(Value::as_str);
        let level = level.unwrap_or("EVENT");
        let tone = match level {
            "ERROR" | names::PANIC_LEVEL => Tone::Bad,
            "WARN" => Tone::Warning,
            _ => Tone::Faint,
        };

        let mut room = self.room(depth);
        if level == names::PANIC_LEVEL {
            room = room.max(MIN_PANIC_COLUMNS);
        }
        let text = format!("{}{}", log.message, fields_text(&log.fields));
        let text = self.shorten(&text, room);

        // A line outside any call shows the time of the row that holds it.
        let row = if depth == 0 { Some(holder) } else { None };
        let level = self.paint(tone, level);
        self.write_line(row, depth, &format!("{level} {text}"))
    }

    fn write_remark(&mut self, depth: usize, remark: &str) -> fmt::Result {
        let remark = self.paint(Tone::Faint, remark);
        self.write_line(None, depth, &remark)
    }

    /// Writes a text that is already safe, behind the step and the time of its row, if it has one.
    fn write_line(&mut self, row: Option<RowId>, depth: usize, text: &str) -> fmt::Result {
        let time = match row {
            Some(id) if self.shows_time(depth) => time_of_day(self.row(id).start_time),
            _ => String::new(),
        };
        let time = self.paint(Tone::Faint, format!("{time:TIME_COLUMNS$}"));
        let step = self.step_column(row);
        let server = self.server_column(row);
        let replica = self.replica_column(row);
        let indent = GAP.repeat(depth);

        let line = format!("{step}{GAP}{time}{GAP}{server}{replica}{indent}{text}");
        writeln!(self.out, "{}", line.trim_end())
    }

    /// The name of a row's server and the gap behind it, if there is such a column.
    fn server_column(&self, row: Option<RowId>) -> String {
        match (&self.labels, row) {
            (Some(labels), Some(id)) => format!("{}{GAP}", labels[id.session]),
            _ => " ".repeat(self.server_columns),
        }
    }

    /// The label of the replica that wrote a row and the gap behind it, if there is such a column.
    fn replica_column(&self, row: Option<RowId>) -> String {
        let replica_of = |id| {
            self.timeline
                .merged
                .session_of(id)
                .replica_of(&self.row(id))
        };
        let Some(replica) = row.and_then(replica_of) else {
            return " ".repeat(self.replica_columns);
        };
        let label = clean(replica.label());
        let padding = " ".repeat(self.replica_columns.saturating_sub(width(&label)));
        self.paint(Tone::Faint, label) + &padding
    }

    /// A row's step number, with a mark if the row is in the trace to highlight.
    fn step_column(&self, row: Option<RowId>) -> String {
        let mut number = String::new();
        let mut is_highlighted = false;
        if let Some(id) = row
            && let Some(step) = self.timeline.merged.session_of(id).numbers_of(id.row).start
        {
            number = step.to_string();
            is_highlighted = self.timeline.trace == Some(self.row(id).key.trace);
        }

        if is_highlighted {
            let column = format!(">{number:>digits$}", digits = STEP_COLUMNS - 1);
            self.paint(Tone::Highlight, column)
        } else {
            let column = format!("{number:>STEP_COLUMNS$}");
            self.paint(Tone::Faint, column)
        }
    }

    /// `  [request.masked]`, or nothing for a row whose content is as it was.
    fn flags_text(&self, row: &Record) -> String {
        let mut flags = row.flags.names();
        if row.is_pairing_guessed() {
            flags.push("pairing guessed".into());
        }
        if flags.is_empty() {
            return String::new();
        }
        let text = format!("{GAP}[{}]", flags.join(", "));
        self.paint(Tone::Warning, text)
    }

    /// The columns that a line has for its text.
    fn room(&self, depth: usize) -> usize {
        let taken = MARGIN_COLUMNS + self.server_columns + self.replica_columns + depth * GAP.len();
        self.timeline.style.width.saturating_sub(taken)
    }

    /// Makes a text safe and, unless the timeline is full, cuts it to its room.
    fn shorten(&self, text: &str, room: usize) -> String {
        if self.timeline.full {
            return clean(text).into_owned();
        }
        fit(text, room.max(MIN_TEXT_COLUMNS))
    }
}

/// What stands before the text of a marker or an event.
fn event_label(row: &Record) -> (Tone, String) {
    if row.kind == Kind::Marker {
        return (Tone::Warning, "── marker".into());
    }
    match &*row.name {
        names::GAP => (Tone::Bad, names::GAP.into()),
        name if row.is_crash() => (Tone::Bad, name.into()),
        name if is_lifecycle_event(row) => (Tone::Faint, name.into()),
        "user_message" => (Tone::Good, "user:".into()),
        "assistant_message" => (Tone::Good, "assistant:".into()),
        name => (Tone::Good, format!("{name}:")),
    }
}
