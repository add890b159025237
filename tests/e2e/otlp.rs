//! OTLP against a scripted receiver, and Tempo's documented replies. `tests/interop` has the Collector and Jaeger.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use mcp_trace_core::record::{Record, Status};
use mcp_trace_exporter::otlp::mapping::{self, from_resource_spans};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

use crate::support::*;

#[derive(Default)]
pub struct Received {
    pub bodies: Vec<Bytes>,
    is_down: bool,
    max_bytes: Option<usize>,
    /// The answers to give before accepting.
    script: VecDeque<(u16, Vec<u8>)>,
    requests: usize,
    headers: HeaderMap,
}

#[derive(Clone, Default)]
pub struct Receiver {
    pub url: String,
    pub state: Arc<Mutex<Received>>,
}

impl Receiver {
    pub fn start() -> Self {
        let state = Arc::<Mutex<Received>>::default();
        let shared = state.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            let mut state = shared.lock().unwrap();
            (state.requests, state.headers) = (state.requests + 1, headers);
            let refusal = [
                (state.is_down, 503),
                (state.max_bytes.is_some_and(|most| body.len() > most), 413),
            ]
            .into_iter()
            .find(|(applies, _)| *applies);
            let (status, reply) = refusal
                .map(|(_, status)| (status, Vec::new()))
                .or_else(|| state.script.pop_front())
                .unwrap_or((200, Vec::new()));
            state.bodies.extend((status == 200).then_some(body));
            (StatusCode::from_u16(status).unwrap(), reply)
        };
        Self {
            url: serve(
                axum::Router::new()
                    .route("/v1/traces", axum::routing::post(receive))
                    .layer(axum::extract::DefaultBodyLimit::disable()),
            ),
            state,
        }
    }

    fn requests(&self) -> Vec<ExportTraceServiceRequest> {
        self.state
            .lock()
            .unwrap()
            .bodies
            .iter()
            .map(|body| ExportTraceServiceRequest::decode(body.clone()).unwrap())
            .collect()
    }

    fn spans(&self) -> Vec<Span> {
        self.requests()
            .into_iter()
            .flat_map(|request| request.resource_spans)
            .flat_map(|group| group.scope_spans)
            .flat_map(|scoped| scoped.spans)
            .collect()
    }

    pub fn rows(&self) -> Vec<Record> {
        self.requests()
            .into_iter()
            .flat_map(|request| from_resource_spans(request.resource_spans))
            .collect()
    }

    pub fn wait_for_end(&self) -> Vec<Record> {
        wait_until("the session's end arrives", || {
            self.rows().iter().any(|row| row.is_event("session.end"))
        });
        self.rows()
    }
}

fn attribute(span: &Span, key: &str) -> Option<String> {
    use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
    span.attributes
        .iter()
        .find(|pair| pair.key == key)
        .and_then(|pair| {
            if let StringValue(text) = pair.value.clone()?.value? {
                Some(text)
            } else {
                None
            }
        })
}

fn rebuilt(rows: Vec<Record>) -> Value {
    serde_json::from_str(&mcp_trace_reconstruct::Session::new(rows).to_json()).unwrap()
}

#[test]
fn spans_follow_the_conventions_and_rebuild_the_session_exactly() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
    let mut server = sandbox.server("stdio", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)]);
    server.call("step", json!({"only": "once"}));
    wait_until("the call arrives with no flush", || {
        receiver.rows().iter().any(Record::is_call)
    });
    ["fail", "refuse", "roots"]
        .into_iter()
        .for_each(|tool| drop(server.call(tool, json!({}))));
    crate::protocol::odd_lines()
        .iter()
        .for_each(|line| server.write(&[line, &b"\n"[..]].concat()));
    server.close();
    assert_eq!(rebuilt(receiver.wait_for_end()), sandbox.session("last"));

    let spans = receiver.spans();
    let span = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    let values =
        |name, keys: [&str; 2]| keys.map(|key| attribute(span(name), key).unwrap_or_default());
    assert_eq!(
        values(
            "tools/call step",
            ["gen_ai.tool.call.arguments", "gen_ai.operation.name"]
        ),
        [r#"{"only":"once"}"#, "execute_tool"]
    );
    assert_eq!(
        values("tools/call step", ["session.id", "jsonrpc.request.id"]),
        [sandbox.last_id(), "2".into()]
    );
    assert_eq!(
        format!("{:?}", span("tools/call step"))
            .matches("once")
            .count(),
        1
    );
    assert_eq!(
        (
            values("tools/call fail", ["error.type", "gen_ai.tool.call.result"]),
            span("tools/call fail").status.as_ref().unwrap().code
        ),
        (["tool_error".into(), String::new()], 2)
    );
    assert_eq!(
        (
            values("tools/call refuse", ["error.type", "rpc.status_code"]),
            &span("tools/call refuse").status
        ),
        ([String::new(), "-32602".into()], &None)
    );
    assert_eq!(
        [span("tools/call roots").kind, span("roots/list").kind],
        [2, 3]
    );
}

