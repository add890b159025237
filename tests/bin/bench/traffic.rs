//! Made-up rows for a large store.

use fastrand::Rng;
use mcp_trace_core::ids::{Key, SpanId};
use mcp_trace_core::json;
use mcp_trace_core::record::{Direction, Kind, Payload, Record, Status};
use mcp_trace_core::units::{Micros, SECOND};

use crate::payloads::Payloads;

const TOOLS: [&str; 6] = [
    "read_file",
    "search",
    "list_issues",
    "write_file",
    "run_query",
    "get_page",
];
const ATTRIBUTES: &str = r#"{"network.transport":"pipe","mcp.protocol.version":"2025-11-25"}"#;
const RESOURCE: &str = r#"{"service.name":"bench"}"#;

/// Sessions of calls with about 100 bytes of arguments and results of 100 bytes to 3 KiB,
/// interleaved as a server's are.
pub fn generate(
    payloads: &mut Payloads,
    sessions: usize,
    calls_each: i64,
    start: Micros,
) -> Vec<Record> {
    let session_ids: Vec<String> = (0..sessions)
        .map(|_| SpanId::random().to_string())
        .collect();
    let mut generator = CallGenerator {
        payloads,
        random: Rng::with_seed(start as u64),
        start,
    };

    let mut rows = Vec::new();
    for number in 0..calls_each {
        for session_id in &session_ids {
            rows.push(generator.call(session_id, number));
        }
    }
    rows
}

struct CallGenerator<'a> {
    payloads: &'a mut Payloads,
    random: Rng,
    start: Micros,
}

impl CallGenerator<'_> {
    /// A session makes one call a second. Most are quick, and one in fifty fails.
    fn call(&mut self, session_id: &str, number: i64) -> Record {
        let tool = TOOLS[self.random.usize(..TOOLS.len())];
        let start_time = self.start + number * SECOND + self.random.i64(0..900_000);
        let duration_ms = self.random.f64().powi(4) * 400.0;
        let request = self.request(number, tool);
        let response = self.response(number);
        let has_failed = self.random.u8(..50) == 0;

        Record {
            key: Key::below(None),
            session_id: Some(session_id.into()),
            service_name: Some("bench".into()),
            writer_id: Some("bench".into()),
            seq: Some(2 * number + 1),
            end_seq: Some(2 * number + 2),
            start_time,
            end_time: Some(start_time + (duration_ms * 1000.0) as i64),
            duration_ms: Some((duration_ms * 1e6).round() / 1e6),
            kind: Kind::Request,
            name: format!("tools/call {tool}").into(),
            direction: Some(Direction::Inbound),
            method: Some("tools/call".into()),
            tool: Some(tool.into()),
            request_id: Some(number.to_string().into()),
            status: if has_failed {
                Status::Error
            } else {
                Status::Ok
            },
            request,
            response,
            attributes: Some(ATTRIBUTES.into()),
            resource: Some(RESOURCE.into()),
            ..Record::default()
        }
    }

    fn request(&mut self, id: i64, tool: &str) -> Payload {
        let query = json::quote(self.payloads.text(self.random.usize(20..180)));
        let params = format!(r#"{{"name":"{tool}","arguments":{{"query":{query}}}}}"#);
        payload(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#
        ))
    }

    fn response(&mut self, id: i64) -> Payload {
        let bytes = 100 + (self.random.f64().powi(2) * 2900.0) as usize;
        let text = json::quote(self.payloads.text(bytes));
        let result = format!(r#"{{"content":[{{"type":"text","text":{text}}}],"isError":false}}"#);
        payload(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#
        ))
    }
}

fn payload(message: String) -> Payload {
    Payload {
        wire_bytes: Some(message.len() as i64),
        json: Some(message.into()),
        raw: None,
    }
}
