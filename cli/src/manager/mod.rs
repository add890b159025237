//! `server`: keeps a stdio server alive between shell commands, each with a manager process of its own.

mod config;
mod daemon;
mod managed;
mod registry;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, Method};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::http_client::{self, BlockingClient, Tls};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::{self, Tone};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::flags::{self, Format};
use crate::output::{self, Output};
use crate::{Exit, commands};
use config::Launch;
use registry::Slot;
pub(crate) use registry::forget;

/// How long a manager may take over anything but a call.
const PATIENCE: Duration = Duration::from_secs(70);

#[derive(clap::Subcommand)]
pub(crate) enum Server {
    /// Start a server in the background, and return once it is ready
    Start {
        name: String,
        /// The mcpServers file to look NAME up in
        #[arg(
            long,
            value_name = "FILE",
            default_value = ".mcp.json",
            conflicts_with = "command"
        )]
        config: PathBuf,
        /// Begin a recording with this goal
        #[arg(long, value_name = "TEXT")]
        goal: Option<String>,
        /// How long the handshake may take
        #[arg(long, value_name = "TIME", default_value = "30s", value_parser = flags::timeout)]
        timeout: Duration,
        /// The stdio server to start
        #[arg(last = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
    /// Call a tool, or without one list the tools
    Call {
        name: String,
        tool: Option<String>,
        /// A JSON object, @FILE, or - for stdin
        #[arg(default_value = "{}")]
        arguments: String,
        /// How long the answer may take
        #[arg(long, value_name = "TIME", default_value = daemon::DEFAULT_CALL_TIMEOUT, value_parser = flags::timeout)]
        timeout: Duration,
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
        #[command(flatten)]
        output: Output,
    },
    /// Put a marker into the server's session
    Mark {
        name: String,
        label: String,
        /// More to say about it
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// List the running servers
    List {
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
        #[command(flatten)]
        output: Output,
    },
    /// End a server, and print its session's summary
    Stop { name: String },
    #[command(hide = true)]
    Manage { name: String },
}

impl Server {
    pub(crate) fn run(self, store: &StoreDir, dir: Option<&Path>) -> Result<Exit> {
        match self {
            Self::Start {
                name,
                config,
                goal,
                timeout,
                command,
            } => {
                let slot = Slot::new(store, &name)?;
                let launch = if command.is_empty() {
                    config::look_up(&config, &name)?
                } else {
                    Launch {
                        command,
                        ..Launch::default()
                    }
                };
                start(
                    &slot,
                    dir,
                    &daemon::Orders {
                        launch,
                        goal,
                        timeout,
                    },
                )?;
            }
            Self::Call {
                name,
                tool: None,
                format,
                output,
                ..
            } => list_tools(&Slot::new(store, &name)?, format, &output)?,
            Self::Call {
                name,
                tool: Some(tool),
                arguments,
                timeout,
                format,
                output,
            } => {
                return call(
                    &Slot::new(store, &name)?,
                    &tool,
                    &arguments,
                    timeout,
                    format,
                    &output,
                );
            }
            Self::Mark { name, label, note } => drop(ask(
                &Slot::new(store, &name)?,
                "/marker",
                Some(json!({"label": label, "note": note}).to_string()),
                PATIENCE,
            )?),
            Self::List { format, output } => list(store, format, &output)?,
            Self::Stop { name } => stop(store, &Slot::new(store, &name)?)?,
            Self::Manage { name } => daemon::run(Slot::new(store, &name)?, dir)?,
        }
        Ok(Exit::Success)
    }
}

/// Sends a request to a server's manager: a POST if it has a body.
fn ask(slot: &Slot, path: &str, body: Option<String>, timeout: Duration) -> Result<Value> {
    let (entry, mut headers) = (slot.entry()?, HeaderMap::new());
    http_client::set_header(
        &mut headers,
        "authorization",
        &format!("Bearer {}", entry.token),
    )?;
    let (uri, _) = http_client::parse_url(&format!("http://127.0.0.1:{}{path}", entry.port))?;
    let (method, body) = body.map_or((Method::GET, Vec::new()), |body| {
        (Method::POST, body.into_bytes())
    });
    let reply = BlockingClient::new(&uri, &Tls::default(), false)?
        .send(method, &uri, headers, body, timeout)
        .and_then(|reply| reply.collect(1 << 30));
    let reply = reply.or_else(|error| {
        slot.entry()
            .and(Err(error).context(format_args!("the manager of {} does not answer", slot.name)))
    })?;
    let body: Value = serde_json::from_slice(reply.body()).context(format_args!(
        "the manager of {} answered {}",
        slot.name,
        reply.status()
    ))?;
    if !reply.status().is_success() {
        bail!(
            "{}: {}",
            slot.name,
            body["error"]["message"].as_str().unwrap_or_default()
        );
    }
    Ok(body)
}

fn start(slot: &Slot, dir: Option<&Path>, orders: &daemon::Orders) -> Result<()> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    command
        .args(["server", "manage", &slot.name])
        .args(dir.into_iter().flat_map(|dir| [Path::new("--dir"), dir]));
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, 0x8 | 0x200); // DETACHED_PROCESS, CREATE_NEW_PROCESS_GROUP

    let mut manager = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .context("cannot start a manager")?;
    manager
        .stdin
        .take()
        .map(|stdin| serde_json::to_writer(stdin, orders))
        .transpose()
        .context("cannot reach the manager")?;
    let word = manager
        .stdout
        .take()
        .and_then(|stdout| BufReader::new(stdout).lines().next()?.ok())
        .unwrap_or_default();
    let word: Value = serde_json::from_str(&word).context("the manager ended without a word")?;
    if let Some(error) = word["error"].as_str() {
        let _ = manager.wait();
        bail!("{error}");
    }
    let (health, name) = (ask(slot, "/health", None, PATIENCE)?, &slot.name);
    let (port, header) = (
        &health["port"],
        text::shell_word(&format!("@{}", slot.header_path().display())),
    );
    output::print(format_args!(
        "{name} is ready: pid {}, port {port}, session {}\n  mcp-trace server call {name} TOOL '{{}}'\n  curl -H {header} http://127.0.0.1:{port}/health\n",
        health["pid"],
        health["session"].as_str().unwrap_or("not recorded"),
    ))
}

