//! The OpenTelemetry resource: the attributes that say which service is recorded.

use mcp_trace_core::environment::{Environment, IGNORED, non_blank};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::names;
use mcp_trace_core::pairs::parse_pairs;
use serde_json::{Map, Value};

/// What the builder was told about the resource.
#[derive(Default)]
pub(super) struct ResourceOptions {
    pub(super) attributes: Map<String, Value>,
    pub(super) service_name: Option<String>,
    /// A flag's value, which takes the place of `OTEL_SERVICE_NAME`.
    pub(super) forced_service_name: Option<String>,
    /// What the proxy has guessed the name from.
    pub(super) service_source: Option<String>,
}

impl ResourceOptions {
    /// The resource's attributes. Each source of the service's name overrules the ones before it.
    pub(super) fn resolve(self, env: &mut Environment<'_>) -> Map<String, Value> {
        let mut resource = self.attributes;
        if let Some(name) = self.service_name {
            resource.insert(names::SERVICE_NAME.into(), name.into());
        }

        let from_env = env.read("OTEL_RESOURCE_ATTRIBUTES", IGNORED, parse_attributes);
        for (key, value) in from_env.valid().unwrap_or_default() {
            resource.insert(key, value.into());
        }

        let chosen_name = match self.forced_service_name {
            Some(name) => non_blank(&name),
            None => env.get("OTEL_SERVICE_NAME"),
        };
        if let Some(name) = chosen_name {
            resource.insert(names::SERVICE_NAME.into(), name.into());
        }
        if !resource.contains_key(names::SERVICE_NAME) {
            let name = executable_name().unwrap_or_else(|| "unknown_service".into());
            resource.insert(names::SERVICE_NAME.into(), name.into());
        }

        let version = env!("CARGO_PKG_VERSION");
        resource.insert("telemetry.sdk.name".into(), "mcp-trace".into());
        resource.insert("telemetry.sdk.language".into(), "rust".into());
        resource.insert("telemetry.sdk.version".into(), version.into());
        resource
    }
}

fn parse_attributes(text: &str) -> Result<Vec<(String, String)>> {
    let pairs: Option<Vec<_>> = parse_pairs(text).collect();
    pairs.ok_or_else(|| Error::new("write it as key=value,key=value"))
}

fn executable_name() -> Option<String> {
    let path = std::env::current_exe().ok()?;
    Some(path.file_stem()?.to_string_lossy().into_owned())
}
