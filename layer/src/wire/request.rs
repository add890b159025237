//! One request from its arrival to its end.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::{self, Object};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Change, Direction, Flags, Kind, Part, Status};
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::journal::{Entry, Field, Op};

use super::content::Content;
use crate::logs::LogRoom;
use crate::session::{Place, Scope};
use mcp_trace_core::mcp::envelope::Envelope;

/// The most that is kept of a name or an id outside the message itself.
pub(super) const MAX_NAME_BYTES: usize = 512;
const MAX_ERROR_BYTES: usize = 2048;

/// Whose history the caller may read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// It started this process: all of the service's earlier runs.
    Service,
    /// It has a session or credentials: its own session.
    Session,
    /// It cannot be told from other callers: none.
    #[cfg_attr(
        not(feature = "http"),
        allow(dead_code, reason = "only HTTP has anonymous callers")
    )]
    None,
}

/// What a row's first entry says about a message.
pub(super) struct Heading {
    /// The span's name, which is the method and then the tool or the prompt, and behind it the id.
    text: String,
    method_length: usize,
    name_length: usize,
    pub(super) direction: Direction,
    pub(super) parent: Option<Key>,
}

impl Heading {
    pub(super) fn new(envelope: &Envelope<'_>, direction: Direction, parent: Option<Key>) -> Self {
        let mut text = String::with_capacity(64);
        text.push_str(units::prefix(
            &envelope.method.and_then(json::text).unwrap_or_default(),
            MAX_NAME_BYTES,
        ));
        let (method_length, has_subject) = (
            text.len(),
            text == methods::TOOLS_CALL || text == "prompts/get",
        );
        if let Some(subject) = envelope.name.filter(|_| has_subject).and_then(json::text) {
            text.push(' ');
            text.push_str(units::prefix(&subject, MAX_NAME_BYTES));
        }
        let (name_length, id) = (text.len(), envelope.id.unwrap_or_default());
        text.push_str(&String::from_utf8_lossy(
            &id[..id.len().min(MAX_NAME_BYTES)],
        ));
        Self {
            text,
            method_length,
            name_length,
            direction,
            parent,
        }
    }

    /// For a message whose method, if it has one, means nothing.
    pub(super) fn unnamed(
        envelope: &Envelope<'_>,
        direction: Direction,
        parent: Option<Key>,
    ) -> Self {
        Self::new(
            &Envelope {
                id: envelope.id,
                ..Envelope::default()
            },
            direction,
            parent,
        )
    }

    pub(super) fn name(&self) -> &str {
        &self.text[..self.name_length]
    }

    pub(super) fn method(&self) -> &str {
        &self.text[..self.method_length]
    }

    pub(super) fn subject(&self) -> Option<&str> {
        self.text.get(self.method_length + 1..self.name_length)
    }

    pub(super) fn tool(&self) -> Option<&str> {
        self.subject()
            .filter(|_| self.method() == methods::TOOLS_CALL)
    }

    pub(super) fn add_to(&self, entry: &mut Entry<'_>, kind: Kind) {
        entry
            .kind(kind)
            .direction(self.direction)
            .parent(self.parent.map(|parent| parent.span));
        entry.text(
            Field::Name,
            if self.name_length == 0 {
                kind.as_str()
            } else {
                self.name()
            },
        );
        entry.maybe(
            Field::Method,
            Some(self.method()).filter(|method| !method.is_empty()),
        );
        let id = Some(&self.text[self.name_length..]).filter(|id| !id.is_empty());
        entry
            .maybe(Field::Tool, self.tool())
            .maybe(Field::RequestId, id);
    }
}

/// How a request ended.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) status: Status,
    pub(crate) error_type: Option<String>,
    pub(crate) error_message: Option<String>,
    pub(crate) attributes: Object,
}

impl Outcome {
    pub(crate) fn without_answer(status: Status, why: &str) -> Self {
        let mut outcome = Self {
            status,
            ..Self::default()
        };
        outcome.attributes.text("mcp_trace.ended_by", why);
        outcome
    }

    pub(crate) fn failure(error_type: impl Into<String>, error_message: Option<String>) -> Self {
        Self {
            status: Status::Error,
            error_type: Some(error_type.into()),
            error_message,
            ..Self::default()
        }
    }

    /// Any JSON-RPC error is a failure, and so is a result with `isError`.
    pub(super) fn of_response(response: &Envelope<'_>) -> Self {
        let Some(error) = response.error else {
            return if response.is_error {
                Self::failure("tool_error", response.texts().next().map(Into::into))
            } else {
                Self::default()
            };
        };
        let code = json::get(error, &["code"])
            .and_then(|code| serde_json::from_slice::<i64>(code).ok())
            .map(|code| code.to_string());
        let message = json::get(error, &["message"])
            .and_then(json::text)
            .map(Into::into);
        let mut outcome = Self::failure(code.as_deref().unwrap_or("_OTHER"), message);
        // The conventions have renamed this key, and readers of either are about.
        outcome
            .attributes
            .maybe("rpc.status_code", code.as_deref())
            .maybe("rpc.response.status_code", code.as_deref());
        outcome
    }

