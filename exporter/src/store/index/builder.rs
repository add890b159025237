//! Makes the index of a Parquet file, in one scan of the columns that it needs.

use std::collections::HashMap;

use mcp_trace_core::error::Error;
use mcp_trace_core::record::Record;

use super::calls::{CallEncoder, CallFacts};
use super::layout::{self, IndexHeader, KEYS_PER_BLOCK, KeyInGroup};
use super::links::LinkEncoder;
use super::summaries::IndexedSummaries;
use super::{session_key, trace_key};
use crate::store::columns::Projection;
use crate::store::file::ParquetFile;
use crate::store::summary::Summary;

/// Nothing in an index comes from these columns, which hold most of a file's bytes.
const UNUSED_COLUMNS: &[&str] = &[
    "response",
    "request_raw",
    "response_raw",
    "error_message",
    "events",
    "links",
];

/// An index that has just been made.
pub(crate) struct BuiltIndex {
    pub(crate) bytes: Vec<u8>,
    /// Why it lacks some row groups. It must then not be saved, or later readers would not be told.
    pub(crate) damage: Option<Error>,
}

/// The index for a file whose size is `file_bytes`.
pub(crate) fn build(file: &ParquetFile, file_bytes: u64) -> BuiltIndex {
    let mut builder = IndexBuilder::default();
    let scanned = file.scan(Projection::Without(UNUSED_COLUMNS), |group, record| {
        builder.add(group as u32, &record);
    });
    BuiltIndex {
        bytes: builder.encode(file_bytes),
        damage: scanned.err(),
    }
}

#[derive(Default)]
struct IndexBuilder {
    keys: Vec<KeyInGroup>,
    /// That of the row before. A session's rows mostly come together, and need only one key.
    previous_session: Option<KeyInGroup>,
    summaries: HashMap<String, Summary>,
    calls: CallEncoder,
    links: LinkEncoder,
}

impl IndexBuilder {
    fn add(&mut self, group: u32, record: &Record) {
        self.keys.push(KeyInGroup {
            key: trace_key(record.key.trace),
            group,
        });

        let session = KeyInGroup {
            key: session_key(record.session()),
            group,
        };
        if self.previous_session != Some(session) {
            self.previous_session = Some(session);
            self.keys.push(session);
            self.summaries.entry(record.session().into()).or_default();
        }
        if let Some(summary) = self.summaries.get_mut(record.session()) {
            summary.add(record);
        }

        if let Some(call) = CallFacts::of(record) {
            self.calls.push(&call);
        }
        self.links.push(record);
    }

    fn encode(mut self, file_bytes: u64) -> Vec<u8> {
        self.keys.sort_unstable();
        self.keys.dedup();
        let calls = self.calls.finish();
        let names = serde_json::to_vec(&calls.names).unwrap_or_default();
        let mut summaries = IndexedSummaries::default();
        for summary in self.summaries.values() {
            summaries.push(summary);
        }
        let links = self.links.finish();
        // In the order of `Section`.
        let sections = [
            summaries.keys,
            summaries.lines.into_bytes(),
            names,
            calls.bytes,
            links.visits,
            links.arrivals,
            links.sent,
        ];
        let header = IndexHeader {
            file_bytes,
            key_count: self.keys.len() as u64,
            section_bytes: sections.each_ref().map(|section| section.len() as u64),
        };

        let mut index = Vec::new();
        append_part(&mut index, &header.encode());
        for block in self.keys.chunks(KEYS_PER_BLOCK as usize) {
            append_part(&mut index, &layout::encode_block(block));
        }
        for section in &sections {
            append_part(&mut index, section);
        }
        index
    }
}

fn append_part(index: &mut Vec<u8>, part: &[u8]) {
    index.extend_from_slice(part);
    index.extend(layout::crc_of(part));
}
