//! What is needed of an HTTP request's headers after the request has gone on to the server.
#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "other transports have no headers")
)]

use mcp_trace_core::mcp::SESSION_HEADER;

/// Enough for the known headers of most requests.
const USUAL_VALUE_BYTES: usize = 256;

/// A header that recording depends on.
#[derive(Clone, Copy)]
pub(crate) enum KnownHeader {
    Session,
    ProtocolVersion,
    Traceparent,
    Tracestate,
    Baggage,
    Authorization,
    XApiKey,
    ApiKey,
    UserAgent,
    LastEventId,
}

impl KnownHeader {
    const COUNT: usize = Self::LastEventId as usize + 1;

    fn named(lower_case_name: &str) -> Option<Self> {
        match lower_case_name {
            SESSION_HEADER => Some(Self::Session),
            "mcp-protocol-version" => Some(Self::ProtocolVersion),
            "traceparent" => Some(Self::Traceparent),
            "tracestate" => Some(Self::Tracestate),
            "baggage" => Some(Self::Baggage),
            "authorization" => Some(Self::Authorization),
            "x-api-key" => Some(Self::XApiKey),
            "api-key" => Some(Self::ApiKey),
            "user-agent" => Some(Self::UserAgent),
            "last-event-id" => Some(Self::LastEventId),
            _ => None,
        }
    }
}

/// Where a value lies in the buffer.
#[derive(Clone, Copy)]
struct ValueRange {
    start: u32,
    end: u32,
}

#[derive(Default)]
pub(crate) struct RequestHeaders {
    /// The values of the known headers, back to back. Cloning the request's map of headers instead
    /// would allocate several times.
    buffer: Vec<u8>,
    ranges: [Option<ValueRange>; KnownHeader::COUNT],
    /// Names and values of all headers, if the application has a rule that may ask for any.
    for_application: Vec<(String, String)>,
}

impl RequestHeaders {
    /// Keeps the value if it is the first of a [`KnownHeader`].
    pub(crate) fn keep_if_known(&mut self, name: &str, value: &[u8]) {
        let Some(header) = KnownHeader::named(name) else {
            return;
        };
        if self.ranges[header as usize].is_some() {
            return;
        }

        if self.buffer.is_empty() {
            self.buffer.reserve(USUAL_VALUE_BYTES);
        }
        let start = self.buffer.len() as u32;
        self.buffer.extend_from_slice(value);
        let end = self.buffer.len() as u32;
        self.ranges[header as usize] = Some(ValueRange { start, end });
    }

    /// Keeps any header whose value is text.
    pub(crate) fn keep_for_application(&mut self, name: &str, value: &[u8]) {
        if let Ok(value) = std::str::from_utf8(value) {
            let header = (name.to_owned(), value.to_owned());
            self.for_application.push(header);
        }
    }

    pub(crate) fn bytes(&self, header: KnownHeader) -> Option<&[u8]> {
        let range = self.ranges[header as usize]?;
        self.buffer.get(range.start as usize..range.end as usize)
    }

    pub(super) fn text(&self, header: KnownHeader) -> Option<&str> {
        std::str::from_utf8(self.bytes(header)?).ok()
    }

    pub(super) fn for_application(&self) -> &[(String, String)] {
        &self.for_application
    }
}
