//! Unix: the processes are a group, which a shell signals for us.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus, Stdio};

/// A child process and its descendants.
pub struct ProcessTree {
    child: Child,
    watchdog: Option<Watchdog>,
}

impl ProcessTree {
    /// Starts the child.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let watchdog = Watchdog::start(&mut command);
        let child = command.spawn()?;
        Ok(Self { child, watchdog })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }

    pub(crate) fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.child.stderr.take()
    }

    pub(crate) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.child.try_wait()
    }

    pub(crate) fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait()
    }

    /// Sends SIGTERM to all. Returns whether it could.
    pub(crate) fn ask_to_end(&mut self) -> bool {
        let Some(watchdog) = &mut self.watchdog else {
            return false;
        };
        watchdog.send_next_signal();
        true
    }

    /// Sends SIGKILL to all. This comes after [`Self::ask_to_end`].
    pub(crate) fn kill(&mut self) -> io::Result<()> {
        if let Some(mut watchdog) = self.watchdog.take() {
            watchdog.send_next_signal();
            let _ = watchdog.shell.wait();
        }
        self.child.kill()
    }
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
    fn start(server: &mut Command) -> Option<Self> {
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

    fn send_next_signal(&mut self) {
        if let Some(stdin) = &mut self.shell.stdin {
            let _ = stdin.write_all(b"\n");
        }
    }
}
