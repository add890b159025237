//! The timeline: a header, then a line for each step, with what happened inside a call beneath it.

use std::collections::HashMap;
use std::fmt::{self, Write};

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::names;
use mcp_trace_core::record::{Direction, Kind, Part, Record, Status, parse_or_default};
use mcp_trace_core::state::StateChange;
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::SessionStatus;
use serde_json::Value;

use super::brief::fields_text;
use super::words::time_of_day;
use super::{
    Style, Tone, arguments, clean, count, describe_change, duration, event_text, fit, header,
    outcome, title, width,
};
use crate::session::state::{States, state_name};
use crate::session::{LogLine, Session, is_failure, is_lifecycle_event, is_log_row};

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

/// A session as text.
pub struct Timeline<'a> {
    /// What is shown.
    pub session: &'a Session,
    /// How it is shown.
    pub style: Style,
    /// Whether payloads are whole, and every log line and change of state is shown.
    pub full: bool,
    /// Whether only failures are shown.
    pub errors_only: bool,
    /// The trace to highlight.
    pub trace: Option<TraceId>,
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let timeline = Timeline {
            session: self,
            style: Style::default(),
            full: false,
            errors_only: false,
            trace: None,
        };
        timeline.fmt(f)
    }
}

impl fmt::Display for Timeline<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let session = self.session;
        writeln!(out, "{}", header(session, self.style))?;

        let mut rows = top_level_rows(session);
        if self.errors_only {
            rows.retain(|&row| contains_failure(session, row));
            if rows.is_empty() {
                return writeln!(out, "No step failed.");
            }
        }

        let mut writer = TimelineWriter {
            out,
            session,
            style: self.style,
            full: self.full,
            trace: self.trace,
            changes: changes_by_row(session),
        };
        let mut previous_day = units::day(session.summary().first);
        for row in rows {
            let day = units::day(session.row(row).start_time);
            if day != previous_day {
                writer.write_day(&day)?;
                previous_day = day;
            }
            writer.write_row(row, 0)?;
        }
        Ok(())
    }
}

/// The rows that are inside no other. Steps go by their numbers, even if the clock jumped. A row
/// without a number stays behind the step that began before it.
fn top_level_rows(session: &Session) -> Vec<usize> {
    let mut rows_with_step = Vec::new();
    let mut latest_step = 0;
    for row in 0..session.rows().len() {
        if session.parent_of(row).is_some() {
            continue;
        }
        if let Some(step) = session.numbers_of(row).start {
            latest_step = step;
        }
        rows_with_step.push((latest_step, row));
    }

    rows_with_step.sort_unstable();
    rows_with_step.into_iter().map(|(_, row)| row).collect()
}

/// Whether a row, or any row inside it, failed.
fn contains_failure(session: &Session, row: usize) -> bool {
    let mut children = session.children_of(row).iter();
    is_failure(session.row(row)) || children.any(|&child| contains_failure(session, child))
}

/// What each state row changed.
fn changes_by_row(session: &Session) -> HashMap<usize, Vec<StateChange>> {
    let mut states = States::default();
    let mut by_row = HashMap::new();
    for row in session.numbered_rows() {
        let changes = states.apply(row.record);
        if !changes.is_empty() {
            by_row.insert(row.index, changes);
        }
    }
    by_row
}

/// Something that is shown beneath a row.
enum Nested {
    Row(usize),
    Log(LogLine),
}

/// The rows and the log lines directly inside a row, in the order of their times.
fn nested_in(session: &Session, row: usize) -> Vec<Nested> {
    let logs_of = |row: &Record| LogLine::all_in(row).into_iter().map(Nested::Log);

    let mut nested: Vec<_> = logs_of(session.row(row)).collect();
    for &child in session.children_of(row) {
        if is_log_row(session.row(child)) {
            nested.extend(logs_of(session.row(child)));
        } else {
            nested.push(Nested::Row(child));
        }
    }

    let time_of = |item: &Nested| -> Option<Micros> {
        match item {
            Nested::Row(child) => Some(session.row(*child).start_time),
            Nested::Log(log) => units::parse_rfc3339(&log.time),
        }
    };
    nested.sort_by_cached_key(time_of);
    nested
}

/// Writes the lines below the header. A `depth` is the number of rows that a line is inside.
struct TimelineWriter<'a> {
    out: &'a mut dyn Write,
    session: &'a Session,
    style: Style,
    full: bool,
    trace: Option<TraceId>,
    changes: HashMap<usize, Vec<StateChange>>,
}

