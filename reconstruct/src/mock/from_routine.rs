//! A routine as the calls for a mock to serve. Each reply is made up so that it meets its step's
//! expectation.

use std::collections::BTreeSet;
use std::time::Duration;

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Status;
use mcp_trace_core::{bail, units};
use mcp_trace_exporter::system;
use serde_json::{Value, json};

use super::improvise::complete;
use super::questions::Question;
use super::recording::{Ending, RecordedCall, Recording};
use crate::client::Answer;
use crate::difference::{items_in_any_order, json_in};
use crate::lazy::Lazy;
use crate::placeholder::{self, Any};
use crate::raw_json::RawJson;
use crate::replacement::{Replacement, replace_in_raw};
use crate::routine::{CheckKind, GivenValues, Routine, RoutineCall, RoutineServer, text_content};
use crate::varying::Ids;

pub(super) fn recording(
    routine: &Routine,
    server: Option<&str>,
    replacements: &[Replacement],
) -> Result<Recording> {
    let server = choose_server(routine, server)?;
    let mut recording = Recording {
        calls: Vec::new(),
        server_name: server.name.as_deref().unwrap_or(routine.name()).to_owned(),
        protocol_version: server.introduction.version,
        capabilities: json!({"tools": {}}),
        tools: BTreeSet::new(),
        warnings: Vec::new(),
    };

    let mut ids = Ids::default();
    let calls = routine.calls(&GivenValues::new()).map_err(Error::new)?;
    for (index, call) in calls
        .iter()
        .enumerate()
        .filter(|(_, call)| call.server == server.name)
    {
        let mut answer = answer_of(call, &recording.protocol_version);
        replace_in_raw(answer.body_mut(), replacements);
        make_up_ids(index, answer.body_mut(), &mut ids);
        fill_in(answer.body_mut());
        let response = RawJson::new(answer.to_response(b"null"));
        for binding in &call.bindings {
            if let Some(value) = binding.value_in(&response.to_value()) {
                ids.bind(&binding.name, &value, index);
            }
        }

        if call.reply.is_none()
            && call
                .checks
                .iter()
                .any(|check| check.kind == CheckKind::Matches)
        {
            let step = call.step;
            recording.warnings.push(format!(
                "step {step} has only a pattern for its result, from which no text can be made"
            ));
        }
        if call.method == methods::TOOLS_CALL {
            recording.tools.extend(call.params.text_at(&["name"]));
        } else if let Some((feature @ ("resources" | "prompts"), _)) = call.method.split_once('/') {
            recording.capabilities[feature] = json!({});
        }

        let mut params = call.params.clone();
        replace_in_raw(&mut params, replacements);
        ids.to_live(index).apply_to_raw(&mut params, "");
        recording.calls.push(RecordedCall {
            question: Lazy::held(Question::new(&call.method, &with_unknowns_open(params))),
            step: call.step,
            messages: Vec::new(),
            ending: Ending::Response(Lazy::held(response)),
            duration: Duration::ZERO,
        });
    }
    Ok(recording)
}

fn choose_server(routine: &Routine, wanted: Option<&str>) -> Result<RoutineServer> {
    let mut servers = routine.servers();
    let names: Vec<_> = servers
        .iter()
        .filter_map(|server| server.name.clone())
        .collect();
    if wanted.is_some() && !names.is_empty() {
        servers.retain(|server| server.name.as_deref() == wanted);
    }
    if servers.len() != 1 {
        bail!(
            "a mock is one server, so choose one with --server: {}",
            names.join(", ")
        );
    }
    Ok(servers.remove(0))
}

