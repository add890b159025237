//! The temporary file that has the rows which are too many for memory.
//!
//! It has no name, so it is gone with the process.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;
use mcp_trace_core::record::Record;
use mcp_trace_exporter::encryption::{StoreKey, StoreKeys};
use mcp_trace_exporter::journal::RowCodec;
use mcp_trace_exporter::system;

/// Rows are written and read in blocks of about this size, since most are read in order.
const BLOCK_BYTES: usize = 64 << 10;
/// How much of the latest blocks is kept. The very latest is kept whatever its size.
const KEPT_BLOCK_BYTES: usize = 1 << 20;
/// A reader often asks again for a row, or for the one that it is in.
const KEPT_ROWS: usize = 3;

const UNREADABLE: &str = "some of its rows could not be read back from a temporary file";

/// Rows by their numbers, which count from 0 in the order in which they came.
pub(crate) struct Overflow {
    codec: RowCodec,
    /// `None` if none could be made.
    file: Option<File>,
    /// Whether the file takes more. If not, later blocks stay in memory.
    is_writable: bool,
    has_unreadable_row: bool,
    places: Vec<RowPlace>,
    blocks: Vec<Block>,
    /// The rows of the next block.
    unwritten: Vec<u8>,
    /// The latest first, each after its number.
    latest_blocks: VecDeque<(usize, Bytes)>,
    /// The same.
    latest_rows: VecDeque<(usize, Arc<Record>)>,
}

#[derive(Clone, Copy)]
struct RowPlace {
    block: u32,
    offset: u32,
}

enum Block {
    InFile { start: u64, length: usize },
    InMemory(Bytes),
}

impl Overflow {
    /// For rows of the store, which are encrypted if it is.
    pub(crate) fn like_store() -> Self {
        Self::with_key(StoreKeys::from_env().current().cloned())
    }

    /// For what has not been masked. It is encrypted with a key that is kept nowhere, so this is `None`
    /// in a build without encryption.
    pub(crate) fn for_secrets() -> Option<Self> {
        Some(Self::with_key(Some(StoreKey::random().ok()?)))
    }

    fn with_key(key: Option<StoreKey>) -> Self {
        let file = tempfile::tempfile()
            .inspect_err(report_staying_in_memory)
            .ok();
        Self {
            codec: RowCodec { key },
            is_writable: file.is_some(),
            file,
            has_unreadable_row: false,
            places: Vec::new(),
            blocks: Vec::new(),
            unwritten: Vec::new(),
            latest_blocks: VecDeque::new(),
            latest_rows: VecDeque::new(),
        }
    }

    /// Returns the row's number.
    pub(crate) fn push(&mut self, row: &Record) -> u32 {
        let number = self.places.len() as u32;
        self.places.push(RowPlace {
            block: self.blocks.len() as u32,
            offset: self.unwritten.len() as u32,
        });
        self.codec.encode(row, &mut self.unwritten);
        if self.unwritten.len() >= BLOCK_BYTES {
            self.end_block();
        }
        number
    }

    fn end_block(&mut self) {
        let bytes = std::mem::take(&mut self.unwritten);
        if self.is_writable
            && let Some(file) = &mut self.file
        {
            match append(file, &bytes) {
                Ok(block) => return self.blocks.push(block),
                Err(error) => report_staying_in_memory(&error),
            }
        }
        self.is_writable = false;
        self.blocks.push(Block::InMemory(bytes.into()));
    }

    /// `None` if a failing disk has lost the row.
    pub(crate) fn get(&mut self, number: usize) -> Option<Arc<Record>> {
        if let Some((_, row)) = self.latest_rows.iter().find(|(kept, _)| *kept == number) {
            return Some(row.clone());
        }
        let Some(row) = self.read_row(self.places[number]) else {
            if !std::mem::replace(&mut self.has_unreadable_row, true) {
                system::notice(format_args!("a session is incomplete: {UNREADABLE}"));
            }
            return None;
        };

        let row = Arc::new(row);
        self.latest_rows.truncate(KEPT_ROWS - 1);
        self.latest_rows.push_front((number, row.clone()));
        Some(row)
    }

    /// Why some of the rows were not given out, if any were not.
    pub(crate) fn caveat(&self) -> Option<String> {
        self.has_unreadable_row.then(|| UNREADABLE.into())
    }

    fn read_row(&mut self, place: RowPlace) -> Option<Record> {
        if place.block as usize == self.blocks.len() {
            self.end_block();
        }
        let block = self.read_block(place.block as usize)?;
        self.codec.decode(block.slice(place.offset as usize..))
    }

    fn read_block(&mut self, number: usize) -> Option<Bytes> {
        let (start, length) = match &self.blocks[number] {
            Block::InFile { start, length } => (*start, *length),
            Block::InMemory(bytes) => return Some(bytes.clone()),
        };
        if let Some((_, block)) = self.latest_blocks.iter().find(|(kept, _)| *kept == number) {
            return Some(block.clone());
        }
        while self.kept_bytes() > KEPT_BLOCK_BYTES {
            self.latest_blocks.pop_back();
        }

        let file = self.file.as_mut()?;
        let mut bytes = vec![0; length];
        file.seek(SeekFrom::Start(start)).ok()?;
        file.read_exact(&mut bytes).ok()?;
        let block = Bytes::from(bytes);
        self.latest_blocks.push_front((number, block.clone()));
        Some(block)
    }

    fn kept_bytes(&self) -> usize {
        self.latest_blocks
            .iter()
            .map(|(_, block)| block.len())
            .sum()
    }
}

fn append(file: &mut File, bytes: &[u8]) -> io::Result<Block> {
    let start = file.seek(SeekFrom::End(0))?;
    if start + bytes.len() as u64 > system::max_file_bytes() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    file.write_all(bytes)?;
    let length = bytes.len();
    Ok(Block::InFile { start, length })
}

fn report_staying_in_memory(error: &io::Error) {
    let dir = std::env::temp_dir();
    system::notice(format_args!(
        "cannot put a large session aside in {}: {error}; it stays in memory, \
         and TMPDIR chooses another directory",
        dir.display()
    ));
}
