//! The default rules on the table's texts, in process and through a server.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use fastrand::Rng;
use mcp_trace_core::redact::{Form, Redactor};

use super::table::{HARMLESS, Sample, samples};
use crate::otlp::Receiver;
use crate::support::*;

fn in_json(text: &str, levels: usize) -> String {
    let mut text = text.to_owned();
    for _ in 0..levels {
        text = json!({"text": text, "after": "kept"}).to_string();
    }
    text
}

fn masked(text: &str, levels: usize) -> String {
    let form = if levels == 0 { Form::Text } else { Form::Json };
    let text = in_json(text, levels);
    let masked = Redactor::default().mask_text(&text, form);
    masked.map_or(text, |masked| masked.content)
}

#[test]
fn each_secret_is_masked_and_nothing_else_at_any_depth() {
    let samples = samples(&mut Rng::with_seed(1));
    assert!(samples.len() >= 120);
    let mut wrong = Vec::new();
    for Sample {
        text,
        masked: expected,
        ..
    } in &samples
    {
        for levels in [0, 1, 2, 3, 8] {
            if masked(text, levels) != in_json(expected, levels) {
                wrong.push(format!("at depth {levels}: {text}"));
                break;
            }
        }
        // Otherwise `scan` would find what has been masked already.
        if masked(expected, 1) != in_json(expected, 1) {
            wrong.push(format!("twice: {}", masked(expected, 1)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn what_only_looks_like_a_secret_stays() {
    let mut wrong = Vec::new();
    for text in HARMLESS {
        for levels in 0..3 {
            if masked(text, levels) != in_json(text, levels) {
                wrong.push(masked(text, levels));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn images_stay() {
    let mut bytes = vec![0; 1 << 20];
    Rng::with_seed(1).fill(&mut bytes);
    let standard = BASE64_STANDARD.encode(&bytes);
    let lines: Vec<_> = standard.as_bytes().chunks(76).collect();
    let in_lines = String::from_utf8(lines.join(&b'\n')).unwrap();

    for image in [&standard, &in_lines, &BASE64_URL_SAFE.encode(&bytes)] {
        assert!(masked(image, 1) == in_json(image, 1));
    }
}

#[test]
fn the_escapes_of_other_languages_hide_nothing() {
    // C#, Gson, Go and PHP escape more than JSON needs.
    let escape = |json: String| {
        json.replace("\\\"", "\\u0022")
            .replace('\'', "\\u0027")
            .replace('=', "\\u003d")
            .replace('&', "\\u0026")
            .replace('<', "\\u003c")
            .replace('>', "\\u003e")
    };
    let mut wrong = Vec::new();
    for sample in samples(&mut Rng::with_seed(2)) {
        let mut texts = vec![escape(in_json(&sample.text, 1))];
        if !sample.text.contains("hooks") {
            texts.push(in_json(&sample.text, 1).replace('/', "\\/"));
        }
        for text in texts {
            let masked = Redactor::default().mask_text(&text, Form::Json);
            let masked = masked.map_or(text, |masked| masked.content);
            if serde_json::from_str::<Value>(&masked).unwrap()["text"] != sample.masked {
                wrong.push(masked);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_secret_is_in_a_killed_servers_journal_in_parquet_in_otlp_or_in_an_export() {
    let samples = samples(&mut Rng::with_seed(3));
    let sandbox = Sandbox::new();
    let receiver = Receiver::start();
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*receiver.url)];
    let mut server = sandbox.server("stdio", &env);
    for sample in &samples {
        server.call("scatter", json!({"text": sample.text}));
    }
    let mut written = bytes_below(&sandbox.path("store"));
    server.kill();
    written.extend(bytes_below(&sandbox.path("store")));
    assert!(holds(&written, "tools/call scatter"));

    let _next = sandbox.server("stdio", &env);
    assert_eq!(receiver.wait_for_calls().len(), samples.len());
    written.extend(receiver.state.lock().unwrap().bodies.concat());

    let session = sandbox.calls()[0].session().to_owned();
    for format in ["json", "jsonl", "otlp", "routine", "html"] {
        // An export would otherwise mask what the recorder has missed.
        let arguments = ["export", &session, "--format", format];
        written.extend(
            sandbox
                .expect(0, &arguments, &[("MCP_TRACE_REDACT", "off")])
                .bytes(),
        );
    }
    assert!(!sandbox.parquet_files().is_empty());
    written.extend(format!("{:?}", sandbox.rows()).bytes());

    let written = String::from_utf8_lossy(&written);
    let mut leaks = Vec::new();
    for sample in &samples {
        if sample.traces.iter().any(|trace| written.contains(trace)) {
            leaks.push(&sample.text);
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert_has(&sandbox.text(&["scan"]), &["No secret found"]);
}

#[test]
fn a_row_names_its_rule_and_an_exemption_turns_that_off_for_good() {
    let arguments = json!({"token": "USDC", "api_token": "abc", "url": "amqp://ann:hunter2@host"});
    let record = |rules| {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server("stdio", &[("MCP_TRACE_REDACT", rules)]);
        server.call("spread", arguments.clone());
        server.close();
        sandbox
    };

    let sandbox = record("on");
    let call = &sandbox.calls()[0];
    for part in ["request", "response"] {
        let rules = call.attribute_text(&format!("mcp_trace.masked_by.{part}"));
        assert_eq!(rules.unwrap(), "key:api_token,key:token,url");
    }
    let line = &call.span_events()[0];
    assert_eq!(
        line.attributes["mcp_trace.masked_by"],
        "key:api_token,key:token,url"
    );
    let state = sandbox
        .rows()
        .into_iter()
        .find(|row| row.name == "state given");
    assert!(
        state
            .unwrap()
            .attribute("mcp_trace.masked_by.data")
            .is_some()
    );

    let sandbox = record("!token,!url");
    let rules = sandbox.calls()[0].attribute_text("mcp_trace.masked_by.request");
    assert_eq!(rules.unwrap(), "key:api_token");
    assert_has(&sandbox.text(&["export"]), &["USDC", "hunter2"]);
    assert_has(&sandbox.text(&["scan"]), &["No secret found"]);
    assert!(
        !sandbox
            .text(&["export", "last", "--redact", "token"])
            .contains("USDC")
    );
}

#[test]
fn a_function_that_panics_costs_the_text_and_not_the_call() {
    let sandbox = Sandbox::new();
    let builder = sandbox
        .builder()
        .redact_except("token")
        .redact_with(|_, text| {
            assert!(text != "MARKER");
            None
        });
    let arguments = json!({"note": "MARKER", "token": "USDC"});
    record_calls(
        &builder.build().unwrap(),
        [("pay".into(), arguments, "ok".into())],
    );

    let call = &sandbox.calls()[0];
    let stored = call.request.get(&["params", "arguments"]);
    assert_eq!(stored, Some(r#"{"note":"[masked]","token":"USDC"}"#));
}

#[cfg(unix)]
#[test]
fn a_private_key_on_stderr_is_masked_in_each_of_its_lines() {
    let sandbox = Sandbox::new();
    let lines = "-----BEGIN PRIVATE KEY-----\\nMARKER12MARKER34\\nMARKER==\\n-----END PRIVATE KEY-----\\nkept";
    let script = format!("printf -- '{lines}\\n' >&2");
    sandbox.text(&["run", "--", "sh", "-c", &script]);

    let rows = format!("{:?}", sandbox.rows());
    assert!(rows.contains("kept") && !rows.contains("MARKER"), "{rows}");
}
