//! The defaults that a server's author sets, which whoever runs the server can overrule.

use std::path::PathBuf;
use std::sync::Arc;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::otlp::{Compression, Protocol, Remote, Sampling};
use mcp_trace_exporter::store::Retention;
use mcp_trace_exporter::system;
use opentelemetry_sdk::trace::SpanExporter;
use serde_json::Value;

use super::request_info::RequestInfo;
use super::settings::{BuilderOptions, Config};

/// Sets up a [`Recorder`](crate::Recorder). Each setting is a default, which the environment
/// variable named with it overrules.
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
    options: BuilderOptions,
    reads_env: bool,
    /// The first setting that was invalid. Setters cannot fail, so `build` reports it.
    first_error: Option<Error>,
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder")
            .field("dir", &self.options.storage.dir)
            .finish_non_exhaustive()
    }
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            options: BuilderOptions::default(),
            reads_env: true,
            first_error: None,
        }
    }

    /// The name under which sessions are listed (`OTEL_SERVICE_NAME`). The default is the
    /// executable's name.
    ///
    /// ```
    /// let builder = mcp_trace::builder().service_name("shop");
    /// ```
    pub fn service_name(mut self, name: impl Into<String>) -> Self {
        self.options.resource.service_name = Some(name.into());
        self
    }

    /// Adds to the OpenTelemetry resource (`OTEL_RESOURCE_ATTRIBUTES`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().resource_attribute("service.version", "1.4.0");
    /// ```
    pub fn resource_attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let attributes = &mut self.options.resource.attributes;
        attributes.insert(key.into(), Value::String(value.into()));
        self
    }

    /// The store's directory (`MCP_TRACE_DIR`). The default is `mcp-trace` in the platform's data
    /// directory.
    ///
    /// ```
    /// let builder = mcp_trace::builder().dir("/var/lib/shop/traces");
    /// ```
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.options.storage.dir = Some(dir.into());
        self
    }

    /// Whether rows are kept in Parquet (`MCP_TRACE_PARQUET`). Without it the store holds only what
    /// waits for OTLP.
    ///
    /// ```
    /// let builder = mcp_trace::builder()
    ///     .otlp_endpoint("http://localhost:4318")
    ///     .parquet(false);
    /// ```
    pub fn parquet(mut self, on: bool) -> Self {
        self.options.storage.parquet = on;
        self
    }

    /// How much the store keeps (`MCP_TRACE_RETENTION`): `30d`, `5GiB`, both with a comma, or `off`
    /// for everything.
    ///
    /// ```
    /// let builder = mcp_trace::builder().retention("7d,1GiB");
    /// ```
    pub fn retention(mut self, retention: &str) -> Self {
        match Retention::parse(retention) {
            Ok(retention) => self.options.storage.retention = Some(retention),
            Err(error) => self.note_error(error),
        }
        self
    }

    /// Which of the application's spans and logs are kept (`MCP_TRACE_LOG`), such as
    /// `warn,my_server=debug`.
    ///
    /// ```
    /// let builder = mcp_trace::builder().log("warn,shop=debug");
    /// ```
    pub fn log(mut self, filter: impl Into<String>) -> Self {
        self.options.log_filter = filter.into();
        self
    }

    /// How much is recorded (`MCP_TRACE_CAPTURE`).
    ///
    /// ```
    /// use mcp_trace::Capture;
    ///
    /// // Nothing is recorded until a user sets MCP_TRACE_CAPTURE=full.
    /// let builder = mcp_trace::builder().capture(Capture::Off);
    /// ```
    pub fn capture(mut self, level: Capture) -> Self {
        self.options.policy.capture = level;
        self
    }

    /// How much is recorded of one tool's calls and what happens inside them
    /// (`MCP_TRACE_CAPTURE=TOOL=LEVEL`).
    ///
    /// ```
    /// use mcp_trace::Capture;
    ///
    /// let builder = mcp_trace::builder().capture_tool("export_customers", Capture::Metadata);
    /// ```
    pub fn capture_tool(mut self, tool: impl Into<String>, level: Capture) -> Self {
        self.options.policy.tool_capture.insert(tool.into(), level);
        self
    }

    /// Keeps only the beginning of a tool's larger requests and results
    /// (`MCP_TRACE_CAPTURE=TOOL=SIZE`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().limit_tool("read_file", 64 * 1024);
    /// ```
    pub fn limit_tool(mut self, tool: impl Into<String>, max_bytes: usize) -> Self {
        let limits = &mut self.options.policy.tool_max_bytes;
        limits.insert(tool.into(), max_bytes);
        self
    }

    /// Masks the values of this key too, in any case or spelling (`MCP_TRACE_REDACT=key`).
    ///
    /// ```
    /// // This masks `cardNumber` and `CARD_NUMBER` too.
    /// let builder = mcp_trace::builder().redact_key("card_number");
    /// ```
    pub fn redact_key(mut self, key: &str) -> Self {
        self.options.redactor.add_key(key);
        self
    }

    /// Masks any value whose place ends in this path, such as `arguments.cards.*.number`
    /// (`MCP_TRACE_REDACT=a.b`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().redact_path("cards.*.number");
    /// ```
    pub fn redact_path(mut self, path: &str) -> Self {
        self.options.redactor.add_path(path);
        self
    }

    /// Masks whatever matches this regular expression (`MCP_TRACE_REDACT=/pattern/`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().redact_pattern(r"ord-\d+");
    /// ```
    pub fn redact_pattern(mut self, pattern: &str) -> Self {
        if let Err(error) = self.options.redactor.add_pattern(pattern) {
            self.note_error(error);
        }
        self
    }

    /// Offers each string to a function, with its dotted path or its log field's name. What it
    /// returns is stored instead.
    ///
    /// ```
    /// // Keep only the domain of an address.
    /// let builder = mcp_trace::builder().redact_with(|path, text| {
    ///     if !path.ends_with("email") {
    ///         return None;
    ///     }
    ///     let (_name, domain) = text.split_once('@')?;
    ///     Some(format!("someone@{domain}"))
    /// });
    /// ```
    pub fn redact_with(
        mut self,
        replace: impl Fn(&str, &str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.options.redactor.add_callback(Arc::new(replace));
        self
    }

    /// Leaves a key such as `token`, or a default rule such as `jwt`, alone (`MCP_TRACE_REDACT=!token`).
    /// A masked row names the rule that masked it.
    ///
    /// ```
    /// // In this server a token is a currency.
    /// let builder = mcp_trace::builder().redact_except("token");
    /// ```
    pub fn redact_except(mut self, key_or_rule: &str) -> Self {
        self.options.redactor.exempt(key_or_rule);
        self
    }

    /// Drops the default rules and the rules added so far (`MCP_TRACE_REDACT=off`).
    ///
    /// ```
    /// // Mask one key, and nothing else.
    /// let builder = mcp_trace::builder().redact_nothing().redact_key("pin");
    /// ```
    pub fn redact_nothing(mut self) -> Self {
        self.options.redactor = Redactor::none();
        self
    }

    /// Records the results of this tool, or of the resource with this URI, as state
    /// (`MCP_TRACE_WATCH`).
    ///
    /// ```
    /// // `mcp-trace state last` then gives the latest cart.
    /// let builder = mcp_trace::builder().watch("get_cart");
    /// ```
    pub fn watch(mut self, tool_or_uri: impl Into<String>) -> Self {
        self.options.policy.watched.push(tool_or_uri.into());
        self
    }

    /// Leaves a path that always changes out of all state, such as `clock` or `npcs.*.frame`
    /// (`MCP_TRACE_WATCH_IGNORE`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().watch("get_world").watch_ignore("clock");
    /// ```
    pub fn watch_ignore(mut self, path: &str) -> Self {
        self.options.policy.ignore_state(path);
        self
    }

    /// Marks a tool's result as an error if its text matches this regular expression
    /// (`MCP_TRACE_ERROR_PATTERN`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().error_pattern("^Error:");
    /// ```
    pub fn error_pattern(mut self, pattern: &str) -> Self {
        if let Err(error) = self.options.policy.add_failure_pattern(pattern) {
            self.note_error(error);
        }
        self
    }

    /// Marks a result as an error if a function of the tool's name and the result's text says so.
    ///
    /// ```
    /// let builder = mcp_trace::builder()
    ///     .error_if(|tool, text| tool == "build" && text.contains("FAILED"));
    /// ```
    pub fn error_if(
        mut self,
        is_error: impl Fn(&str, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.options.policy.failure_rules.push(Arc::new(is_error));
        self
    }

    /// During a recording, stores the whole state after this many calls (`MCP_TRACE_CHECKPOINT`).
    /// The default is 50, and 0 is never.
    ///
    /// ```
    /// let builder = mcp_trace::builder().checkpoint_every(10);
    /// ```
    pub fn checkpoint_every(mut self, calls: u64) -> Self {
        self.options.policy.checkpoint_every = calls;
        self
    }

    /// Lets the application name a request's session. The id is stored as it is, and all callers
    /// that get the same id share their history, so derive it from something that you have checked.
    ///
    /// ```
    /// let builder = mcp_trace::builder()
    ///     .session_id(|request| request.header("x-verified-tenant").map(String::from));
    /// ```
    pub fn session_id(
        mut self,
        rule: impl Fn(&RequestInfo<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.options.policy.session_rule = Some(Arc::new(rule));
        self
    }

    /// Also sends spans to this OTLP receiver (`OTEL_EXPORTER_OTLP_ENDPOINT`), such as
    /// `http://localhost:4318`.
    ///
    /// ```
    /// let builder = mcp_trace::builder().otlp_endpoint("http://localhost:4318");
    /// ```
    pub fn otlp_endpoint(mut self, url: impl Into<String>) -> Self {
        self.options.export.endpoint.url = Some(url.into());
        self
    }

    /// How spans travel (`OTEL_EXPORTER_OTLP_PROTOCOL`).
    ///
    /// ```
    /// use mcp_trace::Protocol;
    ///
    /// // This needs the `grpc` feature.
    /// let builder = mcp_trace::builder()
    ///     .otlp_endpoint("http://localhost:4317")
    ///     .otlp_protocol(Protocol::Grpc);
    /// ```
    pub fn otlp_protocol(mut self, protocol: Protocol) -> Self {
        self.options.export.endpoint.protocol = protocol;
        self
    }

    /// Sends a header with each batch (`OTEL_EXPORTER_OTLP_HEADERS`). It is never stored.
    ///
    /// ```
    /// let builder = mcp_trace::builder().otlp_header("X-Scope-OrgID", "shop");
    /// ```
    pub fn otlp_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let headers = &mut self.options.export.endpoint.headers;
        headers.push((name.into(), value.into()));
        self
    }

    /// Whether batches are compressed (`OTEL_EXPORTER_OTLP_COMPRESSION`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().otlp_gzip(true);
    /// ```
    pub fn otlp_gzip(mut self, on: bool) -> Self {
        self.options.export.endpoint.compression = on.then_some(Compression::Gzip);
        self
    }

    /// Trusts the roots in this PEM file in place of the system's
    /// (`OTEL_EXPORTER_OTLP_CERTIFICATE`).
    ///
    /// ```
    /// let builder = mcp_trace::builder().otlp_certificate("/etc/shop/collector-ca.pem");
    /// ```
    pub fn otlp_certificate(mut self, path: impl Into<PathBuf>) -> Self {
        self.options.export.endpoint.certificate = Some(path.into());
        self
    }

    /// Sends less content than is stored (`MCP_TRACE_OTLP_CAPTURE`).
    ///
    /// ```
    /// use mcp_trace::Capture;
    ///
    /// // Payloads stay on this machine.
    /// let builder = mcp_trace::builder().otlp_capture(Capture::Metadata);
    /// ```
    pub fn otlp_capture(mut self, level: Capture) -> Self {
        self.options.export.limits.capture = level;
        self
    }

    /// Sends only this share of sessions, each whole (`OTEL_TRACES_SAMPLER`). Parquet still gets
    /// them all.
    ///
    /// ```
    /// // One session in ten.
    /// let builder = mcp_trace::builder().otlp_sample(0.1);
    /// ```
    pub fn otlp_sample(mut self, ratio: f64) -> Self {
        match Sampling::ratio(ratio) {
            Ok(sampling) => self.options.export.limits.sampling = sampling,
            Err(error) => self.note_error(error),
        }
        self
    }

    /// Hands spans to an exporter of the OpenTelemetry SDK, in place of OTLP. It runs on a thread
    /// with no async runtime.
    ///
    /// ```
    /// use opentelemetry_sdk::trace::SpanExporter;
    ///
    /// fn record_to(exporter: impl SpanExporter + 'static) -> Result<mcp_trace::Recorder, mcp_trace::Error> {
    ///     mcp_trace::builder().exporter(exporter).build()
    /// }
    /// ```
    pub fn exporter(mut self, exporter: impl SpanExporter + 'static) -> Self {
        let make_exporter = |resource: &Value| Remote::exporter(exporter, resource);
        self.options.export.exporter = Some(Box::new(make_exporter));
        self
    }

    /// Lets no environment variable overrule these settings, as a test may want.
    ///
    /// ```
    /// let store = tempfile::tempdir()?;
    /// let recorder = mcp_trace::builder().dir(store.path()).ignore_env().build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn ignore_env(mut self) -> Self {
        self.reads_env = false;
        self
    }

    /// Caps the journal at another size than the usual one, so that a test can fill it.
    #[doc(hidden)]
    pub fn journal_cap(mut self, bytes: u64) -> Self {
        self.options.storage.journal_cap = Some(bytes);
        self
    }

    /// Sets the store's directory from a flag, which overrules `MCP_TRACE_DIR`.
    #[doc(hidden)]
    pub fn force_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.options.storage.forced_dir = Some(dir.into());
        self
    }

    /// Sets the service's name from a flag, which overrules `OTEL_SERVICE_NAME`.
    #[doc(hidden)]
    pub fn force_service_name(mut self, name: impl Into<String>) -> Self {
        self.options.resource.forced_service_name = Some(name.into());
        self
    }

    /// Says what the service's name was guessed from, which tells services of one name apart.
    #[doc(hidden)]
    pub fn service_source(mut self, source: impl Into<String>) -> Self {
        self.options.resource.service_source = Some(source.into());
        self
    }

    /// Sends no spans and no files anywhere, whatever the environment says.
    #[doc(hidden)]
    pub fn force_no_export(mut self) -> Self {
        self.options.export.is_disabled = true;
        self
    }

    /// Reads the environment. Fails if a setting that was made in code is invalid.
    pub(crate) fn into_config(self) -> Result<Config> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        if self.reads_env {
            self.options.resolve(&system::variable)
        } else {
            self.options.resolve(&|_| None)
        }
    }

    fn note_error(&mut self, error: Error) {
        if self.first_error.is_none() {
            self.first_error = Some(error);
        }
    }
}
