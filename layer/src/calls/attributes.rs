//! What a message's row says about it, besides its content.

use std::sync::{Arc, Mutex};

use mcp_trace_core::ids::{Key, stable_hash};
use mcp_trace_core::json::Object;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::record::{Direction, Kind};
use mcp_trace_core::{json, names, units};
use mcp_trace_exporter::journal::RowHeading;
use mcp_trace_exporter::system::lock;

use super::Peer;
use super::headers::KnownHeader;
use super::message::{TappedMessage, is_initialize};
use crate::pairing::{Heading, MAX_NAME_BYTES};
use crate::session::LiveSession;

const MAX_VERSION_BYTES: usize = 32;

/// The `network.*` attributes of a pipe, as a JSON object without its closing brace.
const PIPE_ATTRIBUTES: &str = r#"{"network.transport":"pipe""#;

/// The columns that name a message's row. A message without a method is named after its kind.
#[inline]
pub(super) fn row_heading(heading: &Heading, kind: Kind, parent: Option<Key>) -> RowHeading<'_> {
    RowHeading {
        parent: parent.map(|parent| parent.span),
        kind,
        name: non_empty(heading.name()).unwrap_or(kind.as_str()),
        direction: Some(heading.direction()),
        method: non_empty(heading.method()),
        tool: heading.tool(),
        request_id: non_empty(heading.id()),
        ..RowHeading::default()
    }
}

fn non_empty(text: &str) -> Option<&str> {
    if text.is_empty() { None } else { Some(text) }
}

/// Makes the attributes of a channel's messages, some of which depend on earlier messages.
///
/// Every `masked` here is the envelope of the message after masking.
#[derive(Default)]
pub(super) struct ChannelAttributes {
    remembered: Mutex<Remembered>,
}

#[derive(Default)]
struct Remembered {
    /// What the handshake agreed on.
    protocol_version: Option<String>,
    last_client: Option<StoredSender>,
    last_server: Option<StoredSender>,
}

/// A `clientInfo` or `serverInfo` that was stored, and the session that has it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct StoredSender {
    info_hash: u64,
    session_address: usize,
}

impl ChannelAttributes {
    /// The attributes that any message's row begins with.
    #[inline]
    pub(super) fn of_message(
        &self,
        message: &TappedMessage<'_>,
        masked: &Envelope<'_>,
        peer: &Peer,
        session: &Arc<LiveSession>,
    ) -> Object {
        let context = message.context;
        let first = context.first_attributes.unwrap_or(PIPE_ATTRIBUTES);
        let mut attributes = Object::beginning_with(first);

        if let Some(address) = context.client_address {
            attributes.text("client.address", &address.to_string());
        }
        // What `initialize` asks for need not be what it gets, so its response gives the version.
        if !is_initialize(masked) {
            self.add_protocol_version(&mut attributes, message, masked);
        }
        // The header's own value would let a reader take the session over, so its hash stands in.
        if message.header(KnownHeader::Session).is_some() {
            attributes.text("mcp.session.id", &peer.session_id);
        }
        if message.frame.crlf {
            attributes.text(names::FRAMING, "crlf");
        }
        if let Some(index) = message.index_in_batch {
            attributes.json(names::BATCH, index);
        }
        self.add_sender_if_new(&mut attributes, message.direction, masked, session);
        attributes
    }

    #[inline]
    fn add_protocol_version(
        &self,
        attributes: &mut Object,
        message: &TappedMessage<'_>,
        masked: &Envelope<'_>,
    ) {
        let stated =
            message.member_or_header(masked.protocol_version, KnownHeader::ProtocolVersion);
        if let Some(version) = stated {
            let version = units::prefix(&version, MAX_VERSION_BYTES);
            attributes.text(names::PROTOCOL_VERSION, version);
        } else if let Some(version) = &lock(&self.remembered).protocol_version {
            attributes.text(names::PROTOCOL_VERSION, version);
        }
    }

    /// Adds the version in the response to `initialize`, and remembers it for later messages.
    pub(super) fn add_agreed_version(&self, attributes: &mut Object, masked: &Envelope<'_>) {
        let Some(version) = masked.protocol_version.and_then(json::text) else {
            return;
        };
        let version = units::prefix(&version, MAX_VERSION_BYTES);
        attributes.text(names::PROTOCOL_VERSION, version);
        lock(&self.remembered).protocol_version = Some(version.to_owned());
    }

    /// Adds the name that the sender gives itself, unless the session has just had it. In the
    /// stateless protocol it comes with every message.
    #[inline]
    pub(super) fn add_sender_if_new(
        &self,
        attributes: &mut Object,
        direction: Direction,
        masked: &Envelope<'_>,
        session: &Arc<LiveSession>,
    ) {
        let Some(info) = masked.sender else {
            return;
        };
        let sender = StoredSender {
            info_hash: stable_hash(info),
            session_address: Arc::as_ptr(session).addr(),
        };
        let previous = match direction {
            Direction::Inbound => lock(&self.remembered).last_client.replace(sender),
            Direction::Outbound => lock(&self.remembered).last_server.replace(sender),
        };
        if previous == Some(sender) {
            return;
        }

        let key = match direction {
            Direction::Inbound => names::CLIENT,
            Direction::Outbound => names::SERVER,
        };
        if let Some(name) = masked.sender_text() {
            attributes.text(key, units::prefix(&name, MAX_NAME_BYTES));
        }
    }

    pub(super) fn forget(&self) {
        *lock(&self.remembered) = Remembered::default();
    }
}
