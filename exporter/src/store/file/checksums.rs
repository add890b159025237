//! A CRC-32 for each column of each row group, kept in the footer. The `parquet` crate writes none
//! of its own, and zstd does not notice most damage.
//!
//! An encrypted file needs none, since its cipher vouches for each page.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};

use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;

use super::source::chunk_range;

/// Its value has 8 hex digits for each checksum, group after group.
const CHECKSUMS_KEY: &str = "mcp_trace.crc32";
const HEX_DIGITS: usize = 8;
const READ_BYTES: usize = 128 << 10;

/// The footer's entry for the groups that have been written to the file.
pub(super) fn for_footer(file: &File, groups: &[RowGroupMetaData]) -> Result<KeyValue> {
    let mut hex = String::new();
    for group in groups {
        for chunk in group.columns() {
            hex += &format!("{:08x}", checksum(file, group, chunk)?);
        }
    }
    Ok(KeyValue::new(CHECKSUMS_KEY.into(), hex))
}

/// Those that a file's footer states.
pub(super) struct Checksums {
    /// Empty for a file that has none.
    hex: String,
}

impl Checksums {
    pub(super) fn of(metadata: &ParquetMetaData) -> Result<Self> {
        let pairs = metadata.file_metadata().key_value_metadata();
        let mut pairs = pairs.into_iter().flatten();
        let Some(pair) = pairs.find(|pair| pair.key == CHECKSUMS_KEY) else {
            return Ok(Self { hex: String::new() });
        };

        let hex = pair.value.clone().unwrap_or_default();
        let columns = metadata.file_metadata().schema_descr().num_columns();
        if hex.len() != metadata.num_row_groups() * columns * HEX_DIGITS {
            return Err(ParquetError::General("its footer is damaged".into()));
        }
        Ok(Self { hex })
    }

    /// Fails unless the columns at these positions of a group are as they were written.
    pub(super) fn verify(
        &self,
        file: &impl ChunkReader,
        metadata: &ParquetMetaData,
        number: usize,
        positions: &[usize],
    ) -> Result<()> {
        if self.hex.is_empty() {
            return Ok(());
        }
        let group = metadata.row_group(number);
        for (position, chunk) in group.columns().iter().enumerate() {
            if !positions.contains(&position) {
                continue;
            }
            let start = (number * group.num_columns() + position) * HEX_DIGITS;
            let found = format!("{:08x}", checksum(file, group, chunk)?);
            if self.hex.get(start..start + HEX_DIGITS) != Some(&found) {
                let rows = group.num_rows();
                let column = chunk.column_path().string();
                let reason = format!(
                    "{column} fails its checksum, which costs a group of {rows} rows and no other"
                );
                return Err(ParquetError::General(reason));
            }
        }
        Ok(())
    }
}

fn checksum(
    file: &impl ChunkReader,
    group: &RowGroupMetaData,
    chunk: &ColumnChunkMetaData,
) -> Result<u32> {
    let mut crc = Crc(crc32fast::Hasher::new());

    // With other facts in the footer, the same bytes would decode to other rows.
    let column = chunk.column_descr();
    crc.0.update(&group.num_rows().to_le_bytes());
    crc.0.update(&column.max_def_level().to_le_bytes());
    crc.0.update(&column.max_rep_level().to_le_bytes());
    let is_zstd = matches!(chunk.compression(), Compression::ZSTD(_));
    crc.0.update(&[u8::from(is_zstd)]);

    let range = chunk_range(chunk)?;
    let length = range.end - range.start;
    let buffer_bytes = length.clamp(1, READ_BYTES as u64) as usize;
    let mut bytes =
        BufReader::with_capacity(buffer_bytes, file.get_read(range.start)?.take(length));
    io::copy(&mut bytes, &mut crc)?;
    Ok(crc.0.finalize())
}

struct Crc(crc32fast::Hasher);

impl Write for Crc {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
