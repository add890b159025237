//! Sending rows without a journal, for a command that someone is waiting for.

use std::thread;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use super::batch::{self, SpanTally};
use super::retry;
use crate::otlp::Remote;
use crate::system::waiting_for;

/// Sends the rows as spans, and returns their number. It fails unless all are accepted.
pub fn send_now(remote: Remote, rows: Vec<Record>) -> Result<u64> {
    let what = format!("{} to take the spans", remote.route.label);
    waiting_for(what, || send_with_retries(remote, rows))
}

fn send_with_retries(mut remote: Remote, mut rows: Vec<Record>) -> Result<u64> {
    let endpoint = &remote.route.label;
    let mut tally = SpanTally::default();

    let mut failures = 0;
    while let Err(outage) = batch::send_rows(remote.transport.as_mut(), &mut rows, &mut tally) {
        if !retry::command_tries_again(&outage, failures) {
            bail!(
                "cannot send to {endpoint}: {}; {} spans were not sent",
                outage.reason,
                rows.len()
            );
        }
        thread::sleep(batch::pause_after(&outage, failures));
        failures += 1;
    }

    if tally.rejected > 0 {
        bail!(
            "{endpoint} refused {} spans: {}",
            tally.rejected,
            tally.complaint.unwrap_or_default()
        );
    }
    Ok(tally.accepted)
}
