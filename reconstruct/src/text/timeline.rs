//! The timeline: a header, then a line for each step, with what happened inside a call beneath it.

use std::collections::HashMap;
use std::fmt::{self, Write};

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::{Change, Direction, Kind, Part, Status, parse_or_default};
use mcp_trace_core::{names, units};
use serde_json::{Map, Value};

use super::{
    Style, Tone, arguments, clean, clip, count, describe_change, duration, event_text, moment,
    outcome, title,
};
use crate::document::{Log, last_events};
use crate::session::has_failed;
use crate::session::state::{StateChange, States, state_name};
use crate::{Session, SessionStatus};

/// Without `--full`, the most log lines shown for one call, and the most changes for one state row.
const MAX_LOGS: usize = 20;
const MAX_CHANGES: usize = 8;
/// The step, the time and the spaces around them.
const MARGIN: usize = 22;

/// A session as text.
pub struct Timeline<'a> {
    /// What is shown.
    pub session: &'a Session,
    /// How it is shown.
    pub style: Style,
    /// Whether payloads are whole.
    pub full: bool,
    /// Whether only failures are shown.
    pub errors_only: bool,
    /// The trace to highlight.
    pub trace: Option<TraceId>,
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timeline {
            session: self,
            style: Style::default(),
            full: false,
            errors_only: false,
            trace: None,
        }
        .fmt(f)
    }
}

/// A session's figures, and how it ended.
pub fn header(session: &Session, style: Style) -> String {
    let summary = &session.summary;
    let mut lines = vec![(
        "session",
        format!(
            "{}  {}",
            style.paint(Tone::Strong, session.id()),
            clean(session.service())
        ),
    )];
    let mut add = |label, text: Option<String>| {
        lines.extend(
            text.filter(|text| !text.is_empty())
                .map(|text| (label, clip(&text, style.width.max(80) * 2))),
        )
    };
    add("server", summary.server.clone());
    let version = session
        .protocol_version()
        .map(|version| format!("MCP {version}"));
    add(
        "client",
        Some(
            [summary.client.clone(), version]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(", "),
        ),
    );
    add("user", summary.user.clone());
    add("about", Some(fields(&summary.metadata).trim().into()));
    add(
        "started",
        Some(format!(
            "{} UTC, lasting {}",
            moment(summary.first),
            duration((summary.last - summary.first) as f64 / 1000.0)
        )),
    );
    let kinds: Vec<_> = summary
        .error_types
        .iter()
        .map(|(kind, number)| format!("{number} {kind}"))
        .collect();
    let kinds = if kinds.is_empty() {
        String::new()
    } else {
        format!(" ({})", kinds.join(", "))
    };
    add(
        "traffic",
        Some(format!(
            "{}, {}{kinds}, {}",
            count(summary.calls, "call"),
            count(summary.errors, "error"),
            units::size_text(summary.bytes)
        )),
    );
    for recording in &summary.recordings {
        add(
            "goal",
            Some(format!(
                "{} (recording {})",
                recording.goal.as_deref().unwrap_or("not recorded"),
                recording.name.as_ref().unwrap_or(&recording.id)
            )),
        );
    }
    for (kind, (step, row)) in last_events(session) {
        add(
            "last",
            Some(format!(
                "{kind} at step {step}: {}",
                clip(&event_text(row), 80)
            )),
        );
    }
    add(
        "masked",
        Some(session.count(Change::Masked))
            .filter(|rows| *rows > 0)
            .map(|rows| count(rows, "row")),
    );
    let reason = summary
        .end_reason
        .as_deref()
        .unwrap_or("no reason is recorded");
    let fatal: Vec<_> = session
        .ordered_rows()
        .filter(|(.., row)| row.is_unanswered())
        .take(3)
        .map(|(step, _, row)| format!("step {step} ({})", title(row)))
        .collect();
    lines.push(match session.status() {
        SessionStatus::Active => ("status", style.paint(Tone::Good, "active")),
        SessionStatus::Killed => {
            let during = if fatal.is_empty() {
                "a call that is not shown".into()
            } else {
                fatal.join(", ")
            };
            (
                "status",
                style.paint(Tone::Bad, format_args!("killed during {during}: {reason}")),
            )
        }
        _ => ("status", format!("ended: {}", clean(reason))),
    });
    lines.extend(
        session
            .incomplete_reasons()
            .iter()
            .map(|reason| ("lacking", style.paint(Tone::Warning, reason))),
    );
    lines
        .iter()
        .map(|(label, text)| {
            format!(
                "{}{text}\n",
                style.paint(Tone::Faint, format_args!("{label:<9}"))
            )
        })
        .collect()
}

