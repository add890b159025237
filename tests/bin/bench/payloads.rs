//! Realistic text: this repository's source code, and JSON records. Inside a message both are full
//! of escapes.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use mcp_trace_exporter::files;
use serde_json::{Value, json};

/// Names another checkout to take the source from, so that two commits get the same payloads.
const SOURCE_VARIABLE: &str = "BENCH_SOURCE";

/// A folder that the checkout does not have is skipped.
const SOURCE_FOLDERS: [&str; 4] = [
    "exporter/src",
    "reconstruct/src",
    "cli/src",
    "layer/src/wire",
];
const RECORDS: usize = 30_000;

pub struct Payloads {
    source: String,
    records: String,
    random: Rng,
}

impl Payloads {
    pub fn new() -> Self {
        let mut random = Rng::with_seed(1);
        let source = read_source();
        let words: Vec<&str> = source
            .split(|character: char| !character.is_ascii_alphabetic())
            .filter(|word| word.len() > 3)
            .collect();

        // One at a time: the peak of a whole tree would hide what recording adds to the memory.
        let records = (0..RECORDS)
            .map(|_| format!("{},", random_record(&mut random, &words)))
            .collect();
        Self {
            source,
            records,
            random,
        }
    }

    pub fn leave_records_out(&mut self) {
        self.records.clear();
    }

    /// A random stretch of the source or of the records.
    pub fn text(&mut self, bytes: usize) -> &str {
        let corpus = if self.random.bool() && !self.records.is_empty() {
            &self.records
        } else {
            &self.source
        };
        let start = self.random.usize(..corpus.len() - bytes);
        &corpus[start..start + bytes]
    }
}

fn read_source() -> String {
    let checkout = match std::env::var_os(SOURCE_VARIABLE) {
        Some(path) => PathBuf::from(path),
        None => Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
    };
    let mut source = SOURCE_FOLDERS
        .map(|folder| text_below(&checkout.join(folder)))
        .concat();

    // A stretch can then begin and end at any byte.
    source.retain(|character| character.is_ascii());
    source
}

fn text_below(dir: &Path) -> String {
    let mut text = String::new();
    for (_, path) in files::list(dir).unwrap() {
        if path.is_dir() {
            text += &text_below(&path);
        } else {
            text += &std::fs::read_to_string(path).unwrap();
        }
    }
    text
}

fn random_record(random: &mut Rng, words: &[&str]) -> Value {
    let title: Vec<&str> = (0..5).map(|_| words[random.usize(..words.len())]).collect();
    let state = ["open", "closed", "draft"][random.usize(..3)];
    let day = random.u8(1..29);
    let hour = random.u8(..24);
    let minute = random.u8(..60);

    json!({
        "id": random.u32(..1_000_000),
        "title": title.join(" "),
        "state": state,
        "updated_at": format!("2026-03-{day:02}T{hour:02}:{minute:02}:00Z"),
        "score": f64::from(random.u16(..1000)) / 10.0,
    })
}
