//! The filter that says which of the application's spans and logs are kept.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use tracing_subscriber::filter::Targets;

/// Reads a filter such as `warn,my_server=debug`.
pub(super) fn parse(text: &str) -> Result<Targets> {
    // `Targets` would take a level with a space beside it, or a span directive of `EnvFilter`, as
    // the name of a module, and silently match nothing.
    let text: String = text.split_whitespace().collect();
    let has_span_directive = text.contains(['[', '{']);

    match text.parse() {
        Ok(filter) if !has_span_directive => Ok(filter),
        _ => bail!("{text:?} is no log filter: write it like info or warn,my_server=debug"),
    }
}
