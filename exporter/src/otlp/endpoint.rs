//! The settings for an OTLP receiver, and the standard `OTEL_EXPORTER_OTLP_*` variables for them.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::environment::{Environment, IGNORED};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::pairs::parse_pairs;

/// A timeout of 0 means none. These 49 days stand for that, and can still be added to a time.
const NO_TIMEOUT: Duration = Duration::from_millis(u32::MAX as u64);

/// What a receiver is sent. OpenTelemetry calls this a signal.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Telemetry {
    /// Spans.
    #[default]
    Traces,
    /// Histograms of durations.
    Metrics,
}

impl Telemetry {
    /// Where a receiver takes it over HTTP, below its base URL.
    pub(super) fn http_path(self) -> &'static str {
        match self {
            Self::Traces => "/v1/traces",
            Self::Metrics => "/v1/metrics",
        }
    }

    /// The name of the variable that has a setting for this alone.
    fn own_variable(self, setting: &str) -> String {
        match self {
            Self::Traces => format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"),
            Self::Metrics => format!("OTEL_EXPORTER_OTLP_METRICS_{setting}"),
        }
    }
}

/// How requests are compressed.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Compression {
    Gzip,
    Zstd,
}

/// How spans travel.
///
/// ```
/// # use mcp_trace_exporter::otlp as mcp_trace;
/// use mcp_trace::Protocol;
///
/// assert_eq!(Protocol::default(), Protocol::HttpProtobuf);
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Protocol {
    /// `http/protobuf`, usually on port 4318.
    #[default]
    HttpProtobuf,
    /// `http/json`, usually on port 4318.
    HttpJson,
    /// `grpc`, usually on port 4317. It needs the `grpc` feature.
    Grpc,
}

impl FromStr for Protocol {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "http/protobuf" => Ok(Self::HttpProtobuf),
            "http/json" => Ok(Self::HttpJson),
            "grpc" => Ok(Self::Grpc),
            _ => bail!("{text:?} is no OTLP protocol; use http/protobuf, http/json or grpc"),
        }
    }
}

/// The settings for an OTLP receiver.
#[derive(Clone, Default)]
pub struct Endpoint {
    /// What it is sent.
    pub telemetry: Telemetry,
    /// The receiver's address. Without one it is `localhost`, on the protocol's usual port.
    pub url: Option<String>,
    /// Whether the URL is used as it is, without `/v1/traces`.
    pub url_is_exact: bool,
    /// How spans travel.
    pub protocol: Protocol,
    /// Names and values to send with each request. Of two with one name, the later wins.
    pub headers: Vec<(String, String)>,
    /// How requests are compressed, if they are.
    pub compression: Option<Compression>,
    /// How long one request may take.
    pub timeout: Option<Duration>,
    /// Whether a gRPC address with no scheme is reached without TLS.
    pub insecure: bool,
    /// A PEM file of the roots to trust in place of the system's.
    pub certificate: Option<PathBuf>,
    /// A PEM file of the client's certificate, for mutual TLS.
    pub client_certificate: Option<PathBuf>,
    /// A PEM file of that certificate's key.
    pub client_key: Option<PathBuf>,
}

impl Endpoint {
    /// The receiver at this URL, with the other settings from the variables. Their headers may be
    /// credentials, so those are left out if the variables name another receiver.
    pub fn at_url(url: &str, env: &mut Environment<'_>) -> Self {
        let mut endpoint = Self {
            url: Some(url.into()),
            ..Self::default()
        };

        let url_with_path = format!("{url}{}", endpoint.telemetry.http_path());
        let named = env.get(&endpoint.variable(env, "ENDPOINT"));
        if named.is_none_or(|named| named == url || named == url_with_path) {
            endpoint.read_headers(env);
        }
        endpoint.read_connection_settings(env);
        endpoint
    }

    /// Lets the variables overrule what is set. A bad one is ignored, except for the address: payloads
    /// must not go to another in its place, so [`connect`](Self::connect) fails.
    pub fn apply_env(&mut self, env: &mut Environment<'_>) {
        let name = self.variable(env, "ENDPOINT");
        if let Some(url) = env.get(&name) {
            self.url_is_exact = name == self.telemetry.own_variable("ENDPOINT");
            self.url = Some(url);
        }
        self.read_headers(env);
        self.read_connection_settings(env);
    }

    /// Checks the settings. Nothing is sent, and no certificate is loaded, until there is a span.
    #[cfg(feature = "http")]
    pub fn connect(self) -> Result<super::Remote> {
        super::network::connect(&self)
    }

    /// Fails, since this build has no HTTP client.
    #[cfg(not(feature = "http"))]
    pub fn connect(self) -> Result<super::Remote> {
        bail!(
            "OTLP needs the `http` or `grpc` feature of mcp-trace, and this server was built with neither"
        )
    }

    /// Like [`connect`](Self::connect), but `http/protobuf` goes through `opentelemetry-otlp`.
    #[cfg(feature = "opentelemetry-otlp")]
    pub fn connect_with_standard_exporter(self) -> Result<super::Remote> {
        super::network::connect_with_standard_exporter(&self)
    }

