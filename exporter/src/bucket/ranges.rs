//! Keeps the ranges that were read last. A look-up comes to the same footer and the same rows more
//! than once, and each request costs time and money.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;

use super::ObjectFacts;
use crate::system::lock;

const MAX_BYTES: usize = 64 << 20;
/// They are searched one by one.
const MAX_RANGES: usize = 256;

#[derive(Default)]
pub(super) struct RangeCache {
    /// The latest first.
    ranges: Mutex<VecDeque<KeptRange>>,
}

struct KeptRange {
    object: ObjectFacts,
    start: u64,
    bytes: Bytes,
}

impl RangeCache {
    /// If all of a range is kept, the bytes from its start on, as far as they go.
    pub(super) fn get(&self, object: &ObjectFacts, wanted: &Range<u64>) -> Option<Bytes> {
        let ranges = lock(&self.ranges);
        let kept = ranges.iter().find(|kept| {
            let end = kept.start + kept.bytes.len() as u64;
            kept.start <= wanted.start && wanted.end <= end && kept.object == *object
        })?;
        Some(kept.bytes.slice((wanted.start - kept.start) as usize..))
    }

    /// Keeps a range, however large, and lets the oldest go.
    pub(super) fn keep(&self, object: &ObjectFacts, start: u64, bytes: Bytes) {
        let mut ranges = lock(&self.ranges);
        let mut total_bytes = bytes.len();
        total_bytes += ranges.iter().map(|kept| kept.bytes.len()).sum::<usize>();
        while (total_bytes > MAX_BYTES || ranges.len() >= MAX_RANGES)
            && let Some(oldest) = ranges.pop_back()
        {
            total_bytes -= oldest.bytes.len();
        }

        ranges.push_front(KeptRange {
            object: object.clone(),
            start,
            bytes,
        });
    }
}
