//! A journal's `header.json`: who wrote it, and where its rows are to go.

use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::capture::Capture;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::units::Micros;
use serde::{Deserialize, Serialize};

use super::format::JOURNAL_FORMAT;
use crate::bucket::Bucket;
use crate::files::{self, Durability};

pub(super) const HEADER_FILE: &str = "header.json";
/// Without a header nobody could say where the rows are to go, so there is a second.
pub(super) const HEADER_COPY_FILE: &str = "header.copy";
/// That of release 0.1.0.
const FIRST_FORMAT: u32 = 1;

/// What a journal is for. Whoever finishes a dead writer's journal obeys this, not their own
/// settings.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JournalHeader {
    pub(crate) format: u32,
    pub(crate) writer_id: String,
    pub(crate) pid: u32,
    pub(crate) started: Micros,
    pub(crate) service_name: String,
    /// If that name is only a guess, a hash of what it was guessed from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) service_source: Option<String>,
    /// The OpenTelemetry resource.
    pub(crate) resource: serde_json::Value,
    /// Whether the rows are kept in Parquet.
    pub(crate) parquet: bool,
    /// Where they are sent, if anywhere.
    pub(crate) otlp: Option<SavedRoute>,
    /// The bucket that its Parquet files go up to, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) upload: Option<SavedBucket>,
    /// The id of the key that its entries are sealed with, and its Parquet files encrypted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_id: Option<String>,
}

/// Enough for another process to know a bucket again, and no credential.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedBucket {
    /// A hash of its URL and its service.
    pub(crate) id: String,
    pub(crate) url: String,
}

impl SavedBucket {
    pub(crate) fn of(bucket: &Bucket) -> Self {
        Self {
            id: bucket.id(),
            url: bucket.url(),
        }
    }
}

/// Enough for another process to go on sending a journal's spans, and no credential. The journal
/// only keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedRoute {
    /// A hash of the destination.
    pub(crate) destination: String,
    /// A salted hash of the credentials. The first release kept none.
    #[serde(default)]
    pub(crate) account: Option<String>,
    /// The destination's name in messages.
    pub(crate) label: String,
    /// How much content is sent.
    pub(crate) capture: Capture,
    /// The share of sessions that is sent.
    pub(crate) ratio: f64,
    /// The most characters in the value of an attribute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_value_chars: Option<usize>,
}

/// What tells whether this release can read the rest. Every header has a format.
#[derive(Deserialize)]
struct HeaderFormat {
    format: u32,
}

enum HeaderFile {
    Sound(Box<JournalHeader>),
    Newer { format: u32 },
    Missing,
}

/// A header's file is a JSON object whose first member is the checksum of all that follows it.
fn opening_for(members: &[u8]) -> String {
    format!(r#"{{"crc32":"{:08x}","#, crc32fast::hash(members))
}

fn passes_checksum(bytes: &[u8]) -> bool {
    let Some((opening, members)) = bytes.split_at_checked(opening_for(&[]).len()) else {
        return false;
    };
    opening == opening_for(members).as_bytes()
}

impl JournalHeader {
    /// Reads the header of the journal in a directory. Returns `None` if it has none.
    pub(super) fn read(journal: &Path) -> Result<Option<Self>> {
        let mut first_problem = None;
        for name in [HEADER_FILE, HEADER_COPY_FILE] {
            let file = journal.join(name);
            match Self::read_file(&file) {
                Ok(HeaderFile::Sound(header)) => return Ok(Some(*header)),
                Ok(HeaderFile::Newer { format }) => bail!(
                    "left {} untouched: it has format {format}, so upgrade mcp-trace to read it",
                    journal.display()
                ),
                Ok(HeaderFile::Missing) => {}
                Err(problem) => first_problem = first_problem.or(Some(problem)),
            }
        }
        first_problem.map_or(Ok(None), Err)
    }

    fn read_file(file: &Path) -> Result<HeaderFile> {
        let Some(bytes) = files::read(file)? else {
            return Ok(HeaderFile::Missing);
        };
        let damaged = format!(
            "skipped the journal with the damaged header {}",
            file.display()
        );

        let HeaderFormat { format } = serde_json::from_slice(&bytes).context(&damaged)?;
        if format > JOURNAL_FORMAT {
            return Ok(HeaderFile::Newer { format });
        }
        if format != FIRST_FORMAT && !passes_checksum(&bytes) {
            bail!("{damaged}: it fails its checksum");
        }

        let header = serde_json::from_slice(&bytes).context(&damaged)?;
        Ok(HeaderFile::Sound(header))
    }

    pub(super) fn write(&self, journal: &Path) -> Result<()> {
        let object = serde_json::to_vec(self).context("cannot encode the journal's header")?;
        let members = &object[1..];
        let bytes = [opening_for(members).as_bytes(), members].concat();
        files::replace(&journal.join(HEADER_FILE), &bytes, Durability::Process)?;
        files::replace(&journal.join(HEADER_COPY_FILE), &bytes, Durability::Process)
    }

    /// Whether the journal has marks, and always its Parquet cursor and the segment at each cursor.
    /// In the first format, a missing file may be one that was never needed.
    pub(super) fn tells_of_losses(&self) -> bool {
        self.format != FIRST_FORMAT
    }

    /// The name, without its extension, of the files that one batch of the journal's rows is stored
    /// in.
    pub(crate) fn file_stem(&self, batch: u64) -> String {
        format!("{}-{batch}", self.writer_id)
    }

    /// The reverse of [`Self::file_stem`]. Returns `None` for the file of another writer.
    pub(crate) fn batch_of_file(&self, stem: &str) -> Option<u64> {
        let rest = stem.strip_prefix(&self.writer_id)?.strip_prefix('-')?;
        // The stem of an encrypted file goes on with the id of its key.
        rest.split('.').next()?.parse().ok()
    }

    #[cfg(test)]
    pub(super) fn for_test() -> Self {
        Self {
            format: JOURNAL_FORMAT,
            writer_id: "writer".into(),
            pid: 1,
            started: 0,
            service_name: "service".into(),
            service_source: None,
            resource: serde_json::json!({}),
            parquet: true,
            otlp: None,
            upload: None,
            key_id: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_gives_another_header() {
        let journal = tempfile::tempdir().unwrap();
        let header = JournalHeader::for_test();
        header.write(journal.path()).unwrap();
        let file = journal.path().join(HEADER_FILE);
        let sound = std::fs::read(&file).unwrap();

        for bit in 0..sound.len() * 8 {
            let mut bytes = sound.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            std::fs::write(&file, bytes).unwrap();

            match JournalHeader::read(journal.path()) {
                Ok(read) => assert_eq!(serde_json::json!(read), serde_json::json!(header)),
                Err(problem) => assert!(problem.to_string().contains("untouched"), "{problem}"),
            }
        }
    }
}
