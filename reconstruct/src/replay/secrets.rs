//! What a replay must not show or store: all that the rules mask, and the secrets that it was given.

use std::collections::BTreeMap;

use mcp_trace_core::error::Result;
use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::names::{self, MASK};
use mcp_trace_core::path::{Segment, for_each_leaf};
use mcp_trace_core::redact::{Form, Redactor};
use mcp_trace_exporter::system;
use serde_json::Value;

use super::options::{Assignment, Options};
use super::script::Script;
use super::source::Source;
use crate::compare::compare_outcomes;
use crate::difference::{Difference, Ignored};
use crate::lazy::Lazy;
use crate::raw_json::RawJson;
use crate::routine::{MASKED_VARIABLE_PREFIX, UsedVariable};
use crate::session::Session;
use crate::session::turn::Turn;
use crate::text;

/// A shorter secret would be found by chance all over a report.
const MIN_SECRET_BYTES: usize = 4;

/// The environment's rules, with a rule for each secret that this run sends. A server may echo one
/// where no other rule would know it.
pub(super) fn rules_for(source: &Source, options: &Options, script: &Script) -> Result<Redactor> {
    let mut redactor = system::masking_rules()?;
    let mut secrets = Vec::new();
    let mut given = Vec::new();

    if let Source::Routine(routine) = source {
        for UsedVariable { name, value, .. } in routine.variables(&options.variable_values()) {
            let is_named_as_secret = name.starts_with(MASKED_VARIABLE_PREFIX)
                || redactor.mask_field(&name, &value).is_some();
            if is_named_as_secret {
                secrets.push(value);
            } else {
                given.push(value);
            }
        }
    }
    for session in source.sessions() {
        keep_exemptions(session, &mut redactor);
        for assignment in &options.set {
            if fills_a_mask(assignment, session) {
                secrets.push(text_of(assignment));
            }
        }
    }
    given.extend(options.set.iter().map(text_of));
    given.retain(|value| is_masked_where_sent(value, script, &redactor));

    for secret in secrets.iter().chain(&given) {
        add_secret(secret, &mut redactor)?;
    }
    Ok(redactor)
}

/// Adds a rule for each credential with which the server is reached.
#[cfg(feature = "http")]
pub(super) fn add_credentials(
    url: &str,
    headers: &[(String, String)],
    redactor: &mut Redactor,
) -> Result<()> {
    let masked_url = redactor.masked(url);
    let mut secrets: Vec<&str> = url.split([':', '@', '/', '?', '&', '=']).collect();
    secrets.retain(|part| !masked_url.contains(part));
    for (name, value) in headers {
        if redactor.mask_field(name, value).is_some() {
            // The secret is what stands behind `Bearer`.
            secrets.extend(value.split_whitespace().next_back());
        }
    }
    for secret in secrets {
        add_secret(secret, redactor)?;
    }
    Ok(())
}

fn add_secret(secret: &str, redactor: &mut Redactor) -> Result<()> {
    if secret.len() < MIN_SECRET_BYTES || secret == MASK {
        return Ok(());
    }
    redactor.add_value(secret)
}

/// The differences as they may be shown. They are looked up in a comparison of the masked replies,
/// since a value may be known for a secret only by what stands beside it.
pub(super) fn masked_differences(
    expected: &Turn,
    live: &Turn,
    ignore: &Ignored<'_>,
    redactor: &Redactor,
) -> Vec<Difference> {
    let mut differences = compare_outcomes(expected, live, ignore);
    if differences.is_empty() {
        return differences;
    }
    let masked = |turn: &Turn| {
        let mut turn = turn.clone();
        if let Some(mut reply) = turn.reply.get() {
            mask_at(&[], &mut reply, redactor);
            turn.reply = Lazy::held(reply);
        }
        turn
    };
    let mut shown = BTreeMap::new();
    for difference in compare_outcomes(&masked(expected), &masked(live), ignore) {
        shown.insert(difference.path.clone(), difference);
    }

    for difference in &mut differences {
        if let Some(masked) = shown.remove(&difference.path) {
            *difference = masked;
            continue;
        }
        // The two differ only in what is masked.
        for value in [&mut difference.a, &mut difference.b].into_iter().flatten() {
            *value = MASK.into();
        }
    }
    differences
}

