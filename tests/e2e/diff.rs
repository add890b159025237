//! `diff`, and the library's function behind it.

use fastrand::Rng;
use mcp_trace::Recorder;
use mcp_trace_reconstruct::{Session, diff};

use crate::support::*;

#[test]
fn diff_names_the_first_divergence_and_each_path() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let session = |calls: &[(&str, &str)]| {
        record_calls(
            &recorder,
            calls
                .iter()
                .map(|(tool, text)| (tool.to_string(), json!({}), text.to_string())),
        )
    };
    let a = session(&[
        ("same", r#"{"a":1,"b":2}"#),
        ("gone", ""),
        ("same", ""),
        ("json", r#"{"list":[1,2,3],"at":"2026-01-01T10:00:00Z"}"#),
        ("text", "one\ntwo\nthree"),
    ]);
    let b = session(&[
        ("same", r#"{"b":2, "a":1}"#),
        ("same", ""),
        ("json", r#"{"list":[1,3],"at":"2026-01-02T11:00:00Z"}"#),
        ("text", "one\n2\nthree"),
        ("new", ""),
    ]);
    let expected = [
        "First divergence at A step 4: gone",
        "result.content[0].text.list[1]: 2 → (nothing)",
        "-    2 two\n      +    2 2",
        "+ only in B  B step 10: new",
        "--ignore at",
    ];
    assert_has(&sandbox.expect(1, &["diff", &a, &b], &[]), &expected);
    assert_eq!(
        sandbox.json(&["diff", &a, &b, "--ignore", "at,list"])["summary"],
        json!({"same": 3, "changed": 1, "only_a": 1, "only_b": 1})
    );
}

/// A random session, and a copy of it in which calls were added, replaced or removed.
struct EditedSession {
    original_id: String,
    edited_id: String,
    edits: usize,
    /// Edits can undo each other, or put a call in the place of an equal one.
    is_same: bool,
}

impl EditedSession {
    fn record(recorder: &Recorder, random: &mut Rng) -> Self {
        let calls: Vec<_> = (0..random.usize(30..90))
            .map(|_| random_call(random))
            .collect();

        let mut edited = calls.clone();
        let edits = random.usize(..25);
        for _ in 0..edits {
            let at = random.usize(..edited.len());
            match random.u8(..3) {
                0 => edited.insert(at, random_call(random)),
                1 => edited[at] = random_call(random),
                _ => {
                    edited.remove(at);
                }
            }
        }

        Self {
            edits,
            is_same: calls == edited,
            original_id: record_calls(recorder, calls),
            edited_id: record_calls(recorder, edited),
        }
    }
}

/// There are only twelve different calls, so that many ways to align two sessions look right.
fn random_call(random: &mut Rng) -> (String, Value, String) {
    let tool = format!("t{}", random.u8(..3));
    let arguments = json!({"n": random.u8(..2)});
    let result = random.u8(..2).to_string();
    (tool, arguments, result)
}

#[test]
fn k_edits_give_at_most_k_differing_steps() {
    let sandbox = Sandbox::new();
    let recorder = sandbox.builder().build().unwrap();
    let mut random = Rng::with_seed(5);
    let _keeps_sessions_from_flushing = recorder.connection();
    let cases: Vec<EditedSession> = (0..60)
        .map(|_| EditedSession::record(&recorder, &mut random))
        .collect();

    // The journal has all the rows, unless some have gone to Parquet meanwhile.
    let mut rows = Vec::new();
    sandbox
        .store()
        .snapshot()
        .unwrap()
        .visit_journal_rows(|row| rows.push(row));
    if rows.len() <= 5000 {
        rows = sandbox.rows();
    }
    let sessions = Session::group(rows);

    for EditedSession {
        is_same,
        edits,
        original_id,
        edited_id,
    } in cases
    {
        let find = |id| sessions.iter().find(|session| session.id() == id).unwrap();
        let a = find(original_id);
        let b = find(edited_id);
        let found = diff(a, b, &[]).unwrap();
        assert!(
            diff(a, a, &[]).unwrap().is_empty()
                && found.is_empty() == is_same
                && found.differing_steps() <= edits,
            "{edits} edits:\n{found}"
        );
    }
}
