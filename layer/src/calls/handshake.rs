//! What a connection has learned of its two ends, for the sessions that are split off it.
//!
//! A client shakes hands and lists the tools once, and may then name many sessions. Each of those
//! gets a copy of these exchanges, as rows that are no steps. So it can be exported, mocked or kept
//! when the others are deleted.

use std::sync::{Arc, Mutex, Weak};

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::ids::Key;
use mcp_trace_core::json::{self, Object};
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Kind;
use mcp_trace_core::{names, units};
use mcp_trace_exporter::journal::{
    JournalEntry, MessageBody, MessageContent, Priority, RowContent, RowEnd, RowHeading, RowStart,
};
use mcp_trace_exporter::system::{self, lock};

use super::LiveCall;
use super::content::MaskedMessage;
use crate::pairing::MAX_NAME_BYTES;
use crate::session::{LiveSession, Numbering};

const INHERITED_METHODS: [&str; 3] = [methods::INITIALIZE, methods::DISCOVER, methods::TOOLS_LIST];

/// The most exchanges that a channel remembers. A list of tools takes one for each page.
const MAX_EXCHANGES: usize = 16;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_RESULT_BYTES: usize = 1 << 20;
/// The most results that differ, in the whole process. Nearly all clients get the same few.
const MAX_RESULTS: usize = 64;

static RESULTS: Mutex<Vec<Weak<[u8]>>> = Mutex::new(Vec::new());

/// One message of an exchange, after masking.
#[derive(Clone)]
pub(super) struct RememberedMessage {
    /// A whole request, or the result in a response. `None` if it was not kept or is too large.
    json: Option<Arc<[u8]>>,
    wire_bytes: usize,
    is_masked: bool,
    /// Its sender's name and version.
    sender: Option<String>,
}

struct Exchange {
    /// Counts up, so that a session can say which ones it has.
    number: u64,
    method: String,
    request_id: String,
    request: RememberedMessage,
    response: RememberedMessage,
    /// The session that has the original.
    session: Weak<LiveSession>,
}

#[derive(Default)]
pub(super) struct Handshake {
    /// The latest last.
    exchanges: Mutex<Vec<Arc<Exchange>>>,
}

impl RememberedMessage {
    /// What is to be remembered of a client's request, if it is one of those that are inherited.
    #[inline]
    pub(super) fn of_request(
        method: &str,
        content: &MaskedMessage<'_>,
        masked: &Envelope<'_>,
        is_kept: bool,
    ) -> Option<Box<Self>> {
        if !INHERITED_METHODS.contains(&method) {
            return None;
        }
        let content = content.to_content(is_kept, MAX_REQUEST_BYTES);
        let json = whole_json(&content).map(Arc::from);
        Some(Box::new(Self::new(json, &content, masked)))
    }

    fn new(json: Option<Arc<[u8]>>, content: &MessageContent<'_>, masked: &Envelope<'_>) -> Self {
        let sender = masked.sender_text();
        Self {
            json,
            wire_bytes: content.wire_bytes,
            is_masked: content.masked,
            sender: sender.map(|name| units::prefix(&name, MAX_NAME_BYTES).to_owned()),
        }
    }

    fn to_content<'a>(&self, json: Option<&'a [u8]>) -> MessageContent<'a> {
        MessageContent {
            wire_bytes: self.wire_bytes,
            body: json.map_or(MessageBody::Omitted, MessageBody::Json),
            masked: self.is_masked,
        }
    }
}

fn whole_json<'a>(content: &MessageContent<'a>) -> Option<&'a [u8]> {
    match content.body {
        MessageBody::Json(bytes) => Some(bytes),
        _ => None,
    }
}

/// A copy of a result that all channels with the same one share.
fn share(result: &[u8]) -> Option<Arc<[u8]>> {
    let mut results = lock(&RESULTS);
    results.retain(|known| known.strong_count() > 0);
    let mut known = results.iter().filter_map(Weak::upgrade);
    if let Some(same) = known.find(|known| **known == *result) {
        return Some(same);
    }
    if results.len() >= MAX_RESULTS {
        return None;
    }
    let shared = Arc::from(result);
    results.push(Arc::downgrade(&shared));
    Some(shared)
}

