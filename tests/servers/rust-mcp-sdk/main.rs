//! The server on rust-mcp-sdk.

#[path = "../common/meet.rs"]
mod meet;

use std::sync::Arc;

use mcp_trace::prelude::*;
use rust_mcp_sdk::error::SdkResult;
use rust_mcp_sdk::mcp_server::{McpServerOptions, ServerHandler, server_runtime};
use rust_mcp_sdk::schema::{
    CallToolError, CallToolRequestParams, CallToolResult, ListToolsResult, PaginatedRequestParams,
    RpcError,
};
use rust_mcp_sdk::{McpServer, StdioTransport, ToMcpServerHandler};
use serde_json::from_value;

struct Server;

#[async_trait::async_trait]
impl ServerHandler for Server {
    async fn handle_list_tools_request(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Arc<dyn McpServer>,
    ) -> Result<ListToolsResult, RpcError> {
        Ok(from_value(meet::tools()).unwrap())
    }

    async fn handle_call_tool_request(
        &self,
        request: CallToolRequestParams,
        _: Arc<dyn McpServer>,
    ) -> Result<CallToolResult, CallToolError> {
        Ok(from_value(meet::meet(request.arguments.as_ref()).await).unwrap())
    }
}

#[tokio::main]
async fn main() -> SdkResult<()> {
    let subscriber = tracing_subscriber::fmt().with_writer(std::io::stderr);
    subscriber.finish().with(mcp_trace::layer()).init();

    let server_details = from_value(meet::server_info("2025-11-25")).unwrap();
    let server = server_runtime::create_server(mcp_trace::rust_mcp_sdk!(McpServerOptions {
        server_details,
        transport: StdioTransport::new(Default::default())?,
        handler: Server.to_mcp_server_handler(),
        task_store: None,
        client_task_store: None,
        message_observer: None,
    }));
    server.start().await
}
