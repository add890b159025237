//! The colour codes that loggers write for a terminal.

const ESCAPE: char = '\x1b';
const MAX_CODE_BYTES: usize = 32;

/// A text without its colours. Any other control sequence stays, for whoever shows it to escape.
pub fn without(text: &str) -> String {
    let mut pieces = text.split(ESCAPE);
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match code_length(piece.as_bytes()) {
            Some(length) => plain.push_str(&piece[length..]),
            None => {
                plain.push(ESCAPE);
                plain.push_str(piece);
            }
        }
    }
    plain
}

/// The length of the `[1;32m` that a text begins with.
pub(crate) fn code_length(text: &[u8]) -> Option<usize> {
    let numbers = text.strip_prefix(b"[")?.iter().take(MAX_CODE_BYTES);
    let length = numbers
        .take_while(|&&byte| byte.is_ascii_digit() || byte == b';')
        .count();
    match text.get(1 + length)? {
        // `grep` follows each colour with `[K`.
        b'm' | b'K' => Some(length + 2),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_go_and_other_sequences_stay() {
        assert_eq!(without("\x1b[2m12:00\x1b[0m \x1b[1;32mé\x1b[m"), "12:00 é");
        assert_eq!(without("a\x1b]0;title\x07\x1b"), "a\x1b]0;title\x07\x1b");
    }
}
