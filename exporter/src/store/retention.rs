//! How much a store keeps, and how that is written in settings and messages.

use std::fmt;
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::units::{self, Micros};
use serde::{Deserialize, Serialize};

const SECONDS_PER_DAY: u64 = 86_400;

/// How much a store keeps. With neither limit it keeps everything.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub struct Retention {
    /// A UTC day goes once all of it is older than this.
    pub max_age: Option<Duration>,
    /// The oldest files go while the Parquet files together are larger than this.
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// What the default directory keeps.
    pub const DEFAULT: Self = Self {
        max_age: Some(Duration::from_secs(30 * SECONDS_PER_DAY)),
        max_bytes: Some(5 << 30),
    };

    /// Reads `30d`, `5GiB`, both with a comma, or `off`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut retention = Self::default();
        if text.trim().eq_ignore_ascii_case("off") {
            return Ok(retention);
        }

        for part in text.split(',') {
            if let Some(age) = units::parse_duration(part)
                && !age.is_zero()
            {
                retention.max_age = Some(age);
            } else if let Some(bytes) = units::parse_size(part)
                && bytes > 0
            {
                retention.max_bytes = Some(bytes);
            } else {
                bail!(
                    "{part:?} is neither an age nor a size; write it like 30d,5GiB, or off to keep everything"
                );
            }
        }
        Ok(retention)
    }

    pub(crate) fn keeps_everything(&self) -> bool {
        self.max_age.is_none() && self.max_bytes.is_none()
    }

    /// The retention that keeps whatever either of the two keeps by age, and by size.
    pub(crate) fn or_more(&self, other: &Self) -> Self {
        Self {
            max_age: self.max_age.zip(other.max_age).map(|(a, b)| a.max(b)),
            max_bytes: self.max_bytes.zip(other.max_bytes).map(|(a, b)| a.max(b)),
        }
    }

    /// The start of the oldest UTC day that is not too old.
    pub(crate) fn oldest_day_kept(&self, now: Micros) -> Micros {
        let Some(max_age) = self.max_age else {
            return 0;
        };
        let cutoff = (now - max_age.as_micros() as Micros).max(0);
        cutoff - cutoff % units::DAY
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = self.max_age.map(days_to_two_decimals);
        let size = self.max_bytes.map(units::size_text);
        match (days, size) {
            (Some(days), Some(size)) => write!(f, "{days} days, at most {size}"),
            (Some(days), None) => write!(f, "{days} days"),
            (None, Some(size)) => write!(f, "at most {size}"),
            (None, None) => f.write_str("no limit"),
        }
    }
}

fn days_to_two_decimals(age: Duration) -> f64 {
    let hundredths = age.as_secs_f64() / (SECONDS_PER_DAY / 100) as f64;
    hundredths.round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_and_a_size_come_in_any_order() {
        assert_eq!(Retention::parse("30d,5GiB").unwrap(), Retention::DEFAULT);
        assert_eq!(Retention::parse("5GiB,30d").unwrap(), Retention::DEFAULT);
    }

    #[test]
    fn off_keeps_everything_and_zero_is_refused() {
        assert!(Retention::parse(" OFF ").unwrap().keeps_everything());
        assert!(Retention::parse("0d").is_err());
        assert!(Retention::parse("").is_err());
    }

    #[test]
    fn a_day_is_kept_while_any_of_it_is_young_enough() {
        let retention = Retention::parse("1d").unwrap();
        assert_eq!(
            retention.oldest_day_kept(10 * units::DAY - 1),
            8 * units::DAY
        );
        assert_eq!(retention.oldest_day_kept(10 * units::DAY), 9 * units::DAY);
    }
}
