//! Writing and reading one Parquet file, a row group at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;

use super::columns::{self, COLUMNS, Projection, Spread};
use crate::files;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::{FORMAT, Record};
use mcp_trace_core::{bail, units};

const FORMAT_KEY: &str = "mcp_trace.format";
/// The memory in one row group, which is the least that a look-up must decode.
const GROUP_BYTES: usize = 4 << 20;

/// How hard to compress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    Hurried,
    Usual,
    Thorough,
}

fn properties(
    effort: Effort,
    schema: &parquet::schema::types::TypePtr,
) -> Result<WriterProperties, ParquetError> {
    let level = match effort {
        Effort::Hurried => -4,
        Effort::Usual => 1,
        Effort::Thorough => 6,
    };
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(level)?))
        .set_key_value_metadata(Some(vec![KeyValue::new(
            FORMAT_KEY.into(),
            FORMAT.to_string(),
        )]))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_data_page_size_limit(if effort == Effort::Thorough {
            GROUP_BYTES
        } else {
            512 << 10
        })
        .set_write_batch_size(256);
    let leaves = parquet::schema::types::SchemaDescriptor::new(schema.clone());
    for (column, leaf) in COLUMNS.iter().zip(leaves.columns()) {
        let path = || leaf.path().clone();
        builder = builder.set_column_dictionary_enabled(path(), column.spread == Spread::Repeating);
        if leaf.physical_type() == Type::INT64 {
            builder = builder.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        }
        if ["session_id", "service_name", "start_time", "tool", "status"].contains(&column.name) {
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
        }
    }
    Ok(builder.build())
}

/// Writes a file under a name that readers ignore. It is removed again unless it is finished.
pub(super) struct FileWriter {
    path: PathBuf,
    writer: Option<SerializedFileWriter<File>>,
    group: Vec<Record>,
    group_bytes: usize,
}

impl FileWriter {
    pub(super) fn create(path: PathBuf, effort: Effort) -> Result<Self> {
        let file = files::private()
            .truncate(true)
            .open(&path)
            .cannot("create", &path)?;
        let writer = columns::schema().and_then(|schema| {
            let properties = Arc::new(properties(effort, &schema)?);
            SerializedFileWriter::new(file, schema, properties)
        });
        Ok(Self {
            writer: Some(writer.cannot("write", &path)?),
            path,
            group: Vec::new(),
            group_bytes: 0,
        })
    }

    pub(super) fn push(&mut self, record: Record) -> Result<()> {
        self.group_bytes += record.weight();
        self.group.push(record);
        if self.group_bytes >= GROUP_BYTES {
            self.write_group()
        } else {
            Ok(())
        }
    }

    fn write_group(&mut self) -> Result<()> {
        let Some(writer) = self.writer.as_mut().filter(|_| !self.group.is_empty()) else {
            return Ok(());
        };
        let written = writer.next_row_group().and_then(|mut group| {
            columns::write(&mut group, &self.group)?;
            group.close()
        });
        self.group.clear();
        self.group_bytes = 0;
        written.map(drop).cannot("write", &self.path)
    }

    /// Writes the footer and syncs the file.
    pub(super) fn finish(mut self) -> Result<PathBuf> {
        self.write_group()?;
        if let Some(writer) = &mut self.writer {
            writer
                .finish()
                .and_then(|_| Ok(writer.inner().sync_data()?))
                .cannot("write", &self.path)?;
        }
        self.writer = None;
        Ok(self.path.clone())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        if self.writer.take().is_some() {
            let _ = files::remove(&self.path);
        }
    }
}

/// A file for each UTC day of the rows that it is given.
pub(crate) struct DayFiles<P> {
    effort: Effort,
    path_of_day: P,
    writers: BTreeMap<i64, FileWriter>,
    rows: u64,
}

impl<P: Fn(&str) -> PathBuf> DayFiles<P> {
    pub(crate) fn new(effort: Effort, path_of_day: P) -> Self {
        Self {
            effort,
            path_of_day,
            writers: BTreeMap::new(),
            rows: 0,
        }
    }

    pub(crate) fn push(&mut self, record: Record) -> Result<()> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        self.rows += 1;
        match self.writers.entry(record.start_time.div_euclid(units::DAY)) {
            Occupied(writer) => writer.into_mut(),
            Vacant(slot) => slot.insert(FileWriter::create(
                (self.path_of_day)(&units::day(record.start_time)),
                self.effort,
            )?),
        }
        .push(record)
    }

    /// Returns the number of rows, and each day with its file.
    pub(crate) fn finish(self) -> Result<(u64, Vec<(String, PathBuf)>)> {
        let finish =
            |(day, writer): (i64, FileWriter)| Ok((units::day(day * units::DAY), writer.finish()?));
        Ok((
            self.rows,
            self.writers
                .into_iter()
                .map(finish)
                .collect::<Result<_>>()?,
        ))
    }
}

pub(super) struct ParquetFile {
    path: PathBuf,
    reader: SerializedFileReader<File>,
}

/// The decoder trusts more of a file than it should, and a damaged one can make it panic.
fn decode<T>(path: &Path, step: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(step))
        .unwrap_or(Err(ParquetError::General("it cannot be decoded".into())));
    result.context(format_args!("skipped the damaged file {}", path.display()))
}

impl ParquetFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).cannot("open", path)?;
        let reader = decode(path, || SerializedFileReader::new(file))?;
        let pairs = reader
            .metadata()
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten();
        match pairs
            .filter(|pair| pair.key == FORMAT_KEY)
            .find_map(|pair| pair.value.as_ref()?.parse::<u32>().ok())
        {
            Some(..=FORMAT) => Ok(Self {
                path: path.into(),
                reader,
            }),
            Some(newer) => {
                bail!(
                    "left {} untouched: it has format {newer}, so upgrade mcp-trace to read it",
                    path.display()
                )
            }
            None => bail!(
                "left {} untouched: mcp-trace did not write it",
                path.display()
            ),
        }
    }

    pub(super) fn groups(&self) -> usize {
        self.reader.num_row_groups()
    }

    pub(super) fn read_group(&self, group: usize, projection: Projection) -> Result<Vec<Record>> {
        decode(&self.path, || {
            columns::read(&*self.reader.get_row_group(group)?, projection)
        })
    }

    /// Gives `visit` each row, with the number of its group.
    pub(super) fn for_each(
        &self,
        projection: Projection,
        mut visit: impl FnMut(usize, Record) -> Result<()>,
    ) -> Result<()> {
        (0..self.groups()).try_for_each(|at| {
            self.read_group(at, projection)?
                .into_iter()
                .try_for_each(|r| visit(at, r))
        })
    }
}
