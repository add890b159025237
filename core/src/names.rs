//! The names of attributes and lifecycle rows that writers and readers must agree on.
#![allow(missing_docs, reason = "docs/schema.md describes each name")]

use crate::record::Part;

pub const SESSION_START: &str = "session.start";
pub const SESSION_END: &str = "session.end";
pub const SESSION_INFO: &str = "session.info";
pub const RECORDING_START: &str = "recording.start";
pub const RECORDING_STOP: &str = "recording.stop";
pub const GAP: &str = "gap";
pub const LIFECYCLE: [&str; 6] = [
    SESSION_START,
    SESSION_END,
    SESSION_INFO,
    RECORDING_START,
    RECORDING_STOP,
    GAP,
];
/// A `span` row that only carries one log line.
pub const LOG: &str = "log";
/// A `span` row that is the root of a conversation's trace.
pub const CONVERSATION: &str = "conversation";
/// A `span` row with a copy of an exchange that the session's connection had in another session.
pub const INHERITED: &str = "inherited";

pub const CONVERSATION_ID: &str = "mcp_trace.conversation.id";
pub const CONVERSATION_RULE: &str = "mcp_trace.conversation.rule";
pub const CONVERSATION_NAME: &str = "mcp_trace.conversation.name";
/// On the root of a conversation's trace, which of its traces this is.
pub const TRACE_PART: &str = "mcp_trace.conversation.part";
/// On each message that a client's tap recorded.
pub const CLIENT_TAP: &str = "mcp_trace.client_tap";
/// On a message that someone else's instrumentation recorded. Its content is made up from the attributes
/// that the conventions have for it.
pub const FOREIGN: &str = "mcp_trace.foreign";
/// On a request of a client's tap, if only the time says which span it was made in.
pub const PARENT_GUESSED: &str = "mcp_trace.parent_guessed";

/// On a request whose id another open request had too, so that its response may be the other's.
pub const PAIRING_GUESSED: &str = "mcp_trace.pairing_guessed";
/// On a failed `tasks/result`, if the call that started the task has that failure too.
pub const REPEATS_FAILURE: &str = "mcp_trace.repeats_failure";
/// On a call of a recording tool that a proxy answered, and that the server never saw.
pub const ANSWERED_BY_PROXY: &str = "mcp_trace.answered_by_proxy";
/// On a call of a running server whose outcome may yet change.
pub const INTERIM: &str = "mcp_trace.interim";
/// Why a request has no answer.
pub const ENDED_BY: &str = "mcp_trace.ended_by";

/// The levels of the log lines that come from a panic, and from a proxied server's stderr.
pub const PANIC_LEVEL: &str = "PANIC";
pub const STDERR_LEVEL: &str = "STDERR";

pub const CLIENT: &str = "mcp_trace.client";
pub const SERVER: &str = "mcp_trace.server";
pub const STATE_VERSION: &str = "mcp_trace.state.version";
/// In a part of a session that several processes wrote: the steps that the row had in the whole.
pub const STEPS: &str = "mcp_trace.steps";
pub const BATCH: &str = "mcp_trace.batch";
pub const FRAMING: &str = "mcp_trace.framing";
/// The span is exported by the application's own OpenTelemetry layer.
pub const LOCAL: &str = "mcp_trace.local";
/// Successful pings are not exported. This counts their steps so far, so that a reader does not
/// take them for a gap.
pub const PING_STEPS: &str = "mcp_trace.ping_steps";
/// Why a payload is shorter at a back end than in the store.
pub const CUT_BY: &str = "mcp_trace.cut_by";
pub const LOG_CUT: &str = "mcp_trace.cut";
pub const LOG_MASKED: &str = "mcp_trace.masked";
/// In a log line or a span with masked fields, the rules that masked them.
pub const LOG_MASKED_BY: &str = "mcp_trace.masked_by";
pub const LOG_OMITTED: &str = "mcp_trace.omitted";
/// In the resource, the keys and detectors that the recorder was told to leave alone.
pub const REDACT_EXEMPT: &str = "mcp_trace.redact.exempt";

/// The attribute that names the rules which masked a part of a row.
pub fn masked_by(part: Part) -> &'static str {
    match part {
        Part::Request => "mcp_trace.masked_by.request",
        Part::Response => "mcp_trace.masked_by.response",
        Part::Data => "mcp_trace.masked_by.data",
    }
}

pub const SERVICE_NAME: &str = "service.name";
pub const SERVICE_INSTANCE: &str = "service.instance.id";
pub const USER_ID: &str = "user.id";
pub const PROTOCOL_VERSION: &str = "mcp.protocol.version";
pub const MCP_SESSION_ID: &str = "mcp.session.id";
pub const RESOURCE_URI: &str = "mcp.resource.uri";
pub const SPAN_KIND: &str = "otel.kind";
pub const SCOPE_NAME: &str = "otel.scope.name";
pub const SCOPE_VERSION: &str = "otel.scope.version";
pub const TRACE_STATE: &str = "otel.trace_state";

/// The reason for an end of which the process could say nothing.
pub const PROCESS_VANISHED: &str = "the process exited or was killed";

/// In the metadata of a session that is a replay, the session that it repeats.
pub const REPLAY_OF: &str = "replay_of";

/// What stands in the place of a secret.
pub const MASK: &str = "[masked]";

/// The `error_type` of a result that a rule of the recorder's found to be a failure.
pub const ERROR_IN_TEXT: &str = "error_in_text";
