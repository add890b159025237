//! The builder, the recorder and the call of `mcp-trace`, used as a server's author uses them.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use mcp_trace::prelude::*;
use mcp_trace::{Builder, Call, Capture, Connection, Counters, Protocol};
use mcp_trace_reconstruct::{Session, Store};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use crate::support::*;

/// Records a call of `tool`, whose handler gives the text of its result.
fn handle(
    connection: &Connection,
    tool: &str,
    arguments: Value,
    handler: impl FnOnce(&Call) -> String,
) {
    let calls = connection.inbound(call_message(1, tool, arguments).to_string().as_bytes());
    let text = calls[0].in_scope(|| handler(&calls[0]));
    let result = json!({"content": [{"type": "text", "text": text}]});
    let response = json!({"jsonrpc": "2.0", "id": 1, "result": result});
    connection.outbound(response.to_string().as_bytes());
}

fn answer(connection: &Connection, tool: &str, arguments: Value, text: &str) {
    handle(connection, tool, arguments, |_| text.into());
}

/// Builds a recorder, lets `client` use one connection, and reads that session back.
fn record(sandbox: &Sandbox, builder: Builder, client: impl FnOnce(&Connection)) -> Session {
    let recorder = builder.build().unwrap();
    let connection = recorder.connection();
    let id = connection.session_id().unwrap();
    client(&connection);
    drop(connection);
    recorder.shutdown();

    Store::open(sandbox.path("store"))
        .sessions(&id)
        .unwrap()
        .remove(0)
}

fn summary(session: &Session) -> Value {
    let mut document: Value = serde_json::from_str(&session.to_json()).unwrap();
    document["summary"].take()
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}

#[test]
fn a_call_takes_state_markers_events_and_facts_about_its_session() {
    let sandbox = Sandbox::new();
    let mut trace_id = None;
    let session = record(
        &sandbox,
        sandbox.builder().service_name("shop"),
        |connection| {
            handle(connection, "buy", json!({}), |call| {
                trace_id = call.trace_id();
                assert_eq!(mcp_trace::current().trace_id(), trace_id);
                assert_eq!(call.session_id(), connection.session_id());

                call.state("cart", &["rope"][..]);
                call.marker("first");
                mcp_trace::state("cart", &json!(["rope", "lamp"]));
                mcp_trace::marker("second");
                call.marker_with_note("third", "a note");
                call.event("reasoning", "by method");
                mcp_trace::event("reasoning", "by function");
                call.user("u1");
                call.metadata("locale", "en");
                "bought".into()
            });
        },
    );

    let cart_at = |marker| session.state_at(session.step_named(marker).unwrap())["cart"].clone();
    assert_eq!(cart_at("first"), json!(["rope"]));
    assert_eq!(cart_at("second"), json!(["rope", "lamp"]));
    assert_eq!(session.service(), "shop");
    assert_eq!(summary(&session)["user"], "u1");
    assert_eq!(summary(&session)["metadata"], json!({"locale": "en"}));
    assert_has(
        &session.to_json(),
        &["a note", "by method", "by function", &trace_id.unwrap()],
    );
}

#[test]
fn a_future_runs_inside_its_call_on_another_thread() {
    let sandbox = Sandbox::new();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    record(&sandbox, sandbox.builder(), |connection| {
        handle(connection, "spawn", json!({}), |call| {
            let task = runtime.spawn(call.scope(async { mcp_trace::current().trace_id() }));
            assert_eq!(
                runtime.block_on(task).unwrap(),
                Some(call.trace_id().unwrap())
            );
            "done".into()
        });
    });
}

