//! What stands out among a tool's calls, and at which step of a timeline to see it.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use mcp_trace_core::units::Micros;
use mcp_trace_exporter::store::{Projection, Snapshot};
use serde::Serialize;

use crate::session::Session;

/// The large columns, which have no say in how steps are numbered.
const CONTENT_COLUMNS: &[&str] = &[
    "request",
    "response",
    "request_raw",
    "response_raw",
    "data",
    "events",
];

/// In the order in which they are reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FindingKind {
    ErrorJump,
    SlowCall,
    Loop,
}

/// Something that stands out.
#[derive(Serialize)]
pub struct Finding {
    pub(super) kind: FindingKind,
    /// The service that has the tool.
    pub service: String,
    /// The tool's name.
    pub tool: String,
    /// The session in which it happened, if it was in one.
    pub session: Option<String>,
    /// The step of that session at which it began.
    pub step: Option<u32>,
    /// When its calls started, if it is about a stretch of time.
    #[serde(skip)]
    pub times: Option<RangeInclusive<Micros>>,
    /// What happened, in words.
    pub text: String,
}

impl Finding {
    pub(super) fn by_kind_and_tool(&self, other: &Self) -> Ordering {
        self.kind
            .cmp(&other.kind)
            .then_with(|| self.service.cmp(&other.service))
            .then_with(|| self.tool.cmp(&other.tool))
    }
}

/// A finding is made with its call's `seq` as its step. This puts in the step of the timeline,
/// which is another number where several processes wrote the session.
pub(super) fn number_steps(snapshot: &Snapshot, findings: &mut [Finding]) {
    let session_ids: BTreeSet<String> = findings
        .iter()
        .filter_map(|finding| finding.session.clone())
        .collect();

    for id in session_ids {
        let mut rows = Vec::new();
        let projection = Projection::Without(CONTENT_COLUMNS);
        snapshot.visit_session(&id, projection, |row| rows.push(row));
        let session = Session::new(rows);

        for finding in findings.iter_mut() {
            if finding.session.as_ref() == Some(&id)
                && let Some(step) = timeline_step(&session, finding)
            {
                finding.step = Some(step);
            }
        }
    }
}

fn timeline_step(session: &Session, finding: &Finding) -> Option<u32> {
    let seq = finding.step.map(i64::from);
    let call = session.numbered_rows().find(|row| {
        row.record.seq == seq && row.record.tool.as_deref() == Some(finding.tool.as_str())
    })?;
    Some(call.step as u32)
}
