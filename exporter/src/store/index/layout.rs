//! The bytes of an index.
//!
//! ```text
//! header      six u64s: MAGIC, the size of the Parquet file, the number of keys, and the lengths
//!             of the three sections
//! keys        blocks of up to 256 pairs of a u64 key and a u32 row group, sorted
//! summaries   a JSON array, with a summary of each session
//! names       a JSON array of the sessions, services and tools that calls refer to by number
//! calls       see calls.rs
//! ```
//!
//! Numbers are little-endian. The header, each block and each section is followed by its own
//! CRC-32, so that a look-up can trust the few blocks that it reads.

use bytes::{Buf, BufMut};

const MAGIC: u64 = u64::from_le_bytes(*b"mcpidx03");
const HEADER_BYTES: u64 = 6 * 8;
pub(super) const CRC_BYTES: u64 = 4;
const KEY_BYTES: u64 = 8 + 4;
pub(super) const KEYS_PER_BLOCK: u64 = 256;

/// Where a part of an index lies, without the CRC that follows it.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) length: u64,
}

impl Extent {
    pub(super) const HEADER: Self = Self {
        start: 0,
        length: HEADER_BYTES,
    };

    /// Where the next part starts.
    fn next_start(self) -> u64 {
        self.start + self.length + CRC_BYTES
    }
}

/// The first part of an index, which tells where the others lie.
pub(super) struct IndexHeader {
    /// The size of the Parquet file. An index that states another size is stale.
    pub(super) file_bytes: u64,
    pub(super) key_count: u64,
    pub(super) summaries_bytes: u64,
    pub(super) names_bytes: u64,
    pub(super) calls_bytes: u64,
}

impl IndexHeader {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_u64_le(MAGIC);
        bytes.put_u64_le(self.file_bytes);
        bytes.put_u64_le(self.key_count);
        bytes.put_u64_le(self.summaries_bytes);
        bytes.put_u64_le(self.names_bytes);
        bytes.put_u64_le(self.calls_bytes);
        bytes
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut next = || bytes.try_get_u64_le().ok();
        if next()? != MAGIC {
            return None;
        }
        Some(Self {
            file_bytes: next()?,
            key_count: next()?,
            summaries_bytes: next()?,
            names_bytes: next()?,
            calls_bytes: next()?,
        })
    }

    pub(super) fn block_count(&self) -> u64 {
        self.key_count.div_ceil(KEYS_PER_BLOCK)
    }

    pub(super) fn block(&self, number: u64) -> Extent {
        let keys_before = number * KEYS_PER_BLOCK;
        let keys_within = KEYS_PER_BLOCK.min(self.key_count - keys_before);
        Extent {
            start: Extent::HEADER.next_start() + keys_before * KEY_BYTES + number * CRC_BYTES,
            length: keys_within * KEY_BYTES,
        }
    }

    pub(super) fn summaries(&self) -> Extent {
        let blocks_bytes = self.key_count * KEY_BYTES + self.block_count() * CRC_BYTES;
        Extent {
            start: Extent::HEADER.next_start() + blocks_bytes,
            length: self.summaries_bytes,
        }
    }

    pub(super) fn names(&self) -> Extent {
        Extent {
            start: self.summaries().next_start(),
            length: self.names_bytes,
        }
    }

    pub(super) fn calls(&self) -> Extent {
        Extent {
            start: self.names().next_start(),
            length: self.calls_bytes,
        }
    }
}

/// Says that a row group has a row of the trace or the session with this key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyInGroup {
    pub(super) key: u64,
    pub(super) group: u32,
}

pub(super) fn encode_block(keys: &[KeyInGroup]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for pair in keys {
        bytes.put_u64_le(pair.key);
        bytes.put_u32_le(pair.group);
    }
    bytes
}

pub(super) fn decode_block(bytes: &[u8]) -> Vec<KeyInGroup> {
    bytes
        .chunks_exact(KEY_BYTES as usize)
        .map(|mut pair| KeyInGroup {
            key: pair.get_u64_le(),
            group: pair.get_u32_le(),
        })
        .collect()
}

pub(super) fn crc_of(part: &[u8]) -> [u8; CRC_BYTES as usize] {
    crc32fast::hash(part).to_le_bytes()
}
