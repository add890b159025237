//! A [`Record`] as a Parquet row. One table of columns gives the schema, the writer and the reader.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;
use parquet::file::writer::{SerializedColumnWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type;

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::{Direction, Kind, Record, Status, Text};

/// How a column is taken out of a record and put back.
enum Access {
    Bytes(fn(&Record) -> Option<Bytes>, fn(&mut Record, Bytes)),
    Integer(fn(&Record) -> Option<i64>, fn(&mut Record, i64)),
    Duration,
    Flags,
}

/// What a column's values are like, which decides how they are best encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spread {
    /// Few distinct values, which a dictionary suits.
    Repeating,
    /// Short values that seldom repeat.
    Distinct,
    /// Values of any size, on which statistics would be wasted.
    Content,
}

pub(crate) struct Column {
    pub(crate) name: &'static str,
    /// The physical and the logical type, in the schema's syntax.
    types: (&'static str, &'static str),
    pub(crate) spread: Spread,
    access: Access,
}

const STRING: (&str, &str) = ("binary", "(STRING)");
const JSON: (&str, &str) = ("binary", "(JSON)");
const BINARY: (&str, &str) = ("binary", "");
const INTEGER: (&str, &str) = ("int64", "");
const TIME: (&str, &str) = ("int64", "(TIMESTAMP(MICROS,true))");

const fn column(
    name: &'static str,
    types: (&'static str, &'static str),
    spread: Spread,
    access: Access,
) -> Column {
    Column {
        name,
        types,
        spread,
        access,
    }
}

fn utf8(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap_or_default()
}

fn word(text: &'static str) -> Bytes {
    Bytes::from_static(text.as_bytes())
}

macro_rules! text {
    ($($field:ident).+) => {
        Access::Bytes(|r| r.$($field).+.clone().map(Text::into_bytes), |r, v| r.$($field).+ = Text::from_utf8(v).ok())
    };
}
macro_rules! optional {
    ($access:ident, $($field:ident).+) => {
        Access::$access(|r| r.$($field).+.clone(), |r, v| r.$($field).+ = Some(v))
    };
}

use Spread::{Content, Distinct, Repeating};

/// The columns of format 1. DuckDB takes a glob's columns from its first file, so this list never changes.
#[rustfmt::skip]
pub(crate) const COLUMNS: [Column; 34] = [
    column("trace_id", STRING, Distinct, Access::Bytes(
        |r| Some(Bytes::copy_from_slice(&r.key.trace.hex())),
        |r, v| r.key.trace = TraceId::parse(utf8(&v)).unwrap_or_default())),
    column("span_id", STRING, Distinct, Access::Bytes(
        |r| Some(Bytes::copy_from_slice(&r.key.span.hex())),
        |r, v| r.key.span = SpanId::parse(utf8(&v)).unwrap_or_default())),
    column("parent_span_id", STRING, Distinct, Access::Bytes(
        |r| r.parent_span_id.map(|id| Bytes::copy_from_slice(&id.hex())),
        |r, v| r.parent_span_id = SpanId::parse(utf8(&v)))),
    column("session_id", STRING, Repeating, text!(session_id)),
    column("recording_id", STRING, Repeating, text!(recording_id)),
    column("user_id", STRING, Repeating, text!(user_id)),
    column("service_name", STRING, Repeating, text!(service_name)),
    column("writer_id", STRING, Repeating, text!(writer_id)),
    column("seq", INTEGER, Distinct, optional!(Integer, seq)),
    column("end_seq", INTEGER, Distinct, optional!(Integer, end_seq)),
    column("start_time", TIME, Distinct, Access::Integer(|r| Some(r.start_time), |r, v| r.start_time = v)),
    column("end_time", TIME, Distinct, optional!(Integer, end_time)),
    column("duration_ms", ("double", ""), Distinct, Access::Duration),
    column("type", STRING, Repeating, Access::Bytes(
        |r| Some(word(r.kind.as_str())),
        |r, v| r.kind = Kind::parse(utf8(&v)).unwrap_or_default())),
    column("name", STRING, Repeating, Access::Bytes(
        |r| Some(r.name.clone().into_bytes()),
        |r, v| r.name = Text::from_utf8(v).unwrap_or_default())),
    column("direction", STRING, Repeating, Access::Bytes(
        |r| r.direction.map(|direction| word(direction.as_str())),
        |r, v| r.direction = Direction::parse(utf8(&v)))),
    column("method", STRING, Repeating, text!(method)),
    column("tool", STRING, Repeating, text!(tool)),
    column("request_id", STRING, Distinct, text!(request_id)),
    column("status", STRING, Repeating, Access::Bytes(
        |r| Some(word(r.status.as_str())),
        |r, v| r.status = Status::parse(utf8(&v)).unwrap_or_default())),
    column("error_type", STRING, Repeating, text!(error_type)),
    column("error_message", STRING, Content, text!(error_message)),
    column("request", JSON, Content, text!(request.json)),
    column("response", JSON, Content, text!(response.json)),
    column("request_bytes", INTEGER, Distinct, optional!(Integer, request.wire_bytes)),
    column("response_bytes", INTEGER, Distinct, optional!(Integer, response.wire_bytes)),
    column("request_raw", BINARY, Content, optional!(Bytes, request.raw)),
    column("response_raw", BINARY, Content, optional!(Bytes, response.raw)),
    column("flags", STRING, Repeating, Access::Flags),
    column("data", JSON, Content, text!(data)),
    column("attributes", JSON, Repeating, text!(attributes)),
    column("events", JSON, Content, text!(events)),
    column("links", JSON, Content, text!(links)),
    column("resource", JSON, Repeating, text!(resource)),
];

