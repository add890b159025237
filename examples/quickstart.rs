//! Starts the game server as a child process, plays a quest through an rmcp client, and prints what was recorded.

use mcp_trace_examples::{Game, Rules};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::{TokioChildProcess, stdio};
use serde_json::json;
use tracing_subscriber::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|argument| argument == "--serve") {
        // These two lines are all that a server needs.
        tracing_subscriber::registry()
            .with(mcp_trace::layer())
            .init();
        mcp_trace::serve(Game::new(Rules::default()), stdio())
            .await?
            .waiting()
            .await?;
        return Ok(());
    }

    let program = std::env::current_exe()?;
    let mut server = tokio::process::Command::new(&program);
    server.arg("--serve").env("OTEL_SERVICE_NAME", "game");
    let client = ().serve(TokioChildProcess::new(server)?).await?;
    client.list_all_tools().await?;
    let quest = [
        ("look", json!({})),
        ("take", json!({"item": "lamp"})),
        ("go", json!({"direction": "north"})), // This fails: the vault is locked.
        ("go", json!({"direction": "down"})),
        ("take", json!({"item": "key"})),
        ("go", json!({"direction": "up"})),
        ("go", json!({"direction": "north"})),
        ("take", json!({"item": "treasure"})),
    ];
    for (tool, arguments) in quest {
        client
            .call_tool(
                CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments)?),
            )
            .await?;
    }
    client.cancel().await?;

    for session in mcp_trace_reconstruct::Store::from_env()?.sessions("last")? {
        let id = session.id();
        println!("{session}");
        println!("Next, install the command with `cargo install --locked --path cli`, and try:\n");
        println!("  mcp-trace reconstruct {id} --errors");
        println!("  mcp-trace state {id} --at 'quest complete'");
        println!("  mcp-trace ui {id}");
        println!("  mcp-trace replay {id} -- {} --serve", program.display());
    }
    Ok(())
}
