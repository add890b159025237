//! Sending rows at once, for a command that someone is waiting for.

use std::thread;

use mcp_trace_core::bail;
use mcp_trace_core::capture;
use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;

use super::batch::{self, SpanTally};
use super::retry::{self, BatchLimits, Outage};
use crate::otlp::{Remote, Route};
use crate::system::waiting_for;

/// The most of the rows that is in memory at once.
const MAX_HELD_BYTES: usize = 16 << 20;

/// Sends the rows as spans, and returns their number. It fails unless all are accepted.
pub fn send_now(mut remote: Remote, mut rows: impl Iterator<Item = Record>) -> Result<u64> {
    let route = remote.route.clone();
    let endpoint = &route.label;

    let mut tally = SpanTally::default();
    let mut batch = Vec::new();
    let sent = waiting_for(format!("{endpoint} to take the spans"), || {
        loop {
            batch = next_batch(&mut rows, &route);
            if batch.is_empty() {
                return Ok::<(), Outage>(());
            }
            let tries_again = retry::command_tries_again;
            send_with_retries(&mut remote, &route, &mut batch, &mut tally, tries_again)?;
        }
    });
    if let Err(outage) = sent {
        bail!(
            "cannot send to {endpoint}: {}; {} spans were not sent",
            outage.reason,
            batch.len() + rows.count()
        );
    }
    if tally.rejected > 0 {
        bail!(
            "{endpoint} refused {} spans: {}",
            tally.rejected,
            remote.without_credentials(&tally.complaint.unwrap_or_default())
        );
    }
    Ok(tally.accepted)
}

fn next_batch(rows: &mut impl Iterator<Item = Record>, route: &Route) -> Vec<Record> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while bytes < MAX_HELD_BYTES
        && let Some(mut row) = rows.next()
    {
        capture::reduce(&mut row, route.capture);
        bytes += row.weight();
        batch.push(row);
    }
    batch
}

/// Sends rows as `route` says until none is left, or `tries_again` gives up on an outage. That is also
/// told how many failures in a row have gone before.
pub(super) fn send_with_retries(
    remote: &mut Remote,
    route: &Route,
    rows: &mut Vec<Record>,
    tally: &mut SpanTally,
    mut tries_again: impl FnMut(&Outage, u32) -> bool,
) -> Result<(), Outage> {
    let mut failures = 0;
    loop {
        let rows_before = rows.len();
        let limits = BatchLimits::for_attempt(failures, route.max_value_chars);
        let Err(mut outage) = batch::send_rows(remote.transport.as_mut(), rows, limits, tally)
        else {
            return Ok(());
        };
        outage.reason = remote.without_credentials(&outage.reason);

        // A receiver that limits the rate takes some spans each time, and is worth waiting for.
        if rows.len() < rows_before {
            failures = 0;
        }
        if !tries_again(&outage, failures) {
            return Err(outage);
        }
        thread::sleep(batch::pause_after(&outage, failures));
        failures += 1;
    }
}