fn answer_of(call: &RoutineCall, version: &str) -> Answer {
    let reply = call.reply.clone().unwrap_or_else(RawJson::empty_object);
    let mut error = reply.part(&["error"]);
    if !error.is_null() {
        add_if_missing(
            &mut error,
            "code",
            &RawJson::new(Answer::INTERNAL_ERROR.to_string()),
        );
        add_if_missing(
            &mut error,
            "message",
            &RawJson::from_text(&contained_text(call)),
        );
        return Answer::Error(error);
    }

    let mut result = reply
        .get(&["result"])
        .map_or_else(RawJson::empty_object, RawJson::new);
    if call.method == methods::TOOLS_CALL {
        let text = match result.get(&["structuredContent"]) {
            Some(structured) => String::from_utf8_lossy(structured).into_owned(),
            None => contained_text(call),
        };
        add_if_missing(&mut result, "content", &text_content(&text));
    }
    if call.status == Status::Error {
        result.set(&["isError"], b"true");
    }
    complete(&mut result, version);
    Answer::Result(result)
}

fn contained_text(call: &RoutineCall) -> String {
    let checks = call
        .checks
        .iter()
        .filter(|check| check.kind == CheckKind::Contains);
    checks
        .map(|check| check.wanted.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

fn add_if_missing(object: &mut RawJson, key: &str, value: &RawJson) {
    if object.get(&[key]).is_none() {
        object.set(&[key], value.as_bytes());
    }
}

/// Gives each id that has no value yet a UUID, and puts the values in.
fn make_up_ids(step: usize, body: &mut RawJson, ids: &mut Ids) {
    for name in placeholder::names_in(&body.to_text()) {
        if placeholder::is_id_name(name)
            && ids.of_recorded(&placeholder::named(name)).next().is_none()
        {
            let hex = TraceId::random().to_string();
            let uuid = format!(
                "{}-{}-4{}-8{}-{}",
                &hex[..8],
                &hex[8..12],
                &hex[13..16],
                &hex[17..20],
                &hex[20..]
            );
            ids.bind(name, &uuid.into(), step);
        }
    }
    ids.to_live(step).apply_to_raw(body, "");
}

/// Puts something of its kind in the place of each placeholder that is left.
fn fill_in(json: &mut RawJson) {
    if json.to_text().contains(&Any::Order.placeholder()) {
        let mut value = json.to_value();
        remove_order_marks(&mut value);
        *json = RawJson::from_value(&value);
    }
    json.edit_keys(filled_text);
    json.replace_leaves("", |_, leaf| {
        let text = leaf
            .as_str()
            .filter(|text| text.contains(placeholder::OPEN))?;
        Some(match Any::of(text) {
            Some(Any::Number) => RawJson::new("0"),
            Some(Any::Value) => RawJson::null(),
            _ if json_in(text).is_some() => {
                let mut inner = RawJson::new(text);
                fill_in(&mut inner);
                RawJson::from_text(&inner.to_text())
            }
            _ => RawJson::from_text(&filled_text(text)),
        })
    });
}

fn remove_order_marks(value: &mut Value) {
    if let Some(items) = items_in_any_order(value) {
        *value = items.into();
    }
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    for child in children {
        remove_order_marks(child);
    }
}

fn filled_text(text: &str) -> String {
    let mut filled = String::new();
    for piece in placeholder::split(text) {
        filled += &match (placeholder::name_of(piece), Any::of(piece)) {
            (None, _) => piece.to_owned(),
            (Some(placeholder::TMP), _) => std::env::temp_dir().display().to_string(),
            (_, Some(Any::Time)) => units::rfc3339(system::now()),
            (_, Some(Any::Date)) => units::day(system::now()),
            (_, Some(Any::Number)) => "0".to_owned(),
            _ => "mock".to_owned(),
        };
    }
    filled
}

/// Parameters in which anything matches what the mock has no value for, such as `${TMP}`.
fn with_unknowns_open(mut params: RawJson) -> Value {
    params.edit_leaves("", |_, leaf| {
        let Value::String(text) = leaf else {
            return;
        };
        if placeholder::name_of(text).is_some() {
            *text = Any::Value.placeholder();
        }
        for name in placeholder::names_in(&text.clone())
            .into_iter()
            .filter(|name| Any::named(name).is_none())
        {
            *text = text.replace(&placeholder::named(name), &Any::Text.placeholder());
        }
    });
    params.to_value()
}
