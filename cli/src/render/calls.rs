//! A tool call as a line of `mcp-trace calls`.

use mcp_trace_core::record::{Record, Status};
use mcp_trace_reconstruct::text::{self, Style, Tone};

const MAX_SERVICE_WIDTH: usize = 30;
const MAX_TOOL_WIDTH: usize = 60;
/// What the time, the trace id, the names and the duration usually take of a line.
const FIXED_WIDTH: usize = 90;
/// The least that is left for the arguments and the outcome together, however narrow the terminal.
const MIN_CONTENT_WIDTH: usize = 60;

/// `TIME  TRACE  SERVICE  TOOL ARGUMENTS → OUTCOME  DURATION`, without a line break.
pub(crate) fn line(call: &Record, style: Style) -> String {
    let time = style.paint(Tone::Faint, text::moment(call.start_time));
    let trace = style.paint(Tone::Faint, call.key.trace);
    let service = call.service_name.as_deref().unwrap_or_default();
    let service = text::fit(service, MAX_SERVICE_WIDTH);
    let tool = style.paint(Tone::Strong, text::fit(text::title(call), MAX_TOOL_WIDTH));
    let duration = call.duration_ms.map(text::duration).unwrap_or_default();
    let duration = style.paint(Tone::Faint, duration);

    // The arguments get up to half of the room, and the outcome gets the rest.
    let room = style.width.saturating_sub(FIXED_WIDTH);
    let room = room.max(MIN_CONTENT_WIDTH);
    let arguments = text::fit(&text::arguments(call), room / 2);
    let mut outcome = text::fit(&text::outcome(call), room - text::width(&arguments));
    if call.status != Status::Ok {
        outcome = style.paint(Tone::Bad, outcome);
    }

    format!("{time}  {trace}  {service}  {tool} {arguments} → {outcome}  {duration}")
}
