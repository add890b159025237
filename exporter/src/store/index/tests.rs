//! An index gives back what its file holds, or nothing.

use mcp_trace_core::record::Record;

use super::{CallFacts, Index, build, session_key, trace_key};
use crate::store::file::tests::{full_record, write_file};

const FILE_BYTES: u64 = 1234;

/// Enough rows for several blocks of keys.
fn records() -> Vec<Record> {
    let mut records: Vec<Record> = (0..600).map(full_record).collect();
    records[7].duration_ms = None;
    records
}

fn index_bytes() -> Vec<u8> {
    let dir = tempfile::tempdir().expect("a temporary directory");
    let path = write_file(dir.path(), &records()).expect("the file is written");
    let file = crate::store::file::ParquetFile::open(&path, None).expect("the file opens");
    build(&file, FILE_BYTES).bytes
}

fn open(bytes: Vec<u8>) -> Index {
    Index::from_bytes(bytes, FILE_BYTES).expect("the header is sound")
}

#[test]
fn every_trace_and_session_is_found_and_no_other() {
    let mut index = open(index_bytes());
    for record in records() {
        for key in [trace_key(record.key.trace), session_key(record.session())] {
            assert_eq!(index.groups(&(key..=key)), Some(vec![0]));
        }
    }
    let unknown = session_key("unknown");
    assert_eq!(index.groups(&(unknown..=unknown)), Some(vec![]));
}

#[test]
fn calls_and_summaries_are_those_of_the_rows() {
    let mut index = open(index_bytes());
    let records = records();

    let calls = index.calls().expect("the calls are sound");
    let found: Vec<_> = calls.iter().collect();
    let expected: Vec<_> = records.iter().filter_map(CallFacts::of).collect();
    assert_eq!(format!("{found:?}"), format!("{expected:?}"));

    let summaries = index.summaries().expect("the summaries are sound");
    assert_eq!(summaries.iter().count(), 60);
    assert!(
        summaries
            .keys()
            .eq(summaries.iter().map(|summary| session_key(&summary.id)))
    );
    assert!(summaries.iter().all(|summary| summary.calls == 10));
}

#[test]
fn a_stale_or_damaged_index_gives_no_answer() {
    let mut bytes = index_bytes();
    assert!(Index::from_bytes(bytes.clone(), FILE_BYTES + 1).is_none());

    let in_the_last_section = bytes.len() - 5;
    bytes[in_the_last_section] ^= 1;
    let mut index = open(bytes);
    assert!(index.sent_requests().is_none());
    assert!(index.summaries().is_some());
}
