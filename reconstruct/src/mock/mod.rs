//! Answers as a recorded server did, or as a routine expects its server to.
//!
//! A `recording` has the calls to serve, from a session or from a routine. `questions` finds the one
//! that a request repeats, and the [`Mock`] says what is to be done about it. A [`Connection`] does that
//! for one client, whatever the transport.

mod connection;
mod faults;
mod from_routine;
mod from_session;
mod improvise;
mod questions;
mod recording;
mod tally;

use std::sync::Mutex;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::json;
use mcp_trace_core::mcp::methods;
use mcp_trace_exporter::system::lock;

pub use connection::{Connection, End, Outlet, Playback};
pub use faults::Fault;
pub use tally::Summary;

use crate::client::Answer;
use crate::compare::Ignore;
use crate::raw_json::RawJson;
use crate::replacement::Replacement;
use crate::routine::Routine;
use crate::session::Session;
use faults::FaultKind;
use improvise::improvise;
use questions::{Question, RecordedQuestions, TimesAsked};
use recording::{Ending, RecordedCall, Recording, ServerMessage};
use tally::Tally;

/// How a mock differs from its recording.
#[derive(Default)]
pub struct Settings {
    /// What does not keep a request from matching.
    pub ignore: Ignore,
    /// Changes to the recorded text, applied in order.
    pub replace: Vec<Replacement>,
    /// What is to go wrong.
    pub faults: Vec<Fault>,
    /// Whether each call takes as long as it did.
    pub takes_recorded_time: bool,
}

/// A stand-in for one server, which any number of clients may use.
pub struct Mock {
    recording: Recording,
    questions: RecordedQuestions,
    faults: Vec<Fault>,
    takes_recorded_time: bool,
    tally: Mutex<Tally>,
}

/// A request to the mock. Its id and its progress token go back byte for byte.
struct MockRequest {
    method: String,
    id: RawJson,
    params: RawJson,
}

impl MockRequest {
    /// `None` for a message that needs no response.
    fn read(message: &RawJson) -> Option<Self> {
        Some(Self {
            method: json::text(message.get(&["method"])?)?.into_owned(),
            id: RawJson::new(message.get(&["id"])?),
            params: message.part(&["params"]),
        })
    }

    fn respond(&self, answer: &Answer) -> Action {
        Action::Respond(RawJson::new(answer.to_response(self.id.as_bytes())))
    }
}

/// One thing to do about a request.
enum Action {
    /// Until this long after the request came.
    WaitUntil(Duration),
    Send(ServerMessage),
    Respond(RawJson),
    /// Leaves the request with this id unanswered.
    Hang(RawJson),
    /// The same for a subscription, which stands for the one with the recorded id.
    Subscribe {
        id: RawJson,
        recorded_id: RawJson,
    },
    End(End),
}

impl Mock {
    /// A mock of a session's server.
    pub fn of_session(mut session: Session, settings: Settings) -> Result<Self> {
        for Replacement { old, new } in &settings.replace {
            session = session.replace(old, new);
        }
        Self::new(from_session::recording(&session), settings)
    }

    /// A mock of the routine's only server, or of the one with this name.
    pub fn of_routine(routine: &Routine, server: Option<&str>, settings: Settings) -> Result<Self> {
        Self::new(
            from_routine::recording(routine, server, &settings.replace)?,
            settings,
        )
    }

    fn new(mut recording: Recording, settings: Settings) -> Result<Self> {
        for fault in &settings.faults {
            if !recording.tools.contains(&fault.tool) {
                let tools = Vec::from_iter(recording.tools.iter().cloned()).join(", ");
                bail!("the fault {fault} names no tool of the recording, which has: {tools}");
            }
        }
        let questions = RecordedQuestions::new(&recording.calls, settings.ignore);
        recording.warnings.extend(questions.unmatched_rules());
        Ok(Self {
            recording,
            questions,
            faults: settings.faults,
            takes_recorded_time: settings.takes_recorded_time,
            tally: Mutex::default(),
        })
    }

    /// What its user should know before it serves.
    pub fn warnings(&self) -> &[String] {
        &self.recording.warnings
    }

    /// How the requests so far compare with the recorded ones.
    pub fn summary(&self) -> Summary {
        lock(&self.tally).summary(&self.recording.calls, &self.faults)
    }

    fn actions_for(&self, request: &MockRequest, times_asked: &mut TimesAsked) -> Vec<Action> {
        let question = Question::new(&request.method, &request.params.to_value());
        let mut delay = Duration::ZERO;
        // A call that goes wrong leaves its recorded reply for the next try.
        match lock(&self.tally).fault_for(&question, &self.faults) {
            None => {}
            Some(FaultKind::Slow(extra)) => delay = extra,
            Some(FaultKind::Hang) => return vec![Action::Hang(request.id.clone())],
            Some(FaultKind::Drop) => return vec![Action::End(End::Dropped)],
            Some(FaultKind::Fail) => {
                return vec![request.respond(&faults::tool_error(&self.recording))];
            }
            Some(FaultKind::Error) => return vec![request.respond(&faults::protocol_error())],
        }

        let mut actions = vec![Action::WaitUntil(delay)];
        if let Some(position) = self.questions.next_call(&question, times_asked) {
            lock(&self.tally).note_served(position);
            self.add_recorded(
                &self.recording.calls[position],
                request,
                delay,
                &mut actions,
            );
        } else if let Some(answer) = improvise(&self.recording, request) {
            actions.push(request.respond(&answer));
        } else {
            lock(&self.tally).note_missed(&question);
            actions.push(request.respond(&self.questions.refuse(&question)));
        }
        actions
    }

    fn add_recorded(
        &self,
        call: &RecordedCall,
        request: &MockRequest,
        delay: Duration,
        actions: &mut Vec<Action>,
    ) {
        let wait_until = |recorded: Duration| {
            let own = if self.takes_recorded_time {
                recorded
            } else {
                Duration::ZERO
            };
            Action::WaitUntil(delay + own)
        };
        if let Ending::StaysOpen { recorded_id } = &call.ending {
            actions.push(Action::Subscribe {
                id: request.id.clone(),
                recorded_id: recorded_id.clone(),
            });
        }
        for message in &call.messages {
            if let Some(message) = message.for_request(&request.params) {
                // What came after the response has no reason to hold it up.
                actions.push(wait_until(message.after.min(call.duration)));
                actions.push(Action::Send(message));
            }
        }

        let last = match &call.ending {
            Ending::StaysOpen { .. } => return,
            Ending::KillsServer => Action::End(End::Killed),
            Ending::Response(recorded) => {
                let mut response = recorded.get().unwrap_or_else(RawJson::null);
                response.replace_existing(&["id"], &request.id);
                Action::Respond(response)
            }
            Ending::Missing(reason) => {
                let message = format!("mcp-trace mock: the recording has this call, but {reason}");
                let missing = Answer::error(Answer::INTERNAL_ERROR, &message);
                request.respond(&improvise(&self.recording, request).unwrap_or(missing))
            }
        };
        // A handshake's time is that of starting the server.
        if request.method != methods::INITIALIZE {
            actions.push(wait_until(call.duration));
        }
        actions.push(last);
    }
}
