//! The test of [`Keys::may_match_json`](super::keys::Keys::may_match_json) on 32 colons at once, where the processor can.
//!
//! JSON has a colon every few dozen bytes, and going from one to the next mispredicts a branch each time. A byte shuffle
//! looks up the letters before all of them together. It takes only four bits of each, so what passes is checked again.

use std::arch::x86_64::*;

const LANES: usize = 32;
/// How far before a colon a key's last two letters can stand: behind them come `\"`.
const LOOK_BACK: usize = 4;

/// By a letter's low four bits, one bit for each group of keys that end with it, or have it next to last.
#[derive(Clone, Default)]
pub(super) struct LetterPairs {
    last: [u8; 16],
    previous: [u8; 16],
}

impl LetterPairs {
    pub(super) fn add(&mut self, previous: Option<u8>, last: u8) {
        let group = 1 << (last % 8);
        self.last[usize::from(last & 15)] |= group;
        for (low_bits, groups) in (0..).zip(&mut self.previous) {
            *groups |= if previous.is_none_or(|previous| previous & 15 == low_bits) {
                group
            } else {
                0
            };
        }
    }

    /// Whether `confirm` holds for the place of a colon that may follow a key, or of a `u` behind a backslash. `None` if
    /// this processor cannot tell, or the text is too short.
    #[expect(unsafe_code)]
    pub(super) fn any_suspect(&self, text: &[u8], confirm: impl Fn(usize) -> bool) -> Option<bool> {
        // SAFETY: the processor has just been found to have AVX2.
        is_x86_feature_detected!("avx2").then(|| unsafe { self.search(text, confirm) })?
    }

    #[target_feature(enable = "avx2")]
    fn search(&self, text: &[u8], confirm: impl Fn(usize) -> bool) -> Option<bool> {
        let last_start = text.len().checked_sub(LOOK_BACK + LANES)?;
        let tables = [self.previous, self.last].map(|table| bytemuck::cast([table; 2]));
        let mut start = 0;
        loop {
            let mut suspects = suspects(text[start..].first_chunk()?, tables);
            while suspects != 0 {
                if confirm(start + LOOK_BACK + suspects.trailing_zeros() as usize) {
                    return Some(true);
                }
                suspects &= suspects - 1;
            }
            if start == last_start {
                return Some((1..LOOK_BACK).any(|at| {
                    matches!(text[at - 1..=at], [_, b':'] | [b'\\', b'u']) && confirm(at)
                }));
            }
            start = last_start.min(start + LANES);
        }
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn suspects(window: &[u8; LOOK_BACK + LANES], [previous_groups, last_groups]: [__m256i; 2]) -> u32 {
    let back = |places: usize| {
        bytemuck::pod_read_unaligned::<__m256i>(&window[LOOK_BACK - places..][..LANES])
    };
    let each = |byte: u8| _mm256_set1_epi8(byte as i8);
    let is = |bytes, byte| _mm256_cmpeq_epi8(bytes, each(byte));
    let is_at_most = |bytes, byte| _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, each(byte)), bytes);
    let place_in_alphabet = |bytes| _mm256_sub_epi8(_mm256_or_si256(bytes, each(0x20)), each(b'a'));

    let is_escaped = is(back(2), b'\\');
    let previous = _mm256_blendv_epi8(back(3), back(4), is_escaped);
    let last = _mm256_blendv_epi8(back(2), back(3), is_escaped);
    let are_letters = is_at_most(
        _mm256_max_epu8(place_in_alphabet(previous), place_in_alphabet(last)),
        25,
    );
    let groups = _mm256_and_si256(
        _mm256_shuffle_epi8(previous_groups, previous),
        _mm256_shuffle_epi8(last_groups, last),
    );
    let is_other_word = _mm256_and_si256(
        _mm256_and_si256(is(back(1), b'"'), are_letters),
        is(groups, 0),
    );

    let follows_key = _mm256_andnot_si256(
        is_other_word,
        _mm256_or_si256(is_at_most(back(1), b'\''), is_escaped),
    );
    let colons = _mm256_and_si256(is(back(0), b':'), follows_key);
    let escapes = _mm256_and_si256(is(back(0), b'u'), is(back(1), b'\\'));
    _mm256_movemask_epi8(_mm256_or_si256(colons, escapes)) as u32
}
