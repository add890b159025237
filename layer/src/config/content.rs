//! The variables that say what is recorded of each call, and what is masked in it.

use mcp_trace_core::bail;
use mcp_trace_core::capture::Capture;
use mcp_trace_core::environment::{Environment, IGNORED, Reading};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::redact::{RULES_VARIABLE, Redactor};
use mcp_trace_core::state::watched;
use mcp_trace_exporter::encryption::StoreKeys;
use mcp_trace_exporter::otlp::parse_boolean;

use super::policy::Policy;

const CAPTURE_MESSAGE_CONTENT: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

const METADATA_ONLY: &str = "only metadata is recorded";

pub(super) fn is_sdk_disabled(env: &mut Environment<'_>) -> bool {
    let setting = env.read("OTEL_SDK_DISABLED", IGNORED, parse_boolean);
    matches!(setting, Reading::Valid(true))
}

/// Applies the variables that keep content out. `MCP_TRACE_CAPTURE` overrules OpenTelemetry's.
pub(super) fn read_limits(env: &mut Environment<'_>, policy: &mut Policy, redactor: &mut Redactor) {
    let allows_content = env.read(CAPTURE_MESSAGE_CONTENT, METADATA_ONLY, parse_allows_content);
    if matches!(allows_content, Reading::Valid(false)) {
        policy.keep_content_out();
    }
    if is_sdk_disabled(env) {
        policy.overrule(Capture::Off);
    }

    let capture = env.read("MCP_TRACE_CAPTURE", METADATA_ONLY, |text| {
        policy.apply_capture_rules(text)
    });
    let masking = env.read(RULES_VARIABLE, METADATA_ONLY, |text| {
        redactor.apply_setting(text)
    });

    // Someone meant to keep something out. Until they can say what, all content stays out.
    if allows_content.is_invalid() || capture.is_invalid() || masking.is_invalid() {
        policy.keep_content_out();
    }
}

/// Reads the keys for the store. If they cannot be used, no content is stored in the clear instead.
pub(super) fn read_keys(env: &mut Environment<'_>, policy: &mut Policy) -> StoreKeys {
    let keys = StoreKeys::read(&|name| env.get(name));
    if let Err(problem) = keys.check() {
        env.note_problem(problem, METADATA_ONLY);
        policy.keep_content_out();
    }
    keys
}

/// Applies the variables that say what counts as state, and what as a failure.
pub(super) fn read_state_and_failures(env: &mut Environment<'_>, policy: &mut Policy) {
    policy.watched.extend(env.list("MCP_TRACE_WATCH"));
    for path in env.list(watched::IGNORE_VARIABLE) {
        policy.ignore_state(&path);
    }

    env.read("MCP_TRACE_ERROR_PATTERN", IGNORED, |text| {
        policy.add_failure_pattern(text)
    });

    let checkpoint = env.read("MCP_TRACE_CHECKPOINT", IGNORED, parse_number_of_calls);
    if let Some(calls) = checkpoint.valid() {
        policy.checkpoint_every = calls;
    }
}

fn parse_allows_content(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "false" | "no_content" => Ok(false),
        "true" | "span_only" | "event_only" | "span_and_event" => Ok(true),
        _ => bail!("{text:?} is neither true nor false"),
    }
}

fn parse_number_of_calls(text: &str) -> Result<u64> {
    text.parse()
        .context(format_args!("{text:?} is no number of calls"))
}
