//! Decides what becomes of each step before anything is sent: changed, skipped, run for its effect, or compared.

use std::collections::HashMap;

use mcp_trace_core::error::Result;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Change, Status};
use mcp_trace_core::{bail, names};
use serde_json::{Value, json};

use super::Options;
use super::script::{Script, Source, is_stateless};
use crate::session::trim::is_handshake;
use crate::session::turn::Turn;
use mcp_trace_core::path::{self, Path, for_each_leaf};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Role {
    Compare,
    /// Run to reach a state, without comparing.
    Setup,
    Skip(String),
}

pub(super) fn replace_in(value: &mut Value, replacements: &[(String, String)]) {
    for (old, new) in replacements {
        // In JSON inside text a Windows path has its backslashes doubled.
        let [escaped_old, escaped_new] = [old, new].map(|text| text.replace('\\', "\\\\"));
        for_each_leaf(value, "", &mut |_, leaf| {
            if let Value::String(text) = leaf {
                *text = if crate::compare::json_in(text).is_some() {
                    text.replace(&escaped_old, &escaped_new)
                } else {
                    text.replace(old, new)
                };
            }
        });
    }
}

/// Applies `TOOL.PATH=VALUE`. A value that reads as JSON is that, unless it replaces a string.
fn set_argument(turns: &mut [Turn], target: &str, text: &str) -> Result<()> {
    let mut found = false;
    for turn in turns {
        let Some(place) = turn
            .tool
            .as_ref()
            .and_then(|tool| target.strip_prefix(tool.as_str())?.strip_prefix('.'))
        else {
            continue;
        };
        let arguments = &mut turn.params.get_or_insert(json!({"name": turn.tool}))["arguments"];
        let place = Path::parse(place);
        let was_string = path::get(arguments, &place.0).is_some_and(Value::is_string);
        let value = serde_json::from_str(text)
            .ok()
            .filter(|value: &Value| value.is_string() || !was_string)
            .unwrap_or(text.into());
        found |= path::set(arguments, &place.0, value).is_some();
        // Nothing else is known of these arguments, so what is given is all of them.
        turn.damage
            .take_if(|damage| matches!(damage, Change::Cut | Change::Omitted));
    }
    if !found {
        bail!(
            "--set {target}=… matches no call; write --set TOOL.PATH=VALUE with a tool that the replay calls"
        );
    }
    Ok(())
}

fn unfit(turn: &Turn) -> Option<String> {
    let mut masked = None;
    for_each_leaf(
        &mut turn.params.clone().unwrap_or_default(),
        "",
        &mut |key, leaf| {
            masked = masked.take().or(leaf
                .as_str()
                .filter(|text| text.contains(names::MASK))
                .map(|_| key.to_owned()));
        },
    );
    let fix = |path: &str| {
        turn.tool.as_ref().map_or(String::new(), |tool| {
            format!("; fill it in with --set {tool}.{path}=VALUE")
        })
    };
    match (turn.damage, masked, turn.status) {
        (Some(Change::Cut), ..) => Some(format!("its request was cut{}", fix("PATH"))),
        (Some(Change::Masked), Some(key), _) => Some(format!("{key} was masked{}", fix(&key))),
        _ if turn.params.is_none() => Some(format!("its request was not recorded{}", fix("PATH"))),
        _ if turn.method == methods::SUBSCRIPTIONS_LISTEN => {
            Some("a subscription has no answer to compare".into())
        }
        (.., Status::Cancelled) => Some("it was cancelled".into()),
        (.., Status::Pending) => Some("it had not been answered yet".into()),
        _ => turn
            .unset_variable
            .as_ref()
            .map(|name| format!("it needs a value for {name}; give one with --set {name}=VALUE")),
    }
}

pub(super) fn plan(source: &Source, options: &Options) -> Result<(Script, Vec<Role>)> {
    let (arguments, variables): (Vec<_>, Vec<_>) = options
        .set
        .iter()
        .cloned()
        .partition(|(target, _)| target.contains('.'));
    let mut script = source.script(&HashMap::from_iter(variables))?;
    let range = options.selection.steps(|name| source.step_named(name))?;
    options.selection.check_names(|name| {
        script.turns.iter().any(|turn| turn.name() == name) || script.tools.contains_key(name)
    })?;
    script
        .ignore
        .0
        .extend(crate::compare::Ignore::new(&options.ignore).0);
    script.turns.retain(|turn| {
        turn.step <= *range.end() && !(turn.method == "initialize" && turn.params.is_none())
    });
    script
        .turns
        .iter_mut()
        .filter(|turn| {
            turn.params
                .as_ref()
                .is_some_and(|params| !params.is_object())
        })
        .for_each(|turn| turn.params = Some(Value::Null));
    for turn in &mut script.turns {
        let expected_state = turn
            .expected_state
            .iter_mut()
            .filter_map(|(_, value)| value.as_mut());
        turn.params
            .iter_mut()
            .chain(&mut turn.reply)
            .chain(expected_state)
            .for_each(|value| replace_in(value, &options.replace));
    }
    script
        .answers
        .iter_mut()
        .for_each(|(.., answer)| replace_in(answer, &options.replace));
    arguments
        .iter()
        .try_for_each(|(target, text)| set_argument(&mut script.turns, target, text))?;

    let role = |turn: &Turn| {
        let (is_early, is_chosen) = (
            turn.step < *range.start(),
            options.selection.admits(&turn.method, turn.tool.as_deref()),
        );
        match unfit(turn) {
            _ if turn.method == "initialize" => {
                if is_early || !is_chosen {
                    Role::Setup
                } else {
                    Role::Compare
                }
            }
            _ if !is_chosen => Role::Skip("left out by --only or --skip".into()),
            _ if is_early && options.no_setup => Role::Skip("before --from".into()),
            Some(reason) => Role::Skip(reason),
            None if is_early => Role::Setup,
            None => Role::Compare,
        }
    };
    let mut roles: Vec<_> = script.turns.iter().map(role).collect();
    if !is_stateless(&script.introduction.version)
        && script
            .turns
            .first()
            .is_none_or(|turn| !is_handshake(&turn.method))
    {
        script.turns.insert(
            0,
            Turn {
                method: "initialize".into(),
                params: Some(script.introduction.handshake()),
                ..Turn::default()
            },
        );
        roles.insert(0, Role::Setup);
    }
    // A session that several processes served has several handshakes, and one process takes one.
    for (role, _) in roles
        .iter_mut()
        .zip(&script.turns)
        .filter(|(_, turn)| turn.method == "initialize")
        .skip(1)
    {
        *role = Role::Skip("the handshake has been made".into());
    }
    Ok((script, roles))
}
