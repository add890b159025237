//! A server as a child process that cannot outlive us.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::framing::Lines;
use mcp_trace_exporter::system::lock;

/// How long a server gets to leave, after the end of its input and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);

/// Something that a server did.
pub enum Heard {
    /// It wrote a line on stdout, or sent a message over HTTP.
    Message(Vec<u8>),
    /// It wrote a line on stderr.
    Stderr(Vec<u8>),
    /// It will say no more, for this reason.
    End(String),
}

/// How a process ended: "exited with code 1", "was killed by signal 9".
pub fn describe_exit(status: ExitStatus) -> String {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        let names = [
            (1, "SIGHUP"),
            (2, "SIGINT"),
            (6, "SIGABRT"),
            (9, "SIGKILL"),
            (11, "SIGSEGV"),
            (15, "SIGTERM"),
        ];
        let name = names
            .iter()
            .find(|(number, _)| *number == signal)
            .map_or(String::new(), |(_, name)| format!(" ({name})"));
        return format!("was killed by signal {signal}{name}");
    }
    format!("exited with code {}", status.code().unwrap_or(-1))
}

/// Gives `visit` each line of a stream until it ends.
pub fn read_lines(mut stream: impl Read, mut visit: impl FnMut(&[u8])) {
    let (mut lines, mut buffer) = (Lines::default(), vec![0; 64 << 10]);
    loop {
        match stream.read(&mut buffer) {
            Ok(length @ 1..) => lines.feed(&buffer[..length], |line| visit(line.bytes)),
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            _ => return lines.finish(|line| visit(line.bytes)),
        }
    }
}

/// Leads the server's process group and signals it: TERM on a first line, KILL on a second. If we die, however suddenly,
/// the end of its input does both. As a member it keeps the group's id from being given to anyone else.
#[cfg(unix)]
fn start_warden(server: &mut Command) -> Option<Child> {
    use std::os::unix::process::CommandExt;
    let mut warden = Command::new("/bin/sh");
    warden.args([
        "-c",
        "trap '' HUP INT TERM; read line; kill -s TERM 0; read line || sleep 2; kill -s KILL 0",
    ]);
    let warden = warden
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    server.process_group(warden.id().try_into().ok()?);
    Some(warden)
}

#[cfg(not(unix))]
fn start_warden(_: &mut Command) -> Option<Child> {
    None
}

/// A running stdio server. Dropping it ends it and all that it started.
pub struct ServerProcess {
    child: Child,
    warden: Option<Child>,
    /// A thread does the writing, so that a server that does not read cannot block us.
    input: Option<mpsc::Sender<Vec<u8>>>,
    last_words: Arc<Mutex<VecDeque<String>>>,
}

impl ServerProcess {
    /// Starts the server. `prepare` may add to the command once its stdin exists, and `listener` hears what it writes.
    pub fn start(
        mut command: Command,
        prepare: impl FnOnce(&mut Command, &std::io::PipeReader),
        listener: impl Fn(Heard) + Clone + Send + 'static,
    ) -> Result<Self> {
        let (its_stdin, mut stdin) = std::io::pipe().context("cannot make a pipe")?;
        prepare(&mut command, &its_stdin);
        let warden = start_warden(&mut command);
        let spawned = command
            .stdin(its_stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        let mut child = spawned.context(format_args!(
            "cannot start {}",
            command.get_program().display()
        ))?;
        drop(command);

        let (input, outbox) = mpsc::channel::<Vec<u8>>();
        std::thread::spawn(move || outbox.iter().try_for_each(|line| stdin.write_all(&line)));
        let last_words = Arc::<Mutex<VecDeque<String>>>::default();
        if let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) {
            let (tail, stderr_listener) = (last_words.clone(), listener.clone());
            std::thread::spawn(move || {
                read_lines(stdout, |line| listener(Heard::Message(line.into())));
                listener(Heard::End("closed its output".into()));
            });
            std::thread::spawn(move || {
                read_lines(stderr, |line| {
                    let mut tail = lock(&tail);
                    (tail.len() == 10).then(|| tail.pop_front());
                    tail.push_back(crate::text::clip(
                        &String::from_utf8_lossy(&line[..line.len().min(2000)]),
                        300,
                    ));
                    drop(tail);
                    stderr_listener(Heard::Stderr(line.into()));
                });
            });
        }
        Ok(Self {
            child,
            warden,
            input: Some(input),
            last_words,
        })
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a message. If the server is gone, the listener hears of it.
    pub fn send(&self, message: &[u8]) {
        self.input
            .as_ref()
            .map(|input| input.send([message, b"\n"].concat()));
    }

    /// How it ended, if it does so within the time.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let (deadline, mut pause) = (Instant::now() + patience, Duration::from_micros(200));
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => std::thread::sleep(pause),
                other => return other.ok().flatten(),
            }
            pause = (pause * 2).min(Duration::from_millis(10));
        }
    }

    /// The last lines on its stderr, safe for a terminal, to go behind a sentence about its end.
    pub fn last_words(&self) -> String {
        // Its stderr may still be on its way, unless something that it started keeps that open.
        let deadline = Instant::now() + Duration::from_millis(200);
        while Arc::strong_count(&self.last_words) > 1 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        let lines: String = lock(&self.last_words)
            .iter()
            .map(|line| format!("\n  {line}"))
            .collect();
        if lines.is_empty() {
            lines
        } else {
            format!("; its stderr ended with:{lines}")
        }
    }

    fn signal(&mut self) {
        self.warden
            .as_mut()
            .and_then(|warden| warden.stdin.as_mut())
            .map(|orders| orders.write_all(b"\n"));
    }

    /// Ends it as the specification says: the end of its input, then SIGTERM, then SIGKILL.
    pub fn stop(&mut self) -> Option<ExitStatus> {
        self.input = None;
        let left_by_itself = self.wait(GRACE);
        self.signal();
        let status = left_by_itself.or_else(|| {
            self.wait(if self.warden.is_some() {
                GRACE
            } else {
                Duration::ZERO
            })
        });
        self.signal();
        self.warden.take().map(|mut warden| warden.wait());
        status.or_else(|| self.child.kill().and_then(|()| self.child.wait()).ok())
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.stop();
    }
}
