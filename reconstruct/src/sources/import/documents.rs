//! Tells apart the JSON documents that a file may hold, and collects their rows.

use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::{FORMAT, Record};
use mcp_trace_core::{bail, json};
use mcp_trace_exporter::otlp::mapping;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::encoding::line_number;
use super::exported_session::SessionDocument;
use crate::sources::foreign;

/// The rows in an export, in its lines, or in one or more OTLP/JSON documents.
pub fn read(text: &str) -> Result<Vec<Record>> {
    if !text.trim_start().starts_with('{') {
        bail!(
            "it does not begin with {{, as an export or OTLP/JSON does; if it is a routine, only replay, mock and scan take it"
        );
    }

    let mut contents = FileContents::default();
    for document in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let json = document.context("it is not valid JSON")?.get();
        contents.add(&FileDocument::new(text, json))?;
    }

    let mut rows = contents.otlp_rows;
    foreign::join_spans(&mut rows);
    for session in contents.sessions {
        rows.append(&mut session.into_rows()?);
    }
    if rows.is_empty() {
        bail!("it holds no spans");
    }
    Ok(rows)
}

/// What the documents of a file have held so far.
#[derive(Default)]
struct FileContents {
    sessions: Vec<SessionDocument>,
    otlp_rows: Vec<Record>,
}

impl FileContents {
    fn add(&mut self, document: &FileDocument<'_>) -> Result<()> {
        document.check_format()?;

        // An export in JSON.
        if let Some(sessions) = document.member("sessions") {
            self.sessions.append(&mut document.parse(sessions)?);
            return Ok(());
        }

        // One session by itself, as `Session::to_json` gives it.
        if document.member("timeline").is_some() {
            self.sessions.push(document.parse(document.json)?);
            return Ok(());
        }

        // An export in JSON lines has a line for a session, and then one for each of its steps.
        if let Some(session) = document.member("session") {
            self.sessions.push(document.parse(session)?);
            return Ok(());
        }
        if document.member("step").is_some()
            && let Some(session) = self.sessions.last_mut()
        {
            session.add_step(document.parse(document.json)?);
            return Ok(());
        }

        let Some(mut rows) = mapping::rows_from_json(&document.parse(document.json)?) else {
            bail!(
                "{} is neither an export nor OTLP/JSON, nor a download from Jaeger",
                document.location()
            );
        };
        self.otlp_rows.append(&mut rows);
        Ok(())
    }
}

/// One JSON value at the top level of a file.
struct FileDocument<'a> {
    file: &'a [u8],
    json: &'a [u8],
    /// Each key with its value, unparsed.
    members: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> FileDocument<'a> {
    /// `json` is a part of `file`.
    fn new(file: &'a str, json: &'a str) -> Self {
        Self {
            file: file.as_bytes(),
            json: json.as_bytes(),
            members: json::members(json.as_bytes()),
        }
    }

    fn member(&self, key: &str) -> Option<&'a [u8]> {
        let mut members = self.members.iter();
        let (_, value) = members.find(|(name, _)| *name == key.as_bytes())?;
        Some(value)
    }

    fn check_format(&self) -> Result<()> {
        if let Some(format) = self.member("format")
            && let Ok(format) = serde_json::from_slice::<u32>(format)
            && format > FORMAT
        {
            bail!("it has format {format}, so upgrade mcp-trace to read it");
        }
        Ok(())
    }

    /// Parses the document or a part of it. An error says where in the file the document is.
    fn parse<T: Deserialize<'a>>(&self, json: &'a [u8]) -> Result<T> {
        // Counting lines takes time, so it is done only for an error.
        serde_json::from_slice(json)
            .map_err(|error| Error::new(format_args!("{}: {error}", self.location())))
    }

    fn location(&self) -> String {
        let offset = json::offset_in(self.file, self.json);
        format!("the value on line {}", line_number(self.file, offset))
    }
}
