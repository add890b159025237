//! Sampling, which keeps or leaves out whole sessions.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::stable_hash;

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
}