#[test]
fn successful_pings_stay_local_and_are_no_loss() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
    let mut server = sandbox.server("stdio", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)]);
    (0..3).for_each(|_| drop(server.request("ping", json!({}))));
    server.close();
    let session = rebuilt(receiver.wait_for_end());
    assert_eq!(
        (
            &session["complete"],
            &session["summary"]["requests"],
            &sandbox.session("last")["summary"]["requests"]
        ),
        (&json!(true), &json!(1), &json!(4))
    );
}

#[test]
fn a_dead_servers_backlog_goes_to_its_own_endpoint_with_the_next_server() {
    let (sandbox, receiver, other) = (Sandbox::new(), Receiver::start(), Receiver::start());
    receiver.state.lock().unwrap().is_down = true;
    let env = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=hunter2"),
    ];
    let mut server = sandbox.server("stdio", &env);
    (0..20).for_each(|_| drop(server.call("echo", json!({}))));
    wait_until("the outage is in the status", || {
        sandbox.text(&["status"]).contains("HTTP 503")
    });
    server.call("die", json!({}));
    server.close();
    assert_eq!(server.stderr().matches("cannot send").count(), 1);
    assert_has(
        &sandbox.text(&["status"]),
        &["dead writer", &receiver.url, "backlog     25 spans"],
    );
    assert_eq!(
        (sandbox.calls().len(), sandbox.parquet_files().is_empty()),
        (21, false)
    );
    assert!(
        files_below(&sandbox.path("store"))
            .iter()
            .all(|file| !holds(&std::fs::read(file).unwrap(), "hunter2"))
    );

    receiver.state.lock().unwrap().is_down = false;
    sandbox
        .server("stdio", &[("OTEL_EXPORTER_OTLP_ENDPOINT", &other.url)])
        .close();
    assert!(!other.wait_for_end().iter().any(Record::is_call) && receiver.rows().is_empty());
    let _next = sandbox.server("stdio", &env);
    let calls: Vec<_> = receiver
        .wait_for_end()
        .into_iter()
        .filter(Record::is_call)
        .collect();
    assert_eq!((calls.len(), calls[20].status), (21, Status::Unfinished));
}

#[test]
fn what_is_too_large_is_split_or_cut_and_refusals_are_counted() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
    receiver.state.lock().unwrap().max_bytes = Some(300_000);
    let recorder = sandbox
        .builder()
        .otlp_endpoint(&receiver.url)
        .build()
        .unwrap();
    record_calls(
        &recorder,
        (0..40).map(|n| {
            (
                "t".into(),
                json!({}),
                "x".repeat(if n == 7 { 5_000_000 } else { 50_000 }),
            )
        }),
    );
    let calls: Vec<_> = receiver
        .wait_for_end()
        .into_iter()
        .filter(Record::is_call)
        .collect();
    assert_eq!(
        calls
            .iter()
            .map(|call| call.flags.names().concat())
            .collect::<String>(),
        "response.cut"
    );
    assert_eq!(
        (calls.len(), calls[7].response.wire_bytes),
        (
            40,
            sandbox.calls()[7]
                .response
                .json
                .as_ref()
                .map(|text| text.len() as i64)
        )
    );
    assert_has(
        &rebuilt(receiver.rows())["reasons"].to_string(),
        &["cut to fit the OTLP receiver"],
    );

    let partial = ExportTraceServiceResponse {
        partial_success: Some(ExportTracePartialSuccess {
            rejected_spans: 1,
            error_message: "no room".into(),
        }),
    };
    let connection = recorder.connection();
    for (script, attempts, rejected) in [
        (vec![(429, vec![]), (502, vec![])], 3, 0),
        (vec![(400, vec![])], 1, 1),
        (vec![(200, partial.encode_to_vec())], 1, 2),
    ] {
        let settled = || recorder.counters().spans_exported + recorder.counters().spans_rejected;
        wait_until("all is sent", || settled() == sandbox.rows().len() as u64);
        let before = settled();
        *receiver.state.lock().unwrap() = Received {
            script: script.into(),
            ..Received::default()
        };
        connection.inbound(br#"{"jsonrpc":"2.0","method":"note"}"#);
        wait_until("the span is settled", || settled() > before);
        assert_eq!(
            (
                receiver.state.lock().unwrap().requests,
                recorder.counters().spans_rejected
            ),
            (attempts, rejected)
        );
    }
    assert_has(&recorder.counters().last_error.unwrap(), &["no room"]);
}

