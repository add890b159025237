//! A session as the calls for a mock to serve.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Direction, Kind, Record, Status};
use serde_json::{Value, json};

use super::questions::Question;
use super::recording::{Ending, RecordedCall, Recording, SUBSCRIPTION_ID, ServerMessage};
use crate::client::Introduction;
use crate::lazy::Lazy;
use crate::raw_json::RawJson;
use crate::session::Session;
use crate::session::turn::{is_client_request, parse};

pub(super) fn recording(session: &Session) -> Recording {
    let killer = killer_of(session);
    let mut calls = Vec::new();
    for row in session.numbered_rows() {
        if is_client_request(&row.record) && question_of(&row.record).is_some() {
            calls.push(RecordedCall {
                question: session.lazy(row.index, question_of),
                step: row.step,
                messages: messages_during(session, row.index),
                ending: if killer == Some(row.index) {
                    Ending::KillsServer
                } else {
                    ending_of(session, row.index)
                },
                duration: Duration::try_from_secs_f64(
                    row.record.duration_ms.unwrap_or(0.0) / 1000.0,
                )
                .unwrap_or_default(),
            });
        }
    }
    add_inherited(session, &mut calls);

    let called = session.summary().tools.keys().cloned();
    Recording {
        calls,
        server_name: session.service().to_owned(),
        protocol_version: Introduction::of_session(session).version,
        capabilities: capabilities(session),
        tools: called.chain(session.tools().into_keys()).collect(),
        warnings: session.incomplete_reasons(),
    }
}

/// `None` if the row's request was not kept.
fn question_of(row: &Record) -> Option<Question> {
    let request = parse(&row.request)?;
    Some(Question::new(row.method.as_deref()?, &request["params"]))
}

/// The last of the calls that the server died during, unless it answered one that came later.
fn killer_of(session: &Session) -> Option<usize> {
    let mut requests = session
        .numbered_rows()
        .filter(|row| is_client_request(&row.record));
    let last = requests
        .rfind(|row| row.record.status != Status::Unfinished || row.record.is_unanswered())?;
    session.died_during(&last.record).then_some(last.index)
}

fn ending_of(session: &Session, index: usize) -> Ending {
    let call = session.row(index);
    if call.is_request_for(methods::SUBSCRIPTIONS_LISTEN) && call.status != Status::Error {
        let recorded_id = RawJson::new(call.request.get(&["id"]).unwrap_or("null"));
        return Ending::StaysOpen { recorded_id };
    }
    if call.response.json.is_some() {
        Ending::Response(session.lazy(index, |row| RawJson::from_payload(&row.response)))
    } else if call.end_seq.is_some() {
        Ending::Missing("its reply was not recorded".to_owned())
    } else {
        Ending::Missing(format!("it was {}", call.status.as_str()))
    }
}

/// What the session has inherited answers only what it did not ask itself. The latest counts.
fn add_inherited(session: &Session, calls: &mut Vec<RecordedCall>) {
    let mut inherited: Vec<usize> = (0..session.rows().len()).rev().collect();
    inherited.retain(|&index| session.row(index).is_inherited());
    if inherited.is_empty() {
        return;
    }
    let asked = calls.iter().filter_map(|call| call.question.get());
    let mut known: HashSet<_> = asked.map(|question| question.digest()).collect();
    for index in inherited {
        if let Some(question) = question_of(&session.row(index))
            && known.insert(question.digest())
        {
            calls.push(RecordedCall {
                question: Lazy::held(question),
                step: 0,
                messages: Vec::new(),
                ending: ending_of(session, index),
                duration: Duration::ZERO,
            });
        }
    }
}

fn messages_during(session: &Session, call: usize) -> Vec<ServerMessage> {
    let began = session.row(call).start_time;
    let mut messages = Vec::new();
    for index in rows_during(session, call) {
        let row = session.row(index);
        if matches!(row.kind, Kind::Notification | Kind::Request)
            && row.direction == Some(Direction::Outbound)
            && let Some(method) = row.method.as_deref()
            && let Some(json) = RawJson::from_payload(&row.request)
        {
            messages.push(ServerMessage {
                method: method.to_owned(),
                json,
                after: Duration::from_micros(
                    row.start_time.saturating_sub(began).try_into().unwrap_or(0),
                ),
            });
        }
    }
    messages
}

/// The call's own rows, and those without a call from its start until the first request after its
/// response.
///
/// On stdio only progress says which call it belongs to, so other messages have to go by their place.
/// So does what a subscription gets, which is sent when its time has come and not all at once.
fn rows_during(session: &Session, call: usize) -> BTreeSet<usize> {
    let is_subscription = session
        .row(call)
        .is_request_for(methods::SUBSCRIPTIONS_LISTEN);
    let is_for_subscriber = |row: usize| session.row(row).request.get(&SUBSCRIPTION_ID).is_some();
    let numbers = session.numbers_of(call);
    let steps = session.steps();
    let after_start = steps.partition_point(|step| Some(step.number) <= numbers.start);

    let mut rows: BTreeSet<_> = session.children_of(call).iter().copied().collect();
    rows.retain(|&row| !is_for_subscriber(row));
    let mut has_other_call_begun = false;
    for step in steps[after_start..].iter().filter(|step| !step.is_response) {
        let row = session.row(step.row);
        let is_before_response =
            !is_subscription && numbers.response.is_some_and(|end| step.number <= end);
        if is_client_request(&row) && !is_before_response {
            break;
        }
        has_other_call_begun |= is_client_request(&row);

        // Asked twice, a client would answer twice.
        let may_be_others_request = row.kind == Kind::Request && has_other_call_begun;
        if (session.parent_of(step.row).is_none() && !may_be_others_request)
            || is_for_subscriber(step.row)
        {
            rows.insert(step.row);
        }
    }
    rows
}

fn capabilities(session: &Session) -> Value {
    let mut rows = session.rows().iter();
    if let Some(discovery) = rows.find(|row| row.holds_request_for(methods::DISCOVER))
        && let Some(response) = parse(&discovery.response)
        && let Some(capabilities) = response["result"].get("capabilities")
    {
        return capabilities.clone();
    }
    json!({"tools": {}})
}
