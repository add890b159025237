//! Reads one row group of a Parquet file as records, without Arrow. This is all that a server has.
//!
//! `to_parquet.rs` explains the levels that are stored beside the values.

use std::sync::Arc;

use bytes::Bytes;
use mcp_trace_core::record::Record;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::schema::{column_chunk, foreign_schema, row_count};
use super::table::{Accessor, COLUMNS};

/// Reads the columns at these positions of the table.
pub(crate) fn read_group(
    file: &Arc<impl ChunkReader + 'static>,
    group: &RowGroupMetaData,
    positions: &[usize],
) -> Result<Vec<Record>> {
    let mut records = vec![Record::default(); row_count(group)?];
    for &position in positions {
        let chunk = column_chunk(group, position)?;
        let pages = SerializedPageReader::new(Arc::clone(file), chunk, records.len(), None)?;
        let reader = get_column_reader(chunk.column_descr_ptr(), Box::new(pages));
        read_column(reader, COLUMNS[position].accessor, &mut records)?;
    }
    Ok(records)
}

fn read_column(reader: ColumnReader, accessor: Accessor, records: &mut [Record]) -> Result<()> {
    match (accessor, reader) {
        (Accessor::Bytes { set, .. }, ColumnReader::ByteArrayColumnReader(reader)) => {
            read_values(reader, records, |record, value| {
                set(record, Bytes::from_owner(value));
            })
        }
        (Accessor::Integer { set, .. }, ColumnReader::Int64ColumnReader(reader)) => {
            read_values(reader, records, set)
        }
        (Accessor::Double { set, .. }, ColumnReader::DoubleColumnReader(reader)) => {
            read_values(reader, records, set)
        }
        (Accessor::List { add, .. }, ColumnReader::ByteArrayColumnReader(reader)) => {
            read_values(reader, records, |record, item| add(record, item.data()))
        }
        _ => Err(foreign_schema()),
    }
}

/// Calls `set` with each value of a column, and the record that it belongs to.
fn read_values<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    records: &mut [Record],
    set: impl Fn(&mut Record, T::T),
) -> Result<()> {
    let mut values = Vec::new();
    let mut definition_levels = Vec::new();
    let mut repetition_levels = Vec::new();
    let (rows_read, ..) = reader.read_records(
        records.len(),
        Some(&mut definition_levels),
        Some(&mut repetition_levels),
        &mut values,
    )?;
    if rows_read != records.len() {
        let reason = "a column is shorter than its row group";
        return Err(ParquetError::EOF(reason.into()));
    }

    let mut values = values.into_iter();
    let mut row = 0;
    for (slot, &definition_level) in definition_levels.iter().enumerate() {
        // A column that is no list has no repetition levels.
        let begins_row = repetition_levels.get(slot).is_none_or(|&level| level == 0);
        if begins_row && slot > 0 {
            row += 1;
        }
        if definition_level > 0
            && let Some(value) = values.next()
            && let Some(record) = records.get_mut(row)
        {
            set(record, value);
        }
    }
    Ok(())
}