/// What a session's recorder kept on purpose is no secret in its replay either.
fn keep_exemptions(session: &Session, redactor: &mut Redactor) {
    if let Some(row) = session.rows().iter().next() {
        redactor.adopt_exemptions(&row);
    }
}

/// A value may be written as a JSON string, or as it is.
fn text_of(assignment: &Assignment) -> String {
    serde_json::from_str(&assignment.value).unwrap_or_else(|_| assignment.value.clone())
}

fn fills_a_mask(assignment: &Assignment, session: &Session) -> bool {
    let last_key = assignment.target.rsplit('.').next().unwrap_or_default();
    let mut is_masked = false;
    for mut params in session.turns().iter().filter_map(|turn| turn.params.get()) {
        for_each_leaf(&mut params, "", &mut |key, leaf| {
            let has_mask = leaf.as_str().is_some_and(|text| text.contains(names::MASK));
            is_masked |= has_mask && key == last_key;
        });
    }
    is_masked
}

fn is_masked_where_sent(value: &str, script: &Script, redactor: &Redactor) -> bool {
    let quoted = Value::from(value).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let count_in = |params: &Value| params.to_string().matches(escaped).count();

    let mut all_params = script
        .steps
        .iter()
        .filter_map(|step| step.turn.params.get());
    all_params.any(|params| count_in(&masked_params(&params, redactor)) < count_in(&params))
}

/// A title is cut short, and so has to be made from masked arguments.
pub(super) fn masked_title(turn: &Turn, redactor: &Redactor) -> String {
    let params = turn.params.get();
    text::turn_title(&Turn {
        method: turn.method.clone(),
        tool: turn.tool.clone(),
        params: Lazy::held(params.map(|params| masked_params(&params, redactor))),
        ..Turn::default()
    })
}

fn masked_params(params: &Value, redactor: &Redactor) -> Value {
    let mut params = params.clone();
    mask_at(&[Segment::Key("params".into())], &mut params, redactor);
    params
}

/// A response to a request for this method, as the recorder would keep it.
pub(super) fn masked_response(method: &str, response: RawJson, redactor: &Redactor) -> RawJson {
    let form = Form::of_response(method, Failure::of_bytes(response.as_bytes()).is_some());
    match redactor.mask(response.as_bytes(), form) {
        Some(masked) => RawJson::new(masked.content),
        None => response,
    }
}

/// The same for a request's parameters.
pub(super) fn masked_raw_params(params: RawJson, redactor: &Redactor) -> RawJson {
    match redactor.mask(
        RawJson::object([("params", &params)]).as_bytes(),
        Form::Json,
    ) {
        Some(masked) => RawJson::new(masked.content).part(&["params"]),
        None => params,
    }
}

pub(super) fn mask_at(place: &[Segment], value: &mut Value, redactor: &Redactor) {
    if let Some(masked) = redactor.mask_value_at(place, value) {
        *value = masked.content;
    }
}

/// Says which variables a routine takes from the environment. A routine may be someone else's, and
/// could send any of them to the server.
pub(super) fn announce_environment(source: &Source, options: &Options) {
    let Source::Routine(routine) = source else {
        return;
    };
    let mut variables = routine.variables(&options.variable_values());
    variables.retain(|variable| variable.is_from_environment);
    if variables.is_empty() {
        return;
    }
    let names: Vec<&str> = variables
        .iter()
        .map(|variable| variable.name.as_str())
        .collect();
    system::notice(format_args!(
        "the routine reads from the environment: {}",
        names.join(", ")
    ));
}
