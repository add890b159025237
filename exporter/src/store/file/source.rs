//! Where the bytes of a Parquet file come from: the disk, or a bucket.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use mcp_trace_core::error::Result;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use crate::bucket::BucketObject;

/// What the first request for an object takes from its end. That is all of most files, and the
/// footer of most others.
const TAIL_BYTES: u64 = 256 << 10;
/// A file ends with the length of its footer, and four letters.
const ENDING_BYTES: u64 = 8;
/// What is asked for if the decoder reads where nothing has been fetched for it.
const UNFORESEEN_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) enum FileBytes {
    Disk(Arc<File>),
    Bucket(BucketObject),
}

// The decoder reads in small pieces, and would take a failed request for damage. So what it is about
// to need from a bucket is fetched beforehand.
impl FileBytes {
    pub(super) fn fetch_footer(&self) -> Result<()> {
        let Self::Bucket(object) = self else {
            return Ok(());
        };
        let end = object.facts.bytes;
        let last = |bytes: u64| object.read(end.saturating_sub(bytes)..end);

        last(TAIL_BYTES)?;
        if let Ok(footer_bytes) = last(ENDING_BYTES)?.try_get_u32_le()
            && u64::from(footer_bytes) < end
        {
            last(u64::from(footer_bytes) + ENDING_BYTES)?;
        }
        Ok(())
    }

    /// All columns come in one request, which is quicker than one for each that is wanted.
    pub(super) fn fetch_group(&self, group: &RowGroupMetaData) -> Result<()> {
        if let Self::Bucket(object) = self
            && let Some(range) = range_of(group)
        {
            object.read(range)?;
        }
        Ok(())
    }
}

/// `None` if the footer makes no sense, which the decoder will then say.
fn range_of(group: &RowGroupMetaData) -> Option<Range<u64>> {
    let first = chunk_range(group.columns().first()?).ok()?;
    let last = chunk_range(group.columns().last()?).ok()?;
    Some(first.start..last.end)
}

/// Where one column of one group lies in its file.
pub(super) fn chunk_range(chunk: &ColumnChunkMetaData) -> ParquetResult<Range<u64>> {
    let start = chunk.dictionary_page_offset();
    let start = u64::try_from(start.unwrap_or(chunk.data_page_offset()))?;
    let length = u64::try_from(chunk.compressed_size())?;
    Ok(start..start + length)
}

impl Length for FileBytes {
    fn len(&self) -> u64 {
        match self {
            Self::Disk(file) => file.len(),
            Self::Bucket(object) => object.facts.bytes,
        }
    }
}

impl ChunkReader for FileBytes {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(match self {
            Self::Disk(file) => Box::new(file.get_read(start)?),
            Self::Bucket(object) => Box::new(ObjectReader {
                object: object.clone(),
                unread: Bytes::new(),
                next_start: start,
            }),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match self {
            Self::Disk(file) => file.get_bytes(start, length),
            Self::Bucket(object) => {
                let bytes = object.read(start..start.saturating_add(length as u64));
                bytes.map_err(|error| ParquetError::General(error.to_string()))
            }
        }
    }
}

/// Reads an object from some place to its end.
struct ObjectReader {
    object: BucketObject,
    unread: Bytes,
    /// The place behind `unread`.
    next_start: u64,
}

impl ObjectReader {
    fn next_piece(&self) -> Result<Bytes> {
        let start = self.next_start;
        if let Some(bytes) = self.object.at_hand(start) {
            return Ok(bytes);
        }
        let end = start.saturating_add(UNFORESEEN_BYTES);
        self.object.read(start..end.min(self.object.facts.bytes))
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = self.next_piece().map_err(io::Error::other)?;
            self.next_start += self.unread.len() as u64;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