#[test]
fn a_full_backlog_is_dropped_and_counted_while_parquet_keeps_all() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
    receiver.state.lock().unwrap().is_down = true;
    let recorder = sandbox
        .builder()
        .otlp_endpoint(&receiver.url)
        .journal_cap(1 << 20)
        .build()
        .unwrap();
    for _ in 0..30 {
        record_calls(
            &recorder,
            (0..10).map(|_| ("t".into(), json!({}), "x".repeat(10_000))),
        );
    }
    receiver.state.lock().unwrap().is_down = false;
    wait_until("each span is sent or dropped", || {
        recorder.counters().spans_exported + recorder.counters().backlog_dropped == 360
    });
    assert!(recorder.counters().backlog_dropped > 200);
    assert_eq!(
        sandbox
            .calls()
            .iter()
            .filter(|call| call.response.json.is_some())
            .count(),
        300
    );
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_calls_nor_exit() {
    let (sandbox, silent) = (
        Sandbox::new(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let env = [
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            &*format!("http://{}", silent.local_addr().unwrap()),
        ),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
    ];
    let mut server = sandbox.server("stdio", &env);
    let _stuck = silent.accept().unwrap();
    (0..100).for_each(|_| assert_eq!(server.call("echo", json!({})), "{}"));
    assert!(server.close().success());
    assert_eq!(
        (
            sandbox.calls().len(),
            &sandbox.json(&["status"])["writers"][0]["backlog_spans"]
        ),
        (100, &json!(104))
    );
}

#[test]
fn sampling_keeps_whole_sessions_and_any_exporter_can_take_them() {
    let (sandbox, copy) = (Sandbox::new(), Sandbox::new());
    let exporter = mcp_trace_exporter::ParquetExporter::new(copy.path("store"));
    let recorder = sandbox
        .builder()
        .exporter(exporter)
        .otlp_sample(0.5)
        .otlp_capture(mcp_trace::Capture::Metadata)
        .build()
        .unwrap();
    let ids: Vec<_> = (0..30)
        .map(|_| {
            record_calls(
                &recorder,
                (0..3).map(|_| ("t".into(), json!({}), "private".into())),
            )
        })
        .collect();
    let sampled: HashSet<_> = ids
        .into_iter()
        .filter(|id| {
            mcp_trace_exporter::otlp::Sampling::ratio(0.5)
                .unwrap()
                .keeps(id)
        })
        .collect();
    wait_until("the sampled sessions arrive", || {
        recorder.counters().spans_exported == 5 * sampled.len() as u64
    });
    assert_eq!(
        copy.rows()
            .iter()
            .map(|row| row.session().to_owned())
            .collect::<HashSet<_>>(),
        sampled
    );
    assert!(
        (1..30).contains(&sampled.len())
            && copy
                .calls()
                .iter()
                .all(|call| call.flags.names() == ["request.omitted", "response.omitted"])
    );
    assert_eq!(
        sandbox
            .calls()
            .iter()
            .filter(|call| call.response.json.is_some())
            .count(),
        90
    );

    let mut console = sandbox.server("stdio", &[("OTEL_TRACES_EXPORTER", "console")]);
    wait_until("spans are printed", || {
        console.stderr().contains(r#""name":"initialize""#)
    });
    console.close();
    assert_eq!(console.heard.len(), 1);
}

#[test]
fn the_builders_settings_reach_the_receiver() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
    let builder = || sandbox.builder().otlp_endpoint(&receiver.url);
    let recorder = builder()
        .otlp_protocol(mcp_trace::Protocol::HttpJson)
        .otlp_header("x-tenant", "shop")
        .otlp_gzip(true)
        .resource_attribute("team", "till")
        .redact_nothing()
        .build()
        .unwrap();
    record_calls(
        &recorder,
        [("t".into(), json!({"password": "plain"}), String::new())],
    );
    wait_until("spans are accepted", || {
        recorder.counters().spans_exported > 0
    });
    let headers = receiver.state.lock().unwrap().headers.clone();
    assert_eq!(
        ["content-type", "content-encoding", "x-tenant"].map(|name| &headers[name]),
        ["application/json", "gzip", "shop"]
    );
    let call = sandbox.calls().remove(0);
    assert_has(
        &format!("{:?} {:?}", call.resource, call.request.json),
        &["till", "plain"],
    );

    let missing = builder()
        .otlp_endpoint("https://127.0.0.1:1")
        .otlp_certificate(sandbox.path("no.pem"))
        .build();
    let error = missing.map_or_else(
        |error| error.to_string(),
        |recorder| {
            record_calls(&recorder, []);
            wait_until("sending fails", || recorder.counters().last_error.is_some());
            recorder.counters().last_error.unwrap()
        },
    );
    assert_has(&error, &["no.pem"]);
}

#[test]
fn export_sends_the_environments_credentials_only_to_the_environments_endpoint() {
    let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
    sandbox.play(&[]);
    for (name, url, is_sent) in [
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "http://127.0.0.1:1/v1/traces",
            false,
        ),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1", false),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url, true),
    ] {
        let env = [
            (name, url),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-key=secret"),
        ];
        sandbox.expect(0, &["export", "--otlp", &receiver.url], &env);
        assert_eq!(
            receiver.state.lock().unwrap().headers.contains_key("x-key"),
            is_sent,
            "{name}={url}"
        );
    }
}

