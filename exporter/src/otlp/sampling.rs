//! Sampling, which keeps or leaves out whole sessions.

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::stable_hash;

const SAMPLER: &str = "OTEL_TRACES_SAMPLER";
const SAMPLER_ARG: &str = "OTEL_TRACES_SAMPLER_ARG";

/// The share of sessions that is sent.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Sampling {
    pub(super) ratio: f64,
}

impl Sampling {
    /// Every session.
    pub const ALL: Self = Self { ratio: 1.0 };

    /// A share between 0 and 1.
    pub fn ratio(ratio: f64) -> Result<Self> {
        if !(0.0..=1.0).contains(&ratio) {
            bail!("the sampling ratio {ratio} is not between 0 and 1");
        }
        Ok(Self { ratio })
    }

    /// Whether the session is sent. Every process decides the same.
    pub fn keeps(self, session: &str) -> bool {
        if self.ratio >= 1.0 {
            return true;
        }
        let hash = stable_hash(session.as_bytes()) as f64;
        hash < self.ratio * u64::MAX as f64
    }

    /// Reads `OTEL_TRACES_SAMPLER`. A session has many parents, so a parent-based sampler acts as
    /// its root sampler.
    pub fn from_env(env: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let Some(sampler) = env(SAMPLER) else {
            return Ok(None);
        };

        let lowercase = sampler.to_ascii_lowercase();
        let ratio = match lowercase.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => parse_ratio(env(SAMPLER_ARG))?,
            _ => bail!(
                "{SAMPLER}: {sampler:?} is not supported; use always_on, always_off or traceidratio"
            ),
        };
        let sampling = Self::ratio(ratio).context(SAMPLER_ARG)?;
        Ok(Some(sampling))
    }
}

fn parse_ratio(argument: Option<String>) -> Result<f64> {
    let Some(text) = argument else {
        return Ok(1.0);
    };
    text.parse().context(format_args!(
        "{SAMPLER_ARG}: {text:?} is no number between 0 and 1"
    ))
}
