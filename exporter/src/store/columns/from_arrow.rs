//! Reads one row group of a Parquet file as an Arrow batch, and a batch as records.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, Float64Array, Int64Array, ListArray, RecordBatch,
    RecordBatchOptions,
};
use bytes::Bytes;
use mcp_trace_core::record::Record;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::ChunkReader;

use super::schema::{
    LIST_SEPARATOR, ListForm, arrow_schema, arrow_schema_of_file, column_chunk, foreign_schema,
    row_count,
};
use super::table::{Accessor, COLUMNS, Column, ColumnType};
use super::to_arrow::list_array_of;

/// The Arrow arrays of one row group.
pub(crate) struct GroupArrays {
    rows: usize,
    positions: Vec<usize>,
    /// One for each of the positions. Those of JSON columns may not be UTF-8: `parquet` checks that
    /// only in columns of plain strings.
    arrays: Vec<ArrayRef>,
}

impl GroupArrays {
    /// Reads the columns at these positions of the table.
    pub(crate) fn read(
        file: impl ChunkReader + 'static,
        metadata: &Arc<ParquetMetaData>,
        group: usize,
        positions: &[usize],
        lists: ListForm,
    ) -> Result<Self> {
        let rows = row_count(metadata.row_group(group))?;
        for &position in positions {
            column_chunk(metadata.row_group(group), position)?;
        }

        let options = ArrowReaderOptions::new().with_schema(arrow_schema_of_file(lists));
        let metadata = ArrowReaderMetadata::try_new(Arc::clone(metadata), options)?;
        let mask = ProjectionMask::roots(metadata.parquet_schema(), positions.iter().copied());
        let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(rows)
            .build()?;
        let batch = reader.next().ok_or_else(foreign_schema)??;
        if batch.num_rows() != rows {
            return Err(foreign_schema());
        }

        // The reader gives columns in the file's order, which may not be the one that is wanted.
        let mut arrays = Vec::new();
        for &position in positions {
            let column = &COLUMNS[position];
            let array = batch.column_by_name(column.name);
            let array = array.ok_or_else(foreign_schema)?;
            if column.column_type == ColumnType::Utf8List && lists == ListForm::Joined {
                arrays.push(split_lists(array));
            } else {
                arrays.push(Arc::clone(array));
            }
        }
        Ok(Self {
            rows,
            positions: positions.to_vec(),
            arrays,
        })
    }

    fn columns(&self) -> impl Iterator<Item = (&'static Column, &ArrayRef)> {
        let columns = self.positions.iter().map(|&position| &COLUMNS[position]);
        columns.zip(&self.arrays)
    }

    /// The arrays as a batch that is safe to hand to a program.
    pub(crate) fn into_batch(self) -> Result<RecordBatch> {
        for (column, array) in self.columns() {
            if column.column_type == ColumnType::Json {
                // The way back from bytes to text fails unless they are UTF-8.
                as_binary(array).to_string_view()?;
            }
        }
        let schema = arrow_schema(&self.positions);
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        let batch = RecordBatch::try_new_with_options(schema, self.arrays, &options)?;
        Ok(batch)
    }

    /// Gives `visit` each row. Only one record exists at a time, and it shares the arrays' memory.
    pub(crate) fn visit_records(&self, mut visit: impl FnMut(Record)) {
        let columns: Vec<TypedArray> = self
            .columns()
            .filter(|(_, array)| array.null_count() < array.len())
            .map(|(column, array)| TypedArray::new(column, array))
            .collect();
        for row in 0..self.rows {
            let mut record = Record::default();
            for column in &columns {
                column.copy_value(row, &mut record);
            }
            visit(record);
        }
    }
}

/// A column's array, with the function that puts one of its values into a record.
enum TypedArray {
    Bytes {
        array: SharedBytesArray,
        set: fn(&mut Record, Bytes),
    },
    Integer {
        array: Int64Array,
        set: fn(&mut Record, i64),
    },
    Double {
        array: Float64Array,
        set: fn(&mut Record, f64),
    },
    List {
        array: ListArray,
        items: BinaryViewArray,
        add: fn(&mut Record, &[u8]),
    },
}

impl TypedArray {
    /// The casts here cannot fail, since the reader has held the file to our schema.
    fn new(column: &Column, array: &ArrayRef) -> Self {
        match column.accessor {
            Accessor::Bytes { set, .. } => Self::Bytes {
                array: SharedBytesArray::new(as_binary(array)),
                set,
            },
            Accessor::Integer { set, .. } => Self::Integer {
                array: as_integers(array),
                set,
            },
            Accessor::Double { set, .. } => Self::Double {
                array: array.as_primitive().clone(),
                set,
            },
            Accessor::List { add, .. } => {
                let array: &ListArray = array.as_list();
                Self::List {
                    array: array.clone(),
                    items: as_binary(array.values()),
                    add,
                }
            }
        }
    }

    fn copy_value(&self, row: usize, record: &mut Record) {
        match self {
            Self::Bytes { array, set } => {
                if let Some(bytes) = array.get(row) {
                    set(record, bytes);
                }
            }
            Self::Integer { array, set } => {
                if array.is_valid(row) {
                    set(record, array.value(row));
                }
            }
            Self::Double { array, set } => {
                if array.is_valid(row) {
                    set(record, array.value(row));
                }
            }
            Self::List { array, items, add } => {
                let offsets = array.value_offsets();
                for item in offsets[row]..offsets[row + 1] {
                    add(record, items.value(item as usize));
                }
            }
        }
    }
}

fn split_lists(joined: &ArrayRef) -> ArrayRef {
    let texts = joined.as_string_view().iter();
    list_array_of(texts.map(|text| text.unwrap_or_default().split_terminator(LIST_SEPARATOR)))
}

fn as_binary(array: &ArrayRef) -> BinaryViewArray {
    match array.as_string_view_opt() {
        Some(texts) => texts.clone().to_binary_view(),
        None => array.as_binary_view().clone(),
    }
}

fn as_integers(array: &ArrayRef) -> Int64Array {
    match array.as_primitive_opt::<TimestampMicrosecondType>() {
        Some(times) => times.reinterpret_cast(),
        None => array.as_primitive::<Int64Type>().clone(),
    }
}

/// An array that gives its values as [`Bytes`], without copying them.
struct SharedBytesArray {
    array: BinaryViewArray,
    /// All the memory that a value can lie in: a short one in its view, a longer one in a page.
    buffers: Vec<Bytes>,
}

impl SharedBytesArray {
    fn new(array: BinaryViewArray) -> Self {
        let mut buffers = vec![Bytes::from(array.views().inner().clone())];
        for page in array.data_buffers().iter() {
            buffers.push(Bytes::from(page.clone()));
        }
        Self { array, buffers }
    }

    fn get(&self, row: usize) -> Option<Bytes> {
        if self.array.is_null(row) {
            return None;
        }
        let value = self.array.value(row);
        for buffer in &self.buffers {
            if lies_within(value, buffer) {
                return Some(buffer.slice_ref(value));
            }
        }
        Some(Bytes::copy_from_slice(value))
    }
}

fn lies_within(part: &[u8], whole: &[u8]) -> bool {
    let part = part.as_ptr_range();
    let whole = whole.as_ptr_range();
    whole.start <= part.start && part.end <= whole.end
}
