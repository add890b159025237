//! Finds where a JSON string ends. Most of a large message is inside strings, so this looks at many
//! bytes at once, as masks with one bit for each byte.

use super::lanes::{BLOCK, block_mask, lane_mask};

/// The position of the quote that closes the string whose content begins at `start`.
#[inline(always)]
pub(super) fn closing_quote(bytes: &[u8], start: usize) -> Option<usize> {
    short_string_end(bytes, start).or_else(|| long_string_end(bytes, start))
}

/// `N` bytes of the text. Near its end, they have to begin before the wanted position.
struct Window<'a, const N: usize> {
    bytes: &'a [u8; N],
    /// How many of the bytes lie before the wanted position.
    skipped: usize,
}

impl<'a, const N: usize> Window<'a, N> {
    /// `None` if the whole text is shorter than `N`, or has no byte at this position.
    #[inline(always)]
    fn at(bytes: &'a [u8], position: usize) -> Option<Self> {
        let start = position.min(bytes.len().checked_sub(N)?);
        let skipped = position - start;
        if skipped >= N {
            return None;
        }
        let bytes = bytes[start..].first_chunk()?;
        Some(Self { bytes, skipped })
    }
}

/// Keys and small values end within one lane, with no escape before that.
#[inline(always)]
fn short_string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let lane = Window::at(bytes, start)?;
    let first_quote = (lane_mask(lane.bytes, b'"') >> lane.skipped).trailing_zeros();
    let first_backslash = (lane_mask(lane.bytes, b'\\') >> lane.skipped).trailing_zeros();
    if first_quote < first_backslash {
        Some(start + first_quote as usize)
    } else {
        None
    }
}

#[inline(never)]
fn long_string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut search = QuoteSearch::default();
    let (blocks, rest) = bytes[start..].as_chunks();
    for (number, block) in blocks.iter().enumerate() {
        if let Some(offset) = search.next_block(block, 0) {
            return Some(start + number * BLOCK + offset);
        }
    }

    let rest_start = bytes.len() - rest.len();
    let offset = match Window::at(bytes, rest_start) {
        Some(last) => search.next_block(last.bytes, last.skipped)?,
        None => {
            let mut padded = [0; BLOCK];
            padded[..rest.len()].copy_from_slice(rest);
            search.next_block(&padded, 0)?
        }
    };
    Some(rest_start + offset)
}

/// Looks through one block after another for a quote that is not escaped.
#[derive(Default)]
struct QuoteSearch {
    /// Whether the last block ended in a backslash that escapes the first byte of the next.
    first_is_escaped: bool,
}

impl QuoteSearch {
    /// The offset of such a quote, counted from behind the block's first `skipped` bytes.
    #[inline(always)]
    fn next_block(&mut self, block: &[u8; BLOCK], skipped: usize) -> Option<usize> {
        let escaped = self.escaped_bytes(block_mask(block, b'\\') >> skipped);
        let quotes = (block_mask(block, b'"') >> skipped) & !escaped;
        if quotes == 0 {
            return None;
        }
        Some(quotes.trailing_zeros() as usize)
    }

    /// The bytes that a backslash escapes: those behind a run of backslashes of odd length.
    ///
    /// Adding a run's first bit to the run carries into the byte behind it. The run's length is odd
    /// if one of the two, the run's start and that byte, is at an even position and the other is
    /// not.
    #[inline(always)]
    fn escaped_bytes(&mut self, backslashes: u64) -> u64 {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        const ODD: u64 = !EVEN;

        let carried_in = u64::from(self.first_is_escaped);
        let backslashes = backslashes & !carried_in;
        let run_starts = backslashes & !(backslashes << 1);

        let behind_even_start = backslashes.wrapping_add(run_starts & EVEN) & !backslashes;
        let (sum, carries_out) = backslashes.overflowing_add(run_starts & ODD);
        let behind_odd_start = sum & !backslashes;

        self.first_is_escaped = carries_out;
        (behind_even_start & ODD) | (behind_odd_start & EVEN) | carried_in
    }
}