impl Handshake {
    /// Remembers a call that has succeeded, if it is one of those that are inherited.
    #[inline]
    pub(super) fn remember(
        &self,
        call: &LiveCall,
        response: &MaskedMessage<'_>,
        masked: &Envelope<'_>,
    ) {
        let Some(request) = &call.remembered_request else {
            return;
        };
        let is_kept = call.scope.keeps(ContentKind::ServerMessage);
        let content = response.to_content(is_kept, MAX_RESULT_BYTES);
        let result = whole_json(&content).and_then(|bytes| json::get(bytes, &["result"]));
        let response = RememberedMessage::new(result.and_then(share), &content, masked);

        let mut exchanges = lock(&self.exchanges);
        let exchange = Exchange {
            number: exchanges.last().map_or(1, |latest| latest.number + 1),
            method: call.method().to_owned(),
            request_id: call.heading.id().to_owned(),
            request: RememberedMessage::clone(request),
            response,
            session: Arc::downgrade(&call.scope.session),
        };
        exchanges.retain(|earlier| !exchange.replaces(earlier));
        if exchanges.len() >= MAX_EXCHANGES {
            // The first is the handshake itself.
            exchanges.remove(1);
        }
        exchanges.push(Arc::new(exchange));
    }

    /// Gives a session the exchanges behind the one with this number. Returns the latest's number.
    pub(super) fn pass_on(&self, session: &Arc<LiveSession>, last_passed: u64) -> u64 {
        let mut news = lock(&self.exchanges).clone();
        news.retain(|exchange| exchange.number > last_passed);

        for exchange in &news {
            if exchange.session.as_ptr() != Arc::as_ptr(session) {
                exchange.write_copy(session);
            }
        }
        news.last().map_or(last_passed, |latest| latest.number)
    }
}

impl Exchange {
    /// Whether it asks the same again. A list's first page also outdates the later ones.
    fn replaces(&self, earlier: &Self) -> bool {
        self.method == earlier.method && (self.page().is_none() || self.page() == earlier.page())
    }

    fn page(&self) -> Option<&[u8]> {
        let cursor = json::get(self.request.json.as_deref()?, &["params", "cursor"]);
        cursor.filter(|cursor| *cursor != b"null")
    }

    fn write_copy(&self, session: &LiveSession) {
        let mut attributes = Object::default();
        attributes.maybe(names::CLIENT, self.request.sender.as_deref());
        attributes.maybe(names::SERVER, self.response.sender.as_deref());
        let attributes = attributes.finish();

        let parent = session.trace_root();
        let key = Key::below(parent);
        let time = system::now();
        let request = self.request.to_content(self.request.json.as_deref());
        let start = RowStart {
            key,
            time,
            heading: RowHeading {
                parent: parent.map(|parent| parent.span),
                kind: Kind::Span,
                name: names::INHERITED,
                method: Some(&self.method),
                attributes: Some(&attributes),
                ..RowHeading::default()
            },
            content: Some(RowContent::Request(request)),
        };
        session.write(
            &JournalEntry::Start(start),
            Numbering::None,
            Priority::Essential,
        );

        let response = self.whole_response();
        let end = RowEnd {
            key,
            time,
            content: Some(RowContent::Response(
                self.response.to_content(response.as_deref()),
            )),
            ..RowEnd::default()
        };
        session.write(
            &JournalEntry::End(end),
            Numbering::None,
            Priority::Essential,
        );
    }

    fn whole_response(&self) -> Option<Vec<u8>> {
        let result = self.response.json.as_deref()?;
        // An id that was too long has been cut, and is no longer JSON.
        let is_whole = json::fits(self.request_id.as_bytes());
        let id = if is_whole { &self.request_id } else { "null" };
        let beginning = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":"#);
        Some([beginning.as_bytes(), result, b"}"].concat())
    }
}
