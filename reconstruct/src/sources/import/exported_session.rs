//! Restores the rows of a session from its export, or from what `reconstruct` printed.

use std::collections::HashMap;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::{Kind, Record};
use serde::Deserialize;

use crate::document::{ExportedRow, PrintedSession, RawJson, TimelineEntry};

/// A session as an export has it. Most rows are in the timeline: a step holds the columns of the
/// row that it opens, and a response is a later step with the same ids.
#[derive(Deserialize)]
pub(super) struct SessionDocument {
    id: String,
    #[serde(default)]
    resource: RawJson,
    /// The rows that are no step. Only an export has this key.
    rows: Option<Vec<ExportedRow>>,
    #[serde(default)]
    timeline: Vec<TimelineEntry>,
    // The rest counts only where there are no rows, as in the output of `reconstruct`.
    #[serde(default)]
    complete: RawJson,
    #[serde(default)]
    summary: RawJson,
    #[serde(default)]
    logs: RawJson,
    #[serde(default)]
    spans: RawJson,
}

impl SessionDocument {
    pub(super) fn add_step(&mut self, step: TimelineEntry) {
        self.timeline.push(step);
    }

    pub(super) fn into_rows(mut self) -> Result<Vec<Record>> {
        let mut records = match self.rows.take() {
            Some(other_rows) => self.take_exported_rows(other_rows)?,
            None => self.into_printed().into_rows()?,
        };
        for record in &mut records {
            record.make_storable();
        }
        Ok(records)
    }

    fn into_printed(self) -> PrintedSession {
        PrintedSession {
            id: self.id,
            is_complete: self.complete.is_some_and(|json| json.get() == "true"),
            summary: self.summary,
            logs: self.logs,
            spans: self.spans,
            timeline: self.timeline,
        }
    }

    fn take_exported_rows(&mut self, other_rows: Vec<ExportedRow>) -> Result<Vec<Record>> {
        let mut records = self.take_timeline_rows()?;
        for row in other_rows {
            records.push(self.to_record(row)?);
        }
        Ok(records)
    }

    fn take_timeline_rows(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let mut index_by_ids = HashMap::new();

        for mut entry in std::mem::take(&mut self.timeline) {
            let step = entry.step;
            let ids = (entry.trace_id, entry.span_id);
            if let Some(row) = entry.row.take() {
                let mut record = self.to_record(row).context(format_args!("step {step}"))?;
                record.data = entry.data.as_ref().map(|data| data.get().into());
                index_by_ids.insert(ids, records.len());
                records.push(record);
            }

            // Someone may have taken a request out by hand, and left its response.
            let Some(&index) = index_by_ids.get(&ids) else {
                continue;
            };
            let payload = match entry.kind {
                Kind::Response => &mut records[index].response,
                _ => &mut records[index].request,
            };
            if entry.restore(payload).is_none() {
                bail!("step {step}: raw_base64 is not base64");
            }
        }
        Ok(records)
    }

    fn to_record(&self, row: ExportedRow) -> Result<Record> {
        row.into_record(&self.id, &self.resource)
            .ok_or_else(|| Error::new("a row's time is not RFC 3339"))
    }
}
