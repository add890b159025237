//! What a request's head says about it, read in one pass over its headers.

use std::net::IpAddr;

use http::{Extensions, Method, Version};

use crate::recorder::Sink;
use crate::wire::{Header, Headers};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// Finds the client's address where there is no `X-Forwarded-For`.
pub(super) type AddressRule = dyn Fn(&Extensions) -> Option<IpAddr> + Send + Sync;

pub(super) struct Head {
    pub(super) method: Method,
    pub(super) headers: Headers,
    pub(super) is_json: bool,
    pub(super) accepts_events: bool,
    pub(super) has_mcp_header: bool,
    pub(super) address: Option<IpAddr>,
    /// The beginning of each message's attributes.
    pub(super) network: &'static str,
}

macro_rules! network {
    ($transport:literal, $version:literal) => {
        concat!(
            r#"{"network.transport":""#,
            $transport,
            r#"","network.protocol.name":"http","network.protocol.version":""#,
            $version,
            '"'
        )
    };
}

fn holds(value: &[u8], word: &str) -> bool {
    // Nearly always the word is at the end.
    value
        .windows(word.len())
        .rev()
        .any(|window| window == word.as_bytes())
}

impl Head {
    /// `None` if the request cannot be MCP, or a proxy of ours has recorded it.
    pub(super) fn read(
        parts: &http::request::Parts,
        address: &AddressRule,
        sink: &Sink,
    ) -> Option<Self> {
        let (mut headers, keep_all) = (Headers::default(), sink.policy.session_rule.is_some());
        let (mut is_json, mut accepts_events, mut has_mcp_header, mut forwarded) =
            (false, false, false, None);
        for (name, value) in &parts.headers {
            let (name, bytes) = (name.as_str(), value.as_bytes());
            match name {
                "content-type" => is_json |= holds(bytes, "json"),
                "accept" => accepts_events |= holds(bytes, EVENT_STREAM),
                "x-forwarded-for" => {
                    forwarded = value
                        .to_str()
                        .ok()
                        .and_then(|list| list.rsplit(',').next()?.trim().parse().ok());
                }
                crate::proxied::HEADER if *value == sink.proxy_pass() => return None,
                _ => has_mcp_header |= name.starts_with("mcp-"),
            }
            headers.add(name, bytes, keep_all);
        }
        let may_be_mcp = match parts.method {
            Method::POST => is_json || accepts_events,
            Method::GET | Method::DELETE => headers.bytes(Header::Session).is_some(),
            _ => false,
        };
        let network = match parts.version {
            Version::HTTP_3 => network!("quic", "3"),
            Version::HTTP_2 => network!("tcp", "2"),
            Version::HTTP_10 => network!("tcp", "1.0"),
            _ => network!("tcp", "1.1"),
        };
        may_be_mcp.then(|| {
            let (method, address) = (
                parts.method.clone(),
                forwarded.or_else(|| address(&parts.extensions)),
            );
            Self {
                method,
                headers,
                is_json,
                accepts_events,
                has_mcp_header,
                address,
                network,
            }
        })
    }
}
