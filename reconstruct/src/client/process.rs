//! A stdio server as a child process that cannot outlive us.

use std::collections::VecDeque;
use std::io::{ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::process::{ChildStderr, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use mcp_trace_core::colours;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::framing::Lines;
use mcp_trace_core::redact::LineMasker;
use mcp_trace_exporter::system::{lock, waiting_for};

use super::error::ClientError;
use super::traffic::Inbox;
use super::tree::ProcessTree;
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
        lines.push_back(text::clip(&colours::without(line), STDERR_LINE_CHARS));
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
    tree: ProcessTree,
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

        command
            .stdin(server_end)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let attempt = format!("cannot start {}", command.get_program().display());
        let mut tree = ProcessTree::spawn(command).context(attempt)?;

        if let Some(stdout) = tree.take_stdout() {
            start_reader(stdout, inbox.clone());
        }
        let stderr = tree.take_stderr();
        Ok(Self {
            tree,
            input: Some(start_writer(our_end)),
            stderr: stderr.map(|stderr| StderrTail::follow(stderr, inbox)),
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.tree.id()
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
            let status = self.tree.try_wait().ok()?;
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
        waiting_for("the server to end", || {
            let has_ended = self.wait(GRACE_PERIOD).is_some();

            // The signals are sent even if the server has exited, for the sake of what it started.
            if self.tree.ask_to_end() && !has_ended {
                self.wait(GRACE_PERIOD);
            }
            self.tree.kill().ok()?;
            self.tree.wait().ok()
        })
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
