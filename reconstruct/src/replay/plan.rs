//! Decides what becomes of each step before anything is sent: changed, skipped, run for its effect,
//! or compared.

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::path::for_each_leaf;
use mcp_trace_core::record::{Change, Status};

use super::error::ReplayError;
use super::options::Options;
use super::report::{Report, SkipReason, StepNote, StepReport, StepVerdict};
use super::script::{Polls, Role, Script, ScriptStep};
use super::source::Source;
use super::{changes, guard, secrets};
use crate::client::is_stateless;
use crate::session::turn::{Turn, is_handshake, is_read_only};

/// Says what a replay would do. With no server to ask, it goes by the recorded definitions of the
/// tools.
pub fn dry_run(source: &Source, options: &Options) -> Result<Report, ReplayError> {
    let script = plan(source, options, Polls::AreSteps)?;
    let redactor = secrets::rules_for(source, options, &script)?;
    secrets::announce_environment(source, options);

    let mut reports = Vec::new();
    for step in &script.steps {
        let tools = &script.servers[step.server].tools;
        let mut report = StepReport::new(step.turn.step, StepVerdict::Planned);
        match &step.role {
            Role::Skip(reason) => report.skip(reason.clone()),
            _ if options.read_only && !is_read_only(&step.turn, tools) => {
                report.skip(SkipReason::NotReadOnly)
            }
            Role::Setup => report.verdict = StepVerdict::Setup,
            Role::Compare => {}
        }
        if report.note().is_none() && guard::may_destroy(&step.turn, tools) {
            report.set_note(StepNote::MayBeDestructive);
        }
        reports.push(report);
    }
    Ok(Report::new(source.name(), reports, &script, &redactor))
}

/// For each server that a replay talks to, the names that a list of servers may have for it.
pub fn servers_needed(source: &Source, options: &Options) -> Result<Vec<Vec<String>>, ReplayError> {
    let servers = Script::of(source, &options.variable_values(), Polls::AreSteps)?.servers;
    Ok(servers.into_iter().map(|server| server.names).collect())
}

/// The source's script with the options applied.
pub(super) fn plan(
    source: &Source,
    options: &Options,
    polls: Polls,
) -> Result<Script, ReplayError> {
    let mut script = Script::of(source, &options.variable_values(), polls)?;
    let selection = &options.selection;
    let range = selection.step_range(|name| source.step_named(name))?;
    selection.check_tools(|name| {
        let is_called = script.steps.iter().any(|step| step.turn.name() == name);
        is_called
            || script
                .servers
                .iter()
                .any(|server| server.tools.contains_key(name))
    })?;
    script.ignore.extend(&options.ignore)?;

    script.steps.retain(|step| step.turn.step <= *range.end());
    // A handshake whose request was not recorded makes way for one of ours.
    script
        .steps
        .retain(|step| !step.is_initialize() || step.params().is_some());

    changes::replace_in_script(&mut script, options.replacements());
    for assignment in &options.set {
        if assignment.is_for_argument() {
            changes::set_argument(&mut script, assignment)?;
        }
    }

    for step in &mut script.steps {
        step.role = role_of(step, *range.start(), options);
    }
    for server in 0..script.servers.len() {
        ensure_one_handshake(&mut script, server);
    }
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
        _ => step
            .unset_variable()
            .cloned()
            .map(SkipReason::UnsetVariable),
    }
}

fn first_masked_key(turn: &Turn) -> Option<String> {
    let mut first = None;
    for_each_leaf(&mut turn.params.get()?, "", &mut |key, leaf| {
        let is_masked = leaf.as_str().is_some_and(|text| text.contains(names::MASK));
        if is_masked && first.is_none() {
            first = Some(key.to_owned());
        }
    });
    first
}

fn ensure_one_handshake(script: &mut Script, server: usize) {
    let Some((first, step)) = script.steps_of(server).next() else {
        return;
    };
    let introduction = &script.servers[server].introduction;
    let needs_none = is_stateless(&introduction.version) || introduction.skips_handshake;
    // A call that came before the handshake may be the very fault that is to be seen again.
    let has_one = is_handshake(&step.turn.method)
        || script
            .steps_of(server)
            .any(|(_, step)| step.is_initialize());
    if !has_one && !needs_none {
        let turn = Turn {
            method: methods::INITIALIZE.to_owned(),
            ..Turn::default()
        };
        let params = introduction.initialize_params();
        let mut handshake = ScriptStep::new(server, turn, params, &mut script.stash);
        handshake.role = Role::Setup;
        script.steps.insert(first, handshake);
    }

    // A session that several processes served has several handshakes, and one process takes only
    // one.
    let handshakes = script
        .steps
        .iter_mut()
        .filter(|step| step.server == server && step.is_initialize());
    for later in handshakes.skip(1) {
        later.role = Role::Skip(SkipReason::HandshakeMade);
    }
}
