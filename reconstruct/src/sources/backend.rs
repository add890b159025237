//! Rebuilds sessions from Jaeger or Tempo: the trace first, then by search the rest of each session that it touches.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use http::{HeaderMap, Method};
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::{Key, TraceId};
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, DAY, Micros, SECOND};
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::http_client::{self, BlockingClient, Tls};
use mcp_trace_exporter::otlp::mapping;
use mcp_trace_exporter::system;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Session;

/// The traces asked for at once. A search that returns as many is split, since neither back end has pages.
const PAGE: usize = 500;
const MAX_REPLY_BYTES: usize = 1 << 30;
/// How far from the trace the session's start and end are looked for.
const REACH: Micros = 7 * DAY;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Jaeger,
    Tempo,
    OldTempo,
}

struct Backend<'a> {
    client: BlockingClient,
    base: String,
    headers: HeaderMap,
    dialect: Dialect,
    rows: BTreeMap<Key, Record>,
    fetched: HashSet<TraceId>,
    /// The sessions that are wanted. A Jaeger that cannot search by attribute returns others too.
    sessions: BTreeSet<String>,
    caveats: BTreeSet<String>,
    progress: &'a dyn Fn(usize),
}

/// The sessions that a trace passes through. `progress` hears the number of spans so far.
pub fn fetch(
    url: &str,
    headers: &[(String, String)],
    trace: TraceId,
    progress: &dyn Fn(usize),
) -> Result<Vec<Session>> {
    let (uri, mut all_headers) = http_client::parse_url(url).context("--backend")?;
    http_client::set_header(&mut all_headers, "accept", "application/json")?;
    headers
        .iter()
        .try_for_each(|(name, value)| http_client::set_header(&mut all_headers, name, value))?;
    let base = format!(
        "{}{}",
        http_client::origin(&uri),
        uri.path().trim_end_matches('/')
    );
    let (rows, fetched, sessions, caveats) = Default::default();
    let client = BlockingClient::new(&uri, &Tls::default(), false)?;
    let mut backend = Backend {
        client,
        base,
        headers: all_headers,
        dialect: Dialect::Jaeger,
        rows,
        fetched,
        sessions,
        caveats,
        progress,
    };

    let mut first = Vec::new();
    for dialect in [Dialect::Jaeger, Dialect::Tempo, Dialect::OldTempo] {
        if first.is_empty() {
            backend.dialect = dialect;
            first = backend.trace(trace)?;
        }
    }
    if first.is_empty() {
        bail!(
            "{} has no trace {trace}; give the address of Jaeger's query service (port 16686) or of Tempo (port 3200)",
            backend.base
        );
    }
    // The client's own spans are in the trace too, and belong to no session of ours.
    if first.iter().any(|row| row.writer_id.is_some()) {
        first.retain(|row| row.writer_id.is_some());
    }
    let starts: BTreeMap<_, _> = first
        .iter()
        .map(|row| {
            (
                row.session().to_owned(),
                (row.service_name.clone().unwrap_or_default(), row.start_time),
            )
        })
        .collect();
    backend.sessions = starts.keys().cloned().collect();
    backend.keep(first);
    for (session, (service, time)) in &starts {
        backend.gather(session, service, *time)?;
    }
    let mut sessions = Session::group(backend.rows.into_values().collect());
    sessions
        .iter_mut()
        .for_each(|session| session.caveats.extend(backend.caveats.iter().cloned()));
    Ok(sessions)
}

