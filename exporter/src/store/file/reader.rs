//! Reads one Parquet file.
//!
//! There are two decoders. Every build has the plain one. With the `arrow` feature, scans of whole
//! files go through Arrow's. That one refuses more, such as a group in which one value is not
//! UTF-8, so a group that it refuses goes to the plain one. A build with Arrow therefore reads all
//! that one without it does, and names damage in the same words. Only Arrow's can decrypt.

use std::collections::BTreeSet;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "arrow")]
use arrow_array::RecordBatch;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::{FORMAT, Record};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use super::checksums::Checksums;
use super::source::FileBytes;
use super::{FORMAT_KEY, encrypted};
use crate::bucket::BucketObject;
use crate::encryption::StoreKey;
use crate::store::columns::{Projection, from_parquet};
#[cfg(feature = "arrow")]
use crate::store::columns::{from_arrow::GroupArrays, schema::ListForm, to_arrow};

/// An open file that we wrote, in a format that this release reads.
pub(crate) struct ParquetFile {
    path: PathBuf,
    file: Arc<FileBytes>,
    metadata: Arc<ParquetMetaData>,
    checksums: Checksums,
    #[cfg(feature = "arrow")]
    is_encrypted: bool,
}

impl ParquetFile {
    /// Fails if the file is foreign or of a newer format, or if its footer is damaged.
    pub(crate) fn open(path: &Path, key: Option<&StoreKey>) -> Result<Self> {
        let file = File::open(path).cannot("open", path)?;
        Self::read_footer(path, FileBytes::Disk(Arc::new(file)), key)
    }

    /// The same for a file in a bucket.
    pub(crate) fn open_object(object: &BucketObject, key: Option<&StoreKey>) -> Result<Self> {
        Self::read_footer(
            Path::new(&object.url()),
            FileBytes::Bucket(object.clone()),
            key,
        )
    }

    fn read_footer(path: &Path, file: FileBytes, key: Option<&StoreKey>) -> Result<Self> {
        file.fetch_footer()?;
        let metadata = decode(path, || {
            let mut reader = ParquetMetaDataReader::new();
            if let Some(key) = key {
                reader = encrypted::for_reading(reader, key)?;
            }
            reader.parse_and_finish(&file)
        })?;

        let name = path.display();
        let Some(format) = stated_format(&metadata) else {
            bail!("left {name} untouched: mcp-trace did not write it");
        };
        if format > FORMAT {
            bail!("left {name} untouched: it has format {format}, so upgrade mcp-trace to read it");
        }
        Ok(Self {
            path: path.into(),
            file: Arc::new(file),
            checksums: decode(path, || Checksums::of(&metadata))?,
            metadata: Arc::new(metadata),
            #[cfg(feature = "arrow")]
            is_encrypted: key.is_some(),
        })
    }

    /// The number of row groups.
    pub(crate) fn groups(&self) -> usize {
        self.metadata.num_row_groups()
    }

