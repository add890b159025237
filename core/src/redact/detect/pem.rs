//! Private keys in PEM blocks. The lines around the key stay, so a reader sees what was there.

use std::ops::Range;

use super::finding::{Finding, MARGIN_BYTES, Secret};
use super::looks;
use super::stretch::Stretch;
use super::words::last_run;

pub(in crate::redact) const RULE: &str = "pem";
const BEGIN: &[u8] = b"-----BEGIN";
const END: &[u8] = b"-----END";
const PRIVATE_KEY: &str = "PRIVATE KEY";

/// A shorter run of base64 is a line of the key only if it is the last.
const MIN_LINE_BYTES: usize = 16;

/// `anchor` is where `PRIVATE KEY` stands.
pub(super) fn find(stretch: &Stretch, anchor: usize) -> Option<Finding> {
    let kind = last_run(stretch.before(anchor), |byte| byte != b'-');
    if !kind.starts_with(b"BEGIN") {
        return None;
    }
    let title_end = stretch.behind(anchor, PRIVATE_KEY)?;
    let title_end = stretch.behind(title_end, " BLOCK").unwrap_or(title_end);
    let body_start = stretch.behind(title_end, "----")?;

    let lines = lines_of_key(stretch, body_start);
    if lines.is_empty() {
        return None;
    }
    Some(Finding {
        rule: RULE.to_owned(),
        secrets: lines.into_iter().map(Secret::from).collect(),
    })
}

/// The runs of base64 up to the end of the block. Between them may be quotes, line numbers or the
/// marks of a diff, which stay. Runs with only white space between them become one.
fn lines_of_key(stretch: &Stretch, body_start: usize) -> Vec<Range<usize>> {
    let mut lines: Vec<Range<usize>> = Vec::new();
    let mut last_word = None;
    let mut at = body_start;
    let mut key_end = body_start;

    while at < stretch.len() && at - key_end < MARGIN_BYTES {
        if stretch.rest(at).starts_with(END) {
            if !lines.is_empty() {
                lines.extend(last_word);
            }
            break;
        }
        let end = stretch.skip(at, is_of_base64);
        let word = &stretch.bytes()[at..end];
        if word.len() >= MIN_LINE_BYTES && !looks::is_wording(word) {
            lines.push(at..end);
            last_word = None;
            key_end = end;
        } else if word.len() >= 4 && word.len().is_multiple_of(4) && !looks::is_number(word) {
            last_word = Some(at..end);
        }
        at = end.max(at + 1);
    }

    lines.dedup_by(|next, line| {
        let is_adjacent = stretch.skip_space(line.end) == next.start;
        if is_adjacent {
            line.end = next.end;
        }
        is_adjacent
    });
    lines
}

fn is_of_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(&byte)
}

/// Follows a stream that is recorded line by line, such as stderr. A line of a private key shows
/// nothing by itself.
#[derive(Default)]
pub(in crate::redact) struct PrivateKeyLines {
    is_inside: bool,
}

impl PrivateKeyLines {
    /// Takes the next line, and says whether it is part of a key.
    pub(in crate::redact) fn is_secret(&mut self, line: &str) -> bool {
        let has = |text: &[u8]| memchr::memmem::find(line.as_bytes(), text).is_some();
        if has(BEGIN) || has(END) {
            self.is_inside = has(PRIVATE_KEY.as_bytes()) && !has(END);
            return false;
        }
        if !self.is_inside {
            return false;
        }

        // A logger may put its time before each line, and a key may begin with headers.
        let last_word = line
            .split_ascii_whitespace()
            .next_back()
            .unwrap_or_default();
        let is_header = line.is_empty() || line.contains("Proc-Type") || line.contains("DEK-Info");
        let is_base64 = last_word.len().is_multiple_of(2) && last_word.bytes().all(is_of_base64);
        self.is_inside = is_header || is_base64;
        is_base64 && !last_word.is_empty()
    }
}