/// The columns to read. The others keep their defaults.
#[derive(Clone, Copy)]
pub enum Projection {
    /// Whole rows.
    All,
    /// These columns.
    Only(&'static [&'static str]),
    /// All but these columns.
    Without(&'static [&'static str]),
}

impl Projection {
    fn includes(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&name),
            Self::Without(names) => !names.contains(&name),
        }
    }
}

pub(crate) fn schema() -> Result<Arc<Type>> {
    let declare = |Column {
                       name,
                       types: (physical, logical),
                       access,
                       ..
                   }: &Column| match access {
        Access::Flags => {
            format!(
                "required group {name} (LIST) {{ repeated group list {{ required {physical} element {logical}; }} }}"
            )
        }
        _ => format!("optional {physical} {name} {logical};"),
    };
    let fields: String = COLUMNS.iter().map(declare).collect();
    parquet::schema::parser::parse_message_type(&format!("message span {{ {fields} }}"))
        .map(Arc::new)
}

pub(crate) fn write<W: Write + Send>(
    group: &mut SerializedRowGroupWriter<'_, W>,
    records: &[Record],
) -> Result<()> {
    for column in &COLUMNS {
        let mut writer = group.next_column()?.ok_or_else(foreign_schema)?;
        let rows = records.iter();
        match column.access {
            Access::Bytes(get, _) => {
                write_values::<ByteArrayType>(&mut writer, rows.map(|r| get(r).map(Into::into)))
            }
            Access::Integer(get, _) => write_values::<Int64Type>(&mut writer, rows.map(get)),
            Access::Duration => {
                write_values::<DoubleType>(&mut writer, rows.map(|r| r.duration_ms))
            }
            Access::Flags => write_flags(&mut writer, records),
        }?;
        writer.close()?;
    }
    Ok(())
}

fn write_values<T: DataType>(
    writer: &mut SerializedColumnWriter<'_>,
    rows: impl ExactSizeIterator<Item = Option<T::T>>,
) -> Result<usize> {
    let (mut present, mut values) = (
        Vec::with_capacity(rows.len()),
        Vec::with_capacity(rows.len()),
    );
    for value in rows {
        present.push(i16::from(value.is_some()));
        values.extend(value);
    }
    writer
        .typed::<T>()
        .write_batch(&values, Some(&present), None)
}

fn write_flags(writer: &mut SerializedColumnWriter<'_>, records: &[Record]) -> Result<usize> {
    let (mut values, mut present, mut continues) = (Vec::new(), Vec::new(), Vec::new());
    for record in records {
        if record.flags == Default::default() {
            present.push(0);
            continues.push(0);
            continue;
        }
        for (at, name) in record.flags.names().into_iter().enumerate() {
            values.push(ByteArray::from(name.into_bytes()));
            present.push(1);
            continues.push(i16::from(at > 0));
        }
    }
    writer
        .typed::<ByteArrayType>()
        .write_batch(&values, Some(&present), Some(&continues))
}

pub(crate) fn read(group: &dyn RowGroupReader, projection: Projection) -> Result<Vec<Record>> {
    // Far above what we write, and low enough that a damaged count cannot exhaust memory.
    const MAX_ROWS: usize = 1 << 20;
    let rows = usize::try_from(group.metadata().num_rows())
        .ok()
        .filter(|&rows| rows <= MAX_ROWS);
    let mut records = vec![Record::default(); rows.ok_or_else(foreign_schema)?];
    for (at, column) in COLUMNS
        .iter()
        .enumerate()
        .filter(|(_, column)| projection.includes(column.name))
    {
        if group
            .metadata()
            .columns()
            .get(at)
            .is_none_or(|chunk| chunk.column_path().parts()[0] != column.name)
        {
            return Err(foreign_schema());
        }
        match (&column.access, group.get_column_reader(at)?) {
            (Access::Bytes(_, set), ColumnReader::ByteArrayColumnReader(reader)) => {
                read_values(reader, &mut records, |record, value| {
                    set(record, Bytes::from_owner(value))
                })
            }
            (Access::Integer(_, set), ColumnReader::Int64ColumnReader(reader)) => {
                read_values(reader, &mut records, set)
            }
            (Access::Duration, ColumnReader::DoubleColumnReader(reader)) => {
                read_values(reader, &mut records, |record, value| {
                    record.duration_ms = Some(value)
                })
            }
            (Access::Flags, ColumnReader::ByteArrayColumnReader(reader)) => {
                read_values(reader, &mut records, |record, name| {
                    record.flags.set_named(utf8(name.data()))
                })
            }
            _ => Err(foreign_schema()),
        }?;
    }
    Ok(records)
}

fn read_values<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    records: &mut [Record],
    set: impl Fn(&mut Record, T::T),
) -> Result<()> {
    let (mut values, mut present, mut continues) = (Vec::new(), Vec::new(), Vec::new());
    let (rows, ..) = reader.read_records(
        records.len(),
        Some(&mut present),
        Some(&mut continues),
        &mut values,
    )?;
    if rows != records.len() {
        return Err(ParquetError::EOF(
            "a column is shorter than its row group".into(),
        ));
    }
    let (mut values, mut row) = (values.into_iter(), 0);
    for (level, present) in present.into_iter().enumerate() {
        row +=
            usize::from(level > 0 && continues.get(level).is_none_or(|&continues| continues == 0));
        if present > 0
            && let (Some(record), Some(value)) = (records.get_mut(row), values.next())
        {
            set(record, value);
        }
    }
    Ok(())
}

fn foreign_schema() -> ParquetError {
    ParquetError::General("its columns are not those of mcp-trace".into())
}
