//! What is needed of an HTTP request's headers once the request has gone on to the server.
#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, reason = "other transports have no headers")
)]

/// A header that recording goes by.
#[derive(Clone, Copy)]
pub(crate) enum Header {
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

/// Copies of the values, back to back: cloning a map of headers allocates several times.
#[derive(Default)]
pub(crate) struct Headers {
    values: Vec<u8>,
    places: [Option<(u32, u32)>; Header::LastEventId as usize + 1],
    /// All of them, if the application has a rule that may ask for any.
    others: Vec<(String, String)>,
}

impl Headers {
    /// Keeps the first value of each [`Header`], and with `keep_all` every value that is text.
    pub(crate) fn add(&mut self, name: &str, value: &[u8], keep_all: bool) {
        if keep_all {
            self.others
                .extend(std::str::from_utf8(value).map(|value| (name.into(), value.into())));
        }
        let header = match name {
            "mcp-session-id" => Header::Session,
            "mcp-protocol-version" => Header::ProtocolVersion,
            "traceparent" => Header::Traceparent,
            "tracestate" => Header::Tracestate,
            "baggage" => Header::Baggage,
            "authorization" => Header::Authorization,
            "x-api-key" => Header::XApiKey,
            "api-key" => Header::ApiKey,
            "user-agent" => Header::UserAgent,
            "last-event-id" => Header::LastEventId,
            _ => return,
        };
        self.places[header as usize].get_or_insert_with(|| {
            let start = self.values.len() as u32;
            self.values.reserve(if start == 0 { 256 } else { 0 });
            self.values.extend_from_slice(value);
            (start, self.values.len() as u32)
        });
    }

    pub(crate) fn bytes(&self, header: Header) -> Option<&[u8]> {
        self.places[header as usize]
            .and_then(|(start, end)| self.values.get(start as usize..end as usize))
    }

    pub(super) fn text(&self, header: Header) -> Option<&str> {
        std::str::from_utf8(self.bytes(header)?).ok()
    }

    pub(super) fn all(&self) -> &[(String, String)] {
        &self.others
    }
}
