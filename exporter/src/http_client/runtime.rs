//! The runtime with which a plain thread waits for a request.

use mcp_trace_core::error::{Context, Result};
use tokio::runtime::Runtime;
use tokio::time::{Instant, timeout_at};

use super::{RequestError, describe};

/// A runtime that can be dropped anywhere, and without waiting for a stuck name look-up.
pub(crate) struct ClientRuntime {
    /// `None` only while it is being dropped.
    runtime: Option<Runtime>,
}

impl ClientRuntime {
    pub(crate) fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("cannot start a runtime")?;
        Ok(Self {
            runtime: Some(runtime),
        })
    }

    /// Runs a future on the calling thread. Several threads may do so at once.
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let Some(runtime) = &self.runtime else {
            unreachable!("nothing is run while the runtime is being dropped");
        };
        runtime.block_on(future)
    }

    /// Runs one step of an exchange, until it ends or the deadline passes.
    pub(super) fn wait<T, E: std::error::Error>(
        &self,
        deadline: Instant,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, RequestError> {
        // The timer has to be made inside the runtime, hence the `async` block.
        match self.block_on(async { timeout_at(deadline, step).await }) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(RequestError::Failed(describe(&error))),
            Err(_elapsed) => Err(RequestError::TimedOut),
        }
    }
}

impl Drop for ClientRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
