//! A server with a tap of its own, behind `mcp-trace run`.
//!
//! The proxy records the messages. The server joins its session and adds only state, logs and inner spans. Both count
//! the requests on the same stream, and so agree on each call's ids without a word on the wire.

use std::hash::{Hash, Hasher};

use mcp_trace_core::ids::{Key, SpanId, TraceId};

/// `SESSION:PIPE`, where `PIPE` identifies the server's stdin.
pub const VARIABLE: &str = "MCP_TRACE_PROXY";

/// What the HTTP proxy adds to a request that it has recorded.
pub const HEADER: &str = "mcp-trace-proxy";

impl crate::recorder::Sink {
    /// The value of [`HEADER`]. Only a holder of the store's key can make it, so no client can turn recording off.
    pub(crate) fn proxy_pass(&self) -> String {
        self.derive_id(HEADER)
    }
}

impl crate::Recorder {
    #[doc(hidden)]
    pub fn proxy_pass(&self) -> Option<String> {
        self.core.as_ref().map(|core| core.sink.proxy_pass())
    }
}

/// What tells one pipe from another, so that a server started by the proxied server does not join as well.
#[cfg(unix)]
pub fn pipe_identity(pipe: &impl std::os::fd::AsFd) -> u64 {
    use std::os::unix::fs::MetadataExt;
    let metadata = pipe
        .as_fd()
        .try_clone_to_owned()
        .and_then(|fd| std::fs::File::from(fd).metadata());
    metadata.map_or(0, |metadata| metadata.ino())
}

/// Other platforms cannot tell pipes apart.
#[cfg(not(unix))]
pub fn pipe_identity<T>(_pipe: &T) -> u64 {
    0
}

/// The session of the proxy that feeds this process's stdin, if there is one.
pub(crate) fn session_id() -> Option<String> {
    let value = std::env::var(VARIABLE).ok()?;
    let (session, pipe) = value.rsplit_once(':')?;
    (pipe.parse() == Ok(pipe_identity(&std::io::stdin()))).then(|| session.into())
}

/// The ids of a session's `number`th request from the client.
pub(crate) fn request_key(session: &str, number: u64, parent: Option<Key>) -> Key {
    let [high, low, span] = [0u8, 1, 2].map(|part| {
        let mut hasher = siphasher::sip::SipHasher13::new();
        (session, number, part).hash(&mut hasher);
        hasher.finish().max(1)
    });
    Key {
        trace: parent.map_or(
            TraceId(u128::from(high) << 64 | u128::from(low)),
            |parent| parent.trace,
        ),
        span: SpanId(span),
    }
}
