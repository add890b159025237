//! Numbers that JSON-RPC or the recorder keeps for itself.
//!
//! A user may name a key such as `code` or `id`, for the secrets of their own server. The same key
//! in a message's envelope holds none, and a mask there would make the message invalid.

use std::ops::Range;

use crate::json;
use crate::state::stored;

/// Where a message has such numbers.
pub(super) fn in_message(json: &[u8]) -> Vec<Range<usize>> {
    if json::get(json, &["jsonrpc"]).is_none() {
        return Vec::new();
    }
    let mut numbers = Vec::new();
    for path in [&["id"][..], &["error", "code"]] {
        let value = json::get(json, path);
        numbers.extend(value.filter(|value| matches!(value, [b'-' | b'0'..=b'9', ..])));
    }
    places_in(json, numbers)
}

/// Where a checkpoint counts each state's changes, under that state's name.
pub(super) fn in_checkpoint(json: &[u8]) -> Vec<Range<usize>> {
    places_in(json, json::get(json, &[stored::CHECKPOINT_VERSIONS]))
}

fn places_in<'a>(json: &'a [u8], values: impl IntoIterator<Item = &'a [u8]>) -> Vec<Range<usize>> {
    let mut places = Vec::new();
    for value in values {
        let start = json::offset_in(json, value);
        places.push(start..start + value.len());
    }
    places
}
