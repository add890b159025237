//! The `request`, `response` and `data` columns as attributes, both ways.
//!
//! For the request, these are:
//!
//! | Attribute | Holds |
//! |---|---|
//! | `mcp_trace.request` | the JSON, less the part in the next attribute |
//! | `gen_ai.tool.call.arguments` | the arguments of a tool call, which so travel only once |
//! | `mcp_trace.request.at` | where in the JSON the arguments belong |
//! | `mcp_trace.request.raw` | base64, in place of those three, for bytes that are not JSON |
//! | `mcp_trace.request.length` | how many bytes were sent, so that a back end's cut shows |
//! | `mcp_trace.request.bytes` | the message's size on the wire |

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use mcp_trace_core::record::{Change, Flags, Part, Payload, Record, Status, Text};
use mcp_trace_core::units::prefix;
use mcp_trace_core::{json, names};

use super::attributes::{self, SpanAttributes};

/// The names of the attributes for one column.
struct ContentNames {
    part: Part,
    json: &'static str,
    offset: &'static str,
    raw: &'static str,
    length: &'static str,
    wire_bytes: &'static str,
    conventional: Option<ConventionalPart>,
}

/// A part of a tool call that the conventions have an attribute for.
struct ConventionalPart {
    name: &'static str,
    /// The keys that lead to it in the message.
    path: &'static [&'static str],
}

const REQUEST: ContentNames = ContentNames {
    part: Part::Request,
    json: "mcp_trace.request",
    offset: "mcp_trace.request.at",
    raw: "mcp_trace.request.raw",
    length: "mcp_trace.request.length",
    wire_bytes: "mcp_trace.request.bytes",
    conventional: Some(ConventionalPart {
        name: attributes::ARGUMENTS,
        path: &["params", "arguments"],
    }),
};

const RESPONSE: ContentNames = ContentNames {
    part: Part::Response,
    json: "mcp_trace.response",
    offset: "mcp_trace.response.at",
    raw: "mcp_trace.response.raw",
    length: "mcp_trace.response.length",
    wire_bytes: "mcp_trace.response.bytes",
    conventional: Some(ConventionalPart {
        name: attributes::RESULT,
        path: &["result"],
    }),
};

const DATA: ContentNames = ContentNames {
    part: Part::Data,
    json: "mcp_trace.data",
    offset: "mcp_trace.data.at",
    raw: "mcp_trace.data.raw",
    length: "mcp_trace.data.length",
    wire_bytes: "mcp_trace.data.bytes",
    conventional: None,
};

/// Puts in a row's content, each column cut to `limit` bytes. Returns the row's flags, with those
/// for what was cut.
pub(super) fn put_content(out: &mut SpanAttributes, record: &Record, limit: usize) -> Flags {
    let data = Payload {
        json: record.data.clone(),
        ..Payload::default()
    };
    let columns = [
        (&REQUEST, &record.request),
        (&RESPONSE, &record.response),
        (&DATA, &data),
    ];

    let mut flags = record.flags;
    for (column, payload) in columns {
        column.put(out, record, payload, limit);
        if payload.bytes().is_some_and(|bytes| bytes.len() > limit) {
            flags.set(column.part, Change::Cut);
            out.put(names::CUT_BY, "size");
        }
    }
    flags
}

/// Takes out the content of a row whose flags are already set, and flags what a back end has cut.
pub(super) fn take_content(attributes: &mut SpanAttributes, record: &mut Record) {
    record.request = REQUEST.take(attributes, &mut record.flags);
    record.response = RESPONSE.take(attributes, &mut record.flags);
    record.data = DATA.take(attributes, &mut record.flags).json;
}

impl ContentNames {
    fn put(&self, out: &mut SpanAttributes, record: &Record, payload: &Payload, limit: usize) {
        out.put_optional(self.wire_bytes, payload.wire_bytes);

        // A repaired message is made again from its original, so only one of the two travels.
        if let Some(raw) = &payload.raw {
            let kept = &raw[..raw.len().min(limit)];
            out.put(self.raw, BASE64_STANDARD.encode(kept));
            out.put(self.length, kept.len());
            return;
        }
        let Some(whole) = payload.json.as_deref() else {
            return;
        };

        let kept = prefix(whole, limit);
        out.put(self.length, kept.len());
        if let Some(conventional) = self.conventional_part(record)
            && let Some(Range { start, end }) = conventional.find_in(payload)
            && start < kept.len()
        {
            let end = end.min(kept.len());
            out.put(conventional.name, &kept[start..end]);
            out.put(self.json, [&kept[..start], &kept[end..]].concat());
            out.put(self.offset, start);
        } else {
            out.put(self.json, kept);
        }
    }