fn fields(fields: &Map<String, Value>) -> String {
    let field = |(key, value): (&String, &Value)| match (key.strip_prefix("mcp_trace."), value) {
        (Some(mark @ ("masked" | "cut" | "omitted")), _) => format!(" [{mark}]"),
        (Some(_), _) => String::new(),
        (None, Value::String(text)) => format!(" {key}={text}"),
        (None, value) => format!(" {key}={value}"),
    };
    fields.iter().map(field).collect()
}

/// Something that gets a line: a row, or one of a row's logs.
enum Item {
    Row(usize),
    Log(Log),
}

struct Printer<'a> {
    options: &'a Timeline<'a>,
    session: &'a Session,
    style: Style,
    changes: HashMap<usize, Vec<StateChange>>,
}

impl fmt::Display for Timeline<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (session, mut states) = (self.session, States::default());
        let changes = session
            .ordered_rows()
            .map(|(_, at, row)| (at, states.apply(row)))
            .filter(|(_, changes)| !changes.is_empty())
            .collect();
        let printer = Printer {
            options: self,
            session,
            style: self.style,
            changes,
        };
        writeln!(out, "{}", header(session, self.style))?;

        let mut roots: Vec<_> = (0..session.rows.len())
            .filter(|&at| session.parents[at].is_none())
            .collect();
        printer.sort(&mut roots);
        roots.retain(|&at| {
            !self.errors_only
                || printer
                    .descendants(at)
                    .any(|at| has_failed(&session.rows[at]))
        });
        if roots.is_empty() && self.errors_only {
            writeln!(out, "No step failed.")?;
        }
        let mut day = units::day(session.summary.first);
        for at in roots {
            let today = units::day(session.rows[at].start_time);
            if today != day {
                writeln!(
                    out,
                    "{}",
                    self.style
                        .paint(Tone::Faint, format_args!("{:8}{today}", ""))
                )?;
                day = today;
            }
            printer.row(out, at, 0)?;
        }
        Ok(())
    }
}

