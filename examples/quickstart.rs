//! Starts the game server as a child process, plays a quest through an rmcp client, and prints what
//! was recorded.

use std::error::Error;
use std::path::Path;

use mcp_trace_examples::{Game, Rules};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::{TokioChildProcess, stdio};
use serde_json::json;
use tracing_subscriber::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().any(|argument| argument == "--serve") {
        return serve().await;
    }

    let program = std::env::current_exe()?;
    play(&program).await?;
    print_recording(&program)
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let game = Game::new(Rules::default());

    // These two statements are all that a server needs to be recorded.
    tracing_subscriber::registry()
        .with(mcp_trace::layer())
        .init();
    let running = mcp_trace::serve(game, stdio()).await?;

    running.waiting().await?;
    Ok(())
}

async fn play(program: &Path) -> Result<(), Box<dyn Error>> {
    let mut server = tokio::process::Command::new(program);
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
        let arguments = serde_json::from_value(arguments)?;
        let request = CallToolRequestParams::new(tool).with_arguments(arguments);
        client.call_tool(request).await?;
    }

    client.cancel().await?;
    Ok(())
}

fn print_recording(program: &Path) -> Result<(), Box<dyn Error>> {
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
