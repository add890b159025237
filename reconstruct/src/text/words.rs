//! Numbers, times and names as people read and type them.

use mcp_trace_core::units::{self, Micros};

/// `0.40 ms`, `212 ms`, `3.1 s`, `4m 05s`, `2h 10m`.
pub fn duration(milliseconds: f64) -> String {
    let seconds = (milliseconds / 1000.0) as u64;
    // The first three ranges end where rounding would add a digit.
    match milliseconds {
        ..0.995 => format!("{milliseconds:.2} ms"),
        ..99.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        ..60_000.0 => format!("{:.1} s", milliseconds / 1000.0),
        ..3_600_000.0 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `2026-01-31 23:59:59`, in UTC.
pub fn moment(time: Micros) -> String {
    let mut text = units::rfc3339(time);
    text.truncate("YYYY-MM-DDThh:mm:ss".len());
    text.replace('T', " ")
}

/// `23:59:59.999`, in UTC.
pub(super) fn time_of_day(time: Micros) -> String {
    let text = units::rfc3339(time);
    let after_date = text.chars().skip("YYYY-MM-DDT".len());
    after_date.take("hh:mm:ss.fff".len()).collect()
}

/// A text as one word of a POSIX shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_gets_the_unit_that_suits_it() {
        let texts = [0.4, 99.96, 999.6, 245_000.0, 7_800_000.0].map(duration);
        assert_eq!(texts, ["0.40 ms", "100 ms", "1.0 s", "4m 05s", "2h 10m"]);
    }

    #[test]
    fn times_are_cut_and_not_rounded() {
        let time = units::DAY - 1;
        assert_eq!(moment(time), "1970-01-01 23:59:59");
        assert_eq!(time_of_day(time), "23:59:59.999");
    }

    #[test]
    fn a_shell_word_is_quoted_only_if_it_must_be() {
        assert_eq!(shell_word("a.b"), "a.b");
        assert_eq!(shell_word("it's"), r"'it'\''s'");
        assert_eq!(shell_word(""), "''");
    }
}
