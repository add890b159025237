//! Answers as the recorded server did. Pure: a message in, messages out.

mod improvise;
mod notifications;
mod questions;

use mcp_trace_core::json;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Record;

pub use questions::TimesAsked;

use crate::client::{Answer, RawJson, on_one_line};
use crate::compare::Ignore;
use crate::session::Session;
use improvise::improvise;
use questions::{Question, RecordedQuestions};

/// A stand-in for the server of one session.
pub struct Mock {
    session: Session,
    questions: RecordedQuestions,
}

/// A request to the mock. Its id and its progress token go back byte for byte.
struct MockRequest {
    method: String,
    id: RawJson,
    params: RawJson,
}

impl MockRequest {
    /// `None` for a message that needs no response.
    fn read(message: &[u8]) -> Option<Self> {
        let message = RawJson::new(message);
        Some(Self {
            method: json::text(message.get(&["method"])?)?.into_owned(),
            id: RawJson::new(message.get(&["id"])?),
            params: message.part(&["params"]),
        })
    }

    fn respond(&self, answer: &Answer) -> Vec<u8> {
        answer.to_response(self.id.as_bytes())
    }
}

impl Mock {
    /// Differences at the keys and paths in `ignore` do not keep a request from matching.
    pub fn new(session: Session, ignore: &[String]) -> Self {
        let questions = RecordedQuestions::new(&session, Ignore::new(ignore));
        Self { session, questions }
    }

    /// What the server sends for one message or batch: the recorded notifications, then the
    /// response. Each is one line.
    pub fn answer(&self, times_asked: &mut TimesAsked, message: &[u8]) -> Vec<Vec<u8>> {
        if message.trim_ascii().is_empty() {
            return Vec::new();
        }
        let Some(message) = json::repair(message) else {
            let error = Answer::error(Answer::PARSE_ERROR, "the message is not JSON");
            return vec![error.to_response(b"null")];
        };

        let messages = if message.starts_with('[') {
            self.answer_batch(times_asked, message.as_bytes())
        } else {
            self.answer_one(times_asked, message.as_bytes())
        };
        messages
            .iter()
            .map(|message| on_one_line(message))
            .collect()
    }

    /// The notifications of all requests come first, and then their responses as one batch.
    fn answer_batch(&self, times_asked: &mut TimesAsked, batch: &[u8]) -> Vec<Vec<u8>> {
        let mut messages = Vec::new();
        let mut responses = Vec::new();
        for request in json::elements(batch) {
            let mut own_messages = self.answer_one(times_asked, request);
            responses.extend(own_messages.pop());
            messages.append(&mut own_messages);
        }

        if !responses.is_empty() {
            let responses = responses.join(&b',');
            messages.push([b"[", responses.as_slice(), b"]"].concat());
        }
        messages
    }

    fn answer_one(&self, times_asked: &mut TimesAsked, message: &[u8]) -> Vec<Vec<u8>> {
        let Some(request) = MockRequest::read(message) else {
            return Vec::new();
        };
        let question = Question::new(&request.method, &request.params.to_value());
        let Some(call) = self.questions.next_row(&question, times_asked) else {
            let answer = improvise(&self.session, &request)
                .unwrap_or_else(|| self.questions.refuse(&question));
            return vec![request.respond(&answer)];
        };

        let mut messages = notifications::during(&self.session, call, &request);
        messages.extend(self.response(self.session.row(call), &request));
        messages
    }

    /// The recorded response with the request's id. Only a subscription may go without one.
    fn response(&self, call: &Record, request: &MockRequest) -> Option<Vec<u8>> {
        if let Some(mut response) = RawJson::from_payload(&call.response) {
            response.replace_existing(&["id"], &request.id);
            return Some(response.into_bytes());
        }
        if request.method == methods::SUBSCRIPTIONS_LISTEN {
            return None;
        }
        let answer = improvise(&self.session, request).unwrap_or_else(|| missing_response(call));
        Some(request.respond(&answer))
    }
}

fn missing_response(call: &Record) -> Answer {
    let reason = if call.end_seq.is_some() {
        "its reply was not recorded".to_owned()
    } else {
        format!("it was {}", call.status.as_str())
    };
    let message = format!("mcp-trace mock: the recording has this call, but {reason}");
    Answer::error(Answer::INTERNAL_ERROR, &message)
}
