//! The application's handle to a recorder, from which it gets layers and taps.

use std::sync::Arc;

use mcp_trace_core::error::Error;
use mcp_trace_exporter::pipeline::Counters;
#[cfg(feature = "_any-rmcp")]
use tokio::io::{AsyncRead, AsyncWrite};
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use crate::calls::HistoryAccess;
use crate::config::Builder;
use crate::running::RunningRecorder;
use crate::taps::connection::Connection;
#[cfg(feature = "http")]
use crate::taps::http::HttpLayer;
#[cfg(feature = "_any-rmcp")]
use crate::taps::rmcp::Served;
#[cfg(feature = "_any-rmcp")]
use crate::taps::rmcp::newest::sdk::service::{
    RoleServer, RunningService, ServerInitializeError, Service,
};
#[cfg(feature = "_any-rmcp")]
use crate::taps::rmcp::newest::serve_with;
use crate::taps::stream::{self, TapReader, TapWriter};
use crate::{logs, start};

/// A handle to a running recorder. Clones, layers and taps all keep it running, so there is nothing
/// to hold on to.
///
/// ```
/// use mcp_trace::prelude::*;
/// # let dir = tempfile::tempdir()?;
/// let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
/// tracing_subscriber::registry().with(recorder.layer()).init();
/// mcp_trace::marker("started");
/// recorder.flush();
/// assert_eq!(recorder.counters().dropped, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Recorder {
    /// `None` if recording is off.
    running: Option<Arc<RunningRecorder>>,
}

impl std::fmt::Debug for Recorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let running = self.running.as_ref();
        let store = running.map(|running| running.context.pipeline.store().dir());
        f.debug_struct("Recorder").field("store", &store).finish()
    }
}

// This is not beside the builder's other methods, because `config` starts nothing.
impl Builder {
    /// Starts recording.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    ///
    /// let mistaken = mcp_trace::builder().retention("a while").build();
    /// assert!(mistaken.is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a setting made here is invalid. A bad environment variable or an unwritable store must
    /// not keep a server from starting, so each costs a line on stderr and a count in
    /// [`Recorder::counters`] instead.
    pub fn build(self) -> Result<Recorder, Error> {
        let running = start::from_builder(self)?;
        Ok(Recorder { running })
    }
}

impl Recorder {
    /// The layer that keeps the application's spans and logs, and through which taps find this
    /// recorder.
    ///
    /// ```
    /// use mcp_trace::prelude::*;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// tracing_subscriber::registry().with(recorder.layer()).init();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        logs::filtered_layer(self.running.clone())
    }

    /// Like [`tap`](crate::tap), for this recorder.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// let (input, output) = recorder.tap((std::io::stdin(), std::io::stdout()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tap<R, W>(&self, io: (R, W)) -> (TapReader<R>, TapWriter<W>) {
        stream::tap(self.running.clone(), io)
    }

    /// Like [`Connection::new`], for this recorder.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// let connection = recorder.connection();
    /// connection.inbound(br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    /// connection.outbound(br#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn connection(&self) -> Connection {
        Connection::open(self.running.clone(), HistoryAccess::Session)
    }

    /// Like [`http_layer`](crate::http_layer), for this recorder.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// # let routes = axum::Router::new();
    /// let app: axum::Router = routes.layer(recorder.http_layer());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "http")]
    pub fn http_layer(&self) -> HttpLayer {
        HttpLayer::for_recorder(self.running.clone())
    }

    /// Like [`serve`](crate::serve), for this recorder.
    ///
    /// ```no_run
    /// # struct Server;
    /// # impl rmcp::ServerHandler for Server {}
    /// # async fn run(recorder: mcp_trace::Recorder) -> Result<(), Box<dyn std::error::Error>> {
    /// recorder.serve(Server, rmcp::transport::stdio()).await?.waiting().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of rmcp's own `serve`, and no others.
    #[cfg(feature = "_any-rmcp")]
    pub async fn serve<S, R, W>(
        &self,
        server: S,
        io: (R, W),
    ) -> Result<RunningService<RoleServer, Served<S>>, ServerInitializeError>
    where
        S: Service<RoleServer>,
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        let never_cancelled = tokio_util::sync::CancellationToken::new();
        serve_with(self.running.clone(), server, io, never_cancelled).await
    }

    /// Writes what has finished to Parquet and sends it. It waits 1.2 s at most, and the rest stays
    /// in the journal.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// mcp_trace::marker("import done");
    /// recorder.flush();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn flush(&self) {
        if let Some(running) = &self.running {
            running.context.pipeline.flush();
        }
    }

    /// Flushes and stops for good. Servers need not call this: the journal covers any way of
    /// ending.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// // The last line of `main`, in a container whose disk goes with it.
    /// recorder.shutdown();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shutdown(&self) {
        if let Some(running) = &self.running {
            running.shutdown();
        }
    }

    /// What has been stored, sent and lost so far.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let recorder = mcp_trace::builder().dir(dir.path()).ignore_env().build()?;
    /// if let Some(error) = recorder.counters().last_error {
    ///     eprintln!("the recorder is in trouble: {error}");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn counters(&self) -> Counters {
        match &self.running {
            Some(running) => running.context.pipeline.counters(),
            None => Counters::default(),
        }
    }

    /// The connection of `mcp-trace run`, whose server may have a tap too. Given the
    /// server's command, the service is named after what that server calls itself.
    #[doc(hidden)]
    pub fn proxy_connection(&self, unnamed_command: Option<&str>) -> Connection {
        Connection::open_for_proxy(self.running.clone(), unnamed_command)
    }

    /// What the recorder has said on stderr as it started, for a process whose stderr nobody reads.
    #[doc(hidden)]
    pub fn opening_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(running) = &self.running {
            lines.extend(running.context.pipeline.greeting().map(String::from));
        }
        lines.extend(self.counters().last_error);
        lines
    }

    /// The value with which the HTTP proxy tells a server's own tap that a request is recorded.
    #[doc(hidden)]
    pub fn proxy_pass(&self) -> Option<String> {
        Some(self.running.as_ref()?.context.proxy_pass())
    }
}
