//! What a release stored must open in every later one. Never write a directory of `tests/fixtures`
//! again: add one. `fleet::formats` has those of buckets.

use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use mcp_trace_exporter::encryption::KEY_FILE_VARIABLE;

use crate::support::*;

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn fixture(name: &str) -> String {
    fixtures().join("format-1").join(name).display().to_string()
}

fn copy_of(store: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    copy_files(Path::new(&fixture(store)), &sandbox.path("store"));
    sandbox
}

#[test]
fn a_mapped_segment_of_format_1_opens_whole() {
    let sandbox = copy_of("busy-store");
    assert_has(
        &sandbox.text(&["reconstruct"]),
        &[
            r#"echo {"n":"answered"} → "#,
            "killed during",
            "INFO last words",
        ],
    );
    assert_eq!(sandbox.calls().len(), 2);
}

#[test]
fn a_store_and_a_dead_journal_of_format_1_open_whole() {
    let sandbox = copy_of("store");
    for name in ["finished.json", "killed.json"] {
        let rows =
            mcp_trace_reconstruct::sources::import::read_file(Path::new(&fixture(name))).unwrap();
        let exported = mcp_trace_reconstruct::Session::new(rows);
        assert_eq!(
            sandbox.session(exported.id()),
            sandbox.session(&fixture(name))
        );
        assert_eq!(
            sandbox
                .rows()
                .into_iter()
                .filter(|row| row.session() == exported.id())
                .collect::<Vec<_>>(),
            exported.into_rows()
        );
    }
    assert_has(
        &sandbox.text(&["reconstruct", &fixture("killed.json")]),
        &["killed during", "INFO last words", "Δ counter.count: 1 → 2"],
    );
}

#[test]
fn an_export_and_a_routine_of_format_1_replay() {
    for name in ["finished.json", "routine.yaml"] {
        // The handshake and the list of tools follow the SDK's release.
        let report = Sandbox::new().text(&[
            "replay",
            &fixture(name),
            "--only",
            "tools/call",
            "--",
            FIXTURE,
            "game",
        ]);
        assert_has(&report, &["8 matched, 0 mismatched"]);
    }
}

#[test]
fn an_encrypted_store_and_a_dead_journal_of_format_2_open_whole() {
    let sandbox = Sandbox::new();
    let fixture = fixtures().join("encrypted");
    copy_files(&fixture, &sandbox.path(""));
    let read = |arguments: &[&str]| sandbox.expect(0, arguments, &[(KEY_FILE_VARIABLE, "key.txt")]);

    let calls = read(&["calls"]);
    assert_eq!(calls.lines().count(), 5, "{calls}");
    assert_has(&calls, &["compacted too", "as a server wrote it"]);

    let trace_in_the_index = "484063fdee662a608449e5016fc0050c";
    assert_has(
        &read(&["reconstruct", trace_in_the_index]),
        &[r#"step {"note": "compacted"} → 1"#],
    );
    assert_has(
        &read(&["reconstruct", "last"]),
        &["answered", "killed during", "INFO last words"],
    );
}

#[test]
fn checksums_and_a_checkpoint_of_format_2_open_whole() {
    let sandbox = Sandbox::new();
    let fixture = fixtures().join("format-2");
    copy_files(&fixture, &sandbox.path(""));

    let session = sandbox.session("last");
    assert_eq!(session["status"], "killed");
    assert_eq!(session["complete"], true);

    let calls = sandbox.calls();
    let requests: Vec<_> = calls.iter().flat_map(|call| &call.request.json).collect();
    let notes = ["in the checkpoint", "in Parquet", "in a segment"];
    assert_eq!(requests.len(), notes.len());
    for (request, note) in requests.into_iter().zip(notes) {
        assert_has(request, &[note]);
    }
}

#[test]
fn a_routine_of_format_2_replays() {
    let routine = fixtures().join("routine-2/bug.yaml");
    let replay = [
        "replay",
        routine.to_str().unwrap(),
        "-y",
        "--",
        FIXTURE,
        "tracker",
    ];
    assert_has(
        &Sandbox::new().expect(1, &replay, &[]),
        &["3 matched, 1 mismatched"],
    );
}

#[test]
fn the_exports_and_the_routine_of_a_conversation_open_whole_and_replay() {
    const RECORDED_FOLDER: &str = "/tmp/.tmp55r2uq/files";
    let fixture = fixtures().join("conversation");

    for export in ["task.json", "task.jsonl"] {
        let sandbox = Sandbox::new();
        sandbox.text(&["import", fixture.join(export).to_str().unwrap()]);
        let conversation = &sandbox.json(&["reconstruct", "task"])["conversation"];
        assert_eq!(conversation["id"], "2837110a7204ef39");
        assert_eq!(conversation["services"], json!(["reader", "writer"]));
        assert_eq!(conversation["calls"], 5);
        assert_eq!(conversation["call_errors"], 1);
    }

    let sandbox = Sandbox::new();
    let start = |name| (name, sandbox.command(FIXTURE, &["unusual", "${TMP}"], &[]));
    let report = mcp_trace_reconstruct::Replay::load(fixture.join("task.yaml"))
        .unwrap()
        .replace(
            format!("{RECORDED_FOLDER}/"),
            format!("${{TMP}}{MAIN_SEPARATOR}"),
        )
        .run_with_servers(["reader", "writer"].map(start))
        .unwrap();
    assert_eq!(report.matched(), 5, "{report}");
}
