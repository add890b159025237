//! For servers on rmcp 2. This needs the `rmcp-2` feature.
//!
//! The same names are at the top of the crate, unless the feature of a later rmcp is on as well.
//!
//! ```no_run
//! # use rmcp2 as rmcp;
//! # struct Server;
//! # impl rmcp::ServerHandler for Server {}
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let stdio = (tokio::io::stdin(), tokio::io::stdout());
//! mcp_trace::rmcp_2::serve(Server, stdio).await?.waiting().await?;
//! # Ok(()) }
//! ```
#![allow(deprecated, reason = "a deprecated method must still reach the server")]

#[path = "shared/mod.rs"]
mod shared;

pub(crate) use rmcp2 as sdk;
use sdk::model::*;
use sdk::service::{NotificationContext, RequestContext};
use sdk::{RoleServer, ServerHandler, Service};

#[allow(unused_imports, reason = "`Recorder` uses only the newest version's")]
pub(crate) use shared::serve_with;
pub use shared::{ServeTraced, serve, serve_with_ct, traced, transport};

use super::{Served, Traced, run_handler};
use crate::call::Call;
use crate::taps::connection::Connection;
use shared::take_call;

/// This version does not say which call a request of the server comes from.
fn announce_origin(_connection: &Connection, _request: &JsonRpcRequest<ServerRequest>) {}

#[warn(clippy::missing_trait_methods)]
impl<S: Service<RoleServer>> Service<RoleServer> for Served<S> {
    common_service_methods!();
}

// Every method has a default, so one that is missing here would silently change the server.
#[warn(clippy::missing_trait_methods)]
impl<H: ServerHandler> ServerHandler for Traced<H> {
    common_handler_methods!();

    forward_requests! {
        call_tool(request: CallToolRequestParams) -> CallToolResult;
        list_tools(request: Option<PaginatedRequestParams>) -> ListToolsResult;
        get_prompt(request: GetPromptRequestParams) -> GetPromptResult;
        read_resource(request: ReadResourceRequestParams) -> ReadResourceResult;
        enqueue_task(request: CallToolRequestParams) -> CreateTaskResult;
        list_tasks(request: Option<PaginatedRequestParams>) -> ListTasksResult;
        get_task_info(request: GetTaskParams) -> GetTaskResult;
        get_task_result(request: GetTaskPayloadParams) -> GetTaskPayloadResult;
        cancel_task(request: CancelTaskParams) -> CancelTaskResult;
    }

    forward_notifications! {
        on_task_status(notification: TaskStatusNotificationParam);
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.handler.get_tool(name)
    }
}