    /// The conventions want the arguments of any tool call, and the result of one that succeeded.
    fn conventional_part(&self, record: &Record) -> Option<&ConventionalPart> {
        let is_wanted = self.part == Part::Request || record.status == Status::Ok;
        if !record.is_call() || !is_wanted {
            return None;
        }
        self.conventional.as_ref()
    }

    fn take(&self, attributes: &mut SpanAttributes, flags: &mut Flags) -> Payload {
        let json = self.take_json(attributes);
        let raw = attributes.take_string(self.raw);
        let raw = raw.as_deref().map(decode_base64_prefix);

        let received_length = match (&json, &raw) {
            (Some(json), _) => json.len(),
            (None, Some(raw)) => raw.len(),
            (None, None) => 0,
        };
        let sent_length = attributes.take_integer(self.length);
        if sent_length.is_some_and(|sent| sent != received_length as i64) {
            flags.set(self.part, Change::Cut);
            if attributes.get_str(names::CUT_BY) != Some("limit") {
                attributes.put(names::CUT_BY, "backend");
            }
        }

        let mut payload = Payload {
            json: None,
            raw,
            wire_bytes: attributes.take_integer(self.wire_bytes),
        };
        if let Some(json) = json {
            // The beginning of a JSON text is not JSON, so it is kept as bytes.
            if flags.has(self.part, Change::Cut) {
                payload.raw = Some(json.into());
            } else {
                payload.json = Some(Text::from(json));
            }
        }
        payload
    }

    /// The JSON, with its conventional part back in place.
    fn take_json(&self, attributes: &mut SpanAttributes) -> Option<String> {
        let offset = attributes.take_integer(self.offset);
        let mut json = attributes.take_string(self.json)?;

        if let Some(offset) = offset
            && let Some(conventional) = &self.conventional
        {
            let offset = match usize::try_from(offset) {
                Ok(offset) if json.is_char_boundary(offset) => offset,
                // A back end has cut the text short of that place.
                _ => json.len(),
            };
            let part = attributes.take_string(conventional.name);
            json.insert_str(offset, &part.unwrap_or_default());
        }
        Some(json)
    }
}

impl ConventionalPart {
    /// Where the part lies in the message's JSON.
    fn find_in(&self, payload: &Payload) -> Option<Range<usize>> {
        let whole = payload.json.as_deref()?;
        let part = payload.get(self.path)?;
        let start = json::offset_in(whole.as_bytes(), part.as_bytes());
        Some(start..start + part.len())
    }
}

/// Decodes the whole groups of four characters, since a back end may have cut the text anywhere.
fn decode_base64_prefix(text: &str) -> Bytes {
    let whole_groups = prefix(text, text.len() / 4 * 4);
    let bytes = BASE64_STANDARD.decode(whole_groups).unwrap_or_default();
    bytes.into()
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::mcp::methods;
    use mcp_trace_core::record::{Direction, Kind};

    use super::*;

    const MESSAGE: &str = r#"{"params":{"arguments":{"to":"north"}},"id":1}"#;

    fn attributes_of_a_call(limit: usize) -> (SpanAttributes, Flags) {
        let mut call = Record {
            kind: Kind::Request,
            direction: Some(Direction::Inbound),
            method: Some(methods::TOOLS_CALL.into()),
            ..Record::default()
        };
        call.request.json = Some(MESSAGE.into());

        let mut attributes = SpanAttributes::new(Default::default());
        let flags = put_content(&mut attributes, &call, limit);
        (attributes, flags)
    }

    fn restore(attributes: &mut SpanAttributes, flags: Flags) -> Record {
        let mut record = Record {
            flags,
            ..Record::default()
        };
        take_content(attributes, &mut record);
        record
    }

    #[test]
    fn arguments_travel_once_and_return_to_their_place() {
        let (mut attributes, flags) = attributes_of_a_call(usize::MAX);
        assert!(!attributes.get_str(REQUEST.json).unwrap().contains("north"));

        let record = restore(&mut attributes, flags);
        assert_eq!(record.request.json.unwrap(), MESSAGE);
        assert!(attributes.into_map().is_empty());
    }

    #[test]
    fn a_message_cut_inside_its_arguments_returns_as_its_first_bytes() {
        let (mut attributes, flags) = attributes_of_a_call(28);
        let record = restore(&mut attributes, flags);
        assert_eq!(record.request.raw.unwrap(), MESSAGE[..28]);
        assert_eq!(attributes.get_str(names::CUT_BY), Some("size"));
    }

    #[test]
    fn a_cut_by_the_back_end_is_noticed() {
        let (mut attributes, flags) = attributes_of_a_call(usize::MAX);
        attributes.put("gen_ai.tool.call.arguments", r#"{"to"#);

        let record = restore(&mut attributes, flags);
        assert!(record.flags.has(Part::Request, Change::Cut));
        assert_eq!(attributes.get_str(names::CUT_BY), Some("backend"));
    }
}
