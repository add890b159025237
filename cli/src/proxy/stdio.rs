//! The stdio proxy. A thread for each of the server's three streams records what it reads, and
//! passes the very same bytes on.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::process::{ChildStderr, ChildStdout, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use mcp_trace::Connection;
use mcp_trace::proxied::Departure;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::framing::Lines;
use mcp_trace_core::record::Direction;
use mcp_trace_reconstruct::client::describe_exit;

use super::pump::{Piece, Pump};
use super::tools::{ToolFilter, WholeLines};
use super::{RecorderFlags, launch, platform, service_name};
use crate::exit::Exit;

/// How long the last of the server's stderr may take to be passed on.
const STDERR_PATIENCE: Duration = Duration::from_secs(2);
/// How long a signal that comes after the server's end lets us go on, to record that end.
const TIME_TO_END: Duration = Duration::from_secs(3);

/// Runs the server to its end, and then ends in the same way as it did.
pub(super) fn run(words: &[OsString], flags: RecorderFlags<'_>, adds_tools: bool) -> Result<Exit> {
    let recorder = flags.start_recorder(
        service_name::guess(words),
        Some(&service_name::source(words)),
    )?;
    let unnamed_command = (!flags.is_service_named()).then(|| service_name::identity(words));
    let connection = recorder.proxy_connection(unnamed_command.as_deref());

    let (server_stdin, to_server) = io::pipe().context("cannot make a pipe")?;
    let mut command = launch::program(words);
    launch::share_session(&mut command, &server_stdin, &connection, flags.dir);
    command
        .stdin(server_stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());

    let name = command.get_program().display().to_string();
    let spawned = platform::spawn(command, TIME_TO_END);
    let mut server = match spawned.context(format_args!("cannot start {name}")) {
        Ok(server) => server,
        Err(error) => {
            connection.end(&error.to_string(), Departure::Crash);
            return Err(error);
        }
    };

    let client_has_left = Arc::new(AtomicBool::new(false));
    let mut stdout = None;
    if let Some(from_server) = server.take_stdout() {
        let has_left = client_has_left.clone();
        stdout = Some(if adds_tools {
            pump_through_tools(to_server, from_server, connection.clone(), has_left)
        } else {
            pump_stdin(to_server, connection.clone(), has_left);
            pump_stdout(from_server, connection.clone())
        });
    }
    let stderr = server.take_stderr();
    let stderr = stderr.map(|stderr| pump_stderr(stderr, connection.clone()));

    let status = server
        .wait()
        .context(format_args!("cannot wait for {name}"))?;
    // The client must get the last replies, however slowly it reads. It may never read stderr.
    if let Some(stdout) = stdout {
        stdout.drain(Duration::MAX);
    }
    if let Some(stderr) = stderr {
        stderr.drain(STDERR_PATIENCE);
    }

    let departure = departure(status, client_has_left.load(SeqCst));
    connection.end(&format!("the server {}", describe_exit(status)), departure);
    Ok(platform::exit_like(status))
}

fn departure(status: ExitStatus, client_has_left: bool) -> Departure {
    if status.success() && client_has_left {
        Departure::Orderly
    } else if status.success() || platform::was_asked_to_end(status) {
        Departure::Abrupt
    } else {
        Departure::Crash
    }
}

/// Nobody waits for this pump, since the client may keep our stdin open for ever.
fn pump_stdin(to_server: PipeWriter, connection: Connection, client_has_left: Arc<AtomicBool>) {
    Pump::start(io::stdin(), to_server, move |piece| match piece {
        Piece::Bytes(bytes) => {
            connection.feed(Direction::Inbound, bytes);
        }
        Piece::End => {
            client_has_left.store(true, SeqCst);
            connection.break_off(Direction::Inbound);
        }
    });
}

fn pump_stdout(from_server: ChildStdout, connection: Connection) -> Pump {
    Pump::start(from_server, io::stdout(), move |piece| match piece {
        Piece::Bytes(bytes) => {
            connection.feed(Direction::Outbound, bytes);
        }
        Piece::End => platform::close_stdout(),
    })
}

/// Takes the place of both pumps above, and returns that of stdout.
fn pump_through_tools(
    mut to_server: PipeWriter,
    from_server: ChildStdout,
    connection: Connection,
    client_has_left: Arc<AtomicBool>,
) -> Pump {
    let filter = ToolFilter::new(connection);

    let inbound = filter.clone();
    let mut lines = WholeLines::default();
    Pump::start_with(io::stdin(), move |piece| {
        if let Piece::End = piece {
            client_has_left.store(true, SeqCst);
        }
        lines.feed(piece, |line| inbound.take_from_client(line, &mut to_server))
    });

    let mut lines = WholeLines::default();
    Pump::start_with(from_server, move |piece| {
        lines.feed(piece, |line| filter.take_from_server(line))?;
        if let Piece::End = piece {
            platform::close_stdout();
        }
        Ok(())
    })
}

fn pump_stderr(from_server: ChildStderr, connection: Connection) -> Pump {
    let mut lines = Lines::default();
    Pump::start(from_server, LenientStderr, move |piece| match piece {
        Piece::Bytes(bytes) => lines.feed(bytes, |line| connection.stderr_line(line.bytes)),
        Piece::End => lines.finish(|line| connection.stderr_line(line.bytes)),
    })
}

/// Our stderr, which drops what it cannot take. If the pump ended at a full log file, the server's
/// next line would kill it with SIGPIPE.
struct LenientStderr;

impl Write for LenientStderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = io::stderr().write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
