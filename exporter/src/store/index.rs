//! The index of one Parquet file: where its traces and sessions are, its sessions' summaries and its calls in brief.
//! It is a cache. One that is missing, stale or damaged is made again from the file.
//!
//! Layout: `header keys summaries names calls`. Keys are sorted `(u64, row group)` pairs in blocks. The header, each
//! block and each other section ends with its CRC-32, so that a look-up can trust the few blocks that it reads.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::RangeInclusive;
use std::path::Path;

use bytes::{Buf, BufMut};

use super::columns::Projection;
use super::file::ParquetFile;
use super::summary::Summary;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::stable_hash;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::Micros;

const MAGIC: u64 = u64::from_le_bytes(*b"mcpidx02");
const CRC_BYTES: u64 = 4;
const HEADER_BYTES: u64 = 6 * 8;
const KEY_BYTES: u64 = 12;
const BLOCK_KEYS: u64 = 256;

/// A tool call without its content.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "most are the column of the same name")]
pub struct CallFacts<'a> {
    pub session: &'a str,
    pub service: &'a str,
    pub tool: &'a str,
    pub start_time: Micros,
    pub duration_ms: Option<f32>,
    pub status: Status,
    pub has_failed: bool,
    pub seq: u32,
    pub bytes: u32,
    /// Equal for calls with equal arguments; zero if the arguments were not kept.
    pub arguments_hash: u32,
}

impl<'a> CallFacts<'a> {
    pub(super) fn of(record: &'a Record) -> Option<Self> {
        let hash = |_| {
            stable_hash(
                record
                    .request
                    .get(&["params", "arguments"])
                    .unwrap_or_default()
                    .as_bytes(),
            ) as u32
        };
        let bytes =
            record.request.wire_bytes.unwrap_or(0) + record.response.wire_bytes.unwrap_or(0);
        record.is_call().then(|| Self {
            session: record.session(),
            service: record.service_name.as_deref().unwrap_or_default(),
            tool: record.tool.as_deref().unwrap_or_default(),
            start_time: record.start_time,
            duration_ms: record.duration_ms.map(|duration| duration as f32),
            status: record.status,
            has_failed: record.has_failed(),
            seq: record.seq.and_then(|seq| seq.try_into().ok()).unwrap_or(0),
            bytes: bytes.try_into().unwrap_or(u32::MAX),
            arguments_hash: record.request.json.as_ref().map_or(0, hash),
        })
    }
}

/// The key under which a session is found. A trace's key is the upper half of its id, so prefixes are ranges.
pub(super) fn session_key(id: &str) -> u64 {
    stable_hash(id.as_bytes())
}

