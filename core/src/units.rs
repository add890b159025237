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

/// A number with its unit, as in `1.5 h`.
struct Quantity {
    number: f64,
    /// In lower case.
    unit: String,
}

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let is_unit = |c: char| !c.is_ascii_digit() && c != '.';
        let (number, unit) = text.split_at(text.find(is_unit).unwrap_or(text.len()));
        Some(Self {
            number: number.parse().ok()?,
            unit: unit.trim().to_ascii_lowercase(),
        })
    }
}

/// Reads `500ms`, `30s`, `5m`, `12h`, `30d` or `2w`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    /// A thousand years, which still fits `Micros` and `Instant` arithmetic.
    const TOO_LONG: Duration = Duration::from_secs(1000 * 365 * 86_400);

    let quantity = Quantity::parse(text)?;
    let unit_seconds = match quantity.unit.as_str() {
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
    let duration = Duration::try_from_secs_f64(quantity.number * unit_seconds).ok()?;
    (duration < TOO_LONG).then_some(duration)
}

/// Reads `200B`, `64KiB`, `10MB` or `5GiB`.
pub fn parse_size(text: &str) -> Option<u64> {
    let quantity = Quantity::parse(text)?;
    let unit_bytes: u64 = match quantity.unit.as_str() {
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
    Some((quantity.number * unit_bytes as f64) as u64)
}

/// Reads `on` or `off`, or one of their usual other spellings.
pub fn parse_switch(text: &str) -> Result<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "1" | "yes" => Ok(true),
        "off" | "false" | "0" | "no" => Ok(false),
        _ => bail!("{text:?} is neither on nor off"),
    }
}

/// A size for people: `812 B`, `1.5 MiB`.
pub fn size_text(bytes: u64) -> String {
    let units = [
        (1 << 40, "TiB"),
        (1 << 30, "GiB"),
        (1 << 20, "MiB"),
        (1 << 10, "KiB"),
    ];
    for (unit_bytes, name) in units {
        if bytes >= unit_bytes {
            return format!("{:.1} {name}", bytes as f64 / unit_bytes as f64);
        }
    }
    format!("{bytes} B")
}

/// The longest beginning of a text that has at most this many bytes.
#[inline]
pub fn prefix(text: &str, bytes: usize) -> &str {
    let mut end = bytes.min(text.len());
    while !text.is_char_boundary(end) {
        end -= 1;
    }
    &text[..end]
}

/// `1 call`, `2 calls`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(0) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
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
