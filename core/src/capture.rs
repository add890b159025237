//! What a capture level keeps.
//!
//! [`Capture::keeps`] is the rule. The recorder asks it before it writes, and [`reduce`] asks it
//! for a stored row that is to be sent with less than it holds.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::Error;
use crate::names;
use crate::record::{Change, Direction, Kind, Part, Payload, Record, parse_or_default};
use crate::state::stored;

/// How much is recorded. A later level keeps more.
///
/// ```
/// # use mcp_trace_core::capture as mcp_trace;
/// use mcp_trace::Capture;
///
/// assert_eq!(Capture::default(), Capture::Full);
/// assert!(Capture::Metadata < Capture::Requests);
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Capture {
    /// Nothing.
    Off,
    /// Names, times, sizes and status, with no content, log text or error text.
    Metadata,
    /// Also requests, events and logs. Results and state are kept only during a recording.
    Requests,
    /// Everything.
    #[default]
    Full,
}

/// The kinds of content that the levels tell apart.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum ContentKind {
    /// A message from the client. Its answers count as requests, since a replay has to send them.
    ClientMessage,
    /// A message from the server: a result, a notification or a request of its own.
    ServerMessage,
    /// The value of a state.
    State,
    /// Log text, error text, events, labels and URIs.
    Text,
}

impl ContentKind {
    /// The kind of a message that travels this way.
    #[inline]
    pub fn of_message(direction: Direction) -> Self {
        match direction {
            Direction::Inbound => Self::ClientMessage,
            Direction::Outbound => Self::ServerMessage,
        }
    }
}

impl Capture {
    /// Whether this level keeps such content. `is_recording` is called only where it decides.
    #[doc(hidden)]
    #[inline]
    pub fn keeps(self, content: ContentKind, is_recording: impl FnOnce() -> bool) -> bool {
        match self {
            Self::Off | Self::Metadata => false,
            Self::Requests => match content {
                ContentKind::ClientMessage | ContentKind::Text => true,
                ContentKind::ServerMessage | ContentKind::State => is_recording(),
            },
            Self::Full => true,
        }
    }
}

impl std::str::FromStr for Capture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "off" => Ok(Self::Off),
            "metadata" => Ok(Self::Metadata),
            "requests" => Ok(Self::Requests),
            "full" => Ok(Self::Full),
            _ => Err(Error::new(format_args!(
                "{text:?} is no capture level; use full, requests, metadata or off"
            ))),
        }
    }
}

/// Takes out of a stored row what this level would not have stored.
pub fn reduce(row: &mut Record, level: Capture) {
    let in_recording = row.recording_id.is_some();
    let keeps = |content| level.keeps(content, || in_recording);

    let direction = row.direction.unwrap_or_default();
    if !keeps(ContentKind::of_message(direction)) && clear(&mut row.request) {
        row.flags.set(Part::Request, Change::Omitted);
    }
    // A row's direction is that of its first message, which for a stray response is the response.
    let response_direction = match (row.kind, row.direction) {
        (Kind::Response, Some(direction)) => direction,
        _ => direction.opposite(),
    };
    if !keeps(ContentKind::of_message(response_direction)) && clear(&mut row.response) {
        row.flags.set(Part::Response, Change::Omitted);
    }

    if !keeps(ContentKind::State) {
        remove_state(row);
    }
    if !keeps(ContentKind::Text) {
        remove_text(row);
    }
}

/// Empties a message but for its size. Returns whether it had content.
fn clear(payload: &mut Payload) -> bool {
    let had_content = payload.bytes().is_some();
    payload.json = None;
    payload.raw = None;
    had_content
}

fn omit_data(row: &mut Record) {
    if row.data.take().is_some() {
        row.flags.set(Part::Data, Change::Omitted);
    }
}

fn remove_state(row: &mut Record) {
    if row.kind == Kind::State || row.direction == Some(Direction::Outbound) {
        omit_data(row);
    }
    if row.kind == Kind::Marker
        && let Value::Object(mut data) = row.data_value()
    {
        let checkpoint = [stored::CHECKPOINT_VALUES, stored::CHECKPOINT_VERSIONS];
        data.retain(|key, _| !checkpoint.contains(&key.as_str()));
        row.data = Some(Value::from(data).to_string().into());
    }
}

fn remove_text(row: &mut Record) {
    // The data of these rows is ours, and readers need it to tell whether a session is whole.
    let own_events = [names::SESSION_START, names::SESSION_END, names::GAP];
    if !own_events.iter().any(|name| row.is_event(name)) {
        omit_data(row);
    }
    row.error_message = None;

    let mut attributes: Map<String, Value> = parse_or_default(&row.attributes);
    attributes.retain(|key, _| key != names::RESOURCE_URI && key != names::CONVERSATION_NAME);
    if row.kind == Kind::Span {
        // The other attributes of an application's span are its fields.
        attributes.retain(|key, _| key.starts_with("mcp_trace."));
    }
    row.attributes = Some(Value::from(attributes).to_string().into());

    remove_log_text(row);
}

/// Leaves of each log line its time, level and target.
fn remove_log_text(row: &mut Record) {
    let mut lines = row.span_events();
    if lines.is_empty() {
        row.events = None;
        return;
    }
    for line in &mut lines {
        line.name = names::LOG.into();
        let fields = &mut line.attributes;
        fields.retain(|key, _| key == "level" || key == "target");
        fields.insert(names::LOG_OMITTED.into(), true.into());
    }
    row.events = serde_json::to_string(&lines).ok().map(Into::into);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reduced(direction: Direction, level: Capture, recording: Option<&str>) -> Vec<String> {
        let message = Payload {
            json: Some("{}".into()),
            ..Payload::default()
        };
        let mut row = Record {
            kind: Kind::Request,
            direction: Some(direction),
            recording_id: recording.map(Into::into),
            request: message.clone(),
            response: message,
            ..Record::default()
        };
        reduce(&mut row, level);
        row.flags.names()
    }

    #[test]
    fn the_requests_level_keeps_what_the_client_sent() {
        let level = Capture::Requests;
        assert_eq!(
            reduced(Direction::Inbound, level, None),
            ["response.omitted"]
        );
        assert_eq!(
            reduced(Direction::Outbound, level, None),
            ["request.omitted"]
        );
        assert!(reduced(Direction::Inbound, level, Some("recording")).is_empty());
    }

    #[test]
    fn the_metadata_level_keeps_no_message_even_in_a_recording() {
        assert_eq!(
            reduced(Direction::Inbound, Capture::Metadata, Some("recording")),
            ["request.omitted", "response.omitted"]
        );
    }
}
