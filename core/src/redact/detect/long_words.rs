//! Finds the long words of a text. Tokens have too many prefixes for a fast search of all of it,
//! but a token is a long word, and those are rare.

use std::ops::Range;

use crate::json::{BLOCK, block_mask};

/// No token that is sought here is shorter.
pub(super) const MIN_WORD_BYTES: usize = 23;
/// A token begins a word, or a part of a path. Further on in a word there is only base64.
const SEARCHED_BYTES: usize = 160;
/// Room for the end of a key, as in `_PAT: "`.
const LEAD_BYTES: usize = 12;
const BLOCKS_AT_ONCE: usize = 32;

/// Long words that every message of the stateless protocol has, and that are no tokens.
const META_KEYS: [&str; 4] = [
    "io.modelcontextprotocol/protocolVersion",
    "io.modelcontextprotocol/clientCapabilities",
    "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/serverInfo",
];

/// Slashes and `+` count, so that an image in base64 is one word and not thousands.
#[inline(always)]
fn is_word_byte(byte: u8) -> bool {
    // Without branches, this compiles to vector instructions.
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit_or_sign = byte.wrapping_sub(b'-') <= b'9' - b'-';
    is_letter | is_digit_or_sign | (byte == b'_') | (byte == b'+')
}

/// A bit for each byte of a block that is part of a word, the first byte lowest.
#[inline(always)]
fn word_bits(block: &[u8; BLOCK]) -> u64 {
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(is_word_byte(byte));
    }
    block_mask(&flags, 1)
}

/// A bit for each byte of a block at which a word has just reached [`MIN_WORD_BYTES`].
#[inline(always)]
fn long_enough(previous_block: u64, block: u64) -> u64 {
    let mut runs = u128::from(block) << BLOCK | u128::from(previous_block);
    // Each step leaves the bits that end a run of this many: 2, 4, 8, 16 and 23.
    for shift in [1, 2, 4, 8, MIN_WORD_BYTES - 16] {
        runs &= runs << shift;
    }
    ((runs & !(runs << 1)) >> BLOCK) as u64
}

/// Gives `visit` the part of each long word in which a token can begin, with the end of a key that
/// may stand before it.
#[inline]
pub(super) fn for_each_beginning(text: &[u8], mut visit: impl FnMut(Range<usize>)) {
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    let mut last_block = [0; BLOCK];
    last_block[..rest.len()].copy_from_slice(rest);

    let mut previous = 0;
    let mut block_start = 0;
    let mut masks = [0; BLOCKS_AT_ONCE];
    for some_blocks in blocks.chunks(BLOCKS_AT_ONCE).chain([&[last_block][..]]) {
        let masks = &mut masks[..some_blocks.len()];
        fill_with_word_bits(some_blocks, masks);
        for &bits in masks.iter() {
            let mut ends = long_enough(previous, bits);
            while ends != 0 {
                let end = block_start + ends.trailing_zeros() as usize + 1;
                if let Some(beginning) = beginning_at(text, end - MIN_WORD_BYTES) {
                    visit(beginning);
                }
                // Clears the lowest bit.
                ends &= ends - 1;
            }
            previous = bits;
            block_start += BLOCK;
        }
    }
}

#[inline]
fn fill_with_word_bits(blocks: &[[u8; BLOCK]], masks: &mut [u64]) {
    #[cfg(target_arch = "x86_64")]
    if super::avx2::fill_with_word_bits(blocks, masks) {
        return;
    }
    for (block, mask) in blocks.iter().zip(masks) {
        *mask = word_bits(block);
    }
}

/// Whether the text begins with one of those, and its closing quote.
fn is_meta_key(text: &[u8]) -> bool {
    let mut rests = META_KEYS
        .iter()
        .filter_map(|key| text.strip_prefix(key.as_bytes()));
    rests.any(|rest| rest.starts_with(b"\""))
}

#[inline(never)]
fn beginning_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    if is_meta_key(&text[start..]) {
        return None;
    }
    let beyond_least = text[start + MIN_WORD_BYTES..].iter().take(SEARCHED_BYTES);
    let spare_bytes = beyond_least.take_while(|&&byte| is_word_byte(byte)).count();

    // Most long words are names in source code, with no digit and no capital.
    let word = &text[start..start + MIN_WORD_BYTES + spare_bytes];
    if !word
        .iter()
        .any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
    {
        return None;
    }
    Some(start.saturating_sub(LEAD_BYTES)..start + spare_bytes + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_word_is_found_once_wherever_it_stands() {
        for start in LEAD_BYTES..3 * BLOCK {
            let text = " ".repeat(start) + &"7".repeat(MIN_WORD_BYTES);
            let mut found = Vec::new();
            for_each_beginning(text.as_bytes(), |range| {
                found.push((range.start, range.end))
            });
            assert_eq!(found, [(start - LEAD_BYTES, start + 1)]);
        }
    }

    #[test]
    fn each_byte_is_sorted_alike_on_any_processor() {
        let bytes: Vec<u8> = (0..=u8::MAX).collect();
        let (blocks, _) = bytes.as_chunks();
        let mut masks = vec![0; blocks.len()];
        fill_with_word_bits(blocks, &mut masks);
        assert_eq!(masks, blocks.iter().map(word_bits).collect::<Vec<_>>());
    }
}
