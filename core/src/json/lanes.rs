//! Compares many bytes at once, giving a mask with one bit for each, the first byte lowest.
//!
//! A SIMD crate would do it too, but is slow to compile, and every server would wait for it.

/// The bytes that one instruction compares.
pub(super) const LANE: usize = 16;
/// The bytes that one 64-bit mask describes.
pub(crate) const BLOCK: usize = 4 * LANE;

/// A bit for each byte of the lane that equals `byte`.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[expect(unsafe_code)]
#[inline(always)]
pub(super) fn lane_mask(lane: &[u8; LANE], byte: u8) -> u32 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};
    // SAFETY: the target has SSE2, and the load reads the lane's 16 bytes at any alignment.
    unsafe {
        let bytes = _mm_loadu_si128(lane.as_ptr().cast());
        let equal = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8));
        _mm_movemask_epi8(equal) as u32
    }
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
pub(super) use lane_mask_by_words as lane_mask;

/// The same on any processor, with eight bytes in each number.
#[cfg(any(test, not(all(target_arch = "x86_64", target_feature = "sse2"))))]
#[inline(always)]
pub(super) fn lane_mask_by_words(lane: &[u8; LANE], byte: u8) -> u32 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7F; 8]);
    /// Multiplying by this lines the highest bit of each byte up in the highest byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;

    let (words, _) = lane.as_chunks();
    let mut mask = 0;
    for word in words.iter().rev() {
        let difference = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
        // This sets the highest bit of each byte that is zero, and no other bit.
        let is_zero = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        let bits = is_zero.wrapping_mul(GATHER) >> 56;
        mask = mask << 8 | bits as u32;
    }
    mask
}

/// A bit for each byte of the block that equals `byte`.
#[inline(always)]
pub(crate) fn block_mask(block: &[u8; BLOCK], byte: u8) -> u64 {
    let (lanes, _) = block.as_chunks();
    let mut mask = 0;
    for lane in lanes.iter().rev() {
        mask = mask << LANE | u64::from(lane_mask(lane, byte));
    }
    mask
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_give_a_bit_for_each_equal_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let byte = random.u8(..);
            let lane = [(); LANE]
                .map(|()| [byte, byte ^ 0x80, byte ^ 1, random.u8(..)][random.usize(..4)]);
            let expected = lane
                .iter()
                .rfold(0, |mask, other| mask << 1 | u32::from(*other == byte));
            assert_eq!(
                (lane_mask(&lane, byte), lane_mask_by_words(&lane, byte)),
                (expected, expected),
                "{lane:?}"
            );
        }
    }
}