#[test]
fn an_exporter_that_panics_is_reported_as_such() {
    use opentelemetry_sdk::trace::{SpanData, SpanExporter};
    #[derive(Debug)]
    struct Panics;
    impl SpanExporter for Panics {
        async fn export(&self, _: Vec<SpanData>) -> opentelemetry_sdk::error::OTelSdkResult {
            panic!("there is no runtime")
        }
    }
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().exporter(Panics).build().unwrap();
    record_calls(&recorder, []);
    wait_until("the spans are given up", || {
        recorder.counters().spans_rejected > 0
    });
    assert_has(
        &recorder.counters().last_error.unwrap(),
        &["the exporter panicked"],
    );
}

#[test]
fn beside_tracing_opentelemetry_there_is_one_trace_in_either_order() {
    for order in ["otel-first", "otel-last"] {
        let (sandbox, receiver) = (Sandbox::new(), Receiver::start());
        let mut server = sandbox.server(
            "stdio",
            &[
                ("FIXTURE_SUBSCRIBER", order),
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url),
            ],
        );
        server.call("step", json!({}));
        let contexts = server.call("context", json!({}));
        server.close();
        let (sent, calls) = (receiver.wait_for_end(), sandbox.calls());
        assert_eq!(
            contexts,
            json!([calls[1].key.trace, calls[1].key.trace]).to_string()
        );
        let family = |rows: &[Record]| {
            let mut family: Vec<_> = rows
                .iter()
                .filter(|row| row.key.trace == calls[0].key.trace)
                .map(|row| (row.key, row.parent_span_id, row.name.to_string()))
                .collect();
            family.sort();
            family
        };
        assert_eq!(family(&sent), family(&sandbox.rows()), "{order}");
        assert!(family(&sent).iter().any(|(.., name)| name == "inner"));
        assert!(
            sent.iter().all(|row| row
                .parent_span_id
                .is_none_or(|parent| sent.iter().any(|other| other.key.span == parent))),
            "{order}"
        );
    }
}