/// Makes the index of a file.
pub(super) fn build(path: &Path, file_bytes: u64) -> Result<Vec<u8>> {
    let (mut keys, mut calls) = (Vec::new(), Vec::new());
    let mut summaries = HashMap::<String, Summary>::new();
    let mut numbers = HashMap::<String, u32>::new();
    let mut number_of = |name: &str| match numbers.get(name) {
        Some(&number) => number,
        None => {
            let next = numbers.len() as u32;
            *numbers.entry(name.into()).or_insert(next)
        }
    };
    let unused = &[
        "span_id",
        "response",
        "request_raw",
        "response_raw",
        "error_message",
        "events",
        "links",
        "resource",
    ];
    let mut previous = None;
    ParquetFile::open(path)?.for_each(Projection::Without(unused), |group, record| {
        keys.push(((record.key.trace.0 >> 64) as u64, group as u32));
        let session = Some((session_key(record.session()), group as u32));
        if std::mem::replace(&mut previous, session) != session {
            keys.extend(session);
            summaries.entry(record.session().into()).or_default();
        }
        if let Some(summary) = summaries.get_mut(record.session()) {
            summary.add(&record);
        }
        if let Some(call) = CallFacts::of(&record) {
            let names = [call.session, call.service, call.tool].map(&mut number_of);
            calls.put_i64_le(call.start_time);
            calls.put_f32_le(call.duration_ms.unwrap_or(f32::NAN));
            names
                .into_iter()
                .chain([call.seq, call.bytes, call.arguments_hash])
                .for_each(|n| calls.put_u32_le(n));
            calls.extend([call.status as u8, call.has_failed.into()]);
        }
        Ok(())
    })?;
    keys.sort_unstable();
    keys.dedup();
    let mut names: Vec<_> = numbers.into_iter().collect();
    names.sort_unstable_by_key(|(_, number)| *number);
    let names = serde_json::to_vec(&names.iter().map(|(name, _)| name).collect::<Vec<_>>())
        .unwrap_or_default();
    let summaries = serde_json::to_vec(&summaries.values().collect::<Vec<_>>()).unwrap_or_default();

    let mut index = Vec::new();
    let mut section =
        |bytes: &[u8]| index.extend(bytes.iter().chain(&crc32fast::hash(bytes).to_le_bytes()));
    let lengths =
        [keys.len(), summaries.len(), names.len(), calls.len()].map(|length| length as u64);
    section(
        &[MAGIC, file_bytes]
            .into_iter()
            .chain(lengths)
            .flat_map(u64::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for block in keys.chunks(BLOCK_KEYS as usize) {
        let pair =
            |(key, group): &(u64, u32)| key.to_le_bytes().into_iter().chain(group.to_le_bytes());
        section(&block.iter().flat_map(pair).collect::<Vec<_>>());
    }
    [summaries, names, calls]
        .iter()
        .for_each(|bytes| section(bytes));
    Ok(index)
}

trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

/// An open index. Each method returns `None` if it meets damage.
pub(super) struct Index {
    source: Box<dyn Source>,
    keys: u64,
    sections: [u64; 3],
}

impl Index {
    pub(super) fn open(path: &Path, file_bytes: u64) -> Option<Self> {
        Self::from_source(Box::new(File::open(path).ok()?), file_bytes)
    }

    pub(super) fn of_bytes(bytes: Vec<u8>, file_bytes: u64) -> Option<Self> {
        Self::from_source(Box::new(std::io::Cursor::new(bytes)), file_bytes)
    }

    fn from_source(source: Box<dyn Source>, file_bytes: u64) -> Option<Self> {
        let mut index = Self {
            source,
            keys: 0,
            sections: [0; 3],
        };
        let header = index.read(0, HEADER_BYTES)?;
        let mut header = &header[..];
        let [magic, indexed_bytes, keys, sections @ ..] = [(); 6].map(|()| header.get_u64_le());
        (magic == MAGIC && indexed_bytes == file_bytes).then_some(Self {
            keys,
            sections,
            ..index
        })
    }

    fn read(&mut self, at: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(length + CRC_BYTES).ok()?];
        self.source
            .seek(SeekFrom::Start(at))
            .and_then(|_| self.source.read_exact(&mut bytes))
            .ok()?;
        let crc = bytes.split_off(length as usize);
        (crc == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
    }

    fn block(&mut self, number: u64) -> Option<Vec<(u64, u32)>> {
        let at = HEADER_BYTES + CRC_BYTES + number * (BLOCK_KEYS * KEY_BYTES + CRC_BYTES);
        let bytes = self.read(
            at,
            BLOCK_KEYS.min(self.keys - number * BLOCK_KEYS) * KEY_BYTES,
        )?;
        Some(
            bytes
                .chunks_exact(KEY_BYTES as usize)
                .map(|mut pair| (pair.get_u64_le(), pair.get_u32_le()))
                .collect(),
        )
    }

    fn section(&mut self, number: usize) -> Option<Vec<u8>> {
        let keys = self.keys * KEY_BYTES + self.keys.div_ceil(BLOCK_KEYS) * CRC_BYTES;
        let before: u64 = self.sections[..number]
            .iter()
            .map(|length| length + CRC_BYTES)
            .sum();
        self.read(
            HEADER_BYTES + CRC_BYTES + keys + before,
            self.sections[number],
        )
    }

    /// The row groups that may hold one of the keys.
    pub(super) fn groups(&mut self, wanted: &RangeInclusive<u64>) -> Option<Vec<usize>> {
        let blocks = self.keys.div_ceil(BLOCK_KEYS);
        let (mut low, mut high) = (0, blocks);
        while low < high {
            let middle = low.midpoint(high);
            if self.block(middle)?.last()?.0 < *wanted.start() {
                low = middle + 1
            } else {
                high = middle
            }
        }
        let mut groups = Vec::new();
        for number in low..blocks {
            let block = self.block(number)?;
            groups.extend(
                block
                    .iter()
                    .filter(|(key, _)| wanted.contains(key))
                    .map(|&(_, group)| group as usize),
            );
            if block.last()?.0 > *wanted.end() {
                break;
            }
        }
        groups.sort_unstable();
        groups.dedup();
        Some(groups)
    }

    pub(super) fn summaries(&mut self) -> Option<Vec<Summary>> {
        serde_json::from_slice(&self.section(0)?).ok()
    }

    pub(super) fn calls(&mut self) -> Option<Calls> {
        Some(Calls {
            names: serde_json::from_slice(&self.section(1)?).ok()?,
            bytes: self.section(2)?,
        })
    }
}

pub(super) struct Calls {
    names: Vec<String>,
    bytes: Vec<u8>,
}

impl Calls {
    pub(super) fn iter(&self) -> impl Iterator<Item = CallFacts<'_>> {
        self.bytes
            .chunks_exact(8 + 4 + 6 * 4 + 2)
            .filter_map(|mut call| {
                let (start_time, duration_ms) = (
                    call.get_i64_le(),
                    Some(call.get_f32_le()).filter(|ms| !ms.is_nan()),
                );
                let [session, service, tool] =
                    [(); 3].map(|()| self.names.get(call.get_u32_le() as usize));
                let [seq, bytes, arguments_hash] = [(); 3].map(|()| call.get_u32_le());
                let (status, has_failed) = (
                    *Status::ALL.get(usize::from(call.get_u8()))?,
                    call.get_u8() != 0,
                );
                let (session, service, tool) = (session?, service?, tool?);
                Some(CallFacts {
                    session,
                    service,
                    tool,
                    start_time,
                    duration_ms,
                    status,
                    has_failed,
                    seq,
                    bytes,
                    arguments_hash,
                })
            })
    }
}
