//! Decides what becomes of each step before anything is sent: changed, skipped, run for its effect,
//! or compared.

use std::sync::Arc;

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::path::for_each_leaf;
use mcp_trace_core::record::{Change, Status};

use super::error::ReplayError;
use super::options::Options;
use super::report::{Report, SkipReason, StepNote, StepReport, StepVerdict};
use super::script::{Role, Script, ScriptStep};
use super::source::Source;
use super::{rules, secrets, tools};
use crate::client::is_stateless;
use crate::session::turn::{Turn, is_handshake};

/// Says what a replay would do. With no server to ask, it goes by the recorded definitions of the
/// tools.
pub fn dry_run(source: &Source, options: &Options) -> Result<Report, ReplayError> {
    let mut script = plan(source, options)?;
    let redactor = secrets::rules_for(source, options, &script)?;
    secrets::announce_environment(source, options);
    if options.read_only {
        tools::skip_all_but_read_only(&mut script.steps, &script.tools);
    }

    let mut reports = Vec::new();
    for step in &script.steps {
        let verdict = match &step.role {
            Role::Compare => StepVerdict::Planned,
            Role::Setup => StepVerdict::Setup,
            Role::Skip(reason) => {
                reports.push(StepReport::skipped(&step.turn, reason.clone()));
                continue;
            }
        };
        let mut report = StepReport::new(&step.turn, verdict);
        if tools::may_destroy(&step.turn, &script.tools) {
            report.note = Some(StepNote::MayBeDestructive);
        }
        reports.push(report);
    }
    Ok(Report::new(
        source.name(),
        reports,
        &script,
        Arc::new(redactor),
    ))
}

/// The source's script with the options applied.
pub(super) fn plan(source: &Source, options: &Options) -> Result<Script, ReplayError> {
    let mut script = Script::of(source, &options.variable_values())?;
    let selection = &options.selection;
    let range = selection.step_range(|name| source.step_named(name))?;
    selection.check_tools(|name| {
        let is_called = script.steps.iter().any(|step| step.turn.name() == name);
        is_called || script.tools.contains_key(name)
    })?;
    script.ignore.extend(&options.ignore);

    script.steps.retain(|step| step.turn.step <= *range.end());
    // A handshake whose request was not recorded makes way for one of ours.
    script
        .steps
        .retain(|step| !step.is_initialize() || step.params().is_some());

    rules::replace_in_script(&mut script, &options.replace);
    for assignment in &options.set {
        if assignment.is_for_argument() {
            rules::set_argument(&mut script.steps, assignment)?;
        }
    }

    for step in &mut script.steps {
        step.role = role_of(step, *range.start(), options);
    }
    ensure_one_handshake(&mut script);
    Ok(script)
}

fn role_of(step: &ScriptStep, first_compared: u64, options: &Options) -> Role {
    let turn = &step.turn;
    let is_early = turn.step < first_compared;
    let is_selected = options.selection.admits(&turn.method, turn.tool.as_deref());

    // Nothing works without the handshake, so it is never skipped.
    if step.is_initialize() {
        if is_selected && !is_early {
            return Role::Compare;
        }
        return Role::Setup;
    }

    if !is_selected {
        return Role::Skip(SkipReason::NotSelected);
    }
    if is_early && options.no_setup {
        return Role::Skip(SkipReason::BeforeSelection);
    }
    if let Some(reason) = why_not_repeatable(step) {
        return Role::Skip(reason);
    }
    if is_early { Role::Setup } else { Role::Compare }
}

fn why_not_repeatable(step: &ScriptStep) -> Option<SkipReason> {
    let turn = &step.turn;
    let tool = turn.tool.clone();

    if turn.damage == Some(Change::Cut) {
        return Some(SkipReason::RequestCut { tool });
    }
    if turn.damage == Some(Change::Masked)
        && let Some(key) = first_masked_key(turn)
    {
        return Some(SkipReason::Masked { tool, key });
    }
    if step.params().is_none() {
        return Some(SkipReason::RequestNotRecorded { tool });
    }
    if turn.method == methods::SUBSCRIPTIONS_LISTEN {
        return Some(SkipReason::Subscription);
    }
    match turn.status {
        Status::Cancelled => Some(SkipReason::Cancelled),
        Status::Pending => Some(SkipReason::Pending),
        _ => step.unset_variable.clone().map(SkipReason::UnsetVariable),
    }
}

fn first_masked_key(turn: &Turn) -> Option<String> {
    let mut first = None;
    for_each_leaf(&mut turn.params.clone()?, "", &mut |key, leaf| {
        let is_masked = leaf.as_str().is_some_and(|text| text.contains(names::MASK));
        if is_masked && first.is_none() {
            first = Some(key.to_owned());
        }
    });
    first
}

fn ensure_one_handshake(script: &mut Script) {
    let first = script.steps.first();
    let begins_with_handshake = first.is_some_and(|step| is_handshake(&step.turn.method));
    if !begins_with_handshake && !is_stateless(&script.introduction.version) {
        let turn = Turn {
            method: methods::INITIALIZE.to_owned(),
            ..Turn::default()
        };
        let mut handshake = ScriptStep::new(turn, Some(script.introduction.initialize_params()));
        handshake.role = Role::Setup;
        script.steps.insert(0, handshake);
    }

    // A session that several processes served has several handshakes, and one process takes only
    // one.
    let handshakes = script.steps.iter_mut().filter(|step| step.is_initialize());
    for later in handshakes.skip(1) {
        later.role = Role::Skip(SkipReason::HandshakeMade);
    }
}
