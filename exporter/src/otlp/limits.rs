//! How much is sent of what is recorded, and the variables that say so.

use mcp_trace_core::bail;
use mcp_trace_core::capture::Capture;
use mcp_trace_core::environment::{Environment, IGNORED, Reading};
use mcp_trace_core::error::{Context, Result};

use super::sampling::Sampling;

const SAMPLER_VARIABLE: &str = "OTEL_TRACES_SAMPLER";
/// The one for spans wins.
const LENGTH_VARIABLES: [&str; 2] = [
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
];
/// What follows from a bad limit. To ignore it would send more content than was meant.
const METADATA_ONLY: &str = "only metadata is sent";

/// What a receiver gets, where that is less than the store does.
#[derive(Clone, Copy)]
pub struct SpanLimits {
    /// How much content is sent.
    pub capture: Capture,
    /// Which sessions are sent.
    pub sampling: Sampling,
    /// The most characters in the value of an attribute.
    pub max_value_chars: Option<usize>,
}

impl Default for SpanLimits {
    fn default() -> Self {
        Self {
            capture: Capture::Full,
            sampling: Sampling::ALL,
            max_value_chars: None,
        }
    }
}

impl SpanLimits {
    /// Reads `MCP_TRACE_OTLP_CAPTURE`.
    pub fn read_capture(&mut self, env: &mut Environment<'_>) {
        match env.read("MCP_TRACE_OTLP_CAPTURE", METADATA_ONLY, str::parse) {
            Reading::Unset => {}
            Reading::Valid(level) => self.capture = level,
            Reading::Invalid => self.keep_content_out(),
        }
    }

    /// Reads OpenTelemetry's limits on the length of a value.
    pub fn read_lengths(&mut self, env: &mut Environment<'_>) {
        for name in LENGTH_VARIABLES {
            match env.read(name, METADATA_ONLY, parse_length) {
                Reading::Unset => {}
                Reading::Valid(chars) => self.max_value_chars = Some(chars),
                Reading::Invalid => self.keep_content_out(),
            }
        }
    }

    /// Reads `OTEL_TRACES_SAMPLER`, and its argument if it takes one.
    pub fn read_sampler(&mut self, env: &mut Environment<'_>) {
        let text = env
            .get(SAMPLER_VARIABLE)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let is_meant_to_limit = text.contains("off") || text.contains("ratio");
        let consequence = if is_meant_to_limit {
            METADATA_ONLY
        } else {
            IGNORED
        };

        let sampler = env.read(SAMPLER_VARIABLE, consequence, parse_sampler);
        if sampler.is_invalid() && is_meant_to_limit {
            self.keep_content_out();
        }
        match sampler.valid() {
            None => {}
            Some(Sampler::Fixed(sampling)) => self.sampling = sampling,
            Some(Sampler::ByRatio) => {
                let ratio = env.read("OTEL_TRACES_SAMPLER_ARG", METADATA_ONLY, parse_ratio);
                if ratio.is_invalid() {
                    self.keep_content_out();
                }
                self.sampling = ratio.valid().unwrap_or(Sampling::ALL);
            }
        }
    }

    fn keep_content_out(&mut self) {
        self.capture = self.capture.min(Capture::Metadata);
    }
}

enum Sampler {
    Fixed(Sampling),
    ByRatio,
}

/// A session has many parents, so a parent-based sampler acts as its root sampler.
fn parse_sampler(text: &str) -> Result<Sampler> {
    match text.to_ascii_lowercase().trim_start_matches("parentbased_") {
        "always_on" => Ok(Sampler::Fixed(Sampling::ALL)),
        "always_off" => Sampling::ratio(0.0).map(Sampler::Fixed),
        "traceidratio" => Ok(Sampler::ByRatio),
        _ => bail!("{text:?} is not supported; use always_on, always_off or traceidratio"),
    }
}

fn parse_ratio(text: &str) -> Result<Sampling> {
    let ratio = text.parse();
    Sampling::ratio(ratio.context(format_args!("{text:?} is no number between 0 and 1"))?)
}

fn parse_length(text: &str) -> Result<usize> {
    text.parse()
        .context(format_args!("{text:?} is no number of characters"))
}
