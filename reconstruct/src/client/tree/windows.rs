//! Windows: the processes are in a job, which the system ends when our handle to it closes.

use std::io;
use std::process::{ChildStderr, ChildStdout, Command, ExitStatus};

use process_wrap::std::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};

/// A child process and its descendants.
pub struct ProcessTree {
    job: Box<dyn ChildWrapper>,
}

impl ProcessTree {
    /// Starts the child. It is in the job before it can start another.
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        // The job comes last, so that what is inside it is the child alone.
        let job = command.wrap(KillOnDrop).wrap(JobObject).spawn()?;
        Ok(Self { job })
    }

    pub(crate) fn id(&self) -> u32 {
        self.job.id()
    }

    /// The child's stdout, once.
    pub fn take_stdout(&mut self) -> Option<ChildStdout> {
        self.job.stdout().take()
    }

    /// The child's stderr, once.
    pub fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.job.stderr().take()
    }

    pub(crate) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.job.inner_mut().try_wait()
    }

    /// Waits for the child alone, and not for what it has left running.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait()
    }

    /// There is no signal for this.
    pub(crate) fn ask_to_end(&mut self) -> bool {
        false
    }

    pub(crate) fn kill(&mut self) -> io::Result<()> {
        self.job.start_kill()
    }
}
