//! The first step of the quick test on 32 bytes at once, where the processor can.
//!
//! JSON has a colon every few dozen bytes, and going from one to the next mispredicts a branch each
//! time. A byte shuffle looks up the letters before all of them together. It takes only four bits
//! of each letter, so whatever passes is checked again.

use std::arch::x86_64::*;

const LANES: usize = 32;
/// How far before a colon a key's last two letters can stand: behind them may come `\"`.
const LOOK_BACK: usize = 4;

/// Keys are sorted into eight groups by their last letter. Each table gives, for a letter's low
/// four bits, one bit for each group in which a key has such a letter in that place.
#[derive(Clone, Default)]
pub(super) struct LetterPairs {
    last: [u8; 16],
    previous: [u8; 16],
}

/// The two tables, each twice over, since a shuffle works on each half of a vector by itself.
#[derive(Clone, Copy)]
struct Tables {
    last: __m256i,
    previous: __m256i,
}

impl LetterPairs {
    /// Adds a key's last two letters. A key of one letter may have anything before it.
    pub(super) fn add(&mut self, previous: Option<u8>, last: u8) {
        let low_bits = |letter: u8| usize::from(letter & 0x0F);
        let group = 1 << (last % 8);
        self.last[low_bits(last)] |= group;
        if let Some(previous) = previous {
            self.previous[low_bits(previous)] |= group;
        } else {
            for groups in &mut self.previous {
                *groups |= group;
            }
        }
    }

    /// Whether `confirm` holds for the position of a colon that may follow a key, or of a `u`
    /// behind a backslash. `None` if this processor cannot tell, or the text is too short.
    #[expect(unsafe_code)]
    pub(super) fn any_suspect(&self, text: &[u8], confirm: impl Fn(usize) -> bool) -> Option<bool> {
        if !is_x86_feature_detected!("avx2") {
            return None;
        }
        // SAFETY: the processor has just been found to have AVX2.
        unsafe { self.search(text, confirm) }
    }

    #[target_feature(enable = "avx2")]
    fn search(&self, text: &[u8], confirm: impl Fn(usize) -> bool) -> Option<bool> {
        let last_start = text.len().checked_sub(LOOK_BACK + LANES)?;
        let tables = Tables {
            last: bytemuck::cast([self.last; 2]),
            previous: bytemuck::cast([self.previous; 2]),
        };

        let mut start = 0;
        loop {
            let mut suspects = suspects(text[start..].first_chunk()?, tables);
            while suspects != 0 {
                if confirm(start + LOOK_BACK + suspects.trailing_zeros() as usize) {
                    return Some(true);
                }
                // Clears the lowest bit.
                suspects &= suspects - 1;
            }
            if start == last_start {
                break;
            }
            // The last window overlaps the one before it, so that it does not run past the end.
            start = last_start.min(start + LANES);
        }

        // The first few bytes have too little before them to be in any window's lanes.
        let is_suspect = |at: usize| matches!(text[at - 1..=at], [_, b':'] | [b'\\', b'u']);
        Some((1..LOOK_BACK).any(|at| is_suspect(at) && confirm(at)))
    }
}

/// A bit for each of the window's last 32 bytes that needs a closer look.
#[target_feature(enable = "avx2")]
#[inline]
fn suspects(window: &[u8; LOOK_BACK + LANES], tables: Tables) -> u32 {
    // In `back(n)`, each lane has the byte that stands `n` places before the lane's own.
    let back = |places: usize| -> __m256i {
        bytemuck::pod_read_unaligned(&window[LOOK_BACK - places..][..LANES])
    };
    let each = |byte: u8| _mm256_set1_epi8(byte as i8);
    let is = |bytes, byte| _mm256_cmpeq_epi8(bytes, each(byte));
    let is_at_most = |bytes, byte| _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, each(byte)), bytes);
    let both = |a, b| _mm256_and_si256(a, b);
    let either = |a, b| _mm256_or_si256(a, b);
    let place_in_alphabet = |bytes| _mm256_sub_epi8(either(bytes, each(0x20)), each(b'a'));

    // A key's last two letters stand before `"`, or one place further back before `\"`.
    let is_escaped = is(back(2), b'\\');
    let previous = _mm256_blendv_epi8(back(3), back(4), is_escaped);
    let last = _mm256_blendv_epi8(back(2), back(3), is_escaped);

    // A quoted word is ruled out if it ends in two letters that share no group.
    let later_letter = _mm256_max_epu8(place_in_alphabet(previous), place_in_alphabet(last));
    let is_quoted_word = both(is(back(1), b'"'), is_at_most(later_letter, 25));
    let previous_groups = _mm256_shuffle_epi8(tables.previous, previous);
    let last_groups = _mm256_shuffle_epi8(tables.last, last);
    let is_ruled_out = both(is_quoted_word, is(both(previous_groups, last_groups), 0));

    // White space and both kinds of quote come no later in ASCII than the single quote.
    let follows_quote_or_space = either(is_at_most(back(1), b'\''), is_escaped);
    let may_follow_key = _mm256_andnot_si256(is_ruled_out, follows_quote_or_space);

    let colons = both(is(back(0), b':'), may_follow_key);
    let escapes = both(is(back(0), b'u'), is(back(1), b'\\'));
    _mm256_movemask_epi8(either(colons, escapes)) as u32
}