/// Tempo as its documentation describes it: base64 ids, named enums, a search with a limit, and attributes cut at a size.
fn tempo(rows: Vec<Record>, max_attribute_bytes: usize) -> String {
    fn in_dialect(value: &mut Value, most: usize) {
        let base64 = |hex: &str| {
            let bits: String = hex
                .chars()
                .map(|digit| format!("{:04b}", digit.to_digit(16).unwrap()))
                .collect();
            let alphabet: Vec<_> = ('A'..='Z')
                .chain('a'..='z')
                .chain('0'..='9')
                .chain(['+', '/'])
                .collect();
            let text: String = bits
                .as_bytes()
                .chunks(6)
                .map(|six| {
                    alphabet[usize::from_str_radix(
                        &format!("{:0<6}", std::str::from_utf8(six).unwrap()),
                        2,
                    )
                    .unwrap()]
                })
                .collect();
            format!("{text:=<width$}", width = text.len().next_multiple_of(4))
        };
        value
            .as_array_mut()
            .into_iter()
            .flatten()
            .for_each(|item| in_dialect(item, most));
        for (key, member) in value.as_object_mut().into_iter().flatten() {
            match (key.as_str(), member.clone()) {
                ("traceId" | "spanId" | "parentSpanId", Value::String(hex)) => {
                    *member = base64(&hex).into()
                }
                ("kind", kind) => {
                    *member = [
                        "",
                        "SPAN_KIND_INTERNAL",
                        "SPAN_KIND_SERVER",
                        "SPAN_KIND_CLIENT",
                    ][kind.as_u64().unwrap() as usize]
                        .into()
                }
                ("code", _) => *member = "STATUS_CODE_ERROR".into(),
                ("stringValue", Value::String(text)) => {
                    *member = mcp_trace_core::units::prefix(&text, most).into()
                }
                _ => in_dialect(member, most),
            }
        }
    }
    let rows = Arc::new(rows);
    serve(
        axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
            let number = |name: &str| {
                uri.query()
                    .unwrap()
                    .split('&')
                    .find_map(|pair| pair.strip_prefix(name)?.parse::<i64>().ok())
                    .unwrap()
            };
            match (
                headers.contains_key("x-scope-orgid"),
                uri.path(),
                uri.path().strip_prefix("/api/v2/traces/"),
            ) {
                (false, ..) => (StatusCode::UNAUTHORIZED, "no org id".into()),
                (_, "/api/search", _) => {
                    let times = number("start=") * 1_000_000..=number("end=") * 1_000_000;
                    let hits: HashSet<_> = rows
                        .iter()
                        .filter(|row| {
                            times.contains(&row.start_time)
                                && uri.query().unwrap().contains(row.session())
                        })
                        .map(|row| row.key.trace.to_string())
                        .collect();
                    let hits: Vec<_> = hits
                        .iter()
                        .take(number("limit=") as usize)
                        .map(|id| json!({"traceID": id.trim_start_matches('0')}))
                        .collect();
                    (StatusCode::OK, json!({"traces": hits}).to_string())
                }
                (.., Some(id)) => {
                    let spans: Vec<_> = rows
                        .iter()
                        .filter(|row| row.key.trace.hex() == id.as_bytes())
                        .cloned()
                        .collect();
                    let mut trace = mapping::write_otlp_json(&mapping::to_resource_spans(&spans));
                    in_dialect(&mut trace, max_attribute_bytes);
                    (StatusCode::OK, json!({"trace": trace}).to_string())
                }
                _ => (StatusCode::NOT_FOUND, "404 page not found".into()),
            }
        }),
    )
}

#[test]
fn a_session_is_rebuilt_from_tempos_replies_past_its_search_limit() {
    let sandbox = Sandbox::new();
    let id = record_calls(
        &sandbox.builder().build().unwrap(),
        (0..520).map(|n| {
            (
                "t".into(),
                json!({"n": n}),
                "x".repeat(if n == 3 { 3000 } else { 3 }),
            )
        }),
    );
    sandbox.play(&[]);
    let trace = sandbox.calls()[200].key.trace.to_string();
    let fetch = |url: &str| {
        sandbox.json(&[
            "reconstruct",
            &trace,
            "--backend",
            url,
            "--header",
            "X-Scope-OrgID: a",
        ])["sessions"][0]
            .take()
    };
    let (whole, cutting) = (
        tempo(sandbox.rows(), usize::MAX),
        tempo(sandbox.rows(), 2048),
    );
    assert_eq!(fetch(&whole), sandbox.session(&id));
    assert_has(
        &fetch(&cutting)["reasons"].to_string(),
        &["1 span cut by the back end", "max_attribute_bytes"],
    );
    assert_has(
        &sandbox.expect(2, &["reconstruct", &trace, "--backend", &whole], &[]),
        &["401", "--header"],
    );
}
