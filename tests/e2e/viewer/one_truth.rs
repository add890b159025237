//! The viewer's answers against those of the commands, on a store of many days.

use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status};
use mcp_trace_core::units::{self, DAY, Micros, SECOND};
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::sources::import;
use serde_json::{Value, json};

use super::Viewer;
use crate::released::comparison::breaches;
use crate::support::{Sandbox, assert_has, call_message, items};

const DAYS: i64 = 12;
const CALLS_A_DAY: i64 = 78;
/// On this day most calls fail, from morning to night.
const BAD_DAY: i64 = 4;

fn first_midnight() -> Micros {
    (system::now() / DAY - DAYS) * DAY
}

fn payload(message: &Value) -> Payload {
    let text = message.to_string();
    Payload {
        wire_bytes: Some(text.len() as i64),
        json: Some(text.into()),
        raw: None,
    }
}

/// Each day has one session, whose last call never ends. Every other one takes 89 s or more.
fn call_of(day: i64, number: i64) -> Record {
    let start_time = first_midnight() + day * DAY + number * 1000 * SECOND;
    let id = (1 + day * CALLS_A_DAY + number) as u64;
    let has_failed = day == BAD_DAY && number % 8 < 5;
    let made_at = units::rfc3339(start_time);
    let result = json!({"structuredContent": {"created_at": made_at}, "isError": has_failed});

    let mut call = Record {
        key: Key {
            trace: TraceId::parse(&format!("{:032x}", u128::from(id) << 100)).unwrap(),
            span: SpanId::parse(&format!("{id:016x}")).unwrap(),
        },
        session_id: Some(format!("day-{day}").into()),
        service_name: Some(["shop", "bank"][day as usize % 2].into()),
        user_id: Some(["ada", "adam", "bob"][day as usize % 3].into()),
        kind: Kind::Request,
        direction: Some(Direction::Inbound),
        name: "tools/call pay".into(),
        method: Some("tools/call".into()),
        tool: Some("pay".into()),
        start_time,
        status: Status::Unfinished,
        request: payload(&call_message(number, "pay", json!({"order": number}))),
        ..Record::default()
    };
    if number + 1 < CALLS_A_DAY {
        call.status = if has_failed {
            Status::Error
        } else {
            Status::Ok
        };
        call.duration_ms = Some(89_000.0 + number as f64);
        call.end_time = Some(start_time + 89 * SECOND);
        call.response = payload(&json!({"jsonrpc": "2.0", "id": number, "result": result}));
    }
    call
}

/// It also has a session with metadata, and one without a call.
fn store_of_many_days() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut rows = Vec::new();
    for day in 0..DAYS {
        rows.extend((0..CALLS_A_DAY).map(|number| call_of(day, number)));
    }
    import::add_to(&sandbox.store(), rows).unwrap();

    sandbox.server("stdio", &[]).close();
    let mut server = sandbox.server("stdio", &[]);
    server.call("login", json!({"user": "ada", "locale": "nb"}));
    server.close();
    sandbox
}

/// The viewer has all that the command has, with the same values.
#[track_caller]
fn assert_agrees(of_command: &Value, of_viewer: &Value) {
    assert_eq!(breaches(of_command, of_viewer), Vec::<String>::new());
}

/// `since=3d&errors=1` as `--since 3d --errors`.
fn flags_of(query: &str) -> Vec<String> {
    let mut flags = Vec::new();
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        flags.push(match (name, value) {
            (_, "1") => format!("--{name}"),
            ("tool", _) => format!("--only={value}"),
            _ => format!("--{name}={value}"),
        });
    }
    flags
}

fn command_json(sandbox: &Sandbox, words: &[&str], query: &str) -> Value {
    let flags = flags_of(query);
    let mut arguments = words.to_vec();
    arguments.extend(flags.iter().map(String::as_str));
    arguments.extend(["--format", "json"]);
    serde_json::from_str(&sandbox.run_with(&arguments, &[]).out).unwrap()
}

/// Less the bounds of the histogram, which the viewer has always written with more digits.
fn stats_json(sandbox: &Sandbox, query: &str) -> Value {
    let mut stats = command_json(sandbox, &["stats"], query);
    stats.as_object_mut().unwrap().remove("histogram_bounds_ms");
    stats
}

#[test]
fn its_sessions_are_those_of_list() {
    let sandbox = store_of_many_days();
    let viewer = Viewer::start(&sandbox, &[]);
    let bad_day = units::day(first_midnight() + BAD_DAY * DAY);
    let one_day = format!("since={bad_day}&until={bad_day}");

    let filters = [
        ("", 13),
        ("all=1", 14),
        ("errors=1", 12),
        ("user=ada", 5),
        ("service=shop&user=ada", 2),
        ("metadata=locale=nb", 1),
        (&one_day, 1),
    ];
    for (query, total) in filters {
        let mut listed = command_json(&sandbox, &["list"], query);
        listed.as_object_mut().unwrap().remove("format");
        assert_eq!(listed["total"], total, "{query}");
        assert_agrees(&listed, &viewer.get(&format!("api/sessions?{query}")));
    }

    let all = sandbox.json(&["list"]);
    let last_page = viewer.get("api/sessions?offset=10&limit=5");
    assert_agrees(
        &json!(items(&all["sessions"])[10..]),
        &last_page["sessions"],
    );
}

