//! Realistic text: this repository's source code, and JSON records. Inside a message both are full of escapes.

use std::path::Path;

use fastrand::Rng;
use serde_json::json;

pub struct Payloads {
    corpora: [String; 2],
    random: Rng,
}

fn source_below(dir: &Path) -> String {
    let entries = mcp_trace_exporter::files::list(dir).unwrap().into_iter();
    entries
        .map(|(_, path)| {
            if path.is_dir() {
                source_below(&path)
            } else {
                std::fs::read_to_string(path).unwrap()
            }
        })
        .collect()
}

impl Payloads {
    pub fn new() -> Self {
        let (root, mut random) = (
            Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap(),
            Rng::with_seed(1),
        );
        let mut source = [
            "exporter/src",
            "reconstruct/src",
            "cli/src",
            "layer/src/wire",
        ]
        .map(|dir| source_below(&root.join(dir)))
        .concat();
        source.retain(|c| c.is_ascii());
        let words: Vec<_> = source
            .split(|c: char| !c.is_ascii_alphabetic())
            .filter(|word| word.len() > 3)
            .collect();
        let mut record = |_| {
            let title: Vec<_> = (0..5).map(|_| words[random.usize(..words.len())]).collect();
            let (state, updated) = (
                ["open", "closed", "draft"][random.usize(..3)],
                format!(
                    "2026-03-{:02}T{:02}:{:02}:00Z",
                    random.u8(1..29),
                    random.u8(..24),
                    random.u8(..60)
                ),
            );
            json!({"id": random.u32(..1_000_000), "title": title.join(" "), "state": state, "updated_at": updated, "score": f64::from(random.u16(..1000)) / 10.0})
        };
        // One at a time: the peak of a whole tree would hide what recording adds to the memory.
        let records = (0..30_000)
            .map(|number| format!("{},", record(number)))
            .collect();
        Self {
            corpora: [source, records],
            random,
        }
    }

    pub fn text(&mut self, bytes: usize) -> &str {
        let corpus = &self.corpora[usize::from(self.random.bool())];
        &corpus[self.random.usize(..corpus.len() - bytes)..][..bytes]
    }
}
