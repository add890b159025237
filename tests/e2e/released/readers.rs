//! `mcp-trace-reconstruct` and `mcp-trace-exporter`, used as a test or an application uses them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mcp_trace_exporter::ParquetExporter;
use mcp_trace_reconstruct::{Replay, Session, SessionStatus, Store, diff};
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;

use super::{format_1_fixtures, sandbox_with_fixtures};
use crate::support::*;

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn session(sandbox: &Sandbox, reference: &str) -> Session {
    Store::open(sandbox.path("store"))
        .sessions(reference)
        .unwrap()
        .remove(0)
}

#[test]
fn a_store_finds_sessions_by_each_kind_of_reference() {
    let sandbox = sandbox_with_fixtures();
    let store = Store::open(sandbox.path("store"));
    assert_eq!(
        store.session_ids().unwrap(),
        ["d64060717225f8b4", "3eb25fd512db36ac"]
    );

    let export = sandbox.path("killed.json");
    let trace_id = "d173e57369f56fa441a249d9ac5275a7";
    for reference in ["last", "d640", trace_id, export.to_str().unwrap()] {
        let found = session(&sandbox, reference);
        assert_eq!(found.id(), "d64060717225f8b4");
        assert_eq!(found.status(), SessionStatus::Killed);
    }
    assert_has(&store.sessions("ffff").unwrap_err().to_string(), &["ffff"]);
}

#[test]
fn a_session_gives_its_steps_and_its_state_as_the_command_does() {
    let sandbox = sandbox_with_fixtures();
    let game = session(&sandbox, "3eb2");
    assert_eq!(game.service(), "game");
    assert_eq!(game.status(), SessionStatus::Ended);
    assert_eq!(game.incomplete_reasons(), [""; 0]);

    assert_eq!(game.last_step(), 29);
    assert_eq!(game.step_named("9").unwrap(), 9);
    assert_eq!(game.step_named("quest complete").unwrap(), 27);
    assert!(game.step_named("no such marker").is_err());
    assert!(game.state_at(1).is_empty());
    assert_eq!(game.state_at(9)["world"]["inventory"], json!(["lamp"]));

    assert_eq!(parse(&game.to_json()), sandbox.session("3eb2"));
    assert_has(
        &sandbox.text(&["reconstruct", "3eb2"]),
        &[&game.to_string()],
    );
}

#[test]
fn a_diff_is_what_the_command_gives() {
    let sandbox = sandbox_with_fixtures();
    let game = session(&sandbox, "3eb2");
    let lab = session(&sandbox, "d640");
    assert!(diff(&game, &game.clone(), &[]).unwrap().is_empty());

    let different = diff(&game, &lab, &[]).unwrap();
    assert!(!different.is_empty());
    assert_eq!(different.differing_steps(), 9);
    assert_eq!(
        diff(&game, &lab, &["serverInfo"])
            .unwrap()
            .differing_steps(),
        8
    );
    assert_eq!(
        parse(&different.to_json()),
        sandbox.json(&["diff", "3eb2", "d640"])
    );
    assert_eq!(
        different.to_string(),
        sandbox.expect(1, &["diff", "3eb2", "d640"], &[])
    );
}

#[test]
fn a_replay_of_a_session_matches() {
    let sandbox = Sandbox::new();
    let id = sandbox.play(&[]);
    let replay = Replay::new(session(&sandbox, &id)).timeout(Duration::from_secs(60));

    let report = replay
        .run(sandbox.command(FIXTURE, &["game"], &[]))
        .unwrap();
    report.assert_matches();
    assert!(report.is_match());
    assert_eq!(
        [report.matched(), report.mismatched(), report.skipped()],
        [10, 0, 0]
    );
    assert_eq!(parse(&report.to_json())["summary"]["matched"], 10);
    assert_has(&report.to_string(), &["10 matched, 0 mismatched"]);
}

#[test]
fn a_replay_of_a_routine_can_be_adapted() {
    let sandbox = Sandbox::new();
    let routine = || Replay::load(format_1_fixtures().join("routine.yaml")).unwrap();
    let poorer_game = || sandbox.command(FIXTURE, &["game"], &[("FIXTURE_TREASURE", "5")]);

    let report = routine().run(poorer_game()).unwrap();
    assert_eq!(report.mismatched(), 1);
    assert!(!report.is_match());
    assert!(catch_unwind(AssertUnwindSafe(|| report.assert_matches())).is_err());

    let adapted = routine().ignore("gold").replace("100 gold", "5 gold");
    adapted.run(poorer_game()).unwrap().assert_matches();

    let report = routine()
        .set("take.item", "sword")
        .run(poorer_game())
        .unwrap();
    assert_has(&report.to_string(), &["There is no sword here."]);

    assert!(Replay::load(sandbox.path("absent.yaml")).is_err());
    assert!(
        routine()
            .run(std::process::Command::new(sandbox.path("absent")))
            .is_err()
    );
}

#[test]
fn the_parquet_exporter_writes_a_store() {
    let sandbox = Sandbox::new();
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder_empty().with_service_name("app").build())
        .with_simple_exporter(ParquetExporter::new(sandbox.path("store")))
        .build();
    let trace_id = provider
        .tracer("app")
        .in_span("work", |context| context.span().span_context().trace_id());
    provider.shutdown().unwrap();

    let stored = session(&sandbox, &trace_id.to_string());
    assert_eq!(stored.service(), "app");
    assert_has(&stored.to_json(), &["work"]);
}