    /// The name of the variable that counts for a setting. The one for all telemetry comes second.
    fn variable(&self, env: &Environment<'_>, setting: &str) -> String {
        let own = self.telemetry.own_variable(setting);
        if env.get(&own).is_some() {
            return own;
        }
        format!("OTEL_EXPORTER_OTLP_{setting}")
    }

    fn read<T>(
        &self,
        env: &mut Environment<'_>,
        setting: &str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Option<T> {
        env.read(&self.variable(env, setting), IGNORED, parse)
            .valid()
    }

    fn read_headers(&mut self, env: &mut Environment<'_>) {
        let name = self.variable(env, "HEADERS");
        let text = env.get(&name).unwrap_or_default();
        for pair in parse_pairs(&text) {
            match pair {
                Some((key, value)) if is_header(&key, &value) => self.headers.push((key, value)),
                // The part may hold a credential, so the problem does not repeat it.
                _ => env.note_problem(
                    format_args!("{name}: write it as key=value,key=value"),
                    "a part of it is ignored",
                ),
            }
        }
    }

    fn read_connection_settings(&mut self, env: &mut Environment<'_>) {
        if let Some(protocol) = self.read(env, "PROTOCOL", str::parse) {
            self.protocol = protocol;
        }
        if let Some(compression) = self.read(env, "COMPRESSION", parse_compression) {
            self.compression = compression;
        }
        if let Some(timeout) = self.read(env, "TIMEOUT", parse_timeout) {
            self.timeout = Some(timeout);
        }
        if let Some(insecure) = self.read(env, "INSECURE", parse_boolean) {
            self.insecure |= insecure;
        }
        if let Some(path) = self.read(env, "CERTIFICATE", readable_file) {
            self.certificate = Some(path);
        }
        if let Some(path) = self.read(env, "CLIENT_CERTIFICATE", readable_file) {
            self.client_certificate = Some(path);
        }
        if let Some(path) = self.read(env, "CLIENT_KEY", readable_file) {
            self.client_key = Some(path);
        }
    }
}

/// Whether HTTP can carry a header of this name and value.
fn is_header(name: &str, value: &str) -> bool {
    let fits_name =
        |letter: char| letter.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(letter);
    let fits_value = |letter: char| letter == '\t' || !letter.is_ascii_control();
    !name.is_empty() && name.chars().all(fits_name) && value.trim().chars().all(fits_value)
}

fn parse_compression(text: &str) -> Result<Option<Compression>> {
    match text.to_ascii_lowercase().as_str() {
        "gzip" => Ok(Some(Compression::Gzip)),
        "zstd" => Ok(Some(Compression::Zstd)),
        "none" => Ok(None),
        _ => bail!("{text:?} is not supported; use gzip, zstd or none"),
    }
}

/// Reads one of OpenTelemetry's switches, which have no other spellings than these two.
pub fn parse_boolean(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" => Ok(false),
        _ => bail!("{text:?} is neither true nor false"),
    }
}

fn readable_file(text: &str) -> Result<PathBuf> {
    let path = PathBuf::from(text);
    std::fs::File::open(&path).cannot("read", &path)?;
    Ok(path)
}

fn parse_timeout(text: &str) -> Result<Duration> {
    let milliseconds: u32 = text
        .parse()
        .context(format_args!("{text:?} is no number of milliseconds"))?;
    if milliseconds == 0 {
        return Ok(NO_TIMEOUT);
    }
    Ok(Duration::from_millis(milliseconds.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(variables: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        move |name| {
            let suffix = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
            let (_, value) = variables.iter().find(|(known, _)| *known == suffix)?;
            Some(value.to_string())
        }
    }

    #[test]
    fn the_variables_for_traces_win() {
        let variables = [
            ("ENDPOINT", "http://all"),
            ("TRACES_ENDPOINT", "http://traces/in"),
            ("HEADERS", "a=b%20c, d=e"),
            ("TIMEOUT", "0"),
        ];
        let mut endpoint = Endpoint::default();
        endpoint.apply_env(&mut Environment::new(&env(&variables)));

        assert_eq!(endpoint.url.as_deref(), Some("http://traces/in"));
        assert!(endpoint.url_is_exact);
        assert_eq!(endpoint.headers[0], ("a".into(), "b c".into()));
        assert_eq!(endpoint.timeout, Some(NO_TIMEOUT));
    }

    #[test]
    fn headers_go_only_to_the_receiver_that_the_variables_name() {
        let variables = [
            ("TRACES_ENDPOINT", "http://ours/v1/traces"),
            ("HEADERS", "key=secret"),
            ("COMPRESSION", "gzip"),
        ];
        let same = Endpoint::at_url("http://ours", &mut Environment::new(&env(&variables)));
        assert_eq!(same.headers.len(), 1);

        let other = Endpoint::at_url("http://theirs", &mut Environment::new(&env(&variables)));
        assert!(other.headers.is_empty());
        assert_eq!(other.compression, Some(Compression::Gzip));
    }
}
