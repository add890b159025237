//! Reads text as editors and shells may have saved it, up to a limit.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::units::size_text;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// The most that is read of one kind of text.
#[derive(Clone, Copy)]
pub struct TextLimit {
    /// Its size.
    pub bytes: u64,
    /// What to do about a larger one.
    pub advice: &'static str,
}

impl TextLimit {
    /// For exports, and whatever has no limit of its own.
    pub const USUAL: Self = Self {
        bytes: 2 << 30,
        advice: "split it",
    };

    pub(crate) fn check(self, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            let limit = size_text(self.bytes);
            bail!(
                "it is larger than {limit}, the most that is read; {}",
                self.advice
            );
        }
        Ok(())
    }
}

/// Reads a text file, in UTF-8 or UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    read_text_within(path, |_| TextLimit::USUAL)
}

/// The same, within the limit that `limit_for` gives for the file's first bytes.
pub fn read_text_within(path: &Path, limit_for: impl FnOnce(&[u8]) -> TextLimit) -> Result<String> {
    let file = File::open(path).cannot("read", path)?;
    let stated_bytes = file.metadata().cannot("read", path)?.len();
    let mut reader = BufReader::new(file);
    let limit = limit_for(reader.fill_buf().cannot("read", path)?);

    // A pipe or a device states no size, and so is only refused while it is read.
    limit.check(stated_bytes).cannot("read", path)?;
    read_stream(reader, limit).cannot("read", path)
}

/// Reads a stream to its end, or refuses it as soon as it passes the limit.
pub fn read_stream(stream: impl Read, limit: TextLimit) -> Result<String> {
    let mut bytes = Vec::new();
    let read = stream.take(limit.bytes + 1).read_to_end(&mut bytes);
    limit.check(read.map_err(Error::new)? as u64)?;
    decode_text(bytes)
}

/// Decodes UTF-8 or, as Windows PowerShell redirects, UTF-16, with or without a byte order mark.
fn decode_text(bytes: Vec<u8>) -> Result<String> {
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
    fn a_stream_without_an_end_is_refused_at_the_limit() {
        let limit = TextLimit {
            bytes: 1024,
            ..TextLimit::USUAL
        };
        let spaces = || std::io::repeat(b' ');
        assert_eq!(read_stream(spaces().take(1024), limit).unwrap().len(), 1024);

        let error = read_stream(spaces(), limit).unwrap_err();
        assert!(error.to_string().contains("larger than 1"), "{error}");
    }

    #[test]
    fn the_error_names_the_line_that_is_not_utf8() {
        let error = decode_text(b"{\n\xE9}".to_vec()).unwrap_err();
        assert!(error.to_string().starts_with("line 2 "), "{error}");
    }
}
