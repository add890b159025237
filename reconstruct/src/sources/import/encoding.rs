//! Reads text as editors and shells may have saved it.

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::units::size_text;

const MAX_FILE_BYTES: u64 = 2 << 30;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Reads a text file. See [`decode_text`] for its encoding.
pub fn read_text(path: &Path) -> Result<String> {
    if path.metadata().cannot("read", path)?.len() > MAX_FILE_BYTES {
        bail!(
            "{} is larger than {}, the most that is read; split it",
            path.display(),
            size_text(MAX_FILE_BYTES)
        );
    }
    let bytes = std::fs::read(path).cannot("read", path)?;
    decode_text(bytes).cannot("read", path)
}

/// Decodes UTF-8 or, as Windows PowerShell redirects, UTF-16, with or without a byte order mark.
pub fn decode_text(bytes: Vec<u8>) -> Result<String> {
    // Without a mark, UTF-16 shows by the zero byte in its first character, which is ASCII.
    let mut text = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => decode_utf16(&bytes, u16::from_be_bytes)?,
        _ => decode_utf8(bytes)?,
    };

    let mark_bytes = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
    text.drain(..mark_bytes);
    Ok(text)
}

fn decode_utf16(bytes: &[u8], read_unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, _odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(read_unit).collect();
    String::from_utf16(&units).map_err(Error::new)
}

fn decode_utf8(bytes: Vec<u8>) -> Result<String> {
    match String::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(error) => {
            let line = line_number(error.as_bytes(), error.utf8_error().valid_up_to());
            bail!("line {line} is not UTF-8; save the file as UTF-8");
        }
    }
}

/// The number of the line that holds the byte at `offset`. The first line is 1.
pub(super) fn line_number(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset]).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf8_and_utf16_are_read_with_or_without_a_mark() {
        for text in ["{é}", "\u{feff}{é}"] {
            let utf8 = text.as_bytes().to_vec();
            let little_endian = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big_endian = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [utf8, little_endian, big_endian] {
                assert_eq!(decode_text(bytes).unwrap(), "{é}");
            }
        }
    }

    #[test]
    fn the_error_names_the_line_that_is_not_utf8() {
        let error = decode_text(b"{\n\xE9}".to_vec()).unwrap_err();
        assert!(error.to_string().starts_with("line 2 "), "{error}");
    }
}
