//! Seeded fuzzing of the parsers that we wrote. `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another run.

use fastrand::Rng;
use mcp_trace_core::framing::{Events, Lines};
use mcp_trace_core::json;
use mcp_trace_core::redact::{Form, Redactor};

use crate::support::*;

fn rounds(share: u64) -> impl Iterator<Item = Rng> {
    let setting = |name: &str, default| {
        std::env::var(name).map_or(default, |value| value.parse::<u64>().unwrap())
    };
    let first = setting("FUZZ_SEED", 0) << 32;
    (first..first + setting("FUZZ_ROUNDS", 5000) / share).map(Rng::with_seed)
}

fn random_text(random: &mut Rng) -> String {
    let pieces = [
        "a",
        "\\",
        "\"",
        "\n",
        "é",
        "😀",
        ":",
        "~",
        "/",
        " ",
        "\u{1}",
        "0123456789abcdefghijklmnopqrstuvwxyz",
        "\\u00",
        "'",
        "=",
    ];
    (0..random.usize(..7))
        .map(|_| pieces[random.usize(..pieces.len())])
        .collect()
}

fn random_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 8 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i64(..).into(),
        3 => (random.f64() * 10f64.powi(random.i32(-20..20))).into(),
        4 => random_text(random).into(),
        5 => (0..random.usize(..5))
            .map(|_| random_value(random, depth - 1))
            .collect(),
        _ => (0..random.usize(..5))
            .map(|_| (random_text(random), random_value(random, depth - 1)))
            .collect(),
    }
}

/// Changes a small part of a value, or now and then all of it.
pub fn mutate_value(random: &mut Rng, value: &mut Value) {
    match (value, random.u8(..30)) {
        (Value::Array(items), 10..) if !items.is_empty() => {
            let at = random.usize(..items.len());
            if random.u8(..4) == 0 {
                drop(items.remove(at))
            } else {
                mutate_value(random, &mut items[at])
            }
        }
        (Value::Array(items), 1..) => {
            items.insert(random.usize(..=items.len()), random_value(random, 2))
        }
        (Value::Object(members), 10..) if !members.is_empty() => {
            let key = members
                .keys()
                .nth(random.usize(..members.len()))
                .unwrap()
                .clone();
            if random.u8(..4) == 0 {
                drop(members.remove(&key))
            } else {
                mutate_value(random, &mut members[&key])
            }
        }
        (Value::Object(members), 1..) => {
            drop(members.insert(random_text(random), random_value(random, 2)))
        }
        (value, _) => *value = random_value(random, 3),
    }
}

fn mutate_bytes(random: &mut Rng, bytes: &mut Vec<u8>) {
    let pieces: [&[u8]; 16] = [
        b"\"", b"\\", b"{", b"}", b"[", b"]", b",", b":", b"\\ud83d", b"\\ude00", b"\xFF", b"\n",
        b"\r", b"-0", b".", b"",
    ];
    for _ in 0..random.u8(..3) {
        let at = random.usize(..=bytes.len());
        bytes.splice(
            at..bytes.len().min(at + random.usize(..2)),
            pieces[random.usize(..pieces.len())].iter().copied(),
        );
    }
}

#[test]
fn the_scanner_agrees_with_serde_json_and_what_it_repairs_parses() {
    for mut random in rounds(1) {
        let value = random_value(&mut random, 4);
        let mut bytes = if random.bool() {
            format!("{value:#}")
        } else {
            value.to_string()
        }
        .into_bytes();
        mutate_bytes(&mut random, &mut bytes);
        let parses = |bytes: &[u8]| {
            serde_json::from_slice::<Value>(bytes)
                .map(drop)
                .map_err(|error| error.to_string())
        };
        // A number beyond a double's range is JSON all the same.
        if !parses(&bytes).is_err_and(|error| error.contains("out of range")) {
            assert_eq!(
                json::fits(&bytes),
                parses(&bytes).is_ok(),
                "{}",
                bytes.escape_ascii()
            );
        }
        json::repair(&bytes).inspect(|repaired| {
            assert!(json::fits(repaired.as_bytes()), "{}", bytes.escape_ascii())
        });
    }
}

