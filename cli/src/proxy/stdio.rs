//! The stdio proxy. A thread for each stream records what it reads and passes the very same bytes on.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use mcp_trace::Recorder;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::framing::Lines;
use mcp_trace_core::record::Direction;
use mcp_trace_reconstruct::replay::describe_exit;

use crate::Exit;

/// Something that the server started may keep its output open. Once the server has gone, this much silence ends the wait.
const SILENCE: Duration = Duration::from_millis(200);

struct Pump {
    thread: std::thread::JoinHandle<()>,
    /// Odd while bytes are being passed on, even while waiting for more.
    phase: Arc<AtomicU64>,
}

impl Pump {
    /// `record` gets no bytes at the end of the stream. If `to` is closed, so is `from`, which the writer then notices.
    fn start(
        mut from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        mut record: impl FnMut(&[u8]) + Send + 'static,
    ) -> Self {
        let phase = Arc::<AtomicU64>::default();
        let own_phase = phase.clone();
        let thread = std::thread::spawn(move || {
            let mut buffer = vec![0; 256 << 10];
            loop {
                let length = match from.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.unwrap_or(0),
                };
                own_phase.fetch_add(1, SeqCst);
                record(&buffer[..length]);
                if length == 0
                    || to
                        .write_all(&buffer[..length])
                        .and_then(|()| to.flush())
                        .is_err()
                {
                    return;
                }
                own_phase.fetch_add(1, SeqCst);
            }
        });
        Self { thread, phase }
    }

    fn drain(&self) {
        let (mut seen, mut since) = (self.phase.load(SeqCst), Instant::now());
        while !self.thread.is_finished() && since.elapsed() < SILENCE {
            std::thread::sleep(Duration::from_micros(500));
            let phase = self.phase.load(SeqCst);
            if phase != seen || phase % 2 == 1 {
                (seen, since) = (phase, Instant::now());
            }
        }
    }
}

pub(super) fn run(
    mut command: Command,
    dir: Option<&Path>,
    recorder: &Recorder,
    takes_server_name: bool,
) -> Result<Exit> {
    let connection = recorder.proxy_connection(takes_server_name);
    let (its_stdin, stdin) = io::pipe().context("cannot make a pipe")?;
    super::invite(&mut command, &its_stdin, &connection, dir);
    command
        .stdin(its_stdin)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let name = command.get_program().display().to_string();
    let mut child = platform::spawn(command)
        .context(format_args!("cannot start {name}"))
        .inspect_err(|error| connection.end(&error.to_string(), true))?;

    let client_left = Arc::<AtomicBool>::default();
    let (inbound, outbound, logs, has_left) = (
        connection.clone(),
        connection.clone(),
        connection.clone(),
        client_left.clone(),
    );
    Pump::start(io::stdin(), stdin, move |bytes| {
        has_left.store(bytes.is_empty(), SeqCst);
        drop(if bytes.is_empty() {
            inbound.break_off(Direction::Inbound)
        } else {
            inbound.feed(Direction::Inbound, bytes)
        });
    });
    let stdout = child.stdout.take().map(|stdout| {
        Pump::start(stdout, io::stdout(), move |bytes| {
            if bytes.is_empty() {
                platform::close_stdout()
            } else {
                drop(outbound.feed(Direction::Outbound, bytes))
            }
        })
    });
    let stderr = child.stderr.take().map(|stderr| {
        let mut lines = Lines::default();
        Pump::start(stderr, io::stderr(), move |bytes| match bytes {
            [] => lines.finish(|line| logs.stderr_line(line.bytes)),
            _ => lines.feed(bytes, |line| logs.stderr_line(line.bytes)),
        })
    });

    let status = child
        .wait()
        .context(format_args!("cannot wait for {name}"))?;
    platform::forget_child();
    stdout.iter().chain(&stderr).for_each(Pump::drain);
    connection.end(
        &format!("the server {}", describe_exit(status)),
        !(status.success() && client_left.load(SeqCst)),
    );
    Ok(platform::exit_like(status))
}

#[cfg(unix)]
mod platform {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

    use super::*;

    static HAS_CHILD: AtomicBool = AtomicBool::new(true);

    /// Starts the server, and from then on passes each signal on to it.
    pub(super) fn spawn(mut command: Command) -> io::Result<Child> {
        let mut signals = signal_hook::iterator::Signals::new([
            SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
        ])?;
        #[cfg(target_os = "linux")]
        #[expect(
            unsafe_code,
            reason = "SIGKILL cannot be caught and passed on, so the kernel must do it"
        )]
        // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor takes a lock.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, || {
                Ok(rustix::process::set_parent_process_death_signal(Some(
                    Signal::KILL,
                ))?)
            });
        }
        let child = command.spawn()?;
        let pid = Pid::from_child(&child);
        std::thread::spawn(move || {
            for signal in signals
                .forever()
                .filter(|_| HAS_CHILD.load(SeqCst))
                .filter_map(Signal::from_named_raw)
            {
                let _ = kill_process(pid, signal);
            }
        });
        Ok(child)
    }

    /// Once it has been waited for, its pid may be anyone's.
    pub(super) fn forget_child() {
        HAS_CHILD.store(false, SeqCst);
    }

    /// Lets the client see the end of the server's output while we are still here.
    pub(super) fn close_stdout() {
        let _ = std::fs::OpenOptions::new()
            .write(true)
            .open("/dev/null")
            .map(rustix::stdio::dup2_stdout);
    }

    pub(super) fn exit_like(status: ExitStatus) -> Exit {
        if let Some(signal) = status.signal() {
            // The server has dumped core already, if it was going to.
            let _ = rustix::process::setrlimit(
                rustix::process::Resource::Core,
                rustix::process::Rlimit {
                    current: Some(0),
                    maximum: Some(0),
                },
            );
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
        Exit::Code(
            status
                .code()
                .or(status.signal().map(|signal| 128 + signal))
                .unwrap_or(1) as u8,
        )
    }
}

#[cfg(not(unix))]
mod platform {
    use super::*;

    pub(super) fn spawn(mut command: Command) -> io::Result<Child> {
        command.spawn()
    }

    pub(super) fn forget_child() {}

    pub(super) fn close_stdout() {}

    pub(super) fn exit_like(status: ExitStatus) -> Exit {
        // An exit code here has 32 bits.
        std::process::exit(status.code().unwrap_or(1))
    }
}
