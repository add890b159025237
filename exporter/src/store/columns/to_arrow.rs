//! Makes an Arrow batch of records, such as those that are still in a journal.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringViewBuilder};
use arrow_array::{
    ArrayRef, BinaryViewArray, Float64Array, Int64Array, RecordBatch, RecordBatchOptions,
    TimestampMicrosecondArray,
};
use arrow_schema::ArrowError;
use mcp_trace_core::record::Record;

use super::schema::{TIME_ZONE, arrow_list_item, arrow_schema};
use super::table::{Accessor, COLUMNS, Column, ColumnType};

/// A batch with the columns at these positions of the table.
pub(crate) fn batch_of(records: &[Record], positions: &[usize]) -> Result<RecordBatch, ArrowError> {
    let mut arrays = Vec::new();
    for &position in positions {
        arrays.push(array_of(records, &COLUMNS[position])?);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(records.len()));
    RecordBatch::try_new_with_options(arrow_schema(positions), arrays, &options)
}

fn array_of(records: &[Record], column: &Column) -> Result<ArrayRef, ArrowError> {
    let array: ArrayRef = match column.accessor {
        Accessor::Bytes { get, .. } => {
            let bytes: BinaryViewArray = records.iter().map(get).collect();
            if column.column_type == ColumnType::Binary {
                Arc::new(bytes)
            } else {
                Arc::new(bytes.to_string_view()?)
            }
        }
        Accessor::Integer { get, .. } => {
            let values = records.iter().map(get);
            if column.column_type == ColumnType::Time {
                Arc::new(TimestampMicrosecondArray::from_iter(values).with_timezone(TIME_ZONE))
            } else {
                Arc::new(Int64Array::from_iter(values))
            }
        }
        Accessor::Double { get, .. } => Arc::new(Float64Array::from_iter(records.iter().map(get))),
        Accessor::List { get, .. } => list_array_of(records.iter().map(get)),
    };
    Ok(array)
}

/// An array with one list for each row.
pub(super) fn list_array_of(
    rows: impl Iterator<Item = impl IntoIterator<Item = impl AsRef<str>>>,
) -> ArrayRef {
    let mut lists = ListBuilder::new(StringViewBuilder::new()).with_field(arrow_list_item());
    for items in rows {
        for item in items {
            lists.values().append_value(item);
        }
        lists.append(true);
    }
    Arc::new(lists.finish())
}
