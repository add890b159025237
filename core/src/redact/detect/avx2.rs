//! The two passes over a whole text, on 32 bytes at once, where the processor can.
//!
//! They only say where to look, and give the same anchors as the portable passes. Those take about
//! twice as long here, which shows in a large request.

use std::arch::x86_64::*;

use crate::json::BLOCK;

const LANES: usize = 32;
/// How many bytes of a pattern are compared.
const DEPTH: usize = 4;
/// A table's byte has a bit for each of eight groups of patterns.
const GROUPS: usize = 8;

/// Patterns that have this many first bytes in common share a group.
const SHARED_BYTES: usize = 2;

/// For one place in a pattern, the groups that allow a byte there, by each half of that byte.
#[derive(Clone, Copy, Default)]
struct Place {
    by_low_half: [u8; 16],
    by_high_half: [u8; 16],
}

/// The first bytes of two lists of patterns.
#[derive(Default)]
pub(super) struct Beginnings([[Place; DEPTH]; 2]);

impl Beginnings {
    /// Adds a list of patterns in lower case.
    pub(super) fn add_list<'a>(&mut self, list: usize, patterns: impl Iterator<Item = &'a [u8]>) {
        let mut seen = Vec::new();
        for pattern in patterns {
            let beginning = &pattern[..pattern.len().min(SHARED_BYTES)];
            if !seen.contains(&beginning) {
                seen.push(beginning);
            }
            let number = seen.iter().take_while(|&&other| other != beginning).count();
            let group = 1 << (number % GROUPS);
            for (at, place) in self.0[list % 2].iter_mut().enumerate() {
                place.allow(pattern.get(at).copied(), group);
            }
        }
    }

    /// Gives `visit` each position of a text at which a pattern may begin. Returns false, and does
    /// nothing, if this processor cannot tell.
    #[expect(unsafe_code)]
    #[inline]
    pub(super) fn for_each(&self, text: &[u8], visit: impl FnMut(usize)) -> bool {
        if !is_x86_feature_detected!("avx2") {
            return false;
        }
        // SAFETY: the processor has just been found to have AVX2.
        unsafe { self.search(text, visit) };
        true
    }

    #[target_feature(enable = "avx2")]
    fn search(&self, text: &[u8], mut visit: impl FnMut(usize)) {
        let mut padded = [0; LANES + DEPTH - 1];
        for start in (0..text.len()).step_by(LANES) {
            let rest = &text[start..];
            let window = match rest.first_chunk() {
                Some(window) => window,
                None => {
                    padded.fill(0);
                    padded[..rest.len()].copy_from_slice(rest);
                    &padded
                }
            };
            let mut suspects = self.suspects(window);
            while suspects != 0 {
                visit(start + suspects.trailing_zeros() as usize);
                // Clears the lowest bit.
                suspects &= suspects - 1;
            }
        }
    }

    /// A bit for each of the window's first 32 bytes at which some group allows all places.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn suspects(&self, window: &[u8; LANES + DEPTH - 1]) -> u32 {
        let half = _mm256_set1_epi8(0x0F);
        // A shuffle works on each half of a vector by itself, so it needs its table twice over.
        let look_up = |table: [u8; 16], halves| {
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytemuck::cast(table)), halves)
        };

        let mut groups = [_mm256_set1_epi8(-1); 2];
        for at in 0..DEPTH {
            let bytes: __m256i = bytemuck::pod_read_unaligned(&window[at..][..LANES]);
            let low = _mm256_and_si256(bytes, half);
            let high = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), half);
            for (groups, places) in groups.iter_mut().zip(&self.0) {
                let by_low = look_up(places[at].by_low_half, low);
                let by_high = look_up(places[at].by_high_half, high);
                *groups = _mm256_and_si256(*groups, _mm256_and_si256(by_low, by_high));
            }
        }
        let any_group = _mm256_or_si256(groups[0], groups[1]);
        !(_mm256_movemask_epi8(_mm256_cmpeq_epi8(any_group, _mm256_setzero_si256())) as u32)
    }
}

impl Place {
    /// Allows a byte in either case, or any byte where a pattern has ended.
    fn allow(&mut self, byte: Option<u8>, group: u8) {
        let Some(byte) = byte else {
            for groups in self.by_low_half.iter_mut().chain(&mut self.by_high_half) {
                *groups |= group;
            }
            return;
        };
        self.by_low_half[usize::from(byte & 0x0F)] |= group;
        self.by_high_half[usize::from(byte >> 4)] |= group;
        self.by_high_half[usize::from((byte & !0x20) >> 4)] |= group;
    }
}

/// Gives each block's mask a bit for each byte that is part of a word, as `long_words` means it.
/// Returns false, and does nothing, if this processor cannot tell.
#[expect(unsafe_code)]
#[inline]
pub(super) fn fill_with_word_bits(blocks: &[[u8; BLOCK]], masks: &mut [u64]) -> bool {
    if !is_x86_feature_detected!("avx2") {
        return false;
    }
    // SAFETY: the processor has just been found to have AVX2.
    unsafe { word_masks(blocks, masks) };
    true
}

#[target_feature(enable = "avx2")]
fn word_masks(blocks: &[[u8; BLOCK]], masks: &mut [u64]) {
    let each = |byte: u8| _mm256_set1_epi8(byte as i8);
    let is_between = |bytes, first: u8, last: u8| {
        let distance = _mm256_sub_epi8(bytes, each(first));
        _mm256_cmpeq_epi8(_mm256_min_epu8(distance, each(last - first)), distance)
    };
    let mask_of = |bytes: __m256i| {
        let letters = is_between(_mm256_or_si256(bytes, each(0x20)), b'a', b'z');
        let digits_and_signs = is_between(bytes, b'-', b'9');
        let others = _mm256_or_si256(
            _mm256_cmpeq_epi8(bytes, each(b'_')),
            _mm256_cmpeq_epi8(bytes, each(b'+')),
        );
        let all = _mm256_or_si256(_mm256_or_si256(letters, digits_and_signs), others);
        u64::from(_mm256_movemask_epi8(all) as u32)
    };
    for (block, mask) in blocks.iter().zip(masks) {
        let [first, second]: [__m256i; 2] = bytemuck::cast(*block);
        *mask = mask_of(second) << LANES | mask_of(first);
    }
}
