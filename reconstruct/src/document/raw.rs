//! JSON text that goes into a document, and comes out again, without being parsed.

use mcp_trace_core::record::Text;
use serde_json::value::RawValue;

/// The text of a JSON column, if it has any.
pub(crate) type RawJson = Option<Box<RawValue>>;

/// A column's text on one line. A line break in JSON can only stand between two tokens.
pub(super) fn raw_json(column: Option<&Text>) -> RawJson {
    let one_line = column?.replace(['\n', '\r'], " ");
    RawValue::from_string(one_line).ok()
}

/// The column that holds this text.
pub(super) fn column_of(raw: &RawJson) -> Option<Text> {
    raw.as_ref().map(|raw| Text::from(raw.get()))
}
