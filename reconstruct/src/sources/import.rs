//! Reads exports and OTLP/JSON back into rows, as editors and shells may have saved them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::{FORMAT, Kind, Record, Status};
use mcp_trace_core::{bail, json, units};
use mcp_trace_exporter::otlp::mapping;
use mcp_trace_exporter::store::Projection;
use mcp_trace_exporter::store::StoreDir;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Session;
use crate::document::{Entry, Raw, Row};

const MAX_FILE_BYTES: u64 = 2 << 30;

/// Reads a text file in UTF-8 or, as Windows PowerShell redirects, UTF-16, with or without a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    if path.metadata().cannot("read", path)?.len() > MAX_FILE_BYTES {
        bail!(
            "{} is larger than {}, the most that is read; split it",
            path.display(),
            units::size_text(MAX_FILE_BYTES)
        );
    }
    decode_text(std::fs::read(path).cannot("read", path)?).cannot("read", path)
}

/// See [`read_text`].
pub fn decode_text(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
        .map_err(Error::new)
    };
    let mut text = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let line = 1 + memchr::memchr_iter(
                b'\n',
                &error.as_bytes()[..error.utf8_error().valid_up_to()],
            )
            .count();
            Error::new(format_args!(
                "line {line} is not UTF-8; save the file as UTF-8"
            ))
        })?,
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// The rows in a file. There is at least one.
pub fn read_file(path: &Path) -> Result<Vec<Record>> {
    read(&read_text(path)?).cannot("read", path)
}

#[derive(Deserialize)]
struct SessionDocument {
    id: String,
    #[serde(default)]
    resource: Raw,
    rows: Option<Vec<Row>>,
    #[serde(default)]
    timeline: Vec<Entry>,
}

/// The rows in an export, in its lines, or in one or more OTLP/JSON documents.
pub fn read(text: &str) -> Result<Vec<Record>> {
    if !text.trim_start().starts_with('{') {
        bail!(
            "it does not begin with {{, as an export or OTLP/JSON does; if it is a routine, it can only be replayed"
        );
    }
    let (mut records, mut sessions) = (Vec::new(), Vec::<SessionDocument>::new());
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = document.context("it is not valid JSON")?.get();
        let place = || {
            format!(
                "the value on line {}",
                1 + text[..json::offset_in(text.as_bytes(), document.as_bytes())]
                    .matches('\n')
                    .count()
            )
        };
        let members = json::members(document.as_bytes());
        let member = |key: &str| {
            members
                .iter()
                .find(|(name, _)| *name == key.as_bytes())
                .map(|(_, value)| *value)
        };
        let located = |error: serde_json::Error| Error::new(format_args!("{}: {error}", place()));
        if let Some(format) = member("format")
            .and_then(|format| serde_json::from_slice::<u32>(format).ok())
            .filter(|format| *format > FORMAT)
        {
            bail!("it has format {format}, so upgrade mcp-trace to read it");
        }
        match (
            member("sessions"),
            member("session"),
            member("step").and(sessions.last_mut()),
        ) {
            (Some(list), ..) => sessions
                .extend(serde_json::from_slice::<Vec<SessionDocument>>(list).map_err(located)?),
            (_, Some(one), _) => sessions.push(serde_json::from_slice(one).map_err(located)?),
            (.., Some(session)) => session
                .timeline
                .push(serde_json::from_str(document).map_err(located)?),
            _ => match mapping::read_otlp_json(&serde_json::from_str(document).map_err(located)?) {
                Some(spans) => records.extend(mapping::from_resource_spans(spans)),
                None => bail!("{} is neither an export nor OTLP/JSON", place()),
            },
        }
    }
    sessions
        .into_iter()
        .try_for_each(|session| restore(session, &mut records))?;
    if records.is_empty() {
        bail!("it holds no spans");
    }
    Ok(records)
}

fn restore(session: SessionDocument, records: &mut Vec<Record>) -> Result<()> {
    let Some(rows) = session.rows else {
        bail!(
            "it is the output of `reconstruct`, which lacks the rows; write the file with `mcp-trace export`"
        )
    };
    let first = records.len();
    let record = |row: Row| {
        row.into_record(&session.id, &session.resource)
            .ok_or_else(|| Error::new("a row's time is not RFC 3339"))
    };
    let mut places = HashMap::new();
    for mut entry in session.timeline {
        let ids = (entry.trace_id, entry.span_id);
        if let Some(row) = entry.row.take() {
            places.insert(ids, records.len());
            records.push(Record {
                data: entry.data.as_ref().map(|data| data.get().into()),
                ..record(row).context(format_args!("step {}", entry.step))?
            });
        }
        // Someone may have taken a request out by hand, and left its response.
        let Some(record) = places.get(&ids).and_then(|&at| records.get_mut(at)) else {
            continue;
        };
        let payload = if entry.kind == Kind::Response {
            &mut record.response
        } else {
            &mut record.request
        };
        entry
            .restore(payload)
            .ok_or("raw_base64 is not base64")
            .context(format_args!("step {}", entry.step))?;
    }
    for row in rows {
        records.push(record(row)?);
    }
    records[first..].iter_mut().for_each(Record::make_storable);
    Ok(())
}

/// Adds the rows that the store does not have yet. Returns each session's id with the number of its new rows.
pub fn add_to(store: &StoreDir, rows: Vec<Record>) -> Result<Vec<(String, usize)>> {
    let (snapshot, mut new, mut counts) = (store.snapshot()?, Vec::new(), Vec::new());
    for session in Session::group(rows) {
        let mut known = HashSet::new();
        snapshot.visit_session(
            session.id(),
            Projection::Only(&["trace_id", "span_id", "session_id"]),
            |row| known.extend([row.key]),
        );
        let before = new.len();
        new.extend(
            session
                .rows
                .into_iter()
                .filter(|row| !known.contains(&row.key)),
        );
        counts.push((session.summary.id, new.len() - before));
    }
    drop(snapshot);
    // Nobody is going to answer a call that was open when it was exported.
    new.iter_mut()
        .filter(|row| row.status == Status::Pending)
        .for_each(|row| row.status = Status::Unfinished);
    if !new.is_empty() {
        store.add(new)?;
    }
    Ok(counts)
}
