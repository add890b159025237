//! The standard `OTEL_*` variables for an OTLP exporter and a sampler.

use std::path::PathBuf;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};

/// How spans travel.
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

impl std::str::FromStr for Protocol {
    type Err = mcp_trace_core::error::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "http/protobuf" => Ok(Self::HttpProtobuf),
            "http/json" => Ok(Self::HttpJson),
            "grpc" => Ok(Self::Grpc),
            _ => bail!("{text:?} is no OTLP protocol; use http/protobuf, http/json or grpc"),
        }
    }
}

/// An OTLP receiver.
#[derive(Clone, Default)]
#[allow(
    missing_docs,
    reason = "each is the OTEL_EXPORTER_OTLP_* variable of the same name"
)]
pub struct Endpoint {
    pub url: Option<String>,
    /// Whether the URL is used as it is, without `/v1/traces`.
    pub url_is_exact: bool,
    pub protocol: Protocol,
    pub headers: Vec<(String, String)>,
    pub gzip: bool,
    pub timeout: Option<Duration>,
    pub insecure: bool,
    pub certificate: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

/// Reads `key=value,key=value` with percent-encoding. A part without `=` gives `None`.
pub fn parse_pairs(text: &str) -> impl Iterator<Item = Option<(String, String)>> {
    let decode = |text: &str| {
        percent_encoding::percent_decode_str(text.trim())
            .decode_utf8_lossy()
            .into_owned()
    };
    let parts = text.split(',').filter(|part| !part.trim().is_empty());
    parts.map(move |part| {
        part.split_once('=')
            .map(|(key, value)| (decode(key), decode(value)))
    })
}

impl Endpoint {
    /// Lets the variables overrule what is set.
    pub fn apply_env(&mut self, env: &dyn Fn(&str) -> Option<String>) -> Result<()> {
        let lookup = |suffix: &str| {
            let names = [
                format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"),
                format!("OTEL_EXPORTER_OTLP_{suffix}"),
            ];
            names
                .into_iter()
                .find_map(|name| env(&name).map(|value| (name, value)))
        };
        if let Some((name, url)) = lookup("ENDPOINT") {
            (self.url, self.url_is_exact) = (Some(url), name.contains("TRACES"));
        }
        if let Some((name, protocol)) = lookup("PROTOCOL") {
            self.protocol = protocol.parse().context(name)?;
        }
        if let Some((name, headers)) = lookup("HEADERS") {
            // The value may hold a credential, so the error does not repeat it.
            let headers: Option<Vec<_>> = parse_pairs(&headers).collect();
            self.headers.extend(
                headers
                    .ok_or("write it as key=value,key=value")
                    .context(name)?,
            );
        }
        if let Some((name, compression)) = lookup("COMPRESSION") {
            self.gzip = match compression.to_ascii_lowercase().as_str() {
                "gzip" => true,
                "none" => false,
                _ => bail!("{name}: {compression:?} is not supported; use gzip or none"),
            };
        }
        if let Some((name, timeout)) = lookup("TIMEOUT") {
            let milliseconds: u32 = timeout.parse().context(format_args!(
                "{name}: {timeout:?} is no number of milliseconds"
            ))?;
            self.timeout = Some(Duration::from_millis(
                if milliseconds == 0 {
                    u32::MAX
                } else {
                    milliseconds
                }
                .into(),
            ));
        }
        self.insecure |=
            lookup("INSECURE").is_some_and(|(_, value)| value.eq_ignore_ascii_case("true"));
        let paths = [
            ("CERTIFICATE", &mut self.certificate),
            ("CLIENT_CERTIFICATE", &mut self.client_certificate),
            ("CLIENT_KEY", &mut self.client_key),
        ];
        for (suffix, path) in paths {
            *path = lookup(suffix)
                .map(|(_, value)| value.into())
                .or(path.take());
        }
        Ok(())
    }

    /// Checks the settings. Nothing is sent, and no certificate is loaded, until there is a span.
    #[cfg(not(feature = "http"))]
    pub fn connect(self) -> Result<super::Remote> {
        bail!(
            "OTLP needs the `http` or `grpc` feature of mcp-trace, and this server was built with neither"
        )
    }
}

/// The share of sessions that is sent.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Sampling(pub(super) f64);

impl Sampling {
    /// Every session.
    pub const ALL: Self = Self(1.0);

    /// A share between 0 and 1.
    pub fn ratio(ratio: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&ratio) {
            bail!("the sampling ratio {ratio} is not between 0 and 1");
        }
        Ok(Self(ratio))
    }

    /// Whether the session is sent. Every process decides the same.
    pub fn keeps(self, session: &str) -> bool {
        self.0 >= 1.0
            || (mcp_trace_core::ids::stable_hash(session.as_bytes()) as f64)
                < self.0 * u64::MAX as f64
    }

    /// Reads `OTEL_TRACES_SAMPLER`. A session has many parents, so a parent-based sampler acts as its root sampler.
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let Some(sampler) = env("OTEL_TRACES_SAMPLER") else {
            return Ok(None);
        };
        let ratio = match sampler
            .to_ascii_lowercase()
            .trim_start_matches("parentbased_")
        {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => {
                let ratio = env("OTEL_TRACES_SAMPLER_ARG").unwrap_or("1".into());
                ratio.parse().context(format_args!(
                    "OTEL_TRACES_SAMPLER_ARG: {ratio:?} is no number between 0 and 1"
                ))?
            }
            _ => bail!(
                "OTEL_TRACES_SAMPLER: {sampler:?} is not supported; use always_on, always_off or traceidratio"
            ),
        };
        Self::ratio(ratio)
            .map(Some)
            .context("OTEL_TRACES_SAMPLER_ARG")
    }
}
