//! Chooses the call whose failure is to happen again.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Status;

use crate::lazy::Lazy;
use crate::replay::report::SkipReason;
use crate::replay::script::{Role, Script, ScriptStep};
use crate::replay::source::Source;
use crate::session::turn::is_handshake;
use crate::session::{Row, Session};

/// What the official SDKs call the end of the connection.
const CONNECTION_CLOSED: &str = "Connection closed";

/// A call that ended sooner than this was not given up for taking too long.
const MIN_HANG_MS: f64 = 1000.0;

/// What the user has said about the call.
#[derive(Default)]
pub struct Aim {
    /// A step or a marker, behind `SERVER:` in a conversation.
    pub at: Option<String>,
    /// The trace that was named.
    pub trace: Option<TraceId>,
}

/// The call's index in the script: the one at the given step, else one of the trace, else the one that
/// killed its server, else the last that failed.
pub(super) fn choose(source: &Source, script: &Script, aim: &Aim) -> Result<usize> {
    let calls = Calls { source, script };
    if let Some(at) = &aim.at {
        return calls.at(at);
    }

    let mut candidates: Vec<_> = (0..script.steps.len()).collect();
    // Clients ask for lists that a server lacks, and get an error each time.
    candidates.retain(|&index| {
        let method = &script.steps[index].turn.method;
        !is_handshake(method) && (!methods::is_listing(method) || calls.has_killed(index))
    });
    let is_in_trace = |&index: &usize| Some(calls.row_of(index).key.trace) == aim.trace;
    let has_calls_in_trace = candidates.iter().any(is_in_trace);
    if has_calls_in_trace {
        candidates.retain(is_in_trace);
    }

    let killer = candidates
        .iter()
        .rfind(|&&index| calls.is_likeliest_killer(index));
    let killer = killer.or_else(|| candidates.iter().rfind(|&&index| calls.has_killed(index)));
    let failure = candidates.iter().rfind(|&&index| calls.has_failed(index));
    match (killer.or(failure), candidates.last()) {
        (Some(&index), _) => Ok(index),
        (None, Some(&index)) if has_calls_in_trace => Ok(index),
        _ => bail!(
            "no call failed in {}; name the one with the wrong result with --at STEP, which \
             `mcp-trace reconstruct` shows",
            source.name()
        ),
    }
}

/// A hang seldom leaves a call without any end. Its client cancels it, or leaves, and some servers then
/// answer that the connection has closed.
pub(super) fn expect_silence_if_given_up(script: &mut Script, index: usize) {
    let step = &script.steps[index];
    let has_gone_on = script
        .steps_of(step.server)
        .any(|(other, step)| other > index && step.turn.status == Status::Ok);
    let reply = step.turn.reply.get();
    let error = reply.as_ref().map(|reply| &reply["error"]["message"]);
    // A gateway whose own server has gone says the same, but at once.
    let has_waited = step.turn.duration_ms >= Some(MIN_HANG_MS);
    let has_left =
        has_waited && !has_gone_on && error.is_some_and(|message| message == CONNECTION_CLOSED);
    let is_cancelled = matches!(step.role, Role::Skip(SkipReason::Cancelled));

    if has_left || is_cancelled {
        let step = &mut script.steps[index];
        step.turn.status = Status::Unfinished;
        step.turn.reply = Lazy::Nothing;
        step.role = Role::Compare;
    }
}

struct Calls<'a> {
    source: &'a Source,
    script: &'a Script,
}

impl Calls<'_> {
    fn session_of(&self, server: usize) -> &Session {
        &self.source.sessions()[self.script.servers[server].session.unwrap_or(0)]
    }

    fn row_of(&self, index: usize) -> Row {
        let step = &self.script.steps[index];
        self.session_of(step.server).row(step.turn.row)
    }

    fn has_failed(&self, index: usize) -> bool {
        let turn = &self.script.steps[index].turn;
        let has_hung = turn.status == Status::Cancelled && turn.duration_ms >= Some(MIN_HANG_MS);
        let row = self.row_of(index);
        let is_error = turn.status == Status::Error && !row.is_refused_probe();
        is_error || has_hung || row.has_failed()
    }

    fn is_likeliest_killer(&self, index: usize) -> bool {
        let step = &self.script.steps[index];
        self.session_of(step.server).suspects().first() == Some(step.turn.row)
    }

    fn has_killed(&self, index: usize) -> bool {
        let server = self.script.steps[index].server;
        self.session_of(server).died_during(&self.row_of(index))
    }

    fn at(&self, at: &str) -> Result<usize> {
        let (server, name) = self.split_server(at)?;
        let session = self.session_of(server);
        let number = session.step_named(name)?;

        // A step may be a call's request, its response, or something that happened inside it.
        let row = session.step(number).map(|step| step.row);
        let rows = [row, row.and_then(|row| session.call_of(row))];
        let is_of_call = |step: &ScriptStep| {
            let has_row =
                rows.contains(&Some(step.turn.row)) || rows.contains(&Some(step.turn.reply_row));
            has_row && step.turn.step > 0 && !is_handshake(&step.turn.method)
        };
        match self
            .script
            .steps_of(server)
            .find(|(_, step)| is_of_call(step))
        {
            Some((index, _)) => Ok(index),
            None => bail!(
                "step {number} is no part of a call; `mcp-trace reconstruct {}` shows the steps",
                session.id()
            ),
        }
    }

    /// The position of the server that `SERVER:STEP` names, and the rest.
    fn split_server<'t>(&self, at: &'t str) -> Result<(usize, &'t str)> {
        let servers = &self.script.servers;
        for (position, server) in servers.iter().enumerate() {
            let label = server.label.as_deref().unwrap_or(server.name());
            if let Some(step) = at
                .strip_prefix(label)
                .and_then(|rest| rest.strip_prefix(':'))
            {
                return Ok((position, step));
            }
        }
        if servers.len() == 1 {
            return Ok((0, at));
        }
        let labels: Vec<_> = servers
            .iter()
            .filter_map(|server| server.label.as_deref())
            .collect();
        bail!(
            "each server has its own steps, so write --at SERVER:STEP with one of: {}",
            labels.join(", ")
        )
    }
}
