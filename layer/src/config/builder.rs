//! The defaults that a server's author sets. `env` lets whoever runs the server overrule them.

use std::path::PathBuf;
use std::sync::Arc;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::Error;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::otlp::{Endpoint, Protocol, Remote, Sampling};
use mcp_trace_exporter::store::Retention;
use opentelemetry_sdk::trace::SpanExporter;
use serde_json::{Map, Value};

use super::policy::Policy;
use crate::recorder::Recorder;
use crate::wire::RequestInfo;
use mcp_trace_core::redact::Redactor;

pub(crate) type MakeExporter = Box<dyn FnOnce(&Value) -> Result<Remote> + Send>;

/// Sets up a [`Recorder`]. Each setting is a default, which the environment variable named with it overrules.
///
/// ```
/// use mcp_trace::Capture;
/// # let dir = tempfile::tempdir()?;
/// let recorder = mcp_trace::builder()
///     .service_name("shop")
///     .dir(dir.path())
///     .capture_tool("export_customers", Capture::Metadata)
///     .redact_key("card_number")
///     .watch("get_cart")
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Builder {
    pub(crate) service_name: Option<String>,
    pub(crate) resource: Map<String, Value>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) parquet: bool,
    pub(crate) retention: Option<Retention>,
    pub(crate) journal_cap: Option<u64>,
    pub(crate) log: String,
    pub(crate) policy: Policy,
    pub(crate) redactor: Redactor,
    pub(crate) endpoint: Endpoint,
    pub(crate) exporter: Option<MakeExporter>,
    pub(crate) otlp_capture: Capture,
    pub(crate) sampling: Sampling,
    pub(crate) reads_env: bool,
    pub(crate) problems: Vec<Error>,
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder")
            .field("dir", &self.dir)
            .finish_non_exhaustive()
    }
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            service_name: None,
            resource: Map::new(),
            dir: None,
            parquet: true,
            retention: None,
            journal_cap: None,
            log: "info".into(),
            policy: Policy {
                checkpoint_every: 50,
                ..Policy::default()
            },
            redactor: Redactor::default(),
            endpoint: Endpoint::default(),
            exporter: None,
            otlp_capture: Capture::Full,
            sampling: Sampling::ALL,
            reads_env: true,
            problems: Vec::new(),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn try_with(mut self, change: impl FnOnce(&mut Self) -> Result<()>) -> Self {
        let problem = change(&mut self).err();
        self.problems.extend(problem);
        self
    }

    /// The name under which sessions are listed (`OTEL_SERVICE_NAME`). The default is the executable's name.
    pub fn service_name(self, name: impl Into<String>) -> Self {
        self.with(|this| this.service_name = Some(name.into()))
    }

    /// Adds to the OpenTelemetry resource (`OTEL_RESOURCE_ATTRIBUTES`).
    pub fn resource_attribute(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|this| drop(this.resource.insert(key.into(), value.into().into())))
    }

    /// The store's directory (`MCP_TRACE_DIR`). The default is `mcp-trace` in the platform's data directory.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        self.with(|this| this.dir = Some(dir.into()))
    }

    /// Whether rows are kept in Parquet (`MCP_TRACE_PARQUET`). Without it the store holds only what waits for OTLP.
    pub fn parquet(self, on: bool) -> Self {
        self.with(|this| this.parquet = on)
    }

    /// How much the store keeps (`MCP_TRACE_RETENTION`): `30d`, `5GiB`, both with a comma, or `off` for everything.
    pub fn retention(self, retention: &str) -> Self {
        self.try_with(|this| {
            Retention::parse(retention).map(|retention| this.retention = Some(retention))
        })
    }

    /// Which of the application's spans and logs are kept (`MCP_TRACE_LOG`), such as `warn,my_server=debug`.
    pub fn log(self, filter: impl Into<String>) -> Self {
        self.with(|this| this.log = filter.into())
    }

    /// How much is recorded (`MCP_TRACE_CAPTURE`).
    pub fn capture(self, level: Capture) -> Self {
        self.with(|this| this.policy.capture = level)
    }

    /// How much is recorded of one tool's calls and what happens inside them (`MCP_TRACE_CAPTURE=TOOL=LEVEL`).
    pub fn capture_tool(self, tool: impl Into<String>, level: Capture) -> Self {
        self.with(|this| this.policy.tool_capture.extend([(tool.into(), level)]))
    }

    /// Keeps only the beginning of a tool's larger requests and results (`MCP_TRACE_CAPTURE=TOOL=SIZE`).
    pub fn limit_tool(self, tool: impl Into<String>, max_bytes: usize) -> Self {
        self.with(|this| {
            this.policy
                .tool_max_bytes
                .extend([(tool.into(), max_bytes)])
        })
    }

    /// Masks the string values of this key too, in any case or spelling (`MCP_TRACE_REDACT=key`).
    pub fn redact_key(self, key: &str) -> Self {
        self.with(|this| this.redactor.add_key(key))
    }

    /// Masks any value whose place ends in this path, such as `arguments.cards.*.number` (`MCP_TRACE_REDACT=a.b`).
    pub fn redact_path(self, path: &str) -> Self {
        self.with(|this| this.redactor.add_path(path))
    }

    /// Masks whatever matches this regular expression (`MCP_TRACE_REDACT=/pattern/`).
    pub fn redact_pattern(self, pattern: &str) -> Self {
        self.try_with(|this| this.redactor.add_pattern(pattern))
    }

    /// Offers each string to a function, with its dotted path or its log field's name. What it returns is stored instead.
    pub fn redact_with(
        self,
        replace: impl Fn(&str, &str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.with(|this| this.redactor.add_callback(Arc::new(replace)))
    }

    /// Drops the default keys and the rules added so far (`MCP_TRACE_REDACT=off`).
    pub fn redact_nothing(self) -> Self {
        self.with(|this| this.redactor = Redactor::none())
    }

    /// Records the results of this tool, or of the resource with this URI, as state (`MCP_TRACE_WATCH`).
    pub fn watch(self, tool_or_uri: impl Into<String>) -> Self {
        self.with(|this| this.policy.watched.push(tool_or_uri.into()))
    }

    /// Leaves a path that always changes out of all state, such as `clock` or `npcs.*.frame` (`MCP_TRACE_WATCH_IGNORE`).
    pub fn watch_ignore(self, path: &str) -> Self {
        self.with(|this| this.policy.ignore_state(path))
    }

    /// Marks a tool's result as an error if its text matches this regular expression (`MCP_TRACE_ERROR_PATTERN`).
    pub fn error_pattern(self, pattern: &str) -> Self {
        self.try_with(|this| this.policy.add_failure_pattern(pattern))
    }

    /// Marks a result as an error if a function of the tool's name and the result's text says so.
    pub fn error_if(self, is_error: impl Fn(&str, &str) -> bool + Send + Sync + 'static) -> Self {
        self.with(|this| this.policy.failure_rules.push(Arc::new(is_error)))
    }

    /// During a recording, stores the whole state after this many calls (`MCP_TRACE_CHECKPOINT`). The default is 50, and
    /// 0 is never.
    pub fn checkpoint_every(self, calls: u64) -> Self {
        self.with(|this| this.policy.checkpoint_every = calls)
    }

    /// Lets the application name a request's session. The id is stored as it is, and all callers that get the same id
    /// share their history, so derive it from something that you have checked.
    ///
    /// ```
    /// let builder = mcp_trace::builder().session_id(|request| request.header("x-verified-tenant").map(String::from));
    /// ```
    pub fn session_id(
        self,
        rule: impl Fn(&RequestInfo<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.with(|this| this.policy.session_rule = Some(Arc::new(rule)))
    }

    /// Also sends spans to this OTLP receiver (`OTEL_EXPORTER_OTLP_ENDPOINT`), such as `http://localhost:4318`.
    pub fn otlp_endpoint(self, url: impl Into<String>) -> Self {
        self.with(|this| this.endpoint.url = Some(url.into()))
    }

    /// How spans travel (`OTEL_EXPORTER_OTLP_PROTOCOL`).
    pub fn otlp_protocol(self, protocol: Protocol) -> Self {
        self.with(|this| this.endpoint.protocol = protocol)
    }

    /// Sends a header with each batch (`OTEL_EXPORTER_OTLP_HEADERS`). It is never stored.
    pub fn otlp_header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(|this| this.endpoint.headers.push((name.into(), value.into())))
    }

    /// Whether batches are compressed (`OTEL_EXPORTER_OTLP_COMPRESSION`).
    pub fn otlp_gzip(self, on: bool) -> Self {
        self.with(|this| this.endpoint.gzip = on)
    }

    /// Trusts the roots in this PEM file in place of the system's (`OTEL_EXPORTER_OTLP_CERTIFICATE`).
    pub fn otlp_certificate(self, path: impl Into<PathBuf>) -> Self {
        self.with(|this| this.endpoint.certificate = Some(path.into()))
    }

    /// Sends less content than is stored (`MCP_TRACE_OTLP_CAPTURE`).
    pub fn otlp_capture(self, level: Capture) -> Self {
        self.with(|this| this.otlp_capture = level)
    }

    /// Sends only this share of sessions, each whole (`OTEL_TRACES_SAMPLER`). Parquet still gets them all.
    pub fn otlp_sample(self, ratio: f64) -> Self {
        self.try_with(|this| Sampling::ratio(ratio).map(|sampling| this.sampling = sampling))
    }

    /// Hands spans to an exporter of the OpenTelemetry SDK, in place of OTLP. It runs on a thread with no async runtime.
    pub fn exporter(self, exporter: impl SpanExporter + 'static) -> Self {
        self.with(|this| {
            this.exporter = Some(Box::new(|resource| Remote::exporter(exporter, resource)))
        })
    }

    /// Lets no environment variable overrule these settings, as a test may want.
    pub fn ignore_env(self) -> Self {
        self.with(|this| this.reads_env = false)
    }

    #[doc(hidden)]
    pub fn journal_cap(self, bytes: u64) -> Self {
        self.with(|this| this.journal_cap = Some(bytes))
    }

    /// Starts recording, with these variables in place of the process's own: a command's flags overrule its environment.
    #[doc(hidden)]
    pub fn build_with(self, variables: &[(&str, String)]) -> Result<Recorder, Error> {
        let given = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.clone())
        };
        super::env::start(self, &|name| {
            given(name).or_else(|| std::env::var(name).ok())
        })
    }

    /// Starts recording.
    ///
    /// # Errors
    /// If a setting made here is invalid. A bad environment variable or an unwritable store must not keep a server from
    /// starting, so each costs a line on stderr and a count in [`Recorder::counters`] instead.
    pub fn build(self) -> Result<Recorder, Error> {
        self.build_with(&[])
    }
}
