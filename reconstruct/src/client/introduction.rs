//! How a client says who it is: once in `initialize`, or in the `_meta` of each request.

use serde_json::{Value, json};

use super::raw_json::RawJson;

/// The latest protocol version with a handshake, which nearly every server speaks.
pub(crate) const LATEST_WITH_HANDSHAKE: &str = "2025-11-25";

/// The first protocol version without a handshake.
pub(super) const FIRST_STATELESS: &str = "2026-07-28";

/// Whether a protocol version has no handshake. Versions are dates, so they sort as text.
pub(crate) fn is_stateless(version: &str) -> bool {
    version >= FIRST_STATELESS
}

/// The protocol version that a client speaks, and what it can do.
#[derive(Clone)]
pub(crate) struct Introduction {
    pub(crate) version: String,
    pub(crate) capabilities: Value,
}

impl Introduction {
    /// The introduction of a client with no capabilities.
    pub(crate) fn new(version: &str) -> Self {
        Self {
            version: version.to_owned(),
            capabilities: json!({}),
        }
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
        if !params.is_object() && params.as_bytes() != b"null" {
            return;
        }
        let required = [
            ("protocolVersion", json!(self.version)),
            ("clientCapabilities", self.capabilities.clone()),
            ("clientInfo", client_info()),
        ];
        for (name, value) in required {
            let key = format!("io.modelcontextprotocol/{name}");
            let path = ["_meta", key.as_str()];
            if params.get(&path).is_none() {
                params.set(&path, value.to_string().as_bytes());
            }
        }
    }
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
