//! The query APIs of Jaeger and Tempo: a trace by its id, and a session's traces by their time.

use std::collections::HashSet;
use std::ops::Range;

use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros, SECOND};
use mcp_trace_exporter::otlp::mapping;
use mcp_trace_exporter::system;
use serde_json::{Value, json};

use super::client::BackendClient;
use super::error::BackendError;

const MILLISECOND: Micros = SECOND / 1000;
/// Tempo 3 does not search the last 30 seconds. It refuses a search that starts at their edge, and
/// answers one that starts within them for some other time. The rest is for its clock.
const TEMPO_BLIND_TIME: Micros = 90 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Jaeger,
    Tempo,
    /// A Tempo from before the second version of its API.
    OldTempo,
}

/// A search for the traces in which a span has an attribute with a certain value.
pub(super) struct TraceQuery<'a> {
    pub(super) attribute: &'a str,
    pub(super) value: &'a str,
    /// Jaeger searches one service at a time.
    pub(super) service: &'a str,
    pub(super) time: Range<Micros>,
    /// The most traces to return.
    pub(super) limit: usize,
}

/// A back end, and what has been learned about it.
pub(super) struct BackendApi {
    client: BackendClient,
    dialect: Dialect,
    /// The traces that have been fetched by their id. Tempo's searches may name one many times.
    fetched: HashSet<TraceId>,
    gave_partial_trace: bool,
}

impl BackendApi {
    pub(super) fn new(client: BackendClient) -> Self {
        Self {
            client,
            dialect: Dialect::Jaeger,
            fetched: HashSet::new(),
            gave_partial_trace: false,
        }
    }

    pub(super) fn base_url(&self) -> &str {
        self.client.base_url()
    }

    /// Why what the back end gave may be incomplete.
    pub(super) fn caveats(&self) -> Vec<String> {
        if !self.gave_partial_trace {
            return Vec::new();
        }
        vec!["Tempo returned only a part of a trace; raise max_bytes_per_trace".into()]
    }

    /// The smallest step between the times of two searches.
    pub(super) fn time_resolution(&self) -> Micros {
        match self.dialect {
            Dialect::Jaeger => MILLISECOND,
            Dialect::Tempo | Dialect::OldTempo => SECOND,
        }
    }

    /// Whether it is Tempo, whose searches miss spans that are very new or that arrived late.
    pub(super) fn is_tempo(&self) -> bool {
        self.dialect != Dialect::Jaeger
    }

    /// The latest time at which a search can start. One that is to start later covers more than it asks.
    pub(super) fn latest_start(&self) -> Micros {
        if self.is_tempo() {
            return system::now() - TEMPO_BLIND_TIME;
        }
        Micros::MAX
    }

    /// Asks for a trace in each dialect until one has it. Later requests use that dialect.
    pub(super) fn first_trace(&mut self, trace: TraceId) -> Result<Vec<Record>, BackendError> {
        for dialect in [Dialect::Jaeger, Dialect::Tempo, Dialect::OldTempo] {
            self.dialect = dialect;
            let rows = self.trace(trace)?;
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }

    /// Hands rows to `take` as they arrive, and returns how many traces the search found.
    pub(super) fn search(
        &mut self,
        query: &TraceQuery<'_>,
        take: &mut dyn FnMut(Vec<Record>),
    ) -> Result<usize, BackendError> {
        match self.dialect {
            Dialect::Jaeger => self.search_jaeger(query, take),
            Dialect::Tempo | Dialect::OldTempo => self.search_tempo(query, take),
        }
    }

    /// The services that it takes a search each to cover. Tempo covers all in one.
    pub(super) fn services(&mut self) -> Result<Vec<String>, BackendError> {
        if self.is_tempo() {
            return Ok(vec![String::new()]);
        }
        let documents = self.client.get("/api/v3/services", &[])?;
        let lists = documents
            .iter()
            .filter_map(|document| document["services"].as_array());
        Ok(lists
            .flatten()
            .filter_map(Value::as_str)
            .map(String::from)
            .collect())
    }

    fn trace(&mut self, trace: TraceId) -> Result<Vec<Record>, BackendError> {
        let documents = match self.dialect {
            Dialect::Jaeger => {
                // Without this Jaeger sorts and adjusts spans. Older releases know only the first
                // spelling.
                let raw = [("raw_traces", "true"), ("rawTraces", "true")];
                self.client.get(&format!("/api/v3/traces/{trace}"), &raw)?
            }
            Dialect::Tempo => self.client.get(&format!("/api/v2/traces/{trace}"), &[])?,
            Dialect::OldTempo => self.client.get(&format!("/api/traces/{trace}"), &[])?,
        };
        self.fetched.insert(trace);
        Ok(self.rows_in(&documents))
    }

    /// Jaeger answers a search with whole traces.
    fn search_jaeger(
        &mut self,
        query: &TraceQuery<'_>,
        take: &mut dyn FnMut(Vec<Record>),
    ) -> Result<usize, BackendError> {
        let start = units::rfc3339(query.time.start);
        let end = units::rfc3339(query.time.end);
        let attributes = json!({query.attribute: query.value}).to_string();
        let limit = query.limit.to_string();
        let parameters = [
            ("query.service_name", query.service),
            ("query.start_time_min", &start),
            ("query.start_time_max", &end),
            ("query.attributes", &attributes),
            ("query.search_depth", &limit),
            ("query.num_traces", &limit),
            ("query.raw_traces", "true"),
        ];
        let documents = self.client.get("/api/v3/traces", &parameters)?;

        let rows = self.rows_in(&documents);
        let traces: HashSet<TraceId> = rows.iter().map(|row| row.key.trace).collect();
        take(rows);
        Ok(traces.len())
    }

    /// Tempo answers a search with summaries, so each trace is then fetched.
    fn search_tempo(
        &mut self,
        query: &TraceQuery<'_>,
        take: &mut dyn FnMut(Vec<Record>),
    ) -> Result<usize, BackendError> {
        let traceql = format!(
            "{{ span.{} = {} }}",
            query.attribute,
            Value::from(query.value)
        );
        let start = (query.time.start.min(self.latest_start()) / SECOND).to_string();
        let end = (query.time.end / SECOND).to_string();
        let limit = query.limit.to_string();
        let parameters = [
            ("q", traceql.as_str()),
            ("start", &start),
            ("end", &end),
            ("limit", &limit),
        ];
        let documents = self.client.get("/api/search", &parameters)?;

        let summaries: Vec<&Value> = documents
            .iter()
            .filter_map(|document| document["traces"].as_array())
            .flatten()
            .collect();
        for summary in &summaries {
            if let Some(trace) = trace_id_in(summary)
                && !self.fetched.contains(&trace)
            {
                take(self.trace(trace)?);
            }
        }
        Ok(summaries.len())
    }

    fn rows_in(&mut self, documents: &[Value]) -> Vec<Record> {
        let mut rows = Vec::new();
        for document in documents {
            if document["status"] == "PARTIAL" {
                self.gave_partial_trace = true;
            }
            rows.extend(mapping::rows_from_json(document).unwrap_or_default());
        }
        rows
    }
}

/// Tempo leaves out an id's leading zeros.
fn trace_id_in(summary: &Value) -> Option<TraceId> {
    let digits = summary["traceID"].as_str()?;
    TraceId::parse(&format!("{digits:0>32}"))
}
