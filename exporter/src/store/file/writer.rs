//! Writes one Parquet file.

use std::path::PathBuf;
use std::sync::Arc;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::{FORMAT, Record};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::{FORMAT_KEY, checksums, encrypted};
use crate::encryption::StoreKey;
use crate::files::{self, BoundedFile};
use crate::store::columns::schema::ListForm;
use crate::store::columns::table::{COLUMNS, Spread};
use crate::store::columns::{schema, to_parquet};

/// The memory that the rows of one group take. A group is the least that a look-up must decode.
const GROUP_BYTES: usize = 4 << 20;
/// The size of a page, which is compressed in one piece.
const PAGE_BYTES: usize = 512 << 10;
/// The number of values after which the writer looks whether a page is full.
const VALUES_PER_SIZE_CHECK: usize = 256;
/// The columns whose least and greatest value a row group states, so that DuckDB can skip it.
const COLUMNS_WITH_STATISTICS: [&str; 5] =
    ["session_id", "service_name", "start_time", "tool", "status"];

/// How hard to compress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    Hurried,
    Usual,
    Thorough,
}

impl Effort {
    fn zstd_level(self) -> i32 {
        match self {
            Self::Hurried => -4,
            Self::Usual => 1,
            Self::Thorough => 6,
        }
    }

    fn page_bytes(self) -> usize {
        match self {
            Self::Hurried | Self::Usual => PAGE_BYTES,
            Self::Thorough => GROUP_BYTES,
        }
    }
}

/// Writes a file, under a name that readers ignore. The file is removed again unless it is
/// finished.
pub(crate) struct FileWriter {
    path: PathBuf,
    /// `None` once the file is finished.
    writer: Option<SerializedFileWriter<BoundedFile>>,
    is_encrypted: bool,
    group: Vec<Record>,
    group_bytes: usize,
}

impl FileWriter {
    pub(crate) fn create(path: PathBuf, effort: Effort, key: Option<&StoreKey>) -> Result<Self> {
        let file = files::create_empty(&path).cannot("create", &path)?;
        let writer = start_file(file, effort, key).cannot("write", &path)?;
        Ok(Self {
            path,
            writer: Some(writer),
            is_encrypted: key.is_some(),
            group: Vec::new(),
            group_bytes: 0,
        })
    }

    pub(super) fn limit_to(&mut self, bytes: u64) {
        if let Some(writer) = &mut self.writer {
            writer.inner_mut().limit_to(bytes);
        }
    }

    pub(crate) fn push(&mut self, record: Record) -> Result<()> {
        self.group_bytes += record.weight();
        self.group.push(record);
        if self.group_bytes >= GROUP_BYTES {
            self.end_group()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<()> {
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        if self.group.is_empty() {
            return Ok(());
        }
        let written = write_group(writer, &self.group, ListForm::of_file(self.is_encrypted));
        self.group.clear();
        self.group_bytes = 0;
        written.cannot("write", &self.path)
    }

    /// Writes the footer and syncs the file. Returns its path.
    pub(crate) fn finish(mut self) -> Result<PathBuf> {
        self.end_group()?;
        if let Some(writer) = &mut self.writer {
            if !self.is_encrypted {
                add_checksums(writer).cannot("write", &self.path)?;
            }
            end_file(writer).cannot("write", &self.path)?;
        }
        self.writer = None;
        Ok(self.path.clone())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        // Taking the writer closes the file, which Windows wants before it is removed.
        let is_unfinished = self.writer.take().is_some();
        if is_unfinished {
            let _ = files::remove(&self.path);
        }
    }
}

fn start_file(
    file: BoundedFile,
    effort: Effort,
    key: Option<&StoreKey>,
) -> ParquetResult<SerializedFileWriter<BoundedFile>> {
    let schema = schema::parquet_schema(ListForm::of_file(key.is_some()))?;
    let mut properties = writer_properties(effort, &schema)?;
    if let Some(key) = key {
        properties = encrypted::for_writing(properties, key)?;
    }
    SerializedFileWriter::new(file, schema, Arc::new(properties.build()))
}

fn write_group(
    writer: &mut SerializedFileWriter<BoundedFile>,
    records: &[Record],
    lists: ListForm,
) -> ParquetResult<()> {
    let mut group = writer.next_row_group()?;
    to_parquet::write_group(&mut group, records, lists)?;
    group.close()?;
    Ok(())
}

/// They are taken from the file itself, in the way that a reader will.
fn add_checksums(writer: &mut SerializedFileWriter<BoundedFile>) -> ParquetResult<()> {
    writer.flush()?;
    let entry = checksums::for_footer(writer.inner().as_file(), writer.flushed_row_groups())?;
    writer.append_key_value_metadata(entry);

    let end = writer.bytes_written() as u64;
    writer.inner_mut().move_to(end)?;
    Ok(())
}

fn end_file(writer: &mut SerializedFileWriter<BoundedFile>) -> ParquetResult<()> {
    writer.finish()?;
    writer.inner().as_file().sync_data()?;
    Ok(())
}

fn writer_properties(effort: Effort, schema: &TypePtr) -> ParquetResult<WriterPropertiesBuilder> {
    let level = ZstdLevel::try_new(effort.zstd_level())?;
    let format = KeyValue::new(FORMAT_KEY.into(), FORMAT.to_string());
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(level))
        .set_key_value_metadata(Some(vec![format]))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_size_limit(effort.page_bytes())
        .set_write_batch_size(VALUES_PER_SIZE_CHECK);

    let descriptor = SchemaDescriptor::new(schema.clone());
    for (column, leaf) in COLUMNS.iter().zip(descriptor.columns()) {
        let path = leaf.path();
        let has_dictionary = column.spread == Spread::Repeating;
        builder = builder.set_column_dictionary_enabled(path.clone(), has_dictionary);
        if leaf.physical_type() == Type::INT64 {
            builder = builder.set_column_encoding(path.clone(), Encoding::DELTA_BINARY_PACKED);
        }
        if COLUMNS_WITH_STATISTICS.contains(&column.name) {
            builder = builder.set_column_statistics_enabled(path.clone(), EnabledStatistics::Chunk);
        }
    }
    Ok(builder)
}
