//! All that came back in one run of a script. Nothing here says yet whether it was right.

use std::ops::RangeInclusive;
use std::time::Duration;

use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::path::Path;
use mcp_trace_core::record::Status;
use mcp_trace_core::units::Micros;
use serde_json::Value;

use super::error::NoAnswer;
use super::report::SkipReason;
use super::script::Script;
use crate::lazy::Lazy;
use crate::raw_json::RawJson;
use crate::routine::StateValue;
use crate::session::Session;
use crate::session::turn::reply_of;
use crate::varying::{Clock, Ids};

pub(super) struct Trial {
    /// One for each step of the script.
    pub(super) steps: Vec<TriedStep>,
    pub(super) ids: Ids,
    pub(super) times: RangeInclusive<Micros>,
    /// Remarks on the run as a whole.
    pub(super) notes: Vec<String>,
    /// For each server, its own record of the run, if it makes one and that was asked for.
    pub(super) records: Vec<Option<Session>>,
}

impl Trial {
    pub(super) fn clock(&self, script: &Script) -> Clock {
        Clock::new(&self.times, script.requests())
    }

    pub(super) fn record_of(&self, server: usize) -> Option<&Session> {
        self.records.get(server)?.as_ref()
    }

    /// All replies, and all that was seen of the state with its paths.
    pub(super) fn values(&self) -> impl Iterator<Item = Value> {
        self.steps.iter().flat_map(TriedStep::values)
    }
}

pub(super) struct TriedStep {
    pub(super) outcome: Outcome,
    /// The places of the state that are to be compared after it.
    pub(super) state: Vec<StatePlace>,
    /// The places that it changed on the live server.
    pub(super) changed_state: Vec<StateValue>,
}

impl TriedStep {
    fn values(&self) -> Vec<Value> {
        let mut values = Vec::from_iter(self.answered().map(Answered::reply));
        let listed = self.state.iter().filter_map(|place| place.live.as_ref());
        for place in listed.chain(&self.changed_state) {
            values.push(place.path.to_string().into());
            values.extend(place.value.clone());
        }
        values
    }

    pub(super) fn answered(&self) -> Option<&Answered> {
        match &self.outcome {
            Outcome::Answered(answered) => Some(answered),
            Outcome::Skipped(_) | Outcome::Unanswered(_) => None,
        }
    }

    /// `None` if it was not sent.
    pub(super) fn status(&self) -> Option<Status> {
        match &self.outcome {
            Outcome::Skipped(_) => None,
            Outcome::Answered(answered) => Some(answered.status()),
            Outcome::Unanswered(_) => Some(Status::Unfinished),
        }
    }
}

pub(super) enum Outcome {
    Skipped(SkipReason),
    Answered(Answered),
    Unanswered(Box<Unanswered>),
}

pub(super) struct Answered {
    /// The parameters as they were sent.
    pub(super) sent: Lazy<RawJson>,
    pub(super) response: Lazy<RawJson>,
    /// The id of the step's last request, by which it is found in the server's own record.
    pub(super) request_id: u64,
    pub(super) duration_ms: f64,
    /// Whether it started a task that was waited for, and whose outcome the recording lacks.
    pub(super) has_unchecked_task: bool,
}

impl Answered {
    pub(super) fn response(&self) -> RawJson {
        self.response.get().unwrap_or_else(RawJson::null)
    }

    pub(super) fn reply(&self) -> Value {
        reply_of(self.response().to_value())
    }

    pub(super) fn status(&self) -> Status {
        match Failure::of_bytes(self.response().as_bytes()) {
            Some(_) => Status::Error,
            None => Status::Ok,
        }
    }
}

pub(super) struct Unanswered {
    pub(super) sent: Option<RawJson>,
    pub(super) cause: NoAnswer,
    /// How long it took until the server died, or the request was given up.
    pub(super) waited: Duration,
    pub(super) request_id: u64,
    /// Whether the answer came after all, while later steps ran.
    pub(super) came_late: bool,
}

/// One place of the state, after a step.
pub(super) struct StatePlace {
    /// With the recorded ids.
    pub(super) path: Path,
    /// `None` is no value there.
    pub(super) expected: Option<Value>,
    /// `None` if the live state is not known.
    pub(super) live: Option<StateValue>,
}

impl StatePlace {
    pub(super) fn key(&self) -> &str {
        self.path.last_key().unwrap_or_default()
    }

    pub(super) fn live_value(&self) -> Option<&Value> {
        self.live.as_ref()?.value.as_ref()
    }
}
