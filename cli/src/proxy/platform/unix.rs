//! Unix: signals are passed on to the server, and one that ends the server ends the proxy too.

use std::ffi::c_int;
use std::fs::OpenOptions;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use crate::exit::Exit;

const FORWARDED_SIGNALS: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// A shell reports death by a signal as this plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

/// The signals with which a client ends a server that has done nothing wrong.
const ENDING_SIGNALS: [c_int; 3] = [SIGHUP, SIGINT, SIGTERM];

static IS_FORWARDING: AtomicBool = AtomicBool::new(true);
static HAS_HAD_ENDING_SIGNAL: AtomicBool = AtomicBool::new(false);

/// The server's process, to which signals are passed on until it has ended.
pub(crate) struct Server(Child);

impl Server {
    pub(crate) fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.0.stdout.take()
    }

    pub(crate) fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.0.stderr.take()
    }

    pub(crate) fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = wait_and_reap(Pid::from_child(&self.0));
        // Its pid may now be given to another process.
        IS_FORWARDING.store(false, SeqCst);
        status
    }
}

/// Whether we are a container's first process. That one inherits every orphan, and the kernel drops
/// any signal that it has no handler for.
pub(super) fn is_init() -> bool {
    std::process::id() == 1
}

/// Waits for the server, and meanwhile lets go of any orphan that has become our child and ends.
fn wait_and_reap(server: Pid) -> io::Result<ExitStatus> {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == server => {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Ends this process as the signal would, if it is one that ends a process.
fn die_of(signal: c_int) {
    if is_init() {
        std::process::exit(SIGNAL_EXIT_BASE + signal);
    }
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}

/// Starts the server, and from then on passes each signal on to it. One that comes after its end
/// lets us go on for `time_to_end`.
pub(crate) fn spawn(mut command: Command, time_to_end: Duration) -> io::Result<Server> {
    // Signals are caught before the server exists, so that none in between is lost.
    let signals = Signals::new(FORWARDED_SIGNALS)?;
    #[cfg(target_os = "linux")]
    kill_when_we_die(&mut command);

    let server = command.spawn()?;
    let pid = Pid::from_child(&server);
    std::thread::spawn(move || forward_signals(signals, pid, time_to_end));
    Ok(Server(server))
}

#[cfg(target_os = "linux")]
#[expect(
    unsafe_code,
    reason = "SIGKILL cannot be caught and passed on, so the kernel must do it"
)]
fn kill_when_we_die(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    let ask_kernel = || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(())
    };
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor
    // takes a lock.
    unsafe {
        command.pre_exec(ask_kernel);
    }
}

fn forward_signals(mut signals: Signals, server: Pid, time_to_end: Duration) {
    for number in signals.forever() {
        if ENDING_SIGNALS.contains(&number) {
            HAS_HAD_ENDING_SIGNAL.store(true, SeqCst);
        }
        if !IS_FORWARDING.load(SeqCst) {
            // We are about to end as the server did, unless a client that does not read holds us up.
            std::thread::sleep(time_to_end);
            die_of(number);
        } else if let Some(signal) = Signal::from_named_raw(number) {
            let _ = kill_process(server, signal);
        }
    }
}

/// Whether the server ended on a signal that was meant to end it. One that went to the whole process
/// group may not have been noticed here yet.
pub(crate) fn was_asked_to_end(status: ExitStatus) -> bool {
    match status.signal() {
        Some(signal) => ENDING_SIGNALS.contains(&signal),
        None => HAS_HAD_ENDING_SIGNAL.load(SeqCst),
    }
}

/// Lets the client see the end of the server's output while the proxy is still running.
pub(crate) fn close_stdout() {
    if let Ok(null) = OpenOptions::new().write(true).open("/dev/null") {
        let _ = rustix::stdio::dup2_stdout(null);
    }
}

/// Dies of the signal that ended the server, or else gives the server's exit code.
pub(crate) fn exit_like(status: ExitStatus) -> Exit {
    let Some(signal) = status.signal() else {
        return Exit::Code(status.code().unwrap_or(1) as u8);
    };

    // The server has dumped core already, if it was going to.
    let no_core_dump = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    let _ = setrlimit(Resource::Core, no_core_dump);
    die_of(signal);

    Exit::Code((SIGNAL_EXIT_BASE + signal) as u8)
}
