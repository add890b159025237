//! A store's rows as Arrow record batches.

use std::fmt;
use std::iter::FusedIterator;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use mcp_trace_core::error::Error;
use mcp_trace_exporter::store::Snapshot;
use mcp_trace_exporter::store::snapshot::BatchReader;

/// The rows of a [`Store`](crate::Store) as Arrow record batches, which are read one at a time.
///
/// These are the rows that the store had when the iterator was made, each exactly once and in no
/// particular order. They include those that a running server has not yet moved to Parquet; a call
/// that is still open has the status `pending`. No batch is empty.
///
/// The columns are those of `docs/schema.md`:
///
/// | In the store | In Arrow |
/// |---|---|
/// | string, JSON | `Utf8View` |
/// | binary | `BinaryView` |
/// | int64, double | `Int64`, `Float64` |
/// | timestamp | `Timestamp(Microsecond, "UTC")` |
/// | list of string | `List(Utf8View)` |
///
/// A file or a journal that is damaged, foreign or of a newer format gives an `Err` that names it.
/// The iterator then goes on, so a program can stop there, or warn and take the rest as the
/// `mcp-trace` command does.
///
/// Until the iterator is dropped, `mcp-trace compact`, `prune` and `delete` wait for it, and
/// servers put off merging and pruning. Recording is not held up.
///
/// ```no_run
/// # use mcp_trace_reconstruct::Store;
/// for batch in Store::from_env()?.record_batches()? {
///     match batch {
///         Ok(batch) => println!("{} rows", batch.num_rows()),
///         Err(error) => eprintln!("warning: {error}"),
///     }
/// }
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
pub struct RecordBatches {
    reader: BatchReader,
}

impl RecordBatches {
    pub(super) fn new(snapshot: Snapshot, columns: Option<&[&str]>) -> Result<Self, Error> {
        let reader = BatchReader::new(snapshot, columns)?;
        Ok(Self { reader })
    }

    /// The schema of every batch. An empty store has it too.
    ///
    /// ```no_run
    /// # use mcp_trace_reconstruct::Store;
    /// for field in Store::from_env()?.record_batches()?.schema().fields() {
    ///     println!("{}: {}", field.name(), field.data_type());
    /// }
    /// # Ok::<(), mcp_trace_reconstruct::Error>(())
    /// ```
    pub fn schema(&self) -> SchemaRef {
        self.reader.schema()
    }
}

impl Iterator for RecordBatches {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.reader.next()
    }
}

impl FusedIterator for RecordBatches {}

impl fmt::Debug for RecordBatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordBatches").finish_non_exhaustive()
    }
}
