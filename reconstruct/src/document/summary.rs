//! A session's figures as JSON.

use mcp_trace_core::record::Change;
use mcp_trace_core::units;
use mcp_trace_exporter::store::Summary;
use serde_json::{Map, Value, json};

use crate::session::Session;

/// The figures that a listing of sessions gives.
pub fn summary_json(summary: &Summary) -> Value {
    json!({
        "id": summary.id,
        "service": summary.service,
        "status": summary.status(),
        "end_reason": summary.end_reason,
        "started": units::rfc3339(summary.first),
        "last_activity": units::rfc3339(summary.last),
        "duration_ms": (summary.last - summary.first) as f64 / 1000.0,
        "server": summary.server,
        "client": summary.client,
        "user": summary.user,
        "metadata": summary.metadata,
        "requests": summary.requests,
        "calls": summary.calls,
        "errors": summary.errors,
        "gaps": summary.gaps,
        "error_summary": summary.error_types,
        "bytes": summary.bytes,
        "tools": summary.tools,
        "recordings": summary.recordings,
    })
}

/// The same figures, and those that it takes the whole session to know.
pub fn session_summary_json(session: &Session) -> Value {
    let mut last_events = Map::new();
    for (name, event) in session.last_events() {
        let event = json!({"step": event.step, "data": event.record.data_value()});
        last_events.insert(name.into(), event);
    }

    let mut summary = summary_json(session.summary());
    summary["last_events"] = last_events.into();
    summary["masked"] = session.count_changed(Change::Masked).into();
    summary["protocol_version"] = session.protocol_version().into();
    summary
}
