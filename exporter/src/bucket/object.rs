//! Reads one object in ranges.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use mcp_trace_core::bail;
use mcp_trace_core::error::Result;

use super::{Bucket, ObjectFacts};

/// An object that a listing has shown.
#[derive(Clone)]
pub(crate) struct BucketObject {
    pub(crate) bucket: Arc<Bucket>,
    pub(crate) facts: ObjectFacts,
}

impl BucketObject {
    pub(crate) fn url(&self) -> String {
        self.bucket.url_of(&self.facts.key)
    }

    /// The bytes of a range, which takes one request unless they have been read lately.
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.facts.bytes {
            bail!("{} ends before the place that its footer names", self.url());
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let length = (range.end - range.start) as usize;
        if let Some(bytes) = self.bucket.ranges.get(&self.facts, &range) {
            return Ok(bytes.slice(..length));
        }

        let start = range.start;
        let bytes = self.bucket.read_range(&self.facts.key, range)?;
        self.bucket.ranges.keep(&self.facts, start, bytes.clone());
        Ok(bytes)
    }

    /// What has been read lately from this place on, if anything has.
    pub(crate) fn at_hand(&self, start: u64) -> Option<Bytes> {
        let first_byte = start..start.saturating_add(1);
        self.bucket.ranges.get(&self.facts, &first_byte)
    }
}
