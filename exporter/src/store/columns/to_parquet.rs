//! Writes records as one row group of a Parquet file.
//!
//! Parquet stores only the values that are there. Beside them go "definition levels", which are 1
//! for a value and 0 for a null or an empty list, and for a list also "repetition levels", which
//! are 0 where a row begins and 1 for each further item.

use std::io::Write;

use mcp_trace_core::record::Record;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::writer::{SerializedColumnWriter, SerializedRowGroupWriter};

use super::schema::{LIST_SEPARATOR, ListForm, foreign_schema};
use super::table::{Accessor, COLUMNS};

pub(crate) fn write_group<W: Write + Send>(
    group: &mut SerializedRowGroupWriter<'_, W>,
    records: &[Record],
    lists: ListForm,
) -> Result<()> {
    for column in &COLUMNS {
        let mut writer = group.next_column()?.ok_or_else(foreign_schema)?;
        match column.accessor {
            Accessor::Bytes { get, .. } => {
                let get = |record: &Record| get(record).map(ByteArray::from);
                write_values::<ByteArrayType>(&mut writer, records, get)?;
            }
            Accessor::Integer { get, .. } => write_values::<Int64Type>(&mut writer, records, get)?,
            Accessor::Double { get, .. } => write_values::<DoubleType>(&mut writer, records, get)?,
            Accessor::List { get, .. } if lists == ListForm::Joined => {
                let join = |record: &Record| get(record).join(LIST_SEPARATOR).into_bytes();
                let get = |record: &Record| Some(ByteArray::from(join(record)));
                write_values::<ByteArrayType>(&mut writer, records, get)?;
            }
            Accessor::List { get, .. } => write_lists(&mut writer, records, get)?,
        }
        writer.close()?;
    }
    Ok(())
}

fn write_values<T: DataType>(
    writer: &mut SerializedColumnWriter<'_>,
    records: &[Record],
    get: impl Fn(&Record) -> Option<T::T>,
) -> Result<()> {
    let mut values = Vec::with_capacity(records.len());
    let mut definition_levels = Vec::with_capacity(records.len());
    for record in records {
        match get(record) {
            Some(value) => {
                values.push(value);
                definition_levels.push(1);
            }
            None => definition_levels.push(0),
        }
    }

    let writer = writer.typed::<T>();
    writer.write_batch(&values, Some(&definition_levels), None)?;
    Ok(())
}

fn write_lists(
    writer: &mut SerializedColumnWriter<'_>,
    records: &[Record],
    get: fn(&Record) -> Vec<String>,
) -> Result<()> {
    let mut values = Vec::new();
    let mut definition_levels = Vec::new();
    let mut repetition_levels = Vec::new();
    for record in records {
        let items = get(record);
        if items.is_empty() {
            definition_levels.push(0);
            repetition_levels.push(0);
        }
        for (number, item) in items.into_iter().enumerate() {
            values.push(ByteArray::from(item.into_bytes()));
            definition_levels.push(1);
            repetition_levels.push(i16::from(number > 0));
        }
    }

    let writer = writer.typed::<ByteArrayType>();
    writer.write_batch(&values, Some(&definition_levels), Some(&repetition_levels))?;
    Ok(())
}