    pub(super) fn add_to(mut self, entry: &mut Entry<'_>, keeps_text: bool) {
        if self.status != Status::Ok {
            let message = self
                .error_message
                .as_deref()
                .filter(|_| keeps_text)
                .map(|text| units::prefix(text, MAX_ERROR_BYTES));
            entry
                .status(self.status)
                .maybe(Field::ErrorType, self.error_type.as_deref())
                .maybe(Field::ErrorMessage, message);
        }
        if !self.attributes.is_empty() {
            entry.text(Field::MoreAttributes, &self.attributes.finish());
        }
    }
}

pub(crate) struct Request {
    pub(crate) key: Key,
    /// Where things inside the call go.
    pub(crate) scope: Scope,
    pub(crate) logs: LogRoom,
    pub(crate) trace_state: Option<String>,
    #[cfg_attr(
        not(feature = "tools"),
        expect(dead_code, reason = "only the recording tools read history")
    )]
    pub(crate) access: Access,
    pub(crate) has_panicked: AtomicBool,
    /// Orders the requests whose handlers have returned. `u64::MAX` until then.
    pub(crate) handled_at: AtomicU64,
    pub(super) is_over: AtomicBool,
    pub(super) heading: Heading,
    pub(super) fingerprint: u64,
    pub(super) progress_token: Option<u64>,
    pub(super) exchange: u64,
    /// The first request of the chain of rounds or polls that this one belongs to.
    pub(super) first: Key,
    /// The name of the state that the result is.
    pub(super) watched: Option<String>,
    pub(super) began_in_recording: bool,
    /// Whether the journal has the row's start.
    pub(super) is_stored: bool,
    pub(super) start_time: Micros,
    pub(super) started: Instant,
}

impl Request {
    pub(crate) fn method(&self) -> &str {
        self.heading.method()
    }

    #[cfg(all(feature = "http", feature = "rmcp"))]
    pub(crate) fn has_id(&self, id: &[u8]) -> bool {
        self.fingerprint == super::pending::id_fingerprint(Direction::Inbound, id)
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// Takes the result as state, and finds a failure that it reports only in its text.
    pub(super) fn read_result(&self, result: &Envelope<'_>, outcome: &mut Outcome) {
        let rules = &self.scope.session.sink.policy.failure_rules;
        if let Some(tool) = self.heading.tool().filter(|_| !rules.is_empty())
            && let Some(text) = result
                .texts()
                .find(|text| rules.iter().any(|is_error| is_error(tool, text)))
        {
            *outcome = Outcome::failure(names::ERROR_IN_TEXT, Some(text.into()));
        } else if let Some(name) = &self.watched {
            let structured = result
                .structured
                .and_then(|json| serde_json::from_slice(json).ok());
            let in_text = || {
                result
                    .texts()
                    .find_map(|text| serde_json::from_str(&text).ok())
            };
            // Text that is not JSON is still a state, though one that changes as a whole.
            if let Some(value) = structured
                .or_else(in_text)
                .or_else(|| result.texts().next().map(Into::into))
            {
                self.scope.state(name, value);
            }
        }
    }

    pub(super) fn finish(&self, outcome: Outcome, response: Option<&Content<'_>>) {
        self.logs.close();
        self.is_over.store(true, Relaxed);
        let (
            Scope {
                session, allowance, ..
            },
            status,
        ) = (&self.scope, outcome.status);
        if allowance.capture != Capture::Off && !session.is_behind_proxy() {
            let elapsed = self.started.elapsed();
            let end_time = self.start_time + elapsed.as_micros() as Micros;
            let mut entry = if self.is_stored {
                Entry::new(Op::End, self.key, end_time)
            } else {
                self.stand_in(end_time)
            };
            if status != Status::Unfinished {
                entry.duration_ms(elapsed.as_nanos() as f64 / 1e6);
            }
            outcome.add_to(&mut entry, allowance.keeps_content());
            // The client's answers are what a replay sends, so they count as requests.
            let is_input =
                self.heading.direction == Direction::Outbound && allowance.keeps_content();
            let kept = is_input || allowance.capture.keeps_results(self.began_in_recording);
            response.inspect(|response| {
                response.add_to(
                    &mut entry,
                    Part::Response,
                    kept.then_some(allowance.max_bytes),
                )
            });
            let place = if response.is_some() {
                Place::End
            } else {
                Place::Aside
            };
            if self.is_stored {
                session.write_essential(&mut entry, place)
            } else {
                session.write(&mut entry, place)
            };
            if status == Status::Ok && self.method() == "ping" {
                session.count_ping();
            }
        }
        if self.began_in_recording && self.heading.tool().is_some() {
            self.scope.count_call(status == Status::Error);
        }
    }

    /// A whole row for a request whose start could not be written.
    fn stand_in<'a>(&self, end_time: Micros) -> Entry<'a> {
        let mut entry = Entry::new(Op::Whole, self.key, self.start_time);
        self.heading.add_to(&mut entry, Kind::Request);
        entry
            .integer(Field::EndTime, end_time)
            .flags(Flags::of(Part::Request, Change::Omitted));
        entry
    }
}