#[test]
fn its_figures_and_warnings_are_those_of_stats_whatever_the_period_of_its_charts() {
    let sandbox = store_of_many_days();
    let viewer = Viewer::start(&sandbox, &[]);
    let second_day = format!("since={}", units::day(first_midnight() + DAY));

    for query in ["", "service=bank", "tool=login", &second_day] {
        let figures = viewer.get(&format!("api/tools?{query}"));
        assert_agrees(&stats_json(&sandbox, query), &figures["stats"]);
    }

    let figures = viewer.get("api/tools?hours=720");
    assert_agrees(&stats_json(&sandbox, ""), &figures["stats"]);
    let jump = &figures["stats"]["unusual"][0];
    let bad_day = units::day(first_midnight() + BAD_DAY * DAY);
    assert_has(
        jump["text"].as_str().unwrap(),
        &[&format!("on {bad_day} 51 of 78 calls failed")],
    );

    let tool = &figures["stats"]["tools"][0];
    assert_eq!(tool["words"]["p50_ms"], "1m 29s");
    for point in items(&tool["series"]) {
        assert!(point["mean_ms"].as_f64().unwrap() >= 89_000.0, "{point}");
    }
}

#[test]
fn each_figure_leads_to_as_many_calls_as_it_counts() {
    let sandbox = store_of_many_days();
    let viewer = Viewer::start(&sandbox, &[]);
    let stats = viewer.get("api/tools?service=shop")["stats"].take();
    let calls = |query: &str| viewer.get(&format!("page/calls?service=shop&tool=pay&{query}"));
    let within = |times: &Value| {
        let bound = |name: &str| times[name].as_str().unwrap().to_owned();
        format!("since={}&until={}", bound("since"), bound("until"))
    };

    let tool = &stats["tools"][0];
    assert_eq!(calls("")["total"], tool["calls"]);
    assert_eq!(calls("errors=1")["total"], tool["errors"]);
    assert_eq!(calls(&format!("min_ms={}", tool["max_ms"]))["total"], 6);
    assert_eq!(
        calls(&format!(
            "errors=1&{}",
            within(&stats["unusual"][0]["times"])
        ))["total"],
        51
    );
    for point in items(&tool["series"]).iter().take(3) {
        assert_eq!(calls(&within(&point["times"]))["total"], point["calls"]);
    }

    let slowest = calls("order=slowest&offset=5&limit=2");
    let arguments = items(&slowest["calls"])
        .iter()
        .map(|call| &call["arguments"]);
    assert_eq!(Vec::from_iter(arguments), ["order: 76", "order: 75"]);
}

#[test]
fn its_comparison_is_that_of_diff() {
    let sandbox = store_of_many_days();
    let viewer = Viewer::start(&sandbox, &[]);

    for (query, differing) in [("", 77), ("ignore=created_at", 50), ("ignore=nowhere", 77)] {
        let diff = command_json(&sandbox, &["diff", "day-2", "day-4"], query);
        let compared = viewer.get(&format!("api/diff?a=day-2&b=day-4&{query}"));
        assert_eq!(compared["differing"], differing);
        assert_eq!(compared["suggested_ignore"], diff["suggested_ignore"]);
        let notes = [
            items(&compared["not_compared"]),
            items(&compared["unmatched_rules"]),
        ];
        assert_eq!(notes.concat(), items(&diff["notes"]));

        let mut pairs = items(&compared["pairs"]).to_vec();
        pairs.retain(|pair| pair["kind"] != "same");
        assert_eq!(pairs.len(), items(&diff["steps"]).len());
        let paths =
            |list: &Value| Vec::from_iter(items(list).iter().map(|one| one["path"].clone()));
        for (pair, step) in pairs.iter().zip(items(&diff["steps"])) {
            assert_eq!(pair["a"]["step"], step["step_a"]);
            assert_eq!(pair["b"]["step"], step["step_b"]);
            assert_eq!(paths(&pair["places"]), paths(&step["differences"]));
        }
    }
}

#[test]
fn it_opens_what_each_reference_names_for_the_commands() {
    let sandbox = Sandbox::new();
    let mut game = sandbox.server("game", &[("MCP_TRACE_CONVERSATION", "tuesday")]);
    game.call("look", json!({}));
    game.call(
        "start_session_recording",
        json!({"name": "vault-run", "goal": "gold"}),
    );
    game.call("go", json!({"direction": "north"}));
    game.close();
    let id = sandbox.last_id();
    let call = sandbox.calls().pop().unwrap().key;
    let viewer = Viewer::start(&sandbox, &[]);

    let references = [
        "last".to_owned(),
        id[..6].to_uppercase(),
        "vault-run".into(),
        "tuesday".into(),
        format!("00-{}-{}-01", call.trace, call.span),
        format!("http://localhost:16686/trace/{}", call.trace),
    ];
    for reference in references {
        assert_eq!(sandbox.session(&reference)["id"], id);
        let listing = viewer.get(&format!("api/sessions?search={reference}"));
        assert_eq!(listing["is_reference"], true, "{reference}");
        assert_eq!(listing["sessions"][0]["id"], id);
        let timeline = viewer.get(&format!("page/timeline?ref={reference}"));
        assert_eq!(timeline["sessions"][0]["id"], id);
    }
}

#[test]
fn loops_that_are_not_reported_are_counted() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("stdio", &[]);
    for call in 0..23 * 5 {
        server.call("echo", json!({"job": call / 5}));
    }
    server.close();

    assert_has(&sandbox.text(&["stats"]), &["and 3 more loops"]);
    let figures = Viewer::start(&sandbox, &[]).get("api/tools?");
    assert_has(
        figures["more_loops"].as_str().unwrap(),
        &["and 3 more loops"],
    );
}
