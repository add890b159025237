//! Rebuilding a session from Tempo, as its documentation describes it: base64 ids, named enums, a
//! search with a limit, attributes cut at a size, and spans that a search misses for their time.

use std::collections::HashSet;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros, SECOND};
use mcp_trace_exporter::otlp::mapping;
use mcp_trace_exporter::system;

use crate::support::*;

pub const TENANT: &str = "X-Scope-OrgID: a";
/// By their numbers in OTLP.
const SPAN_KINDS: [&str; 4] = [
    "",
    "SPAN_KIND_INTERNAL",
    "SPAN_KIND_SERVER",
    "SPAN_KIND_CLIENT",
];

/// Serves the rows as Tempo would, and returns the address.
pub fn tempo(rows: Vec<Record>, max_attribute_bytes: usize) -> String {
    let tempo = Tempo {
        max_attribute_bytes,
        ..Tempo::holding(rows)
    };
    tempo.serve()
}

struct Tempo {
    rows: Vec<Record>,
    max_attribute_bytes: usize,
    /// When all rows arrived, if that was long after their own times.
    late_arrival: Option<Micros>,
    /// How far back from now it does not search.
    blind_time: Option<Micros>,
}

impl Tempo {
    fn holding(rows: Vec<Record>) -> Self {
        Self {
            rows,
            max_attribute_bytes: usize::MAX,
            late_arrival: None,
            blind_time: None,
        }
    }

    fn serve(self) -> String {
        let tempo = Arc::new(self);
        let answer = async move |uri: Uri, headers: HeaderMap| tempo.answer(&uri, &headers);
        serve(axum::Router::new().fallback(answer))
    }

    fn answer(&self, uri: &Uri, headers: &HeaderMap) -> (StatusCode, String) {
        if !headers.contains_key("x-scope-orgid") {
            (StatusCode::UNAUTHORIZED, "no org id".into())
        } else if uri.path() == "/api/search" {
            (
                StatusCode::OK,
                self.search(uri.query().unwrap()).to_string(),
            )
        } else if let Some(id) = uri.path().strip_prefix("/api/v2/traces/") {
            (StatusCode::OK, self.trace(id).to_string())
        } else {
            (StatusCode::NOT_FOUND, "404 page not found".into())
        }
    }

    /// The traces in the query's time range, of the session whose id is in the query.
    fn search(&self, query: &str) -> Value {
        let number = |name: &str| -> i64 {
            let value = query.split('&').find_map(|pair| pair.strip_prefix(name));
            value.unwrap().parse().unwrap()
        };
        let mut times = number("start=") * SECOND..=number("end=") * SECOND;
        if let Some(blind_time) = self.blind_time {
            let edge = system::now() - blind_time;
            assert!(
                *times.start() < edge,
                "Tempo 3 would search some other time"
            );
            times = *times.start()..=edge.min(*times.end());
        }
        if self.late_arrival.is_some_and(|time| !times.contains(&time)) {
            return json!({"traces": []});
        }

        let trace_ids: HashSet<String> = self
            .rows
            .iter()
            .filter(|row| times.contains(&row.start_time) && query.contains(row.session()))
            .map(|row| row.key.trace.to_string())
            .collect();
        let hits: Vec<Value> = trace_ids
            .iter()
            .take(number("limit=") as usize)
            .map(|id| json!({"traceID": id.trim_start_matches('0')}))
            .collect();
        json!({"traces": hits})
    }

    fn trace(&self, id: &str) -> Value {
        let rows = self.rows.iter();
        let spans = rows.filter(|row| row.key.trace.hex() == id.as_bytes());
        let mut json = Vec::new();
        mapping::write_rows_as_json(&mut json, spans, |row| row).unwrap();

        let mut trace = serde_json::from_slice(&json).unwrap();
        self.translate(&mut trace);
        json!({"trace": trace})
    }

    /// Turns OTLP/JSON into Tempo's dialect of it.
    fn translate(&self, value: &mut Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.translate(item);
                }
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.translate_member(key, member);
                }
            }
            _ => {}
        }
    }

    fn translate_member(&self, key: &str, member: &mut Value) {
        match (key, &*member) {
            ("traceId" | "spanId" | "parentSpanId", Value::String(hex)) => {
                *member = hex_to_base64(hex).into()
            }
            ("kind", kind) => *member = SPAN_KINDS[kind.as_u64().unwrap() as usize].into(),
            ("code", _) => *member = "STATUS_CODE_ERROR".into(),
            ("stringValue", Value::String(text)) => {
                *member = units::prefix(text, self.max_attribute_bytes).into()
            }
            _ => self.translate(member),
        }
    }
}

fn hex_to_base64(hex: &str) -> String {
    let bytes: Vec<u8> = (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
        .collect();
    BASE64_STANDARD.encode(bytes)
}

/// The session that a machine with an empty store gets.
fn fetch(trace: &str, url: &str) -> Value {
    let command = ["reconstruct", trace, "--backend", url, "--header", TENANT];
    Sandbox::new().json(&command)["sessions"][0].take()
}

#[test]
fn a_session_is_rebuilt_from_tempos_replies_past_its_search_limit() {
    let sandbox = Sandbox::new();
    let call = |n| {
        let result_bytes = if n == 3 { 3000 } else { 3 };
        ("t".into(), json!({"n": n}), "x".repeat(result_bytes))
    };
    let id = record_calls(&sandbox.builder().build().unwrap(), (0..520).map(call));
    sandbox.play(&[]);
    let trace = sandbox.calls()[200].key.trace.to_string();
    let whole = tempo(sandbox.rows(), usize::MAX);
    let cutting = tempo(sandbox.rows(), 2048);
    assert_eq!(fetch(&trace, &whole), sandbox.session(&id));
    assert_has(
        &fetch(&trace, &cutting)["reasons"].to_string(),
        &["1 span cut by the back end", "max_attribute_bytes"],
    );
    assert_has(
        &sandbox.expect(2, &["reconstruct", &trace, "--backend", &whole], &[]),
        &["401", "--header"],
    );
}

#[test]
fn a_backlog_that_arrived_hours_late_is_found() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let mut rows = sandbox.rows();
    for row in &mut rows {
        row.start_time -= 5 * 3600 * SECOND;
        row.end_time = row.end_time.map(|time| time - 5 * 3600 * SECOND);
    }
    let trace = sandbox.calls()[3].key.trace.to_string();
    let tempo = Tempo {
        late_arrival: Some(system::now() - 600 * SECOND),
        blind_time: Some(30 * SECOND),
        ..Tempo::holding(rows.clone())
    };
    assert_eq!(fetch(&trace, &tempo.serve()), super::rebuilt(rows));
}

#[test]
fn a_session_of_the_last_seconds_says_that_tempo_cannot_search_them() {
    let sandbox = Sandbox::new();
    sandbox.play(&[]);
    let tempo = Tempo {
        blind_time: Some(30 * SECOND),
        ..Tempo::holding(sandbox.rows())
    };
    let session = fetch(&sandbox.calls()[3].key.trace.to_string(), &tempo.serve());
    assert_eq!(session["complete"], false);
    assert_has(&session["reasons"].to_string(), &["last 30 seconds"]);
}
