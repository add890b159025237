//! Tells a reading of the clock from a time that is data.
//!
//! Two runs on one day give the same date, and a test that expects it fails tomorrow. So what counts
//! is whether a time is that of the run itself. For a run on 31 January at 10:07:30:
//!
//! | Time | Is | And so it |
//! |---|---|---|
//! | 31 January, 10:07:30 | a *reading* | is left open |
//! | 31 January, 18:00 | *today* | has its date left open |
//! | 2 March | *ahead*, and *may be reckoned* | stays, though it may be "in 30 days" |
//! | 2 March, 10:07:30 | *looks reckoned* | is left open if no second run can tell |

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use mcp_trace_core::units::{self, DAY, Micros, SECOND};
use serde_json::Value;

use super::dates::{days_meant, instant_of};
use crate::tokens;

const MINUTE: Micros = 60 * SECOND;
const HOUR: Micros = 60 * MINUTE;
const LONGEST_TERM: Micros = 366 * DAY;

/// Every time zone is a whole number of these away from UTC.
const ZONE_STEP: Micros = 15 * MINUTE;

/// A server rounds its times, and may run on another machine.
const SLACK: Micros = 2 * SECOND;

/// When a run took place.
pub(crate) struct Clock {
    times: RangeInclusive<Micros>,
    /// The times that the client sent, which are data whenever they are.
    sent: HashSet<String>,
    /// Other times that go with the clock, such as ten minutes from now.
    moving: HashSet<String>,
}

impl Clock {
    pub(crate) fn new(
        times: &RangeInclusive<Micros>,
        requests: impl IntoIterator<Item = Value>,
    ) -> Self {
        let mut sent = HashSet::new();
        for request in requests {
            super::for_each_text(&request, "", &mut |_, text| {
                for token in tokens::split(units::prefix(text, super::MAX_SEARCHED_BYTES)) {
                    if token.contains(|c: char| c.is_ascii_digit()) {
                        sent.insert(token.to_owned());
                    }
                }
            });
        }
        Self {
            times: times.start().saturating_sub(SLACK)..=times.end().saturating_add(SLACK),
            sent,
            moving: HashSet::new(),
        }
    }

    /// Takes these times for readings too.
    pub(crate) fn add_readings(&mut self, times: impl IntoIterator<Item = String>) {
        self.moving.extend(times);
    }

    /// Whether a token is a moment of the run, as a time or as a number since 1970.
    pub(crate) fn is_reading(&self, token: &str) -> bool {
        if self.sent.contains(token) {
            return false;
        }
        if self.moving.contains(token) {
            return true;
        }
        self.is_during_run(token) || (tokens::is_time(token) && self.is_local_reading(token))
    }

    /// The same for certain, which takes a time that has its zone.
    pub(super) fn is_during_run(&self, time: &str) -> bool {
        instant_of(time).is_some_and(|instant| self.times.contains(&instant))
    }

    /// The zone is not known, so only the minutes and the seconds can be checked.
    fn is_local_reading(&self, time: &str) -> bool {
        let has_date = !days_meant(time).is_empty();
        if has_date && !self.is_today(time) {
            return false;
        }
        let Some(of_day) = TimeOfDay::of(time) else {
            return false;
        };
        let rounding = if of_day.seconds.is_some() { 0 } else { MINUTE };
        // By chance, too many times of day have the minutes of a run. So one that has no seconds and
        // no date must have the hour too, in UTC.
        let period = if of_day.seconds.is_some() || has_date {
            ZONE_STEP
        } else {
            DAY / 2
        };
        let earliest = self.times.start().saturating_sub(rounding);
        of_day.micros().saturating_sub(earliest).rem_euclid(period)
            <= self.times.end().saturating_sub(earliest)
    }

    /// Whether a time is on the day of the run, in some zone.
    pub(crate) fn is_today(&self, time: &str) -> bool {
        let mut days = days_meant(time).into_iter();
        !self.sent.contains(time) && days.any(|midnight| self.is_on_day(midnight))
    }

    /// Where a token has the day of the run. That may be inside a name, as in `log-2026-01-31`.
    pub(super) fn today_in(&self, token: &str) -> Option<Range<usize>> {
        if self.is_today(token) {
            return Some(0..tokens::date_length(token).unwrap_or(token.len()));
        }
        if self.sent.contains(token) || tokens::is_uuid(token) {
            return None;
        }
        let later_parts = token.match_indices(['-', '_']).map(|(at, _)| at + 1);
        for start in [0].into_iter().chain(later_parts) {
            let rest = &token[start..];
            let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
            let end = start + tokens::date_length(rest).unwrap_or(digits);
            if self.is_today(&token[start..end]) {
                return Some(start..end);
            }
        }
        None
    }

