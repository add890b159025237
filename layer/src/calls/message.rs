//! A message as a tap saw it.

use std::borrow::Cow;
use std::net::IpAddr;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::framing::Frame;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Direction;

use super::LiveCall;
use super::headers::{KnownHeader, RequestHeaders};

/// What a transport knows about a message besides its bytes. The default is that of a pipe.
#[derive(Default)]
pub(crate) struct MessageContext<'a> {
    /// Tells one HTTP request and its reply from the others. Zero elsewhere.
    pub(crate) exchange: u64,
    /// Whether a response here can only answer a request of the same exchange.
    pub(crate) is_reply_to_exchange: bool,
    /// The call that a message from the server is known to come from.
    pub(crate) origin: Option<&'a LiveCall>,
    /// The attributes that describe the transport, as a JSON object without its closing brace.
    pub(crate) first_attributes: Option<&'static str>,
    pub(crate) client_address: Option<IpAddr>,
    /// The OpenTelemetry span that was current when the message came in.
    pub(crate) ambient_span: Option<Key>,
    pub(crate) headers: Option<&'a RequestHeaders>,
    pub(crate) position: Option<ChosenPosition>,
    /// Whether a proxy answers this request itself.
    pub(crate) is_kept_from_server: bool,
    /// The user of the call that a gateway sends this request for.
    pub(crate) user: Option<&'a str>,
}

/// A request's place in a trace, which a client's tap has to choose before it can write it into the
/// request.
#[derive(Clone, Copy)]
pub(crate) struct ChosenPosition {
    pub(crate) key: Key,
    pub(crate) parent: Option<Key>,
    pub(crate) is_guessed: bool,
    /// The level of the call that it is made in, which may keep less than its own tool's.
    pub(crate) max_capture: Option<Capture>,
}

/// One message on its way into the journal. Nothing in it is masked.
pub(super) struct TappedMessage<'a> {
    pub(super) frame: Frame<'a>,
    pub(super) envelope: &'a Envelope<'a>,
    pub(super) direction: Direction,
    pub(super) context: &'a MessageContext<'a>,
    pub(super) index_in_batch: Option<usize>,
}

impl<'a> TappedMessage<'a> {
    pub(super) fn is_from_client(&self) -> bool {
        self.direction == Direction::Inbound
    }

    #[inline]
    pub(super) fn header(&self, header: KnownHeader) -> Option<&'a str> {
        self.context.headers?.text(header)
    }

    /// A text that MCP allows in two places: in the message, which wins, or in an HTTP header.
    #[inline]
    pub(super) fn member_or_header(
        &self,
        member: Option<&'a [u8]>,
        header: KnownHeader,
    ) -> Option<Cow<'a, str>> {
        if let Some(text) = member.and_then(json::text) {
            return Some(text);
        }
        self.header(header).map(Cow::Borrowed)
    }
}

pub(crate) fn is_initialize(message: &Envelope<'_>) -> bool {
    match message.method {
        Some([b'"', method @ .., b'"']) => method == methods::INITIALIZE.as_bytes(),
        _ => false,
    }
}