fn list_tools(slot: &Slot, format: Format, output: &Output) -> Result<()> {
    let tools = ask(slot, "/tools", None, PATIENCE)?["tools"].take();
    let row = |tool: &Value| {
        let arguments: Vec<_> = tool["inputSchema"]["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect();
        let description = tool["description"]
            .as_str()
            .and_then(|text| text.lines().next())
            .unwrap_or_default();
        vec![
            (
                Some(Tone::Strong),
                text::clip(tool["name"].as_str().unwrap_or_default(), 64),
            ),
            (None, text::clip(&arguments.join(", "), 40)),
            (None, text::clip(description, 80)),
        ]
    };
    match format {
        Format::Json => output.print_json(&json!({"format": 1, "tools": tools})),
        Format::Text => output.print(text::table(
            output.style(),
            &["TOOL", "ARGUMENTS", "DESCRIPTION"],
            &tools
                .as_array()
                .into_iter()
                .flatten()
                .map(row)
                .collect::<Vec<_>>(),
        )),
    }
}

fn call(
    slot: &Slot,
    tool: &str,
    arguments: &str,
    timeout: Duration,
    format: Format,
    output: &Output,
) -> Result<Exit> {
    let text = match arguments.strip_prefix('@') {
        Some(path) => mcp_trace_reconstruct::sources::import::read_text(Path::new(path))?,
        None if arguments == "-" => commands::import::read_stdin()?,
        None => arguments.into(),
    };
    serde_json::from_str::<serde_json::Map<_, _>>(&text)
        .context("the arguments must be a JSON object, such as '{\"key\": \"value\"}'")?;
    let path = format!(
        "/tool/{}?timeout={}ms",
        utf8_percent_encode(tool, NON_ALPHANUMERIC),
        timeout.as_millis()
    );
    let reply = ask(slot, &path, Some(text), timeout + PATIENCE)?;
    let result = &reply["result"];
    match (
        reply.get("error"),
        result["content"]
            .as_array()
            .filter(|items| format == Format::Text && !items.is_empty()),
    ) {
        (Some(error), _) if format == Format::Text => output::tell(format_args!(
            "error {}: {}",
            error["code"],
            error["message"].as_str().unwrap_or_default()
        )),
        (Some(error), _) => output.print_json(&json!({"error": error}))?,
        (None, None) => output.print_json(result)?,
        (None, Some(items)) => output.write(|out| {
            let texts: Vec<_> = items
                .iter()
                .map(|item| {
                    item["text"]
                        .as_str()
                        .map_or_else(|| item.to_string(), String::from)
                })
                .collect();
            let cells = |line: &str| {
                line.split('\t')
                    .map(text::clean)
                    .collect::<Vec<_>>()
                    .join("\t")
            };
            texts
                .iter()
                .flat_map(|text| text.lines())
                .try_for_each(|line| writeln!(out, "{}", cells(line)))
        })?,
    }
    Ok(if reply["success"] == true {
        Exit::Success
    } else {
        Exit::Difference
    })
}

fn list(store: &StoreDir, format: Format, output: &Output) -> Result<()> {
    let slots = Slot::all(store)?;
    let answers = slots
        .iter()
        .filter(|slot| slot.entry().is_ok())
        .map(|slot| ask(slot, "/health", None, Duration::from_secs(5)));
    let servers: Vec<_> = answers
        .filter_map(|health| health.map_err(|error| output::warn([error])).ok())
        .collect();
    let row = |server: &Value| {
        let word = |key: &str| {
            server[key]
                .as_str()
                .map_or_else(|| server[key].to_string(), String::from)
        };
        let uptime = text::duration(server["uptime"].as_f64().unwrap_or(0.0) * 1000.0);
        [
            word("serverName"),
            word("port"),
            word("pid"),
            uptime,
            word("calls"),
            word("session"),
        ]
        .map(|cell| (None, cell))
        .to_vec()
    };
    match format {
        Format::Json => output.print_json(&json!({"format": 1, "servers": servers})),
        Format::Text if servers.is_empty() => output.print(format_args!(
            "No server is running in {}.\n",
            store.dir().display()
        )),
        Format::Text => output.print(text::table(
            output.style(),
            &["NAME", ">PORT", ">PID", ">UPTIME", ">CALLS", "SESSION"],
            &servers.iter().map(row).collect::<Vec<_>>(),
        )),
    }
}

fn stop(store: &StoreDir, slot: &Slot) -> Result<()> {
    let stopped = ask(slot, "/stop", Some(String::new()), PATIENCE)?;
    // The name is free, and the journal finished, only when the manager has gone.
    let deadline = Instant::now() + Duration::from_secs(5);
    while slot.is_held() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    match stopped["session"]
        .as_str()
        .and_then(|id| commands::find_one(store, id).ok())
    {
        Some(session) => output::print(text::header(&session, Output::default().style())),
        None => output::print(format_args!(
            "{} is stopped. Its session is not in the store.\n",
            slot.name
        )),
    }
}