    pub(crate) fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows() as u64
    }

    /// About the memory that all its rows would take.
    pub(crate) fn uncompressed_bytes(&self) -> u64 {
        let mut bytes = self.rows().saturating_mul(size_of::<Record>() as u64);
        for group in self.metadata.row_groups() {
            bytes = bytes.saturating_add(group.total_byte_size() as u64);
        }
        bytes
    }

    /// The names of the services that it has rows of. The footer tells for a group that has one.
    pub(crate) fn services(&self) -> Result<BTreeSet<String>> {
        let projection = Projection::Only(&["service_name"]);
        let position = projection.positions()[0];

        let mut services = BTreeSet::new();
        for (number, group) in self.metadata.row_groups().iter().enumerate() {
            let chunk = group.columns().get(position);
            if let Some(name) = chunk.and_then(|chunk| only_value(chunk.statistics()?)) {
                services.insert(String::from_utf8_lossy(name).into_owned());
                continue;
            }
            for row in self.read_group(number, projection)? {
                services.insert(row.service_name.unwrap_or_default().into());
            }
        }
        Ok(services)
    }

    /// Fails unless all of it passes its checksums.
    pub(crate) fn verify(&self) -> Result<()> {
        let positions = Projection::All.positions();
        (0..self.groups()).try_for_each(|group| self.verify_group(group, &positions))
    }

    /// Every read of a group begins with this.
    fn verify_group(&self, group: usize, positions: &[usize]) -> Result<()> {
        self.file.fetch_group(self.metadata.row_group(group))?;
        decode(&self.path, || {
            self.checksums
                .verify(&*self.file, &self.metadata, group, positions)
        })
    }

    /// The rows of one group, for a look-up or a rewrite.
    pub(crate) fn read_group(&self, group: usize, projection: Projection) -> Result<Vec<Record>> {
        let positions = projection.positions();
        self.verify_group(group, &positions)?;
        self.read_records(group, &positions)
    }

    /// Gives `visit` each row of the sound groups, after the number of its group. Fails at the end
    /// if any group is damaged.
    pub(crate) fn scan(
        &self,
        projection: Projection,
        mut visit: impl FnMut(usize, Record),
    ) -> Result<()> {
        let positions = projection.positions();
        let mut outcome = Ok(());
        for group in 0..self.groups() {
            let scanned = self.scan_group(group, &positions, |record| visit(group, record));
            outcome = outcome.and(scanned);
        }
        outcome
    }

    fn scan_group(
        &self,
        group: usize,
        positions: &[usize],
        mut visit: impl FnMut(Record),
    ) -> Result<()> {
        self.verify_group(group, positions)?;
        #[cfg(feature = "arrow")]
        if let Ok(arrays) = self.read_arrays(group, positions) {
            arrays.visit_records(visit);
            return Ok(());
        }
        for record in self.read_records(group, positions)? {
            visit(record);
        }
        Ok(())
    }

    /// One group as a batch of the columns at these positions of the table.
    #[cfg(feature = "arrow")]
    pub(crate) fn read_batch(&self, group: usize, positions: &[usize]) -> Result<RecordBatch> {
        self.verify_group(group, positions)?;
        if let Ok(arrays) = self.read_arrays(group, positions)
            && let Ok(batch) = arrays.into_batch()
        {
            return Ok(batch);
        }
        let records = self.read_records(group, positions)?;
        to_arrow::batch_of(&records, positions).cannot("read", &self.path)
    }

    fn read_records(&self, group: usize, positions: &[usize]) -> Result<Vec<Record>> {
        #[cfg(feature = "encryption")]
        if self.is_encrypted {
            let mut records = Vec::new();
            self.read_arrays(group, positions)?
                .visit_records(|record| records.push(record));
            return Ok(records);
        }
        decode(&self.path, || {
            from_parquet::read_group(&self.file, self.metadata.row_group(group), positions)
        })
    }

    #[cfg(feature = "arrow")]
    pub(super) fn read_arrays(&self, group: usize, positions: &[usize]) -> Result<GroupArrays> {
        let lists = ListForm::of_file(self.is_encrypted);
        decode(&self.path, || {
            GroupArrays::read(
                FileBytes::clone(&self.file),
                &self.metadata,
                group,
                positions,
                lists,
            )
        })
    }
}

/// The value that every row of a column has, if its statistics show that.
fn only_value(statistics: &Statistics) -> Option<&[u8]> {
    let least = statistics.min_bytes_opt()?;
    let is_only =
        statistics.max_bytes_opt() == Some(least) && statistics.null_count_opt() == Some(0);
    is_only.then_some(least)
}

fn stated_format(metadata: &ParquetMetaData) -> Option<u32> {
    let pairs = metadata.file_metadata().key_value_metadata()?;
    pairs
        .iter()
        .filter(|pair| pair.key == FORMAT_KEY)
        .find_map(|pair| pair.value.as_ref()?.parse().ok())
}

/// Runs a step of a decoder. They trust more of a file than they should, so a damaged one can make
/// them panic.
fn decode<T>(path: &Path, step: impl FnOnce() -> ParquetResult<T>) -> Result<T> {
    let result = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ParquetError::General(reason))) => Err(reason),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_panic) => Err("it cannot be decoded".into()),
    };
    result.context(format_args!("skipped the damaged file {}", path.display()))
}
