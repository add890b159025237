//! `--since` and `--until`, and the ways to write a time.

use std::ops::RangeInclusive;

use mcp_trace_core::units::{self, DAY, Micros};
use mcp_trace_exporter::system;

const HOW_TO_WRITE_A_TIME: &str = "write an age (90m, 12h, 7d), today, yesterday, \
    or a date or time in UTC (2026-01-31, \"2026-01-31 22:00\")";

#[derive(clap::Args)]
pub(crate) struct Times {
    /// From this time on: an age such as 12h, or a date or time in UTC
    #[arg(long, value_name = "TIME", value_parser = when)]
    since: Option<When>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = when)]
    until: Option<When>,
}

impl Times {
    pub(crate) fn new(since: Option<When>, until: Option<When>) -> Self {
        Self { since, until }
    }

    pub(crate) fn range(&self) -> RangeInclusive<Micros> {
        let first = self.since.map_or(0, |since| since.first);
        let last = self.until.map_or(Micros::MAX, |until| until.last);
        first..=last
    }

    /// `None` if neither flag is given.
    pub(crate) fn chosen_range(&self) -> Option<RangeInclusive<Micros>> {
        let is_chosen = self.since.is_some() || self.until.is_some();
        is_chosen.then(|| self.range())
    }
}

/// A moment, or the whole day that a bare date names.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct When {
    pub(crate) first: Micros,
    pub(crate) last: Micros,
}

impl When {
    fn moment(time: Micros) -> Self {
        Self {
            first: time,
            last: time,
        }
    }

    fn day_from(midnight: Micros) -> Self {
        Self {
            first: midnight,
            last: midnight + DAY - 1,
        }
    }

    fn parse(text: &str, now: Micros) -> Option<Self> {
        let last_midnight = now - now % DAY;
        if text.eq_ignore_ascii_case("today") {
            return Some(Self::day_from(last_midnight));
        }
        if text.eq_ignore_ascii_case("yesterday") {
            return Some(Self::day_from(last_midnight - DAY));
        }
        if let Some(midnight) = units::parse_rfc3339(&format!("{text}T00:00:00Z")) {
            return Some(Self::day_from(midnight));
        }
        if let Some(age) = units::parse_duration(text.trim_end_matches(" ago")) {
            return Some(Self::moment(now - age.as_micros() as Micros));
        }

        // The zone, or the seconds and the zone, may be left out.
        for ending in ["", "Z", ":00Z"] {
            if let Some(time) = units::parse_rfc3339(&format!("{text}{ending}")) {
                return Some(Self::moment(time));
            }
        }
        None
    }
}

/// Reads an age, a day or a time.
pub(crate) fn when(text: &str) -> Result<When, &'static str> {
    When::parse(text.trim(), system::now()).ok_or(HOW_TO_WRITE_A_TIME)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Micros = 3600 * units::SECOND;
    /// Noon on 3 January 1970.
    const NOW: Micros = 2 * DAY + 12 * HOUR;

    #[test]
    fn a_date_or_a_days_name_is_the_whole_day() {
        for text in ["Yesterday", "1970-01-02"] {
            assert_eq!(When::parse(text, NOW), Some(When::day_from(DAY)), "{text}");
        }
    }

    #[test]
    fn an_age_or_a_time_is_a_moment() {
        let moment = Some(When::moment(NOW - 2 * HOUR));
        for text in [
            "2h",
            "2h ago",
            "1970-01-03 10:00",
            "1970-01-03T11:00:00+01:00",
        ] {
            assert_eq!(When::parse(text, NOW), moment, "{text}");
        }
        assert_eq!(When::parse("2", NOW), None);
    }
}
