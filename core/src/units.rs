//! Times, durations and sizes, as they are stored and as people write them.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::bail;
use crate::error::Result;

/// Microseconds since the Unix epoch.
pub type Micros = i64;

/// The length of a second.
pub const SECOND: Micros = 1_000_000;
/// The length of a UTC day.
pub const DAY: Micros = 86_400 * SECOND;

/// The calendar form of a time.
pub fn utc(time: Micros) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(time).unwrap_or_default()
}

/// The UTC day as `YYYY-MM-DD`.
pub fn day(time: Micros) -> String {
    utc(time).date_naive().to_string()
}

/// RFC 3339 in UTC, with microseconds.
pub fn rfc3339(time: Micros) -> String {
    utc(time).to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

/// Reads RFC 3339 with any offset.
pub fn parse_rfc3339(text: &str) -> Option<Micros> {
    DateTime::parse_from_rfc3339(text)
        .ok()
        .map(|time| time.timestamp_micros())
}

fn split_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    Some((number.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// Reads `500ms`, `30s`, `5m`, `12h`, `30d` or `2w`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = split_unit(text)?;
    let seconds = match unit.as_str() {
        "ms" => 0.001,
        "s" | "sec" => 1.0,
        // A capital M is as likely to mean megabytes or months.
        "m" if text.contains('m') => 60.0,
        "min" => 60.0,
        "h" => 3600.0,
        "d" | "day" | "days" => 86_400.0,
        "w" => 604_800.0,
        _ => return None,
    };
    // A thousand years still fits `Micros` and `Instant` arithmetic.
    Duration::try_from_secs_f64(number * seconds)
        .ok()
        .filter(|duration| duration.as_secs() < 1000 * 365 * 86_400)
}

/// Reads `200B`, `64KiB`, `10MB` or `5GiB`.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = split_unit(text)?;
    let bytes: u64 = match unit.as_str() {
        "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        "tib" => 1 << 40,
        _ => return None,
    };
    Some((number * bytes as f64) as u64)
}

pub fn parse_switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "1" | "yes" => Ok(true),
        "off" | "false" | "0" | "no" => Ok(false),
        _ => bail!("{text:?} is neither on nor off"),
    }
}

/// A size for people: `812 B`, `1.5 MiB`.
pub fn size_text(bytes: u64) -> String {
    let unit = [
        (1 << 40, "TiB"),
        (1 << 30, "GiB"),
        (1 << 20, "MiB"),
        (1 << 10, "KiB"),
    ];
    match unit.into_iter().find(|(size, _)| bytes >= *size) {
        Some((size, name)) => format!("{:.1} {name}", bytes as f64 / size as f64),
        None => format!("{bytes} B"),
    }
}

/// The longest beginning of a text that has at most this many bytes.
pub fn prefix(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len()))
        .rev()
        .find_map(|end| text.get(..end))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_sizes_need_a_unit_that_is_not_ambiguous() {
        assert_eq!(parse_duration(" 1.5 h"), Some(Duration::from_secs(5400)));
        assert_eq!(parse_size("5GiB"), Some(5 << 30));
        assert_eq!(parse_size("10 mb"), Some(10_000_000));
        for text in ["30", "500M", "-1d", "d", "9999999999999d"] {
            assert_eq!(
                (parse_duration(text), parse_size(text)),
                (None, None),
                "{text}"
            );
        }
    }
}