#[test]
fn a_recording_counts_its_calls_and_their_errors() {
    let sandbox = Sandbox::new();
    let builder = sandbox
        .builder()
        .checkpoint_every(2)
        .error_pattern("^Error")
        .error_if(|tool, text| tool == "pay" && text == "declined");

    record(&sandbox, builder, |connection| {
        let calls = connection.inbound(br#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#);
        let call = &calls[0];
        let started = call.start_recording("buy a rope", Some("rope")).unwrap();
        assert_eq!(started.goal, "buy a rope");
        assert_eq!(started.name.as_deref(), Some("rope"));
        assert_eq!(call.recording(), Some(started.clone()));

        answer(connection, "find", json!({}), "Error: sold out");
        answer(connection, "find", json!({}), "declined");
        answer(connection, "pay", json!({}), "declined");
        let stopped = call.stop_recording().unwrap();
        assert_eq!(stopped.id, started.id);
        assert_eq!(stopped.calls, 3);
        assert_eq!(stopped.errors, 2);

        call.in_scope(|| {
            let second = mcp_trace::start_recording("again", None).unwrap();
            assert_eq!(mcp_trace::stop_recording(), Some(second));
        });
        assert_eq!(call.recording(), None);
    });
}

#[test]
fn each_kind_of_rule_masks() {
    let sandbox = Sandbox::new();
    let builder = sandbox
        .builder()
        .redact_key("pin")
        .redact_path("cards.*.number")
        .redact_pattern("sk-[a-z]+")
        .redact_with(|path, _| path.ends_with("owner").then(|| "someone".into()));
    let arguments = json!({
        "password": "by-default",
        "pin": "by-key",
        "cards": [{"number": "by-path"}],
        "note": "sk-bypattern",
        "owner": "by-function",
        "item": "rope",
    });

    let session = record(&sandbox, builder, |connection| {
        answer(connection, "pay", arguments, "paid")
    });
    let stored = session.to_json();
    assert_has(&stored, &["[masked]", "someone", "rope"]);
    assert_lacks(
        &stored,
        &[
            "by-default",
            "by-key",
            "by-path",
            "bypattern",
            "by-function",
        ],
    );
}

#[test]
fn masking_can_be_turned_off() {
    let sandbox = Sandbox::new();
    let builder = sandbox.builder().redact_key("pin").redact_nothing();
    let arguments = json!({"password": "first-kept", "pin": "second-kept"});

    let session = record(&sandbox, builder, |connection| {
        answer(connection, "pay", arguments, "paid")
    });
    assert_has(&session.to_json(), &["first-kept", "second-kept"]);
}

#[test]
fn capture_levels_and_limits_apply_to_each_tool() {
    let sandbox = Sandbox::new();
    let builder = sandbox
        .builder()
        .capture(Capture::Requests)
        .capture_tool("private", Capture::Metadata)
        .capture_tool("long", Capture::Full)
        .limit_tool("long", 1024);
    let long_text = "x".repeat(4096);

    let session = record(&sandbox, builder, |connection| {
        answer(
            connection,
            "usual",
            json!({"text": "usual-request"}),
            "usual-result",
        );
        answer(
            connection,
            "private",
            json!({"text": "private-request"}),
            "private-result",
        );
        answer(connection, "long", json!({}), &long_text);
    });
    let stored = session.to_json();
    assert_has(&stored, &["usual-request", "response.cut"]);
    assert_lacks(
        &stored,
        &[
            "usual-result",
            "private-request",
            "private-result",
            &long_text,
        ],
    );
    assert_eq!(session.incomplete_reasons().len(), 2);
}

#[test]
fn a_watched_result_becomes_state() {
    let sandbox = Sandbox::new();
    let builder = sandbox
        .builder()
        .watch("get_cart")
        .watch_ignore("clock")
        .retention("30d,5GiB");

    let session = record(&sandbox, builder, |connection| {
        answer(
            connection,
            "get_cart",
            json!({}),
            r#"{"total":12,"clock":7}"#,
        );
    });
    assert_eq!(
        session.state_at(session.last_step())["get_cart"],
        json!({"total": 12})
    );
}

#[test]
fn a_rule_names_the_session_from_the_message() {
    let sandbox = Sandbox::new();
    let builder = sandbox.builder().session_id(|request| {
        assert_eq!(request.header("x-tenant"), None);
        request.meta("tenant")
    });
    let recorder = builder.build().unwrap();

    let params = json!({"name": "look", "_meta": {"tenant": "acme"}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let connection = recorder.connection();
    let calls = connection.inbound(request.to_string().as_bytes());
    assert_eq!(calls[0].session_id().as_deref(), Some("acme"));
}

#[test]
fn a_bad_setting_fails_the_build() {
    let sandbox = Sandbox::new();
    let builders = [
        sandbox.builder().retention("soon"),
        sandbox.builder().redact_pattern("("),
        sandbox.builder().error_pattern("("),
        sandbox.builder().otlp_sample(2.0),
    ];
    for builder in builders {
        let error = builder.build().unwrap_err();
        assert_eq!(format!("{error:?}"), error.to_string());
    }
}

#[derive(Clone, Debug, Default)]
struct CollectingExporter {
    names: Arc<Mutex<Vec<String>>>,
}

impl SpanExporter for CollectingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let names = batch.iter().map(|span| span.name.to_string());
        self.names.lock().unwrap().extend(names);
        Ok(())
    }
}

#[test]
fn an_exporter_of_the_sdk_gets_the_spans_and_the_counters_say_so() {
    let sandbox = Sandbox::new();
    let exporter = CollectingExporter::default();
    let recorder = sandbox
        .builder()
        .exporter(exporter.clone())
        .build()
        .unwrap();
    answer(&recorder.connection(), "look", json!({}), "a hall");

    // The call, and the start and the end of its session.
    let mut expected = Counters::default();
    expected.rows_stored = 3;
    expected.spans_exported = 3;
    wait_until("all is stored and exported", || {
        recorder.flush();
        recorder.counters() == expected
    });
    assert!(
        exporter
            .names
            .lock()
            .unwrap()
            .contains(&"tools/call look".to_owned())
    );
}

#[test]
fn spans_reach_a_receiver_as_the_builder_says() {
    let sandbox = Sandbox::new();
    let received = Arc::new(Mutex::new(String::new()));
    let log = received.clone();
    let receive = async move |headers: HeaderMap, body: String| {
        *log.lock().unwrap() += &format!("{headers:?}\n{body}\n");
        ([("content-type", "application/json")], "{}")
    };
    let origin = serve(axum::Router::new().route("/v1/traces", axum::routing::post(receive)));

    let builder = sandbox
        .builder()
        .parquet(false)
        .resource_attribute("deployment.environment.name", "staging")
        .otlp_endpoint(origin)
        .otlp_protocol(Protocol::HttpJson)
        .otlp_header("x-team", "blue")
        .otlp_gzip(false)
        .otlp_capture(Capture::Requests)
        .otlp_sample(1.0);
    let recorder = builder.build().unwrap();
    answer(
        &recorder.connection(),
        "look",
        json!({"at": "the-request"}),
        "the-result",
    );
    wait_until("the call arrives", || {
        recorder.flush();
        received.lock().unwrap().contains("tools/call look")
    });

    let received = received.lock().unwrap().clone();
    assert_has(
        &received,
        &[
            r#""x-team": "blue""#,
            "application/json",
            "staging",
            "the-request",
        ],
    );
    assert_lacks(&received, &["the-result"]);
    assert!(sandbox.parquet_files().is_empty());
}

#[test]
fn a_certificate_that_cannot_be_read_is_named() {
    let sandbox = Sandbox::new();
    let origin = serve(axum::Router::new()).replace("http:", "https:");
    let builder = sandbox
        .builder()
        .otlp_endpoint(origin)
        .otlp_certificate(sandbox.path("absent.pem"));

    let error = builder.build().unwrap_err();
    assert_has(&error.to_string(), &["absent.pem"]);
}

/// Tells the copy of the test binary that it is the copy.
const IS_CHILD: &str = "RELEASED_TEST_IS_CHILD";

/// These items read the environment and install a global subscriber, so they get a process of their
/// own.
#[test]
fn the_environment_sets_up_the_layer_and_names_the_store() {
    if std::env::var_os(IS_CHILD).is_some() {
        return use_the_environment();
    }

    let sandbox = Sandbox::new();
    let this_binary = std::env::current_exe().unwrap();
    let arguments = ["the_environment_sets_up_the_layer_and_names_the_store"];
    let env = [(IS_CHILD, "yes"), ("OTEL_SERVICE_NAME", "from-env")];
    let output = sandbox
        .command(this_binary.to_str().unwrap(), &arguments, &env)
        .output()
        .unwrap();

    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stdout)
    );
    assert_has(&sandbox.text(&["list"]), &["from-env"]);
}

fn use_the_environment() {
    let log_twice = |_: &Call| {
        tracing::info!("at-info");
        tracing::warn!("at-warn");
        "done".to_owned()
    };

    tracing_subscriber::registry()
        .with(mcp_trace::layer())
        .init();
    handle(&Connection::new(), "log", json!({}), log_twice);
    mcp_trace::flush();
    let sessions = Store::from_env().unwrap().sessions("last").unwrap();
    assert_has(&sessions[0].to_json(), &["at-info", "at-warn"]);

    // A recorder in the thread's subscriber takes precedence, with a filter of its own.
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().log("warn").build().unwrap();
    let _subscriber = tracing_subscriber::registry()
        .with(recorder.layer())
        .set_default();
    handle(&Connection::new(), "log", json!({}), log_twice);
    let sessions = Store::open(sandbox.path("store")).sessions("last").unwrap();
    assert_has(&sessions[0].to_json(), &["at-warn"]);
    assert_lacks(&sessions[0].to_json(), &["at-info"]);
}