impl Backend<'_> {
    /// The JSON documents of a reply. "Not found" has none, and so has a page from a web interface.
    fn get(&self, path: &str, query: &[(&str, String)]) -> Result<Vec<Value>> {
        let query: Vec<_> = query
            .iter()
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
            .collect();
        let uri = format!(
            "{}{path}{}{}",
            self.base,
            if query.is_empty() { "" } else { "?" },
            query.join("&")
        )
        .parse()
        .context(&self.base)?;
        let reply = self.client.send(
            Method::GET,
            &uri,
            self.headers.clone(),
            Vec::new(),
            Duration::from_secs(120),
        );
        let reply = reply
            .and_then(|reply| reply.collect(MAX_REPLY_BYTES))
            .context(format_args!("cannot ask {}", self.base))?;
        let text = || crate::text::clip(String::from_utf8_lossy(reply.body()).trim(), 300);
        match reply.status().as_u16() {
            200 if reply.body().trim_ascii_start().starts_with(b"{") => {
                serde_json::Deserializer::from_slice(reply.body())
                    .into_iter()
                    .collect::<Result<_, _>>()
                    .context(format_args!("{}{path} gave no JSON", self.base))
            }
            200 | 404 => Ok(Vec::new()),
            401 | 403 => bail!(
                "{} answered {}: {}; pass credentials or a tenant with --header",
                self.base,
                reply.status(),
                text()
            ),
            _ => bail!(
                "{}{path} answered {}: {}",
                self.base,
                reply.status(),
                text()
            ),
        }
    }

    fn rows_in(&mut self, documents: &[Value]) -> Vec<Record> {
        if documents
            .iter()
            .any(|document| document["status"] == "PARTIAL")
        {
            self.caveats
                .insert("Tempo returned only a part of a trace; raise max_bytes_per_trace".into());
        }
        documents
            .iter()
            .filter_map(mapping::read_otlp_json)
            .flat_map(mapping::from_resource_spans)
            .collect()
    }

    fn trace(&mut self, trace: TraceId) -> Result<Vec<Record>> {
        // Without this Jaeger sorts and adjusts spans. Older releases know only the first spelling.
        let raw = [("raw_traces", "true".into()), ("rawTraces", "true".into())];
        let documents = match self.dialect {
            Dialect::Jaeger => self.get(&format!("/api/v3/traces/{trace}"), &raw),
            Dialect::Tempo => self.get(&format!("/api/v2/traces/{trace}"), &[]),
            Dialect::OldTempo => self.get(&format!("/api/traces/{trace}"), &[]),
        }?;
        self.fetched.insert(trace);
        Ok(self.rows_in(&documents))
    }

    fn keep(&mut self, rows: Vec<Record>) {
        self.rows.extend(
            rows.into_iter()
                .filter(|row| self.sessions.contains(row.session()))
                .map(|row| (row.key, row)),
        );
        (self.progress)(self.rows.len());
    }

    /// Searches outwards from a time, in growing strides, until the session's start and end are there.
    fn gather(&mut self, session: &str, service: &str, time: Micros) -> Result<()> {
        let (mut earliest, mut latest, mut stride) =
            (time / SECOND * SECOND, time / SECOND * SECOND, 16 * SECOND);
        let horizon = (time + REACH).min(system::now().max(time) + 60 * SECOND);
        loop {
            let has = |backend: &Self, name| {
                backend
                    .rows
                    .values()
                    .any(|row| row.session() == session && row.is_event(name))
            };
            let bounds = self
                .rows
                .values()
                .filter(|row| row.session() == session)
                .map(|row| row.start_time);
            let (first, last) = (
                bounds.clone().min().unwrap_or(time),
                bounds.max().unwrap_or(time),
            );
            let goes_back = (!has(self, names::SESSION_START) || first < earliest)
                && earliest > (time - REACH).max(0);
            let goes_on = (!has(self, names::SESSION_END) || last >= latest) && latest < horizon;
            if goes_back {
                self.search(session, service, (earliest - stride).max(0), earliest, PAGE)?;
                earliest -= stride;
            }
            if goes_on {
                self.search(session, service, latest, latest + stride, PAGE)?;
                latest += stride;
            }
            if !goes_back && !goes_on {
                return Ok(());
            }
            stride = (stride * 4).min(DAY);
        }
    }

    fn search(
        &mut self,
        session: &str,
        service: &str,
        from: Micros,
        to: Micros,
        limit: usize,
    ) -> Result<()> {
        let found = if self.dialect == Dialect::Jaeger {
            self.search_jaeger(session, service, from, to, limit)
        } else {
            self.search_tempo(session, from, to, limit)
        }?;
        // Tempo's times are whole seconds.
        let grain = if self.dialect == Dialect::Jaeger {
            1000
        } else {
            SECOND
        };
        let middle = from.midpoint(to) / grain * grain;
        match found >= limit {
            true if middle > from => self
                .search(session, service, from, middle, limit)
                .and_then(|()| self.search(session, service, middle, to, limit)),
            true if limit < 1 << 18 => self.search(session, service, from, to, limit * 8),
            true => bail!("{} has more than {limit} traces in one moment", self.base),
            false => Ok(()),
        }
    }

    fn search_jaeger(
        &mut self,
        session: &str,
        service: &str,
        from: Micros,
        to: Micros,
        limit: usize,
    ) -> Result<usize> {
        let query = [
            ("query.service_name", service.into()),
            ("query.start_time_min", units::rfc3339(from)),
            ("query.start_time_max", units::rfc3339(to)),
            (
                "query.attributes",
                json!({"session.id": session}).to_string(),
            ),
            ("query.search_depth", limit.to_string()),
            ("query.num_traces", limit.to_string()),
            ("query.raw_traces", "true".into()),
        ];
        let rows = self.rows_in(&self.get("/api/v3/traces", &query)?);
        let traces = rows
            .iter()
            .map(|row| row.key.trace)
            .collect::<HashSet<_>>()
            .len();
        self.keep(rows);
        Ok(traces)
    }

    fn search_tempo(
        &mut self,
        session: &str,
        from: Micros,
        to: Micros,
        limit: usize,
    ) -> Result<usize> {
        let query = [
            (
                "q",
                format!("{{ span.session.id = {} }}", Value::from(session)),
            ),
            ("start", (from / SECOND).to_string()),
            ("end", (to / SECOND).to_string()),
            ("limit", limit.to_string()),
        ];
        let documents = self.get("/api/search", &query)?;
        let hits: Vec<_> = documents
            .iter()
            .filter_map(|document| document["traces"].as_array())
            .flatten()
            .collect();
        for trace in hits
            .iter()
            .filter_map(|hit| TraceId::parse(&format!("{:0>32}", hit["traceID"].as_str()?)))
        {
            if !self.fetched.contains(&trace) {
                let rows = self.trace(trace)?;
                self.keep(rows);
            }
        }
        Ok(hits.len())
    }
}
