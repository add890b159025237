//! The two ways to reach a server.

use std::io::PipeReader;
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard};

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::TraceId;
use mcp_trace_exporter::system::lock;

use super::process::ServerProcess;
use super::traffic::Inbox;

pub(super) enum Transport {
    Stdio {
        /// Kept outside the lock, which is held for as long as the server takes to stop.
        pid: u32,
        process: Mutex<ServerProcess>,
    },
    #[cfg(feature = "http")]
    Http(Box<super::http::HttpTransport>),
}

impl Transport {
    pub(super) fn stdio(
        command: Command,
        prepare: impl FnOnce(&mut Command, &PipeReader),
        inbox: Inbox,
    ) -> Result<Self> {
        let process = ServerProcess::start(command, prepare, inbox)?;
        Ok(Self::Stdio {
            pid: process.pid(),
            process: Mutex::new(process),
        })
    }

    pub(super) fn pid(&self) -> Option<u32> {
        match self {
            Self::Stdio { pid, .. } => Some(*pid),
            #[cfg(feature = "http")]
            Self::Http(_) => None,
        }
    }

    pub(super) fn process(&self) -> Option<MutexGuard<'_, ServerProcess>> {
        match self {
            Self::Stdio { process, .. } => Some(lock(process)),
            #[cfg(feature = "http")]
            Self::Http(_) => None,
        }
    }

    pub(super) fn http_trace(&self) -> Option<TraceId> {
        match self {
            Self::Stdio { .. } => None,
            #[cfg(feature = "http")]
            Self::Http(http) => Some(http.trace()),
        }
    }

    pub(super) fn stop(&self) -> Option<ExitStatus> {
        match self {
            Self::Stdio { process, .. } => lock(process).stop(),
            #[cfg(feature = "http")]
            Self::Http(http) => {
                http.end_session();
                None
            }
        }
    }
}
