//! Names a proxy's service after what its server calls itself.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::{json, units};

use super::LiveCall;
use crate::context::RecorderContext;

const MAX_NAME_BYTES: usize = 128;

/// What SDKs and their examples call a server whose author gave it no name.
const DEFAULT_NAMES: [&str; 8] = [
    "",
    "rmcp",
    "mcp",
    "mcp-server",
    "FastMCP",
    "MCPServer",
    "server",
    "example-server",
];
/// What the names that FastMCP makes up begin with.
const GENERATED_NAME_PREFIX: &str = "FastMCP-";

/// The default is a service that has its name.
#[derive(Default)]
pub(super) struct ServerName {
    is_awaited: AtomicBool,
    /// Stands for the server's whole command, which may hold a secret.
    command_id: String,
    is_from_last_time: bool,
}

impl ServerName {
    /// Until the name is known, the recorder holds its rows back from the outputs. They have the name
    /// that the same command gave the last time, which stays if the server never says.
    pub(super) fn awaited(context: &RecorderContext, command: &str) -> Self {
        let pipeline = &context.pipeline;
        let command_id = context.derive_id(("command", command));
        let last_name = pipeline.store().last_server_name(&command_id);
        if let Some(name) = &last_name {
            pipeline.rename_service(name);
        }
        pipeline.hold_rows();
        Self {
            is_awaited: AtomicBool::new(true),
            command_id,
            is_from_last_time: last_name.is_some(),
        }
    }

    /// Takes the name from the server's response, if this is one that would have it.
    #[inline]
    pub(super) fn note_response(&self, call: &LiveCall, response: &Envelope<'_>) {
        if !self.is_awaited.load(Relaxed) || response.error.is_some() {
            return;
        }
        // A tool's result comes after any handshake. Without one, every result has the name or none.
        let is_late_enough =
            [methods::INITIALIZE, methods::DISCOVER, methods::TOOLS_CALL].contains(&call.method());
        if response.sender.is_none() && !is_late_enough {
            return;
        }

        let pipeline = &call.scope.context().pipeline;
        let mut name = response.sender.and_then(own_name);
        if response.sender.is_some() && self.is_from_last_time {
            // It has lost its name, or another server has its command.
            name.get_or_insert_with(|| pipeline.service_name().to_owned());
        }
        if let Some(name) = &name {
            pipeline.rename_service(name);
            pipeline.store().note_server_name(&self.command_id, name);
        }
        self.stop_waiting(call.scope.context());
    }

    pub(super) fn stop_waiting(&self, context: &RecorderContext) {
        if self.is_awaited.swap(false, Relaxed) {
            context.pipeline.release_rows();
        }
    }
}

fn own_name(server_info: &[u8]) -> Option<String> {
    let name = json::text(json::get(server_info, &["name"])?)?;
    if DEFAULT_NAMES.contains(&&*name) || name.starts_with(GENERATED_NAME_PREFIX) {
        return None;
    }
    Some(units::prefix(&name, MAX_NAME_BYTES).to_owned())
}