    fn is_on_day(&self, midnight: Micros) -> bool {
        // Zones are up to 14 hours ahead of UTC, and 12 behind.
        let earliest = midnight - 14 * HOUR;
        let latest = midnight + DAY + 12 * HOUR;
        earliest <= *self.times.end() && *self.times.start() <= latest
    }

    /// Whether a time is well after the run. One without a zone must be on a later day in every zone.
    pub(super) fn is_ahead(&self, time: &str) -> bool {
        if let Some(instant) = instant_of(time) {
            return instant > self.times.end() + MINUTE;
        }
        let first_day = days_meant(time).into_iter().min();
        first_day.is_some_and(|midnight| midnight > *self.times.end() && !self.is_on_day(midnight))
    }

    /// Whether a time is on another day than the run, and was either sent or is a mere date. No
    /// server takes such a one from the clock, as it may take the time at which a file was made.
    pub(super) fn is_chosen_day(&self, time: &str) -> bool {
        let days = days_meant(time);
        let is_other_day = !days.is_empty() && !days.iter().any(|&day| self.is_on_day(day));
        let is_mere_date = tokens::is_time(time) && TimeOfDay::of(time).is_none();
        is_other_day && (is_mere_date || self.sent.contains(time))
    }

    /// Whether a time is soon enough to have been reckoned from the clock, as a term of 30 days is.
    pub(crate) fn may_be_reckoned(&self, time: &str) -> bool {
        let is_soon = |midnight: Micros| {
            let is_to_come = midnight > *self.times.end() || self.is_on_day(midnight);
            is_to_come && midnight <= self.times.end() + LONGEST_TERM
        };
        !self.sent.contains(time) && days_meant(time).into_iter().any(is_soon)
    }

    /// The same, and it has seconds that nobody would choose.
    pub(crate) fn looks_reckoned(&self, time: &str) -> bool {
        let seconds = TimeOfDay::of(time).and_then(|of_day| of_day.seconds);
        let is_round = matches!(seconds, None | Some(0)) || time.contains("59:59");
        self.may_be_reckoned(time) && !is_round
    }
}

struct TimeOfDay {
    hours: Micros,
    minutes: Micros,
    seconds: Option<Micros>,
}

impl TimeOfDay {
    /// `None` for a mere date.
    fn of(time: &str) -> Option<Self> {
        let (before, after) = time.split_once(':')?;
        let hours = before.rsplit(|c: char| !c.is_ascii_digit()).next()?;
        let (minutes, rest) = after.split_at_checked(2)?;
        let seconds = rest.strip_prefix(':').and_then(|rest| rest.get(..2));
        Some(Self {
            hours: hours.parse().ok()?,
            minutes: minutes.parse().ok()?,
            seconds: seconds.and_then(|seconds| seconds.parse().ok()),
        })
    }

    fn micros(&self) -> Micros {
        self.hours * HOUR + self.minutes * MINUTE + self.seconds.unwrap_or(0) * SECOND
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_time_of_the_run_is_a_reading() {
        let start = units::parse_rfc3339("2026-01-31T10:07:30Z").unwrap();
        let clock = Clock::new(
            &(start..=start + SECOND),
            [json!("due 2026-01-31T10:07:31Z")],
        );

        for reading in [
            "2026-01-31T10:07:30.5Z",
            "2026-01-31T15:37:30",
            "2026-01-31 11:07",
            "4:07:30 AM",
            "Jan 31, 2026 at 04:07 AM",
            "10:07",
            "1769854050",
            "1769854050123",
        ] {
            assert!(clock.is_reading(reading), "{reading}");
        }
        for data in [
            "2026-01-31T10:07:31Z",
            "2026-01-31T12:00:00Z",
            "2026-03-31T10:07:30Z",
            "11:07",
            "Mar 31, 2026 at 10:07:30",
            "1769850000",
            "7",
        ] {
            assert!(!clock.is_reading(data), "{data}");
        }

        assert!(clock.is_today("January 31, 2026"));
        assert!(!clock.is_today("2026-02-03"));

        assert!(clock.looks_reckoned("2026-03-02T10:07:30Z"));
        for chosen in [
            "2026-03-02T23:59:59Z",
            "2026-03-02T10:00:00Z",
            "2025-03-02T10:07:30Z",
        ] {
            assert!(!clock.looks_reckoned(chosen), "{chosen}");
        }
    }
}
