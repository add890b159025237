//! Reads the clocks for a call or a span that begins.

use std::time::Instant;

use mcp_trace_exporter::system;

use crate::pairing::Moment;

#[inline]
pub(crate) fn now() -> Moment {
    Moment {
        instant: Instant::now(),
        time: system::now(),
    }
}
