//! Seeded fuzzing of the parsers that we wrote. `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or
//! another run.

use fastrand::Rng;
use mcp_trace_core::framing::{Events, Lines};
use mcp_trace_core::json;
use mcp_trace_core::record::Record;
use mcp_trace_core::redact::{Form, Redactor};

use crate::secrets;
use crate::support::*;

/// A generator for each round. A slow test takes only one in `share` of the rounds.
fn rounds(share: u64) -> impl Iterator<Item = Rng> {
    let first_seed = setting("FUZZ_SEED", 0) << 32;
    let count = setting("FUZZ_ROUNDS", 5000) / share;
    (first_seed..first_seed + count).map(Rng::with_seed)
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
    // The kinds from 5 on are arrays and objects.
    let kinds = if depth == 0 { 5 } else { 8 };
    match random.u8(..kinds) {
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

fn in_either_layout(random: &mut Rng, value: &Value) -> String {
    if random.bool() {
        format!("{value:#}")
    } else {
        value.to_string()
    }
}

/// Changes a small part of a value, or now and then all of it.
pub fn mutate_value(random: &mut Rng, value: &mut Value) {
    match (value, random.u8(..30)) {
        (Value::Array(items), 10..) if !items.is_empty() => {
            let at = random.usize(..items.len());
            if random.u8(..4) == 0 {
                items.remove(at);
            } else {
                mutate_value(random, &mut items[at]);
            }
        }
        (Value::Array(items), 1..) => {
            items.insert(random.usize(..=items.len()), random_value(random, 2));
        }
        (Value::Object(members), 10..) if !members.is_empty() => {
            let key = members
                .keys()
                .nth(random.usize(..members.len()))
                .unwrap()
                .clone();
            if random.u8(..4) == 0 {
                members.remove(&key);
            } else {
                mutate_value(random, &mut members[&key]);
            }
        }
        (Value::Object(members), 1..) => {
            members.insert(random_text(random), random_value(random, 2));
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
        let end = bytes.len().min(at + random.usize(..2));
        let piece = pieces[random.usize(..pieces.len())];
        bytes.splice(at..end, piece.iter().copied());
    }
}

#[test]
fn the_scanner_agrees_with_serde_json_and_what_it_repairs_parses() {
    for mut random in rounds(1) {
        let value = random_value(&mut random, 4);
        let mut bytes = in_either_layout(&mut random, &value).into_bytes();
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
        if let Some(repaired) = json::repair(&bytes) {
            assert!(json::fits(repaired.as_bytes()), "{}", bytes.escape_ascii());
        }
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
            let mut lines = Lines::default();
            let mut events = Events::default();
            let mut seen_lines = Vec::new();
            let mut seen_events = Vec::new();
            for piece in stream.as_bytes().chunks(size) {
                lines.feed(piece, |line| seen_lines.push(line.bytes.to_vec()));
                events.feed(piece, |event, id| {
                    seen_events.push((event.bytes.to_vec(), id.map(String::from)));
                });
            }
            (seen_lines, seen_events)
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
        let before = random_value(&mut random, 2);
        let after = random_value(&mut random, 2);
        // Puts the secret into JSON, and that up to three times into a string of other JSON.
        let wrap = |secret: String, mut random: Rng| {
            let mut message = json!([before, {key: secret, "deep": after}]);
            for _ in 0..random.u8(..4) {
                message = json!({"text": in_either_layout(&mut random, &message)});
            }
            message.to_string()
        };
        let prefix = random_text(&mut random.clone());
        let suffix = random_text(&mut random.fork());
        let message = wrap(format!("{prefix}SECRET{suffix}"), random.clone());

        assert_eq!(
            Redactor::default()
                .mask(message.as_bytes(), Form::Json)
                .map(|masked| String::from_utf8(masked.content)),
            Some(Ok(wrap("[masked]".into(), random.clone()))),
            "{message}"
        );

        let masked = with_rules
            .mask(message.as_bytes(), Form::Json)
            .unwrap()
            .content;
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
                .is_none_or(|masked| masked.content != broken)
        );
    }
}

#[test]
fn every_notation_is_masked_wherever_it_stands_in_a_long_text() {
    let redactor = Redactor::default();
    for mut random in rounds(50) {
        let mut samples = secrets::samples(&mut random);
        random.shuffle(&mut samples);
        // A private key that is cut short would take the next secret for more of itself.
        samples.retain(|sample| sample.text.contains("BEGIN") == sample.text.contains("END"));

        let mut text = String::new();
        let mut expected = String::new();
        for sample in samples.iter().take(20) {
            let harmless = random.choice(secrets::HARMLESS).unwrap();
            let between = format!("\n\n{}\n{harmless}\n\n", "so ".repeat(random.usize(..300)));
            text += &(between.clone() + &sample.text);
            expected += &(between + &sample.masked);
        }
        for _ in 0..random.u8(1..4) {
            text = json!({"text": text}).to_string();
            expected = json!({"text": expected}).to_string();
        }

        let masked = redactor.mask_text(&text, Form::Json).unwrap().content;
        let same = masked
            .bytes()
            .zip(expected.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let around = |text: &str| {
            text.as_bytes()[same.saturating_sub(80)..]
                .iter()
                .take(160)
                .copied()
                .map(char::from)
                .collect::<String>()
        };
        assert_eq!(around(&masked), around(&expected));
    }
}

#[test]
fn masking_keeps_json_whole_whatever_its_strings_say() {
    let mut redactor = Redactor::default();
    redactor.add_rules("pin,clé").unwrap();
    let samples = secrets::samples(&mut Rng::with_seed(1));
    for mut random in rounds(1) {
        // Scraps of the notations, so that each rule meets the ends of strings at each of its steps.
        let mut scrap = || {
            let mut text = String::new();
            for _ in 0..random.usize(..4) {
                let sample = &random.choice(&samples).unwrap().text;
                let start = random.usize(..sample.len()) * usize::from(random.bool());
                text.extend(sample.chars().skip(start).take(random.usize(..60)));
                text += random
                    .choice(["", "", "\\", "\"", "'", "pin", "clé=", "\u{1b}"])
                    .unwrap();
            }
            text
        };
        let message = json!([{scrap(): scrap(), scrap(): [scrap(), scrap(), 12345]}, scrap(), {scrap(): 12345}]);
        let message = message.to_string();

        if let Some(masked) = redactor.mask_text(&message, Form::Json) {
            let value = serde_json::from_str::<Value>(&masked.content);
            let has_same_shape = value.is_ok_and(|value| items(&value).len() == 3);
            assert!(has_same_shape, "{message}\n{}", masked.content);
        }
        let mut broken = message.into_bytes();
        mutate_bytes(&mut random, &mut broken);
        redactor.mask(&broken, Form::Text);
    }
}

#[test]
fn a_damaged_journal_gives_only_rows_that_were_written() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server("blocking", &[]);
    for n in 0..5 {
        server.call("step", json!({"n": n}));
    }
    server.kill();
    let written = sandbox.calls();
    let segment = files_below(&sandbox.path("store/journal"))
        .into_iter()
        .find(|path| path.extension().unwrap() == "segment")
        .unwrap();
    let sound = std::fs::read(&segment).unwrap();
    for mut random in rounds(20) {
        let mut bytes = sound.clone();
        let at = random.usize(..sound.len());
        let is_cut = random.bool();
        if is_cut {
            bytes.truncate(at);
        } else {
            bytes[at] ^= random.u8(1..);
        }
        std::fs::write(&segment, bytes).unwrap();
        let mut rows = Vec::new();
        let snapshot = sandbox.store().snapshot().unwrap();
        snapshot.visit_journal_rows(|row| rows.push(row));
        let has_gap = rows.iter().any(|row| row.is_event("gap"));
        rows.retain(Record::is_call);

        assert!(
            if is_cut {
                has_gap != snapshot.problems().is_empty()
            } else {
                rows.len() >= 4 && has_gap && snapshot.problems().len() == 1
            },
            "byte {at}"
        );

        let is_original = |row: &Record| {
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
