//! The one table of columns: each one's name and type, and the field of a record that it holds.

use bytes::Bytes;
use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_core::record::{Direction, Kind, Record, Status, Text};

use ColumnType::{Binary, Double, Integer, Json, Time, Utf8, Utf8List};
use Spread::{Content, Distinct, Repeating};

/// One column of the store.
pub(crate) struct Column {
    pub(crate) name: &'static str,
    pub(crate) column_type: ColumnType,
    pub(crate) spread: Spread,
    pub(crate) accessor: Accessor,
}

/// What a column holds. `schema.rs` says what each is in Parquet and in Arrow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Utf8,
    Json,
    Binary,
    Integer,
    /// Microseconds since the Unix epoch.
    Time,
    Double,
    /// The only type that is never null.
    Utf8List,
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

/// How a column's value is taken out of a record, and put back. A null is not put back.
#[derive(Clone, Copy)]
pub(crate) enum Accessor {
    Bytes {
        get: fn(&Record) -> Option<Bytes>,
        set: fn(&mut Record, Bytes),
    },
    Integer {
        get: fn(&Record) -> Option<i64>,
        set: fn(&mut Record, i64),
    },
    Double {
        get: fn(&Record) -> Option<f64>,
        set: fn(&mut Record, f64),
    },
    List {
        get: fn(&Record) -> Vec<String>,
        add: fn(&mut Record, &[u8]),
    },
}

/// The accessor of a field that is an `Option<Text>`.
macro_rules! text {
    ($($field:ident).+) => {
        Accessor::Bytes {
            get: |record| record.$($field).+.clone().map(Text::into_bytes),
            set: |record, bytes| record.$($field).+ = Text::from_utf8(bytes).ok(),
        }
    };
}

/// The accessor of a field that is an `Option` of the very value that is stored.
macro_rules! optional {
    ($variant:ident, $($field:ident).+) => {
        Accessor::$variant {
            get: |record| record.$($field).+.clone(),
            set: |record, value| record.$($field).+ = Some(value),
        }
    };
}

/// The columns of format 1. DuckDB takes the columns of a glob from its first file, so this list
/// never changes.
#[rustfmt::skip]
pub(crate) static COLUMNS: [Column; 34] = [
    column("trace_id",       Utf8,     Distinct,  TRACE_ID),
    column("span_id",        Utf8,     Distinct,  SPAN_ID),
    column("parent_span_id", Utf8,     Distinct,  PARENT_SPAN_ID),
    column("session_id",     Utf8,     Repeating, text!(session_id)),
    column("recording_id",   Utf8,     Repeating, text!(recording_id)),
    column("user_id",        Utf8,     Repeating, text!(user_id)),
    column("service_name",   Utf8,     Repeating, text!(service_name)),
    column("writer_id",      Utf8,     Repeating, text!(writer_id)),
    column("seq",            Integer,  Distinct,  optional!(Integer, seq)),
    column("end_seq",        Integer,  Distinct,  optional!(Integer, end_seq)),
    column("start_time",     Time,     Distinct,  START_TIME),
    column("end_time",       Time,     Distinct,  optional!(Integer, end_time)),
    column("duration_ms",    Double,   Distinct,  optional!(Double, duration_ms)),
    column("type",           Utf8,     Repeating, KIND),
    column("name",           Utf8,     Repeating, NAME),
    column("direction",      Utf8,     Repeating, DIRECTION),
    column("method",         Utf8,     Repeating, text!(method)),
    column("tool",           Utf8,     Repeating, text!(tool)),
    column("request_id",     Utf8,     Distinct,  text!(request_id)),
    column("status",         Utf8,     Repeating, STATUS),
    column("error_type",     Utf8,     Repeating, text!(error_type)),
    column("error_message",  Utf8,     Content,   text!(error_message)),
    column("request",        Json,     Content,   text!(request.json)),
    column("response",       Json,     Content,   text!(response.json)),
    column("request_bytes",  Integer,  Distinct,  optional!(Integer, request.wire_bytes)),
    column("response_bytes", Integer,  Distinct,  optional!(Integer, response.wire_bytes)),
    column("request_raw",    Binary,   Content,   optional!(Bytes, request.raw)),
    column("response_raw",   Binary,   Content,   optional!(Bytes, response.raw)),
    column("flags",          Utf8List, Repeating, FLAGS),
    column("data",           Json,     Content,   text!(data)),
    column("attributes",     Json,     Repeating, text!(attributes)),
    column("events",         Json,     Content,   text!(events)),
    column("links",          Json,     Content,   text!(links)),
    column("resource",       Json,     Repeating, text!(resource)),
];

const fn column(
    name: &'static str,
    column_type: ColumnType,
    spread: Spread,
    accessor: Accessor,
) -> Column {
    Column {
        name,
        column_type,
        spread,
        accessor,
    }
}

const TRACE_ID: Accessor = Accessor::Bytes {
    get: |record| Some(Bytes::copy_from_slice(&record.key.trace.hex())),
    set: |record, hex| record.key.trace = TraceId::parse(text_or_empty(&hex)).unwrap_or_default(),
};

const SPAN_ID: Accessor = Accessor::Bytes {
    get: |record| Some(Bytes::copy_from_slice(&record.key.span.hex())),
    set: |record, hex| record.key.span = SpanId::parse(text_or_empty(&hex)).unwrap_or_default(),
};

const PARENT_SPAN_ID: Accessor = Accessor::Bytes {
    get: |record| Some(Bytes::copy_from_slice(&record.parent_span_id?.hex())),
    set: |record, hex| record.parent_span_id = SpanId::parse(text_or_empty(&hex)),
};

const START_TIME: Accessor = Accessor::Integer {
    get: |record| Some(record.start_time),
    set: |record, time| record.start_time = time,
};

const KIND: Accessor = Accessor::Bytes {
    get: |record| Some(Bytes::from(record.kind.as_str())),
    set: |record, word| record.kind = Kind::parse(text_or_empty(&word)).unwrap_or_default(),
};

const NAME: Accessor = Accessor::Bytes {
    get: |record| Some(record.name.clone().into_bytes()),
    set: |record, name| record.name = Text::from_utf8(name).unwrap_or_default(),
};

const DIRECTION: Accessor = Accessor::Bytes {
    get: |record| Some(Bytes::from(record.direction?.as_str())),
    set: |record, word| record.direction = Direction::parse(text_or_empty(&word)),
};

const STATUS: Accessor = Accessor::Bytes {
    get: |record| Some(Bytes::from(record.status.as_str())),
    set: |record, word| record.status = Status::parse(text_or_empty(&word)).unwrap_or_default(),
};

const FLAGS: Accessor = Accessor::List {
    get: flag_names,
    add: |record, name| record.flags.set_named(text_or_empty(name)),
};

fn flag_names(record: &Record) -> Vec<String> {
    // Most rows have no flag, and need not be asked about each one.
    if record.flags == Default::default() {
        return Vec::new();
    }
    record.flags.names()
}

fn text_or_empty(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap_or_default()
}
