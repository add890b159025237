//! Cuts a large JSON value down to what a page can draw, and leaves it valid JSON.

use mcp_trace_core::units;
use serde_json::{Map, Value};

/// A string keeps this much even when the budget is spent.
const MIN_STRING_BYTES: usize = 200;
pub(super) const MAX_STRING_BYTES: usize = 20_000;
/// An object keeps this many members even when the budget is spent.
const MIN_MEMBERS: usize = 20;
/// An image is of no use in part, so a smaller one stays whole.
const MAX_IMAGE_BYTES: usize = 8 << 20;
/// What each value is taken to cost, besides its text.
const BYTES_PER_VALUE: usize = 16;

/// Shortens long strings, lists and objects, so that the value has about this many bytes. Each says
/// how much it lacks. Returns whether anything was left out.
pub(super) fn shorten(value: &mut Value, bytes: usize) -> bool {
    let mut shortener = Shortener {
        bytes_left: bytes,
        has_cut: false,
    };
    shortener.shorten(value);
    shortener.has_cut
}

struct Shortener {
    bytes_left: usize,
    has_cut: bool,
}

impl Shortener {
    fn shorten(&mut self, value: &mut Value) {
        let mut cost = BYTES_PER_VALUE;
        match value {
            Value::String(text) => {
                self.shorten_string(text);
                cost += text.len().min(MAX_STRING_BYTES);
            }
            Value::Array(items) => self.shorten_list(items),
            Value::Object(members) => self.shorten_object(members),
            _ => {}
        }
        self.bytes_left = self.bytes_left.saturating_sub(cost);
    }

    fn shorten_string(&mut self, text: &mut String) {
        let limit = self.bytes_left.clamp(MIN_STRING_BYTES, MAX_STRING_BYTES);
        if text.len() > limit {
            let size = units::size_text(text.len() as u64);
            *text = format!("{}… ({size} in all)", units::prefix(text, limit));
            self.has_cut = true;
        }
    }

    fn shorten_list(&mut self, items: &mut Vec<Value>) {
        let mut kept = 0;
        for item in items.iter_mut() {
            self.shorten(item);
            kept += 1;
            if self.bytes_left == 0 {
                break;
            }
        }

        let left_out = items.len() - kept;
        if left_out > 0 {
            items.truncate(kept);
            items.push(format!("… and {left_out} more").into());
            self.has_cut = true;
        }
    }

    fn shorten_object(&mut self, members: &mut Map<String, Value>) {
        let media_type = members.get("mimeType").and_then(Value::as_str);
        let is_image = media_type.is_some_and(|media_type| media_type.starts_with("image/"));

        let total = members.len();
        for (position, (key, mut member)) in std::mem::take(members).into_iter().enumerate() {
            let stays_whole = is_image && is_small_image_data(&key, &member);
            if !stays_whole {
                self.shorten(&mut member);
            }
            if position < MIN_MEMBERS || self.bytes_left > 0 {
                members.insert(key, member);
            }
        }

        let left_out = total - members.len();
        if left_out > 0 {
            members.insert("…".into(), format!("and {left_out} more").into());
            self.has_cut = true;
        }
    }
}

fn is_small_image_data(key: &str, member: &Value) -> bool {
    let is_small = member
        .as_str()
        .is_some_and(|data| data.len() < MAX_IMAGE_BYTES);
    is_small && (key == "data" || key == "blob")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_says_how_much_is_left_out() {
        let mut list = json!([1, 2, 3, 4, 5]);
        shorten(&mut list, 2 * BYTES_PER_VALUE);
        assert_eq!(list, json!([1, 2, "… and 3 more"]));
    }

    #[test]
    fn so_does_an_object() {
        let mut object = Value::from_iter((10..60).map(|key| (key.to_string(), key)));
        assert!(shorten(&mut object, 0));
        assert_eq!(object["…"], "and 30 more");
    }

    #[test]
    fn text_is_cut_but_an_image_is_not() {
        let long = "x".repeat(1024);
        let mut item = json!({"mimeType": "image/png", "data": long, "title": long});
        shorten(&mut item, 0);

        assert_eq!(item["data"], long);
        let beginning = "x".repeat(MIN_STRING_BYTES);
        assert_eq!(item["title"], format!("{beginning}… (1.0 KiB in all)"));
    }
}