impl Printer<'_> {
    /// Steps go by their numbers even if the clock jumped, and rows without one by the time.
    fn sort(&self, rows: &mut [usize]) {
        let mut latest = 0;
        let after: HashMap<_, _> = rows
            .iter()
            .map(|&at| {
                latest = self.session.numbers[at].0.unwrap_or(latest);
                (at, latest)
            })
            .collect();
        rows.sort_by_key(|at| after[at]);
    }

    fn descendants(&self, row: usize) -> impl Iterator<Item = usize> {
        let mut waiting = vec![row];
        std::iter::from_fn(move || {
            waiting
                .pop()
                .inspect(|&at| waiting.extend(&self.session.children[at]))
        })
    }

    fn clip(&self, text: &str, room: usize) -> String {
        clip(
            text,
            if self.options.full {
                usize::MAX
            } else {
                room.max(20)
            },
        )
    }

    fn room(&self, depth: usize) -> usize {
        self.style.width.saturating_sub(MARGIN + 2 * depth + 2)
    }

    fn line(
        &self,
        out: &mut dyn Write,
        row: Option<usize>,
        depth: usize,
        text: &str,
    ) -> fmt::Result {
        let record = row.map(|at| &self.session.rows[at]);
        let number = row
            .and_then(|at| self.session.numbers[at].0)
            .map_or(String::new(), |number| number.to_string());
        let time = record
            .filter(|_| depth == 0)
            .map_or(String::new(), |record| {
                units::rfc3339(record.start_time)
                    .chars()
                    .skip(11)
                    .take(12)
                    .collect()
            });
        let number = match record.is_some_and(|record| {
            Some(record.key.trace) == self.options.trace && record.kind != Kind::Span
        }) {
            true => self
                .style
                .paint(Tone::Highlight, format_args!(">{number:>5}")),
            false => self.style.paint(Tone::Faint, format_args!("{number:>6}")),
        };
        writeln!(
            out,
            "{}",
            format!(
                "{number}  {}  {}{text}",
                self.style.paint(Tone::Faint, format_args!("{time:12}")),
                "  ".repeat(depth)
            )
            .trim_end()
        )
    }

    fn row(&self, out: &mut dyn Write, at: usize, depth: usize) -> fmt::Result {
        let (row, style) = (&self.session.rows[at], self.style);
        let flags = row.flags.names();
        let flags = if flags.is_empty() {
            String::new()
        } else {
            style.paint(Tone::Warning, format_args!("  [{}]", flags.join(", ")))
        };
        let mut inner = depth + 1;
        match row.kind {
            Kind::State => self.state(out, at, depth, &flags)?,
            Kind::Span if row.name == names::LOG => inner = depth,
            Kind::Span => {
                let end = row.duration_ms.map_or(row.status.as_str().into(), duration);
                let text = self.clip(
                    &format!("{}{}", row.name, fields(&parse_or_default(&row.attributes))),
                    self.room(depth).saturating_sub(12),
                );
                self.line(
                    out,
                    Some(at),
                    depth,
                    &format!(
                        "{text}  {}",
                        style.paint(
                            if has_failed(row) {
                                Tone::Bad
                            } else {
                                Tone::Faint
                            },
                            end
                        )
                    ),
                )?;
            }
            Kind::Marker | Kind::Event => {
                let (label, tone) = match &*row.name {
                    _ if row.kind == Kind::Marker => ("── marker", Tone::Warning),
                    names::GAP => (names::GAP, Tone::Bad),
                    name if names::LIFECYCLE.contains(&name) => (name, Tone::Faint),
                    "user_message" => ("user:", Tone::Good),
                    "assistant_message" => ("assistant:", Tone::Good),
                    name => (&*format!("{name}:"), Tone::Good),
                };
                let whole = row.data.as_deref().filter(|_| {
                    self.options.full
                        && row.kind == Kind::Event
                        && !names::LIFECYCLE.contains(&&*row.name)
                });
                let text = self.clip(
                    &whole.map_or_else(|| event_text(row), String::from),
                    self.room(depth).saturating_sub(label.len()),
                );
                self.line(
                    out,
                    Some(at),
                    depth,
                    &format!("{} {text}{flags}", style.paint(tone, label)),
                )?;
            }
            _ => self.message(out, at, depth, &flags)?,
        }
        self.inside(out, at, inner)
    }

    fn message(&self, out: &mut dyn Write, at: usize, depth: usize, flags: &str) -> fmt::Result {
        let (row, style) = (&self.session.rows[at], self.style);
        let name = format!(
            "{}{}",
            if row.direction == Some(Direction::Outbound) {
                "← "
            } else {
                ""
            },
            clip(title(row), 60)
        );
        let killed = row.is_unanswered() && self.session.status() == SessionStatus::Killed;
        let (given, got) = (
            arguments(row),
            if killed {
                "unfinished: the server died here".into()
            } else {
                outcome(row)
            },
        );
        let time = row
            .duration_ms
            .filter(|_| row.kind == Kind::Request)
            .map_or(String::new(), duration);
        let room = self
            .room(depth)
            .saturating_sub(name.chars().count() + time.len() + 6);
        // Each gets what the other leaves, and at least half.
        let given = clip(
            &given,
            room.saturating_sub(got.chars().count())
                .max(room / 2)
                .max(20),
        );
        let got = clip(
            &got,
            room.saturating_sub(given.chars().count())
                .max(if row.status == Status::Ok { 20 } else { 100 }),
        );
        let got = match row.status {
            _ if got.is_empty() => got,
            Status::Ok => format!(" → {got}"),
            _ => format!(
                " → {}",
                style.paint(
                    if has_failed(row) {
                        Tone::Bad
                    } else {
                        Tone::Warning
                    },
                    got
                )
            ),
        };
        let name = style.paint(
            if row.tool.is_some() {
                Tone::Strong
            } else {
                Tone::Faint
            },
            name,
        );
        let gap = if given.is_empty() { "" } else { " " };
        self.line(
            out,
            Some(at),
            depth,
            &format!(
                "{name}{gap}{given}{got}  {}{flags}",
                style.paint(Tone::Faint, time)
            ),
        )?;
        for (part, payload) in [
            (Part::Request, &row.request),
            (Part::Response, &row.response),
        ] {
            if let Some(bytes) = payload.bytes().filter(|_| self.options.full) {
                self.line(
                    out,
                    None,
                    depth + 1,
                    &format!(
                        "{} {}",
                        style.paint(Tone::Faint, part.as_str()),
                        clean(&String::from_utf8_lossy(bytes))
                    ),
                )?;
            }
        }
        if self.options.full || (has_failed(row) && row.kind == Kind::Request) {
            self.line(
                out,
                None,
                depth + 1,
                &style.paint(Tone::Faint, format_args!("trace {}", row.key.trace)),
            )?;
        }
        Ok(())
    }

    fn state(&self, out: &mut dyn Write, at: usize, depth: usize, flags: &str) -> fmt::Result {
        let changes = self.changes.get(&at).map_or(&[][..], Vec::as_slice);
        let shown = if self.options.full {
            changes.len()
        } else {
            changes.len().min(MAX_CHANGES)
        };
        let mut lines: Vec<_> = changes[..shown].iter().map(describe_change).collect();
        lines.extend(
            (shown < changes.len())
                .then(|| format!("and {} more", count(changes.len() - shown, "change"))),
        );
        if lines.is_empty() {
            let row = &self.session.rows[at];
            lines.push(format!(
                "{} {}",
                state_name(row),
                row.data.as_deref().unwrap_or("changed")
            ));
        }
        lines.iter().enumerate().try_for_each(|(number, text)| {
            let text = self.style.paint(
                Tone::State,
                format_args!("Δ {}", self.clip(text, self.room(depth))),
            );
            self.line(
                out,
                (number == 0).then_some(at),
                depth,
                &format!("{text}{}", if number == 0 { flags } else { "" }),
            )
        })
    }

    fn inside(&self, out: &mut dyn Write, at: usize, depth: usize) -> fmt::Result {
        let (session, mut items) = (self.session, Vec::new());
        let logs = |row: usize| {
            session.rows[row]
                .span_events()
                .into_iter()
                .map(|event| (units::parse_rfc3339(&event.time), Item::Log(event.into())))
        };
        items.extend(logs(at));
        for &child in &session.children[at] {
            let row = &session.rows[child];
            if row.kind == Kind::Span && row.name == names::LOG {
                items.extend(logs(child))
            } else {
                items.push((Some(row.start_time), Item::Row(child)))
            }
        }
        items.sort_by_key(|(time, _)| *time);
        // The last lines before a failure say the most.
        let total = items
            .iter()
            .filter(|(_, item)| matches!(item, Item::Log(_)))
            .count();
        let mut hidden = if self.options.full {
            0
        } else {
            total.saturating_sub(MAX_LOGS)
        };
        if hidden > 0 {
            self.line(
                out,
                None,
                depth,
                &self.style.paint(
                    Tone::Faint,
                    format_args!("({}; --full shows them)", count(hidden, "earlier log line")),
                ),
            )?;
        }
        items.into_iter().try_for_each(|(_, item)| match item {
            Item::Row(child) => self.row(out, child, depth),
            Item::Log(_) if hidden > 0 => {
                hidden -= 1;
                Ok(())
            }
            Item::Log(log) => {
                let level = log
                    .level
                    .as_ref()
                    .and_then(Value::as_str)
                    .unwrap_or("EVENT");
                let tone = match level {
                    "ERROR" | "PANIC" => Tone::Bad,
                    "WARN" => Tone::Warning,
                    _ => Tone::Faint,
                };
                let text = self.clip(
                    &format!("{}{}", log.message, fields(&log.fields)),
                    self.room(depth).max(if level == "PANIC" { 400 } else { 0 }),
                );
                self.line(
                    out,
                    (depth == 0).then_some(at),
                    depth,
                    &format!("{} {text}", self.style.paint(tone, level)),
                )
            }
        })
    }
}
