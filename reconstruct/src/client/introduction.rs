//! How a client says who it is: once in `initialize`, or in the `_meta` of each request.

use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Record, Status};
use serde_json::{Value, json};

use crate::raw_json::RawJson;
use crate::session::Session;

/// The latest protocol version with a handshake, which nearly every server speaks.
pub(crate) const LATEST_WITH_HANDSHAKE: &str = "2025-11-25";

/// The first protocol version without a handshake.
pub(super) const FIRST_STATELESS: &str = "2026-07-28";

// The members of `_meta` that stand in for the handshake.
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const CLIENT_INFO_KEY: &str = "io.modelcontextprotocol/clientInfo";

/// Whether a protocol version has no handshake. Versions are dates, so they sort as text.
pub(crate) fn is_stateless(version: &str) -> bool {
    version >= FIRST_STATELESS
}

/// The protocol version that a client speaks, and what it can do.
#[derive(Clone, PartialEq)]
pub(crate) struct Introduction {
    pub(crate) version: String,
    pub(crate) capabilities: Value,
    /// Whether it makes its calls with no handshake, though its version has one.
    pub(crate) skips_handshake: bool,
}

impl Introduction {
    /// The introduction of a client with no capabilities.
    pub(crate) fn new(version: &str) -> Self {
        Self {
            version: version.to_owned(),
            capabilities: json!({}),
            skips_handshake: false,
        }
    }

    /// The introduction of a client that can wait for a task.
    pub(super) fn with_tasks(version: &str) -> Self {
        Self {
            capabilities: json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}),
            ..Self::new(version)
        }
    }

    /// How the client of a recorded session introduced itself.
    pub(crate) fn of_session(session: &Session) -> Self {
        let version = session.protocol_version();
        let mut introduction = Self::new(version.as_deref().unwrap_or(LATEST_WITH_HANDSHAKE));

        let mut successes = session.rows().iter().filter(|row| row.status == Status::Ok);
        if let Some(capabilities) = successes.find_map(|row| stated_capabilities(&row)) {
            introduction.capabilities = capabilities;
        }
        // Over HTTP, a server without sessions records the handshake apart from each call.
        introduction.skips_handshake = session.skips_handshake()
            && !is_stateless(&introduction.version)
            && !session.rows().iter().any(|row| row.is_over_http());
        introduction
    }

    pub(crate) fn initialize_params(&self) -> RawJson {
        RawJson::from_value(&json!({
            "protocolVersion": self.version,
            "capabilities": self.capabilities,
            "clientInfo": client_info(),
        }))
    }

    /// Adds to a request's `_meta` what a stateless request must carry and this one lacks.
    pub(super) fn add_to(&self, params: &mut RawJson) {
        if !params.is_object() && !params.is_null() {
            return;
        }
        let required = [
            (VERSION_KEY, json!(self.version)),
            (CAPABILITIES_KEY, self.capabilities.clone()),
            (CLIENT_INFO_KEY, client_info()),
        ];
        for (key, value) in required {
            let path = ["_meta", key];
            if params.get(&path).is_none() {
                params.set(&path, value.to_string().as_bytes());
            }
        }
    }
}

fn stated_capabilities(row: &Record) -> Option<Value> {
    if row.holds_request_for(methods::INITIALIZE)
        && let Some(stated) = row.request.get(&["params", "capabilities"])
    {
        return serde_json::from_str(stated).ok();
    }
    let stated = row.request.get(&["params", "_meta", CAPABILITIES_KEY])?;
    serde_json::from_str(stated).ok()
}

fn client_info() -> Value {
    json!({"name": "mcp-trace", "version": env!("CARGO_PKG_VERSION")})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_missing_is_added() {
        let recorded = r#"{"z":1.10,"_meta":{"io.modelcontextprotocol\/protocolVersion":"mine""#;
        let mut params = RawJson::new(format!("{recorded}}}}}"));
        Introduction::new(FIRST_STATELESS).add_to(&mut params);

        assert!(params.as_bytes().starts_with(recorded.as_bytes()));
        let meta = &params.to_value()["_meta"];
        assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "mine");
        assert_eq!(
            meta["io.modelcontextprotocol/clientCapabilities"],
            json!({})
        );
    }
}
