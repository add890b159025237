//! Tool calls in brief: what `stats` and `calls` learn from an index without opening its file.

use std::collections::HashMap;

use bytes::{Buf, BufMut};
use mcp_trace_core::ids::stable_hash;
use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::Micros;

/// The size of a call in an index: its time, its duration, six `u32`s and three bytes.
const CALL_BYTES: usize = 8 + 4 + 6 * 4 + 3;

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
    pub is_from_client_tap: bool,
    pub seq: u32,
    /// The request's and the response's size on the wire, together.
    pub bytes: u32,
    /// Equal for calls with equal arguments; zero if the arguments were not kept.
    pub arguments_hash: u32,
}

impl<'a> CallFacts<'a> {
    /// The facts of a row, if it is a tool call.
    pub fn of(record: &'a Record) -> Option<Self> {
        if !record.is_call() {
            return None;
        }
        let request_bytes = record.request.wire_bytes.unwrap_or(0);
        let response_bytes = record.response.wire_bytes.unwrap_or(0);
        Some(Self {
            session: record.session(),
            service: record.service_name.as_deref().unwrap_or_default(),
            tool: record.tool.as_deref().unwrap_or_default(),
            start_time: record.start_time,
            duration_ms: record.duration_ms.map(|duration| duration as f32),
            status: record.status,
            has_failed: record.has_failed(),
            is_from_client_tap: record.is_from_client_tap(),
            seq: seq_of(record),
            bytes: u32::try_from(request_bytes + response_bytes).unwrap_or(u32::MAX),
            arguments_hash: arguments_hash(record),
        })
    }
}

/// A row's `seq` as an index has it. Zero stands for none.
pub(super) fn seq_of(record: &Record) -> u32 {
    u32::try_from(record.seq.unwrap_or(0)).unwrap_or(0)
}

fn arguments_hash(call: &Record) -> u32 {
    if call.request.json.is_none() {
        return 0;
    }
    let arguments = call.request.get(&["params", "arguments"]);
    stable_hash(arguments.unwrap_or_default().as_bytes()) as u32
}

/// The calls of one file, as its index holds them.
pub(crate) struct IndexedCalls {
    /// The sessions, services and tools, which a call refers to by their number here.
    pub(super) names: Vec<String>,
    pub(super) bytes: Vec<u8>,
}

impl IndexedCalls {
    /// The calls, in the order of the file.
    pub(crate) fn iter(&self) -> impl Iterator<Item = CallFacts<'_>> {
        self.bytes
            .chunks_exact(CALL_BYTES)
            .filter_map(|call| self.decode(call))
    }

    /// Reads what [`CallEncoder::push`] wrote, in the same order.
    fn decode(&self, mut call: &[u8]) -> Option<CallFacts<'_>> {
        Some(CallFacts {
            start_time: call.get_i64_le(),
            duration_ms: decode_duration(call.get_f32_le()),
            session: self.names.get(call.get_u32_le() as usize)?,
            service: self.names.get(call.get_u32_le() as usize)?,
            tool: self.names.get(call.get_u32_le() as usize)?,
            seq: call.get_u32_le(),
            bytes: call.get_u32_le(),
            arguments_hash: call.get_u32_le(),
            status: *Status::ALL.get(usize::from(call.get_u8()))?,
            has_failed: call.get_u8() != 0,
            is_from_client_tap: call.get_u8() != 0,
        })
    }
}

/// NaN stands for a call that has no duration.
fn decode_duration(stored: f32) -> Option<f32> {
    if stored.is_nan() { None } else { Some(stored) }
}

/// Collects the calls of a file for its index.
#[derive(Default)]
pub(super) struct CallEncoder {
    name_numbers: HashMap<String, u32>,
    bytes: Vec<u8>,
}

impl CallEncoder {
    pub(super) fn push(&mut self, call: &CallFacts<'_>) {
        let session = self.number_of(call.session);
        let service = self.number_of(call.service);
        let tool = self.number_of(call.tool);

        self.bytes.put_i64_le(call.start_time);
        self.bytes.put_f32_le(call.duration_ms.unwrap_or(f32::NAN));
        self.bytes.put_u32_le(session);
        self.bytes.put_u32_le(service);
        self.bytes.put_u32_le(tool);
        self.bytes.put_u32_le(call.seq);
        self.bytes.put_u32_le(call.bytes);
        self.bytes.put_u32_le(call.arguments_hash);
        self.bytes.put_u8(call.status as u8);
        self.bytes.put_u8(u8::from(call.has_failed));
        self.bytes.put_u8(u8::from(call.is_from_client_tap));
    }

    fn number_of(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.name_numbers.get(name) {
            return number;
        }
        let number = self.name_numbers.len() as u32;
        self.name_numbers.insert(name.into(), number);
        number
    }

    pub(super) fn finish(self) -> IndexedCalls {
        let mut names = vec![String::new(); self.name_numbers.len()];
        for (name, number) in self.name_numbers {
            names[number as usize] = name;
        }
        IndexedCalls {
            names,
            bytes: self.bytes,
        }
    }
}
