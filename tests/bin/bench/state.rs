//! `state`: what one small change in a large state costs.

use std::time::Instant;

use mcp_trace::Capture;
use serde::Serialize;

use crate::meters::{median, millis};
use crate::payloads::Payloads;

const STATE_BYTES: usize = 5_000_000;
const CHANGES: usize = 21;

#[derive(Serialize)]
struct World {
    tick: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    password: Option<&'static str>,
    map: Map,
}

#[derive(Serialize)]
struct Map {
    rooms: Vec<Room>,
}

#[derive(Serialize)]
struct Room {
    id: usize,
    text: String,
    exits: [usize; 3],
    is_lit: bool,
}

pub fn run() {
    println!("| One small change in 5 MB of state | Serialising it, ms | Recording it, ms |");
    println!("|---|---|---|");
    report("with the defaults", Capture::Full, None);
    report("with one masked key", Capture::Full, Some("hunter2hunter2"));
    report("at the level `metadata`", Capture::Metadata, None);
}

fn report(label: &str, capture: Capture, password: Option<&'static str>) {
    let store = tempfile::tempdir().unwrap();
    let builder = mcp_trace::builder().dir(store.path()).ignore_env();
    let _recorder = builder.capture(capture).build().unwrap();

    let mut world = World {
        tick: 0,
        password,
        map: large_map(),
    };
    mcp_trace::state("world", &world);

    let mut serialising = Vec::new();
    let mut recording = Vec::new();
    for change in 1..=CHANGES {
        world.tick = change;
        world.map.rooms[change * 1000].is_lit = true;

        let start = Instant::now();
        std::hint::black_box(serde_json::to_vec(&world).unwrap());
        serialising.push(millis(start.elapsed()));

        let start = Instant::now();
        mcp_trace::state("world", &world);
        recording.push(millis(start.elapsed()));
    }
    let serialising = median(&mut serialising);
    let recording = median(&mut recording);
    println!("| {label} | {serialising:.1} | {recording:.2} |");
}

fn large_map() -> Map {
    let mut payloads = Payloads::new();
    let mut rooms = Vec::new();
    let mut bytes = 0;
    while bytes < STATE_BYTES {
        let id = rooms.len();
        // Words alone, since source code has a password now and then.
        let mut text = payloads.text(60).to_owned();
        text.retain(|character| character.is_ascii_lowercase() || character == ' ');
        let room = Room {
            id,
            text,
            exits: [id + 1, id + 2, id / 2],
            is_lit: false,
        };
        bytes += serde_json::to_vec(&room).unwrap().len();
        rooms.push(room);
    }
    Map { rooms }
}
