//! What is known of a server's death: the calls that were open, and its last words.

use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status};
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::store::SessionStatus;
use serde::Serialize;

use super::{Session, is_log_row};

/// The most lines of stderr that count as last words.
const MAX_LAST_LINES: usize = 10;
/// A proxy reads stdout and stderr apart, so a line may be recorded before a response that came first.
const STREAMS_APART: Micros = units::SECOND;

/// What points to a call as the cause.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// It panicked.
    Panic,
    /// No other call was open.
    OnlyCall,
    /// It logged, or did something else, after all that the others did.
    LastLog,
    /// It started after all that the others did.
    LatestStart,
}

/// The calls that were open when the server died.
#[derive(Clone, Default)]
pub struct Suspects {
    /// Their rows, the likeliest cause first.
    pub rows: Vec<usize>,
    /// What points to the first.
    pub evidence: Option<Evidence>,
}

/// The last that was seen of an open call. The greater, the likelier it is the cause.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LastSign {
    has_panicked: bool,
    time: Micros,
    row: usize,
}

impl LastSign {
    fn of(session: &Session, call: usize) -> Self {
        let mut sign = Self {
            has_panicked: false,
            time: 0,
            row: call,
        };
        let mut unseen = vec![call];
        while let Some(row) = unseen.pop() {
            sign.add(&session.row(row));
            unseen.extend(session.children_of(row));
        }
        sign
    }

    fn add(&mut self, row: &Record) {
        self.time = self.time.max(row.start_time);
        for line in row.span_events() {
            self.time = self.time.max(units::parse_rfc3339(&line.time).unwrap_or(0));
            let level = line.attributes.get("level");
            self.has_panicked |= level.is_some_and(|level| level == names::PANIC_LEVEL);
        }
    }
}

impl Suspects {
    pub(super) fn of(session: &Session) -> Self {
        let is_open = |&row: &usize| {
            session.facts_of(row).status != Status::Ok && session.died_during(&session.row(row))
        };
        let open_rows = (0..session.rows().len()).filter(is_open);
        let mut signs: Vec<_> = open_rows.map(|row| LastSign::of(session, row)).collect();
        signs.sort_by(|a, b| b.cmp(a));

        let evidence = signs.first().map(|first| {
            if first.has_panicked {
                Evidence::Panic
            } else if session.summary().unanswered == 1 {
                Evidence::OnlyCall
            } else if first.time > session.row(first.row).start_time {
                Evidence::LastLog
            } else {
                Evidence::LatestStart
            }
        });
        Self {
            rows: signs.iter().map(|sign| sign.row).collect(),
            evidence,
        }
    }

    /// The row of the likeliest cause.
    pub fn first(&self) -> Option<usize> {
        self.rows.first().copied()
    }
}

/// What a proxied server that died wrote on stderr last, leaving out what is older than its last work.
pub(super) fn last_stderr(session: &Session) -> Vec<String> {
    if session.status() != SessionStatus::Killed && !session.summary().has_crashed {
        return Vec::new();
    }
    let rows = session.rows();
    let first_open_call = rows.iter().find(|row| row.is_unanswered());
    let last_work = match first_open_call {
        Some(call) => call.start_time,
        None => {
            let messages = rows.all_facts().filter(|row| row.kind.is_message());
            messages.map(|row| row.start_time).max().unwrap_or(0)
        }
    };

    let recent = rows.of_kind(Kind::Span).rev().filter(|row| is_log_row(row));
    let mut lines: Vec<_> = recent
        .take_while(|row| row.start_time >= last_work - STREAMS_APART)
        .flat_map(|row| row.span_events())
        .filter(|line| {
            line.attributes
                .get("level")
                .is_some_and(|level| level == names::STDERR_LEVEL)
        })
        .filter(|line| !line.name.trim().is_empty())
        .take(MAX_LAST_LINES)
        .map(|line| line.name)
        .collect();
    lines.reverse();
    lines
}
