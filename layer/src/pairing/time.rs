//! The times of a call, worked out from clock readings that are passed in.

use std::time::{Duration, Instant};

use mcp_trace_core::units::Micros;

/// A reading of both clocks.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The time of day, which is what gets stored.
    pub(crate) time: Micros,
    /// What durations are measured with, since the time of day can be set back.
    pub(crate) instant: Instant,
}

/// When something began and ended.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Timing {
    pub(crate) start_time: Micros,
    pub(crate) end_time: Micros,
    pub(crate) duration: Duration,
}

impl Moment {
    /// The timing of something that began at this moment.
    pub(crate) fn until(self, end: Instant) -> Timing {
        let duration = end.saturating_duration_since(self.instant);
        Timing {
            start_time: self.time,
            end_time: self.time + duration.as_micros() as Micros,
            duration,
        }
    }
}

impl Timing {
    pub(crate) fn duration_ms(self) -> f64 {
        // A number of 128 bits would take a call into a library to become a float.
        self.duration.as_nanos() as u64 as f64 / 1e6
    }
}
