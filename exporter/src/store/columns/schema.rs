//! The table of columns as a Parquet schema, and as an Arrow schema.

use std::sync::Arc;

#[cfg(feature = "arrow")]
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::TypePtr;

use super::table::{COLUMNS, Column, ColumnType};

/// Far more rows than we put in a group, and so few that a damaged count cannot exhaust memory.
const MAX_GROUP_ROWS: usize = 1 << 20;

/// What stands between the items of a list, such as `flags`, in an encrypted file. No item has it.
pub const LIST_SEPARATOR: &str = ",";

/// How a file holds a column of lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListForm {
    /// As Parquet's own lists.
    Nested,
    /// As one string each.
    Joined,
}

impl ListForm {
    /// DuckDB cannot decrypt a nested column, and so could not even run `SELECT *`.
    pub(crate) fn of_file(is_encrypted: bool) -> Self {
        if is_encrypted {
            Self::Joined
        } else {
            Self::Nested
        }
    }

    fn stored_type(self, column: &Column) -> ColumnType {
        match column.column_type {
            ColumnType::Utf8List if self == Self::Joined => ColumnType::Utf8,
            other => other,
        }
    }
}

/// The schema of the files that we write.
pub(crate) fn parquet_schema(lists: ListForm) -> Result<TypePtr> {
    let fields = COLUMNS.iter().map(|column| parquet_field(column, lists));
    let fields: String = fields.collect();
    let schema = parse_message_type(&format!("message span {{ {fields} }}"))?;
    Ok(Arc::new(schema))
}

fn parquet_field(column: &Column, lists: ListForm) -> String {
    let name = column.name;
    match lists.stored_type(column) {
        ColumnType::Utf8 => format!("optional binary {name} (STRING);"),
        ColumnType::Json => format!("optional binary {name} (JSON);"),
        ColumnType::Binary => format!("optional binary {name};"),
        ColumnType::Integer => format!("optional int64 {name};"),
        ColumnType::Time => format!("optional int64 {name} (TIMESTAMP(MICROS,true));"),
        ColumnType::Double => format!("optional double {name};"),
        ColumnType::Utf8List => {
            let items = "repeated group list { required binary element (STRING); }";
            format!("required group {name} (LIST) {{ {items} }}")
        }
    }
}

/// The number of rows that a file claims for a row group, if it can be believed.
pub(super) fn row_count(group: &RowGroupMetaData) -> Result<usize> {
    match usize::try_from(group.num_rows()) {
        Ok(rows) if rows <= MAX_GROUP_ROWS => Ok(rows),
        _ => Err(foreign_schema()),
    }
}

/// A row group's part of the column at a position of the table, if the file has that column there.
pub(super) fn column_chunk(
    group: &RowGroupMetaData,
    position: usize,
) -> Result<&ColumnChunkMetaData> {
    match group.columns().get(position) {
        Some(chunk) if chunk.column_path().parts()[0] == COLUMNS[position].name => Ok(chunk),
        _ => Err(foreign_schema()),
    }
}

pub(super) fn foreign_schema() -> ParquetError {
    ParquetError::General("its columns are not those of mcp-trace".into())
}

/// The schema of batches with the columns at these positions of the table, in this order.
#[cfg(feature = "arrow")]
pub(crate) fn arrow_schema(positions: &[usize]) -> SchemaRef {
    let fields: Vec<Field> = positions
        .iter()
        .map(|&position| arrow_field(&COLUMNS[position], ListForm::Nested))
        .collect();
    Arc::new(Schema::new(fields))
}

/// The schema in which Arrow's decoder gives a file's columns.
#[cfg(feature = "arrow")]
pub(super) fn arrow_schema_of_file(lists: ListForm) -> SchemaRef {
    let fields = COLUMNS.iter().map(|column| arrow_field(column, lists));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Text and bytes are views, which point into a file's pages and dictionaries. The other Arrow
/// types would copy each payload, and each row's copy of a value that repeats.
#[cfg(feature = "arrow")]
fn arrow_field(column: &Column, lists: ListForm) -> Field {
    let column_type = lists.stored_type(column);
    let data_type = match column_type {
        ColumnType::Utf8 | ColumnType::Json => DataType::Utf8View,
        ColumnType::Binary => DataType::BinaryView,
        ColumnType::Integer => DataType::Int64,
        ColumnType::Time => DataType::Timestamp(TimeUnit::Microsecond, Some(TIME_ZONE.into())),
        ColumnType::Double => DataType::Float64,
        ColumnType::Utf8List => DataType::List(Arc::new(arrow_list_item())),
    };
    let is_nullable = column_type != ColumnType::Utf8List;
    Field::new(column.name, data_type, is_nullable)
}

#[cfg(feature = "arrow")]
pub(super) const TIME_ZONE: &str = "UTC";

#[cfg(feature = "arrow")]
pub(super) fn arrow_list_item() -> Field {
    Field::new("element", DataType::Utf8View, false)
}
