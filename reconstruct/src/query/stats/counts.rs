//! Totals over some calls, and the rule for when their errors have jumped.

/// The fewest calls that show what is usual for a tool.
pub(super) const MIN_HISTORY: usize = 20;

/// The fewest errors that make a jump.
const JUMP_MIN_ERRORS: u64 = 5;
/// How far the error rate of a jump must be above the usual one.
const JUMP_MARGIN: f64 = 0.1;
/// How many times the usual rate it must be, on top of the margin.
const JUMP_FACTOR: f64 = 3.0;
/// The most of the usual rate that is multiplied, so that a tool that often fails can still jump.
const MAX_MULTIPLIED_RATE: f64 = 0.2;

#[derive(Clone, Copy, Default)]
pub(super) struct CallCounts {
    pub(super) calls: u64,
    pub(super) errors: u64,
    /// The calls that have a duration. One that never ended has none.
    ended: u64,
    total_ms: f64,
    pub(super) max_ms: Option<f32>,
}

impl CallCounts {
    pub(super) fn add(&mut self, has_failed: bool, duration_ms: Option<f32>) {
        self.calls += 1;
        self.errors += u64::from(has_failed);
        if let Some(duration_ms) = duration_ms {
            self.ended += 1;
            self.total_ms += f64::from(duration_ms);
            self.max_ms = Some(duration_ms.max(self.max_ms.unwrap_or(0.0)));
        }
    }

    pub(super) fn mean_ms(&self) -> Option<f64> {
        (self.ended > 0).then(|| self.total_ms / self.ended as f64)
    }

    pub(super) fn error_rate(&self) -> f64 {
        self.errors as f64 / self.calls.max(1) as f64
    }

    /// Describes a part of these calls, if it fails far more often than the rest.
    pub(super) fn describe_jump_in(&self, part: &Self) -> Option<String> {
        let rest = Self {
            calls: self.calls - part.calls,
            errors: self.errors - part.errors,
            ..Self::default()
        };
        if rest.calls < MIN_HISTORY as u64 || part.errors < JUMP_MIN_ERRORS {
            return None;
        }

        let usual = rest.error_rate();
        let multiple = JUMP_FACTOR * usual.min(MAX_MULTIPLIED_RATE);
        let rate = part.error_rate();
        if rate < JUMP_MARGIN + multiple || rate <= usual + JUMP_MARGIN {
            return None;
        }
        Some(format!(
            "{} of {} calls failed, against {:.1}% otherwise",
            part.errors,
            part.calls,
            100.0 * usual
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing(errors: u64, calls: u64) -> CallCounts {
        CallCounts {
            calls,
            errors,
            ..CallCounts::default()
        }
    }

    #[test]
    fn a_jump_needs_a_history_enough_errors_and_a_much_higher_rate() {
        let part = failing(5, 20);
        assert_eq!(
            failing(6, 120).describe_jump_in(&part).as_deref(),
            Some("5 of 20 calls failed, against 1.0% otherwise")
        );
        assert_eq!(failing(5, 39).describe_jump_in(&part), None);
        assert_eq!(failing(15, 120).describe_jump_in(&part), None);
        assert_eq!(failing(4, 120).describe_jump_in(&failing(4, 4)), None);
    }
}
