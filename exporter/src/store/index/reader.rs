//! Answers questions from an index, reading only the parts that each one needs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::RangeInclusive;
use std::path::Path;

use mcp_trace_core::json;

use super::calls::IndexedCalls;
use super::layout::{self, CRC_BYTES, Extent, IndexHeader, KeyInGroup, Section};
use super::links::{self, Arrival, SentRequest};
use super::summaries::IndexedSummaries;
use crate::encryption::{Purpose, StoreKey};
use crate::store::conversations::TraceVisit;

trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// An open index. Each method returns `None` if it meets damage.
pub(crate) struct Index {
    source: Box<dyn ReadSeek>,
    header: IndexHeader,
}

impl Index {
    /// Opens the index at `path`, if it was made for a Parquet file of this size.
    pub(crate) fn open(path: &Path, key: Option<&StoreKey>, file_bytes: u64) -> Option<Self> {
        if let Some(key) = key {
            let bytes = key.open(Purpose::Index, &std::fs::read(path).ok()?)?;
            return Self::from_bytes(bytes, file_bytes);
        }
        let file = File::open(path).ok()?;
        Self::from_source(Box::new(file), file_bytes)
    }

    /// The same for an index that is in memory.
    pub(crate) fn from_bytes(bytes: Vec<u8>, file_bytes: u64) -> Option<Self> {
        Self::from_source(Box::new(io::Cursor::new(bytes)), file_bytes)
    }

    fn from_source(mut source: Box<dyn ReadSeek>, file_bytes: u64) -> Option<Self> {
        let header = IndexHeader::decode(&read_part(&mut source, Extent::HEADER)?)?;
        if header.file_bytes != file_bytes {
            return None;
        }
        Some(Self { source, header })
    }

    /// The row groups that may hold one of the keys, in order.
    pub(crate) fn groups(&mut self, wanted: &RangeInclusive<u64>) -> Option<Vec<usize>> {
        let mut groups = Vec::new();
        let first_block = self.first_block_reaching(*wanted.start())?;
        for number in first_block..self.header.block_count() {
            let block = self.block(number)?;
            for pair in &block {
                if wanted.contains(&pair.key) {
                    groups.push(pair.group as usize);
                }
            }
            if block.last()?.key > *wanted.end() {
                break;
            }
        }
        groups.sort_unstable();
        groups.dedup();
        Some(groups)
    }

    /// A binary search for the first block whose last key is at least this one.
    fn first_block_reaching(&mut self, key: u64) -> Option<u64> {
        let mut low = 0;
        let mut high = self.header.block_count();
        while low < high {
            let middle = u64::midpoint(low, high);
            if self.block(middle)?.last()?.key < key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some(low)
    }

    fn block(&mut self, number: u64) -> Option<Vec<KeyInGroup>> {
        let bytes = read_part(&mut self.source, self.header.block(number))?;
        Some(layout::decode_block(&bytes))
    }

    pub(crate) fn summaries(&mut self) -> Option<IndexedSummaries> {
        Some(IndexedSummaries {
            keys: self.section(Section::SessionKeys)?,
            lines: String::from_utf8(self.section(Section::Summaries)?).ok()?,
        })
    }

    /// Whether a summary may have this key of metadata. That is far quicker to find out than the
    /// summaries are to read.
    pub(crate) fn may_have_metadata(&mut self, key: &str) -> Option<bool> {
        Some(self.summaries()?.lines.contains(&json::quote(key)))
    }

    pub(crate) fn calls(&mut self) -> Option<IndexedCalls> {
        Some(IndexedCalls {
            names: serde_json::from_slice(&self.section(Section::Names)?).ok()?,
            bytes: self.section(Section::Calls)?,
        })
    }

    pub(crate) fn visits(&mut self) -> Option<Vec<TraceVisit>> {
        Some(links::decode_visits(&self.section(Section::Visits)?))
    }

    pub(crate) fn arrivals(&mut self) -> Option<Vec<Arrival>> {
        Some(links::decode_arrivals(&self.section(Section::Arrivals)?))
    }

    pub(crate) fn sent_requests(&mut self) -> Option<Vec<SentRequest>> {
        serde_json::from_slice(&self.section(Section::Sent)?).ok()
    }

    fn section(&mut self, section: Section) -> Option<Vec<u8>> {
        read_part(&mut self.source, self.header.section(section))
    }
}

/// Reads a part, and checks it against the CRC that follows it.
fn read_part(source: &mut impl ReadSeek, extent: Extent) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(extent.length + CRC_BYTES).ok()?];
    source.seek(SeekFrom::Start(extent.start)).ok()?;
    source.read_exact(&mut bytes).ok()?;

    let crc = bytes.split_off(extent.length as usize);
    if crc != layout::crc_of(&bytes) {
        return None;
    }
    Some(bytes)
}
