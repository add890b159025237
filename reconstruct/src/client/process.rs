//! A stdio server as a child process that cannot outlive us.

use std::collections::VecDeque;
use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::framing::Lines;
use mcp_trace_core::redact::LineMasker;
use mcp_trace_exporter::system::lock;

use super::error::ClientError;
use super::traffic::Inbox;
use crate::text;

/// How long a server gets to exit, after the end of its input and again after SIGTERM.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// The pause between two looks at whether the server has exited doubles from the first to the
/// longest.
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// How much of the end of its stderr is kept to show.
const STDERR_LINES: usize = 10;
const STDERR_LINE_CHARS: usize = 300;

/// How long the rest of its stderr may take to arrive.
const STDERR_WAIT: Duration = Duration::from_millis(200);

const READ_BUFFER_BYTES: usize = 64 << 10;

/// How a process ended: "exited with code 1", "was killed by signal 9 (SIGKILL)".
pub fn describe_exit(status: ExitStatus) -> String {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        let name = match signal {
            1 => " (SIGHUP)",
            2 => " (SIGINT)",
            6 => " (SIGABRT)",
            9 => " (SIGKILL)",
            11 => " (SIGSEGV)",
            15 => " (SIGTERM)",
            _ => "",
        };
        return format!("was killed by signal {signal}{name}");
    }
    format!("exited with code {}", status.code().unwrap_or(-1))
}

/// Gives `visit` each line of a stream until it ends.
pub fn read_lines(mut stream: impl Read, mut visit: impl FnMut(&[u8])) {
    let mut lines = Lines::default();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    loop {
        match stream.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => lines.feed(&buffer[..length], |line| visit(line.bytes)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => break,
        }
    }
    lines.finish(|line| visit(line.bytes));
}

/// A shell that leads the server's process group, and signals that group: SIGTERM when it reads a
/// first line, and SIGKILL when it reads a second.
///
/// If we die, however suddenly, the end of its input does both. And while it lives, the group's id
/// cannot be given to another group.
struct Watchdog {
    shell: Child,
}

impl Watchdog {
    /// Starts the shell, and makes the server join its group.
    #[cfg(unix)]
    fn start(server: &mut Command) -> Option<Self> {
        use std::os::unix::process::CommandExt;

        const SCRIPT: &str =
            "trap '' HUP INT TERM; read line; kill -s TERM 0; read line || sleep 2; kill -s KILL 0";
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        server.process_group(shell.id().try_into().ok()?);
        Some(Self { shell })
    }

    #[cfg(not(unix))]
    fn start(_server: &mut Command) -> Option<Self> {
        None
    }

    fn send_next_signal(&mut self) {
        if let Some(stdin) = &mut self.shell.stdin {
            let _ = stdin.write_all(b"\n");
        }
    }
}

/// The last lines of a server's stderr, masked and made safe for a terminal.
struct StderrTail {
    lines: Arc<Mutex<VecDeque<String>>>,
    reader: JoinHandle<()>,
}

impl StderrTail {
    fn follow(stderr: ChildStderr, inbox: Inbox) -> Self {
        let lines = Arc::<Mutex<VecDeque<String>>>::default();
        let kept = lines.clone();
        let reader = std::thread::spawn(move || {
            let mut masker = LineMasker::default();
            read_lines(stderr, |line| {
                // Masking comes first, since a secret that is cut short may no longer be known.
                let masked = masker.masked(inbox.redactor(), &String::from_utf8_lossy(line));
                Self::keep(&mut lock(&kept), &masked);
                inbox.stderr_line(line);
            });
        });
        Self { lines, reader }
    }

    fn keep(lines: &mut VecDeque<String>, line: &str) {
        if lines.len() == STDERR_LINES {
            lines.pop_front();
        }
        lines.push_back(text::clip(line, STDERR_LINE_CHARS));
    }

    fn lines(&self) -> VecDeque<String> {
        // The wait has a limit, since a process that the server started may keep the stream open.
        let deadline = Instant::now() + STDERR_WAIT;
        while !self.reader.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        lock(&self.lines).clone()
    }
}

/// A running stdio server. Dropping it ends it and all that it started.
pub(super) struct ServerProcess {
    child: Child,
    watchdog: Option<Watchdog>,
    /// The lines for its stdin. `None` once that is closed.
    input: Option<mpsc::Sender<Vec<u8>>>,
    stderr: Option<StderrTail>,
}

impl ServerProcess {
    /// `prepare` may add to the command once the server's stdin exists.
    pub(super) fn start(
        mut command: Command,
        prepare: impl FnOnce(&mut Command, &PipeReader),
        inbox: Inbox,
    ) -> Result<Self> {
        let (server_end, our_end) = std::io::pipe().context("cannot make a pipe")?;
        prepare(&mut command, &server_end);
        let watchdog = Watchdog::start(&mut command);

        command
            .stdin(server_end)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let spawned = command.spawn();
        let program = command.get_program().display();
        let mut child = spawned.context(format_args!("cannot start {program}"))?;

        if let Some(stdout) = child.stdout.take() {
            start_reader(stdout, inbox.clone());
        }
        let stderr = child.stderr.take();
        Ok(Self {
            child,
            watchdog,
            input: Some(start_writer(our_end)),
            stderr: stderr.map(|stderr| StderrTail::follow(stderr, inbox)),
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Never blocks or fails. If the server is gone, the end of its output says so.
    pub(super) fn send_line(&self, mut line: Vec<u8>) {
        if let Some(input) = &self.input {
            line.push(b'\n');
            let _ = input.send(line);
        }
    }

    /// How it ended, if it does so within the time.
    pub(super) fn wait(&mut self, timeout: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + timeout;
        let mut pause = FIRST_PAUSE;
        loop {
            let status = self.child.try_wait().ok()?;
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// The last lines on its stderr, worded to go behind a sentence about its end.
    pub(super) fn stderr_ending(&self) -> String {
        let lines = self.stderr.as_ref().map(StderrTail::lines);
        let lines = Vec::from(lines.unwrap_or_default());
        if lines.is_empty() {
            return String::new();
        }
        format!("; its stderr ended with:\n  {}", lines.join("\n  "))
    }

    /// Ends it as the MCP specification says: the end of its input, then SIGTERM, then SIGKILL.
    pub(super) fn stop(&mut self) -> Option<ExitStatus> {
        self.input = None;
        let mut status = self.wait(GRACE_PERIOD);

        // The group gets its signals even if the server has exited, for the sake of what the server
        // started.
        if let Some(mut watchdog) = self.watchdog.take() {
            watchdog.send_next_signal();
            if status.is_none() {
                status = self.wait(GRACE_PERIOD);
            }
            watchdog.send_next_signal();
            let _ = watchdog.shell.wait();
        }

        if status.is_none() {
            self.child.kill().ok()?;
            status = self.child.wait().ok();
        }
        status
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A thread does the writing, so that a server that does not read cannot block us.
fn start_writer(mut stdin: PipeWriter) -> mpsc::Sender<Vec<u8>> {
    let (input, lines) = mpsc::channel::<Vec<u8>>();
    std::thread::spawn(move || {
        for line in lines {
            if stdin.write_all(&line).is_err() {
                return;
            }
        }
    });
    input
}

fn start_reader(stdout: ChildStdout, inbox: Inbox) {
    std::thread::spawn(move || {
        read_lines(stdout, |line| inbox.message(line));
        inbox.end(ClientError::OutputClosed);
    });
}
