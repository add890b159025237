//! The bytes of an index.
//!
//! ```text
//! header      u64s: MAGIC, the size of the Parquet file, the number of keys, and the length of
//!             each section below
//! keys        blocks of up to 256 pairs of a u64 key and a u32 row group, sorted
//! sessions    the u64 key of each session
//! summaries   a line of JSON for each session
//! names       a JSON array of the sessions, services and tools that calls refer to by number
//! calls       see calls.rs
//! visits, arrivals, sent: see links.rs
//! ```
//!
//! Numbers are little-endian. The header, each block and each section is followed by its own
//! CRC-32, so that a look-up can trust the few blocks that it reads.

use bytes::{Buf, BufMut};

const MAGIC: u64 = u64::from_le_bytes(*b"mcpidx06");
const HEADER_BYTES: u64 = (3 + Section::COUNT as u64) * 8;
pub(super) const CRC_BYTES: u64 = 4;
const KEY_BYTES: u64 = 8 + 4;
pub(super) const KEYS_PER_BLOCK: u64 = 256;

/// The parts behind the keys, in their order.
#[derive(Clone, Copy)]
pub(super) enum Section {
    SessionKeys,
    Summaries,
    Names,
    Calls,
    Visits,
    Arrivals,
    Sent,
}

impl Section {
    pub(super) const COUNT: usize = Self::Sent as usize + 1;
}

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
    pub(super) section_bytes: [u64; Section::COUNT],
}

impl IndexHeader {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_u64_le(MAGIC);
        bytes.put_u64_le(self.file_bytes);
        bytes.put_u64_le(self.key_count);
        for length in self.section_bytes {
            bytes.put_u64_le(length);
        }
        bytes
    }

    pub(super) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut next = || bytes.try_get_u64_le().ok();
        if next()? != MAGIC {
            return None;
        }
        let mut header = Self {
            file_bytes: next()?,
            key_count: next()?,
            section_bytes: [0; Section::COUNT],
        };
        for length in &mut header.section_bytes {
            *length = next()?;
        }
        Some(header)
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

    pub(super) fn section(&self, section: Section) -> Extent {
        let blocks_bytes = self.key_count * KEY_BYTES + self.block_count() * CRC_BYTES;
        let mut start = Extent::HEADER.next_start() + blocks_bytes;
        for earlier_length in &self.section_bytes[..section as usize] {
            start += earlier_length + CRC_BYTES;
        }
        Extent {
            start,
            length: self.section_bytes[section as usize],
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