impl TimelineWriter<'_> {
    fn write_day(&mut self, day: &str) -> fmt::Result {
        let line = format!("{:STEP_COLUMNS$}{GAP}{day}", "");
        writeln!(self.out, "{}", self.style.paint(Tone::Faint, line))
    }

    /// Writes a row and all that is inside it.
    fn write_row(&mut self, index: usize, depth: usize) -> fmt::Result {
        let row = self.session.row(index);
        if is_log_row(row) {
            // It has no line of its own.
            return self.write_nested(index, depth);
        }

        match row.kind {
            Kind::State => self.write_state(index, depth)?,
            Kind::Span => self.write_span(index, depth)?,
            Kind::Marker | Kind::Event => self.write_event(index, depth)?,
            _ => {
                self.write_message(index, depth)?;
                self.write_message_details(row, depth + 1)?;
            }
        }
        self.write_nested(index, depth + 1)
    }

    fn write_span(&mut self, index: usize, depth: usize) -> fmt::Result {
        let row = self.session.row(index);
        let fields = fields_text(&parse_or_default(&row.attributes));
        let room = self.room(depth).saturating_sub(DURATION_COLUMNS);
        let text = self.shorten(&format!("{}{fields}", row.name), room);

        let ending = match row.duration_ms {
            Some(milliseconds) => duration(milliseconds),
            None => row.status.as_str().into(),
        };
        let tone = if is_failure(row) {
            Tone::Bad
        } else {
            Tone::Faint
        };
        let ending = self.style.paint(tone, ending);
        self.write_line(Some(index), depth, &format!("{text}{GAP}{ending}"))
    }

    fn write_event(&mut self, index: usize, depth: usize) -> fmt::Result {
        let row = self.session.row(index);
        let (tone, label) = event_label(row);

        let is_from_application = row.kind == Kind::Event && !is_lifecycle_event(row);
        let text = match &row.data {
            Some(data) if self.full && is_from_application => data.to_string(),
            _ => event_text(row),
        };
        let text = self.shorten(&text, self.room(depth).saturating_sub(label.len()));

        let label = self.style.paint(tone, label);
        let flags = self.flags_text(row);
        self.write_line(Some(index), depth, &format!("{label} {text}{flags}"))
    }

    /// `name arguments → outcome  duration`
    fn write_message(&mut self, index: usize, depth: usize) -> fmt::Result {
        let row = self.session.row(index);
        let mut name = fit(title(row), MAX_NAME_COLUMNS);
        if row.direction == Some(Direction::Outbound) {
            name.insert_str(0, "← ");
        }
        let time = match row.duration_ms {
            Some(milliseconds) if row.kind == Kind::Request => duration(milliseconds),
            _ => String::new(),
        };

        let taken = width(&name) + width(&time) + SEPARATOR_COLUMNS;
        let exchange = self.exchange_text(row, self.room(depth).saturating_sub(taken));

        let name_tone = if row.tool.is_some() {
            Tone::Strong
        } else {
            Tone::Faint
        };
        let name = self.style.paint(name_tone, name);
        let time = self.style.paint(Tone::Faint, time);
        let flags = self.flags_text(row);
        let line = format!("{name}{exchange}{GAP}{time}{flags}");
        self.write_line(Some(index), depth, &line)
    }

    /// ` arguments → outcome`, less whichever is empty.
    fn exchange_text(&self, row: &Record, room: usize) -> String {
        let is_fatal = row.is_unanswered() && self.session.status() == SessionStatus::Killed;
        let outcome = if is_fatal {
            "unfinished: the server died here".into()
        } else {
            outcome(row)
        };

        // Each gets the room that the other leaves, and at least half.
        let arguments_room = room.saturating_sub(width(&outcome)).max(room / 2);
        let arguments = fit(&arguments(row), arguments_room.max(MIN_TEXT_COLUMNS));
        let outcome_room = room.saturating_sub(width(&arguments));
        let outcome = if row.status == Status::Ok {
            fit(&outcome, outcome_room.max(MIN_TEXT_COLUMNS))
        } else {
            let tone = if is_failure(row) {
                Tone::Bad
            } else {
                Tone::Warning
            };
            let text = fit(&outcome, outcome_room.max(MIN_ERROR_COLUMNS));
            self.style.paint(tone, text)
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
        if self.full {
            self.write_payload(Part::Request, row.request.bytes(), depth)?;
            self.write_payload(Part::Response, row.response.bytes(), depth)?;
        }
        if self.full || (row.kind == Kind::Request && is_failure(row)) {
            self.write_remark(depth, &format!("trace {}", row.key.trace))?;
        }
        Ok(())
    }

    fn write_payload(&mut self, part: Part, bytes: Option<&[u8]>, depth: usize) -> fmt::Result {
        let Some(bytes) = bytes else {
            return Ok(());
        };
        let label = self.style.paint(Tone::Faint, part.as_str());
        let text = String::from_utf8_lossy(bytes);
        self.write_line(None, depth, &format!("{label} {}", clean(&text)))
    }

    fn write_state(&mut self, index: usize, depth: usize) -> fmt::Result {
        for (position, text) in self.change_texts(index).iter().enumerate() {
            let text = self.shorten(text, self.room(depth));
            let text = self.style.paint(Tone::State, format!("Δ {text}"));
            if position == 0 {
                let flags = self.flags_text(self.session.row(index));
                self.write_line(Some(index), depth, &format!("{text}{flags}"))?;
            } else {
                self.write_line(None, depth, &text)?;
            }
        }
        Ok(())
    }

    /// The lines of a state row. There is at least one.
    fn change_texts(&self, index: usize) -> Vec<String> {
        let Some(changes) = self.changes.get(&index) else {
            // What it changed is not known, so the row is shown as it is stored.
            let row = self.session.row(index);
            let data = row.data.as_deref().unwrap_or("changed");
            return vec![format!("{} {data}", state_name(row))];
        };

        let limit = if self.full { usize::MAX } else { MAX_CHANGES };
        let mut texts: Vec<_> = changes.iter().take(limit).map(describe_change).collect();
        let left_out = changes.len() - texts.len();
        if left_out > 0 {
            texts.push(format!("and {} more", count(left_out, "change")));
        }
        texts
    }

    /// Writes the rows and the log lines inside a row.
    fn write_nested(&mut self, index: usize, depth: usize) -> fmt::Result {
        let nested = nested_in(self.session, index);

        // The last lines before a failure say the most, so it is the first that are left out.
        let mut logs_to_skip = 0;
        if !self.full {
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
                Nested::Log(log) => self.write_log(&log, index, depth)?,
            }
        }
        Ok(())
    }

    fn write_log(&mut self, log: &LogLine, holder: usize, depth: usize) -> fmt::Result {
        let level = log.level.as_ref().and_then(Value::as_str);
        let level = level.unwrap_or("EVENT");
        let tone = match level {
            "ERROR" | "PANIC" => Tone::Bad,
            "WARN" => Tone::Warning,
            _ => Tone::Faint,
        };

        let mut room = self.room(depth);
        if level == "PANIC" {
            room = room.max(MIN_PANIC_COLUMNS);
        }
        let text = format!("{}{}", log.message, fields_text(&log.fields));
        let text = self.shorten(&text, room);

        // A line outside any call shows the time of the row that holds it.
        let row = if depth == 0 { Some(holder) } else { None };
        let level = self.style.paint(tone, level);
        self.write_line(row, depth, &format!("{level} {text}"))
    }

    fn write_remark(&mut self, depth: usize, remark: &str) -> fmt::Result {
        let remark = self.style.paint(Tone::Faint, remark);
        self.write_line(None, depth, &remark)
    }

    /// Writes a text that is already safe, behind the step and the time of its row, if it has one.
    fn write_line(&mut self, row: Option<usize>, depth: usize, text: &str) -> fmt::Result {
        let time = match row {
            Some(index) if depth == 0 => time_of_day(self.session.row(index).start_time),
            _ => String::new(),
        };
        let time = self
            .style
            .paint(Tone::Faint, format!("{time:TIME_COLUMNS$}"));
        let step = self.step_column(row);
        let indent = GAP.repeat(depth);

        let line = format!("{step}{GAP}{time}{GAP}{indent}{text}");
        writeln!(self.out, "{}", line.trim_end())
    }

    /// A row's step number, with a mark if the row is in the trace to highlight.
    fn step_column(&self, row: Option<usize>) -> String {
        let mut number = String::new();
        let mut is_highlighted = false;
        if let Some(index) = row
            && let Some(step) = self.session.numbers_of(index).start
        {
            number = step.to_string();
            is_highlighted = self.trace == Some(self.session.row(index).key.trace);
        }

        if is_highlighted {
            let column = format!(">{number:>digits$}", digits = STEP_COLUMNS - 1);
            self.style.paint(Tone::Highlight, column)
        } else {
            let column = format!("{number:>STEP_COLUMNS$}");
            self.style.paint(Tone::Faint, column)
        }
    }

    /// `  [request.masked]`, or nothing for a row whose content is as it was.
    fn flags_text(&self, row: &Record) -> String {
        let flags = row.flags.names();
        if flags.is_empty() {
            return String::new();
        }
        let text = format!("{GAP}[{}]", flags.join(", "));
        self.style.paint(Tone::Warning, text)
    }

    /// The columns that a line has for its text.
    fn room(&self, depth: usize) -> usize {
        let taken = MARGIN_COLUMNS + depth * GAP.len();
        self.style.width.saturating_sub(taken)
    }

    /// Makes a text safe and, unless the timeline is full, cuts it to its room.
    fn shorten(&self, text: &str, room: usize) -> String {
        if self.full {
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
        name if is_lifecycle_event(row) => (Tone::Faint, name.into()),
        "user_message" => (Tone::Good, "user:".into()),
        "assistant_message" => (Tone::Good, "assistant:".into()),
        name => (Tone::Good, format!("{name}:")),
    }
}
