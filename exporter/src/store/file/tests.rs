//! What is written reads back, and both decoders agree on it.

use std::path::{Path, PathBuf};

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Change, Direction, Flags, Kind, Part, Payload, Record, Status};

use super::{Effort, FileWriter, ParquetFile};
use crate::store::columns::Projection;

/// A tool call with a value in every column.
pub(crate) fn full_record(number: i64) -> Record {
    let payload = |name: &str| Payload {
        json: Some(format!(r#"{{"{name}":"größer als zwölf {number}"}}"#).into()),
        raw: Some(vec![0xff, number as u8].into()),
        wire_bytes: Some(number),
    };
    let mut flags = Flags::of(Part::Request, Change::Masked);
    flags.set(Part::Data, Change::Cut);
    Record {
        key: Key {
            trace: TraceId((number as u128 + 1) << 64),
            span: SpanId(number as u64 + 1),
        },
        parent_span_id: Some(SpanId(7)),
        session_id: Some(format!("session {}", number / 10).into()),
        recording_id: Some("recording".into()),
        user_id: Some("".into()),
        service_name: Some("service".into()),
        writer_id: Some("writer".into()),
        seq: Some(2 * number + 1),
        end_seq: Some(2 * number + 2),
        start_time: 1000 * number,
        end_time: Some(1000 * number + 500),
        duration_ms: Some(0.5),
        kind: Kind::Request,
        name: "a call of look".into(),
        direction: Some(Direction::Inbound),
        method: Some(methods::TOOLS_CALL.into()),
        tool: Some("look".into()),
        request_id: Some(number.to_string().into()),
        status: Status::Error,
        error_type: Some("tool_error".into()),
        error_message: Some("it is too dark".into()),
        request: payload("params"),
        response: payload("result"),
        flags,
        data: Some("1".into()),
        attributes: Some(r#"{"a":2}"#.into()),
        events: Some("[3]".into()),
        links: Some("[4]".into()),
        resource: Some(r#"{"service.name":"service"}"#.into()),
    }
}

/// Full rows, and between them rows with as many nulls as there can be.
fn mixed_records(count: i64) -> Vec<Record> {
    let mut records = Vec::new();
    for number in 0..count {
        records.push(full_record(number));
        records.push(Record::default());
    }
    records
}

pub(crate) fn write_file(dir: &Path, records: &[Record]) -> Result<PathBuf> {
    let mut writer = FileWriter::create(dir.join("rows.parquet"), Effort::Usual, None)?;
    for record in records {
        writer.push(record.clone())?;
    }
    writer.finish()
}

fn read_all(file: &ParquetFile, projection: Projection) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for group in 0..file.groups() {
        records.extend(file.read_group(group, projection)?);
    }
    Ok(records)
}

fn scan_all(file: &ParquetFile, projection: Projection) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    file.scan(projection, |_, record| records.push(record))?;
    Ok(records)
}

type TestResult = std::result::Result<(), Box<dyn std::error::Error>>;

#[test]
fn every_column_reads_back_across_row_groups() -> TestResult {
    let dir = tempfile::tempdir()?;
    let records = mixed_records(4000);
    let file = ParquetFile::open(&write_file(dir.path(), &records)?, None)?;

    assert!(file.groups() > 1);
    assert!(read_all(&file, Projection::All)? == records);
    assert!(scan_all(&file, Projection::All)? == records);
    Ok(())
}

#[cfg(feature = "encryption")]
#[test]
fn an_encrypted_file_gives_the_same_rows_and_batches() -> TestResult {
    use crate::encryption::{KEY_VARIABLE, StoreKey, StoreKeys};
    use crate::store::columns::to_arrow::batch_of;

    let key = StoreKey::generate()?;
    let keys = StoreKeys::read(&|name| (name == KEY_VARIABLE).then(|| key.clone()));
    let dir = tempfile::tempdir()?;
    let records = mixed_records(50);
    let mut writer = FileWriter::create(dir.path().join("rows"), Effort::Usual, keys.current())?;
    for record in &records {
        writer.push(record.clone())?;
    }
    let file = ParquetFile::open(&writer.finish()?, keys.current())?;

    assert_eq!(read_all(&file, Projection::All)?, records);
    let positions = Projection::All.positions();
    assert_eq!(
        file.read_batch(0, &positions)?,
        batch_of(&records, &positions)?
    );
    Ok(())
}

#[test]
fn columns_that_are_not_read_keep_their_defaults() -> TestResult {
    let dir = tempfile::tempdir()?;
    let file = ParquetFile::open(&write_file(dir.path(), &[full_record(3)])?, None)?;
    let projection = Projection::Only(&["tool", "seq"]);
    let expected = [Record {
        tool: Some("look".into()),
        seq: Some(7),
        ..Record::default()
    }];

    assert_eq!(read_all(&file, projection)?, expected);
    assert_eq!(scan_all(&file, projection)?, expected);
    Ok(())
}

#[test]
fn a_file_that_is_not_finished_is_removed() -> TestResult {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("rows.tmp");
    let mut writer = FileWriter::create(path.clone(), Effort::Usual, None)?;
    writer.push(full_record(0))?;

    drop(writer);
    assert!(!path.exists());
    Ok(())
}

#[cfg(feature = "arrow")]
mod with_arrow {
    use super::*;
    use crate::store::columns::to_arrow::batch_of;

    #[test]
    fn arrow_reads_a_sound_file_without_the_plain_decoder() -> TestResult {
        let dir = tempfile::tempdir()?;
        let records = mixed_records(50);
        let file = ParquetFile::open(&write_file(dir.path(), &records)?, None)?;

        for positions in [Projection::All.positions(), vec![28, 10, 28], vec![]] {
            let batch = file.read_arrays(0, &positions)?.into_batch()?;
            assert_eq!(batch, batch_of(&records, &positions)?);
        }
        Ok(())
    }

    #[test]
    fn a_scan_of_a_damaged_file_gives_the_true_rows_or_what_the_plain_decoder_does() -> TestResult {
        let dir = tempfile::tempdir()?;
        let records = mixed_records(3);
        let path = write_file(dir.path(), &records)?;
        let sound = std::fs::read(&path)?;
        let positions = Projection::All.positions();

        for damaged_at in (0..sound.len()).step_by(5) {
            let mut bytes = sound.clone();
            bytes[damaged_at] ^= 0x80;
            std::fs::write(&path, bytes)?;
            let Ok(file) = ParquetFile::open(&path, None) else {
                continue;
            };

            let read = read_all(&file, Projection::All).map_err(|error| error.to_string());
            let scanned = scan_all(&file, Projection::All).map_err(|error| error.to_string());
            // Arrow ignores the unused bits of a mark for null, so it gets past some harmless
            // damage.
            if scanned.as_ref() != Ok(&records) {
                assert_eq!(scanned, read, "byte {damaged_at}");
            }

            if let Ok(batch) = file.read_batch(0, &positions) {
                for array in batch.columns() {
                    array.to_data().validate_full()?;
                }
            }
        }
        Ok(())
    }
}
