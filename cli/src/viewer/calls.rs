//! The calls behind one of the figures in `tools`.

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;
use mcp_trace_core::units;
use mcp_trace_exporter::store::{CallFacts, Snapshot};
use mcp_trace_reconstruct::query::calls::CallFilter;
use mcp_trace_reconstruct::query::ranking::{RankBy, Ranking};
use mcp_trace_reconstruct::session::Selection;
use mcp_trace_reconstruct::text;
use serde_json::{Value, json};

use super::labels::MAX_TITLE_CHARS;
use super::parameters::Parameters;

const DEFAULT_LIMIT: usize = 100;

/// What the flags of `stats` and `calls` say, from parameters of their names.
pub(super) fn filter_of(query: &Parameters) -> Result<CallFilter> {
    Ok(CallFilter {
        times: query.times()?,
        service: query.exact("service"),
        tools: Selection {
            only: Vec::from_iter(query.exact("tool")),
            ..Selection::default()
        },
        with_replays: query.is_on("replays"),
        ..CallFilter::default()
    })
}

pub(super) fn calls(snapshot: &Snapshot, query: &Parameters) -> Result<Value> {
    let ranking = Ranking {
        filter: filter_of(query)?,
        failed_only: query.is_on("errors"),
        min_duration_ms: query.number("min_ms")?,
        order: match query.text("order") {
            "slowest" => RankBy::Slowest,
            "largest" => RankBy::Largest,
            _ => RankBy::Latest,
        },
        offset: query.number("offset")?.unwrap_or(0),
        limit: query.number("limit")?.unwrap_or(DEFAULT_LIMIT),
    };
    let page = ranking.page(snapshot, call_view);
    Ok(json!({
        "total": page.total,
        "calls": page.calls,
        "min_duration": ranking.min_duration_ms.map(|ms| text::duration(ms.into())),
    }))
}

fn call_view(row: &Record, facts: &CallFacts<'_>) -> Value {
    json!({
        "time": text::moment(row.start_time),
        "session": row.session(),
        "span": row.key.span,
        "service": row.service_name.as_deref(),
        "tool": text::clip(text::title(row), MAX_TITLE_CHARS),
        "status": row.status.as_str(),
        "arguments": text::arguments_gist(row),
        "outcome": text::outcome_gist(row),
        "duration": row.duration_ms.map(text::duration),
        "size": units::size_text(facts.bytes.into()),
    })
}