#[test]
fn framing_does_not_depend_on_how_a_stream_is_split() {
    let pieces = [
        "data:", "data: ", "id: 1", "event: x", ":", "\n", "\n\n", "\r", "\r\n", "text", " ",
    ];
    for mut random in rounds(1) {
        let stream: String = (0..random.usize(..30))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        let frames = |size: usize| {
            let (mut lines, mut events, mut seen) = (
                Lines::default(),
                Events::default(),
                (Vec::new(), Vec::new()),
            );
            for piece in stream.as_bytes().chunks(size) {
                lines.feed(piece, |line| seen.0.push(line.bytes.to_vec()));
                events.feed(piece, |event, id| {
                    seen.1.push((event.bytes.to_vec(), id.map(String::from)))
                });
            }
            seen
        };
        let whole = frames(1000);
        assert_eq!(frames(random.usize(1..6)), whole, "{stream:?}");
        assert!(
            whole.0.iter().map(Vec::as_slice).eq(stream
                .lines()
                .take(stream.matches('\n').count())
                .map(str::as_bytes)),
            "{stream:?}"
        );
    }
}

#[test]
fn masking_removes_a_planted_secret_and_keeps_json_whole() {
    let mut with_rules = Redactor::default();
    with_rules.add_rules("deep.*,/abc.{3}/,/^\\d7/").unwrap();
    for mut random in rounds(2) {
        let key = ["password", "API_KEY", "accessToken", "Token"][random.usize(..4)];
        let (before, after) = (random_value(&mut random, 2), random_value(&mut random, 2));
        let wrap = |secret: String, mut random: Rng| {
            let inner = json!([before, {key: secret, "deep": after}]);
            (0..random.u8(..4))
                .fold(
                    inner,
                    |inner, _| json!({"text": if random.bool() { format!("{inner:#}") } else { inner.to_string() }}),
                )
                .to_string()
        };
        let message = wrap(
            format!(
                "{}SECRET{}",
                random_text(&mut random.clone()),
                random_text(&mut random.fork())
            ),
            random.clone(),
        );
        assert_eq!(
            Redactor::default()
                .mask(message.as_bytes(), Form::Json)
                .map(String::from_utf8),
            Some(Ok(wrap("[masked]".into(), random.clone()))),
            "{message}"
        );
        let masked = with_rules
            .mask(message.as_bytes(), Form::ErrorJson)
            .unwrap();
        assert!(
            json::fits(&masked) && !holds(&masked, "SECRET"),
            "{message}\n{}",
            masked.escape_ascii()
        );
        let mut broken = message.into_bytes();
        mutate_bytes(&mut random, &mut broken);
        assert!(
            with_rules
                .mask(&broken, Form::Text)
                .is_none_or(|masked| masked != broken)
        );
    }
}

#[test]
fn a_damaged_journal_gives_only_rows_that_were_written() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("blocking", &[]);
    (0..5).for_each(|n| drop(server.call("step", json!({"n": n}))));
    server.kill();
    let written = sandbox.calls();
    let segment = files_below(&sandbox.path("store/journal"))
        .into_iter()
        .find(|path| path.extension().unwrap() == "segment")
        .unwrap();
    let sound = std::fs::read(&segment).unwrap();
    for mut random in rounds(20) {
        let (mut bytes, at) = (sound.clone(), random.usize(..sound.len()));
        let is_cut = random.bool();
        if is_cut {
            bytes.truncate(at)
        } else {
            bytes[at] ^= random.u8(1..)
        }
        std::fs::write(&segment, bytes).unwrap();
        let mut rows = Vec::new();
        let snapshot = sandbox.store().snapshot().unwrap();
        snapshot.journal_rows(|row, _| rows.extend(row.is_call().then_some(row)));
        // Damage to the last entry's length cannot be told from a torn end.
        assert!(
            if is_cut {
                snapshot.problems().is_empty()
            } else {
                rows.len() >= 4 && (snapshot.problems().len() == 1 || at + 300 > sound.len())
            },
            "byte {at}"
        );
        let is_original = |row: &mcp_trace_core::record::Record| {
            written.iter().any(|call| {
                call.request == row.request
                    && (call.response == row.response || row.end_time.is_none())
            })
        };
        assert!(
            rows.iter().all(is_original) && (at < sound.len() / 2 || rows.len() >= 2),
            "byte {at}"
        );
    }
}
