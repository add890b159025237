//! `server call`: calls one tool of a managed server, or lists them all.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::framing::MAX_MESSAGE_BYTES;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::sources::import::{TextLimit, read_text_within};
use mcp_trace_reconstruct::text::{self, Style, Tone};
use serde_json::{Map, Value, json};

use super::registry::Registration;
use super::{api, api_client};
use crate::exit::Exit;
use crate::flags::{self, Format};
use crate::output::{self, Output};
use crate::render::table::{Cell, Heading, Table};

const ARGUMENTS_LIMIT: TextLimit = TextLimit {
    bytes: MAX_MESSAGE_BYTES as u64,
    advice: "no message may be larger",
};

const MAX_NAME_CHARS: usize = 64;
const MAX_ARGUMENTS_CHARS: usize = 40;
const MAX_DESCRIPTION_CHARS: usize = 80;

#[derive(clap::Args)]
pub(crate) struct CallArgs {
    /// The server
    name: String,
    /// The tool to call; without one, the tools are listed
    tool: Option<String>,
    /// A JSON object, @FILE, or - for stdin
    #[arg(default_value = "{}")]
    arguments: String,
    /// How long the answer may take
    #[arg(
            long,
            value_name = "TIME",
            default_value = api::DEFAULT_CALL_TIMEOUT,
            value_parser = flags::timeout
        )]
    timeout: Duration,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl CallArgs {
    pub(super) fn run(self, store: &StoreDir) -> Result<Exit> {
        let registration = Registration::new(store, &self.name)?;
        match &self.tool {
            Some(tool) => self.call_tool(&registration, tool),
            None => self.list_tools(&registration),
        }
    }

    fn list_tools(&self, registration: &Registration) -> Result<Exit> {
        let tools = api_client::list_tools(registration)?;
        let output = &self.output;
        match self.format {
            Format::Json => output.print_json(&json!({"format": 1, "tools": tools}))?,
            Format::Text => output.print(tool_table(&tools, output.style()))?,
        }
        Ok(Exit::Success)
    }

    fn call_tool(&self, registration: &Registration, tool: &str) -> Result<Exit> {
        let arguments = read_arguments(&self.arguments)?;
        let reply = api_client::call_tool(registration, tool, arguments, self.timeout)?;
        match reply.get("error") {
            Some(error) => self.print_error(error)?,
            None => self.print_result(&reply["result"])?,
        }

        if reply["success"] == true {
            Ok(Exit::Success)
        } else {
            Ok(Exit::Difference)
        }
    }

    /// Shows a JSON-RPC error.
    fn print_error(&self, error: &Value) -> Result<()> {
        if self.format == Format::Json {
            return self.output.print_json(&json!({"error": error}));
        }
        let message = error["message"].as_str().unwrap_or_default();
        output::tell(format_args!("error {}: {message}", error["code"]));
        Ok(())
    }

    /// A result without content has no text to show, and is printed as JSON in either format.
    fn print_result(&self, result: &Value) -> Result<()> {
        match result["content"].as_array() {
            Some(items) if self.format == Format::Text && !items.is_empty() => {
                self.output.write(|out| write_content(out, items))
            }
            _ => self.output.print_json(result),
        }
    }
}

/// The arguments' JSON. It stays text, since parsing it would round large numbers.
fn read_arguments(given: &str) -> Result<String> {
    let text = if let Some(path) = given.strip_prefix('@') {
        read_text_within(Path::new(path), |_| ARGUMENTS_LIMIT)?
    } else if given == "-" {
        crate::output::read_stdin(ARGUMENTS_LIMIT)?
    } else {
        given.to_owned()
    };

    serde_json::from_str::<Map<String, Value>>(&text)
        .context("the arguments must be a JSON object, such as '{\"key\": \"value\"}'")?;
    Ok(text)
}

/// Writes the text of each content item, or the JSON of one that has none.
fn write_content(out: &mut dyn Write, items: &[Value]) -> io::Result<()> {
    for item in items {
        let content = match item["text"].as_str() {
            Some(text) => text.to_owned(),
            None => item.to_string(),
        };
        for line in content.lines() {
            // Tabs are the one control character that is passed on, since tools print tables.
            let cells: Vec<_> = line.split('\t').map(text::clean).collect();
            writeln!(out, "{}", cells.join("\t"))?;
        }
    }
    Ok(())
}

fn tool_table(tools: &[Value], style: Style) -> String {
    let mut table = Table::new(&[
        Heading::left("TOOL"),
        Heading::left("ARGUMENTS"),
        Heading::left("DESCRIPTION"),
    ]);
    for tool in tools {
        let name = tool["name"].as_str().unwrap_or_default();
        let description = tool["description"].as_str().unwrap_or_default();
        let first_line = description.lines().next().unwrap_or_default();
        table.add_row(vec![
            Cell::toned(Tone::Strong, text::clip(name, MAX_NAME_CHARS)),
            Cell::plain(text::clip(&argument_names(tool), MAX_ARGUMENTS_CHARS)),
            Cell::plain(text::clip(first_line, MAX_DESCRIPTION_CHARS)),
        ]);
    }
    table.render(style)
}

fn argument_names(tool: &Value) -> String {
    let Some(properties) = tool["inputSchema"]["properties"].as_object() else {
        return String::new();
    };
    let names: Vec<&str> = properties.keys().map(String::as_str).collect();
    names.join(", ")
}
