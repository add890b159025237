//! `server list`: the servers that are running in a store.

use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::{self, Style};
use serde_json::{Value, json};

use super::api_client;
use super::registry::Registration;
use crate::flags::Format;
use crate::output::{self, Output};
use crate::render::table::{Cell, Heading, Table};

/// One manager that hangs must not hold up the list for long.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct ListArgs {
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl ListArgs {
    pub(super) fn run(self, store: &StoreDir) -> Result<()> {
        let servers = running_servers(store)?;
        let output = self.output;
        match self.format {
            Format::Json => output.print_json(&json!({"format": 1, "servers": servers})),
            Format::Text if servers.is_empty() => {
                let dir = store.dir().display();
                output.print(format_args!("No server is running in {dir}.\n"))
            }
            Format::Text => output.print(server_table(&servers, output.style())),
        }
    }
}

/// Each living manager's reply to `/health`. One that does not answer costs a warning.
fn running_servers(store: &StoreDir) -> Result<Vec<Value>> {
    let mut servers = Vec::new();
    for registration in Registration::all(store)? {
        if registration.address().is_err() {
            continue;
        }
        match api_client::health(&registration, HEALTH_TIMEOUT) {
            Ok(health) => servers.push(health),
            Err(error) => output::warn([error]),
        }
    }
    Ok(servers)
}

fn server_table(servers: &[Value], style: Style) -> String {
    let mut table = Table::new(&[
        Heading::left("NAME"),
        Heading::right("PORT"),
        Heading::right("PID"),
        Heading::right("UPTIME"),
        Heading::right("CALLS"),
        Heading::left("SESSION"),
    ]);
    for server in servers {
        let uptime_seconds = server["uptime"].as_f64().unwrap_or(0.0);
        table.add_row(vec![
            cell(&server["serverName"]),
            cell(&server["port"]),
            cell(&server["pid"]),
            Cell::plain(text::duration(uptime_seconds * 1000.0)),
            cell(&server["calls"]),
            cell(&server["session"]),
        ]);
    }
    table.render(style)
}

/// A string without its quotes, and any other value as JSON.
fn cell(value: &Value) -> Cell {
    match value {
        Value::String(text) => Cell::plain(text),
        other => Cell::plain(other),
    }
}
