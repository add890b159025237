//! The mapping itself, both ways side by side. Names and status follow the OpenTelemetry conventions for MCP, and
//! `mcp_trace.*` carries whatever else it takes to restore the row.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::proto::common::v1::InstrumentationScope;
use super::proto::resource::v1::Resource;
use super::proto::trace::v1::span::{Event, Link, SpanKind};
use super::proto::trace::v1::status::StatusCode;
use super::proto::trace::v1::{ResourceSpans, ScopeSpans, Span, Status as SpanStatus};
use super::values::{from_attributes, to_attributes};
use mcp_trace_core::ids::{Key, SpanId, TraceId};
use mcp_trace_core::record::{
    Change, Direction, Kind, Part, Payload, Record, SpanEvent, Status, Text, parse_or_default,
};
use mcp_trace_core::units::{self, Micros, prefix};
use mcp_trace_core::{json, names};

const SCOPE: &str = "mcp-trace";
const SAMPLED: u32 = 1;
/// On a span of the receiving side, these JSON-RPC codes blame the caller and are no error.
const CALLER_FAULTS: [&str; 5] = ["-32700", "-32600", "-32601", "-32602", "-32002"];

/// An item of the `links` column.
#[derive(Serialize, Deserialize)]
struct SpanLink {
    trace_id: TraceId,
    span_id: SpanId,
    #[serde(default)]
    attributes: Map<String, Value>,
}

/// The attributes of one content column. A tool's arguments or result go in their conventional attribute and are left
/// out of ours, which notes where they belong.
struct Content {
    part: Part,
    name: &'static str,
    conventional: Option<(&'static str, &'static [&'static str])>,
}

const CONTENT: [Content; 3] = [
    Content {
        part: Part::Request,
        name: "mcp_trace.request",
        conventional: Some(("gen_ai.tool.call.arguments", &["params", "arguments"])),
    },
    Content {
        part: Part::Response,
        name: "mcp_trace.response",
        conventional: Some(("gen_ai.tool.call.result", &["result"])),
    },
    Content {
        part: Part::Data,
        name: "mcp_trace.data",
        conventional: None,
    },
];

struct Attributes(Map<String, Value>);

impl Attributes {
    fn put(&mut self, key: &str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            self.0.insert(key.into(), value.into());
        }
    }

    fn take_string(&mut self, key: &str) -> Option<String> {
        self.0.remove(key).map(|value| {
            if let Value::String(text) = value {
                text
            } else {
                value.to_string()
            }
        })
    }

    fn take_text(&mut self, key: &str) -> Option<Text> {
        self.take_string(key).map(Text::from)
    }

    fn take_integer(&mut self, key: &str) -> Option<i64> {
        self.0.remove(key)?.as_i64()
    }
}

fn nanos(time: Micros) -> u64 {
    (time.max(0) as u64).saturating_mul(1000)
}

fn payload_of(record: &Record, part: Part) -> Payload {
    match part {
        Part::Request => record.request.clone(),
        Part::Response => record.response.clone(),
        Part::Data => Payload {
            json: record.data.clone(),
            ..Payload::default()
        },
    }
}

/// Cuts the content until the span fits. What is cut goes as the beginning of its bytes.
pub(crate) fn to_span(record: &Record, max_bytes: usize) -> Span {
    let mut span = span_of(record, usize::MAX);
    let mut limit = max_bytes;
    while limit > 0 && span.encoded_len() > max_bytes {
        limit = limit * 2 / 3;
        span = span_of(record, limit);
    }
    span
}

fn span_of(record: &Record, content_limit: usize) -> Span {
    let mut out = Attributes(parse_or_default(&record.attributes));
    let kind = match (record.direction, out.take_string(names::SPAN_KIND)) {
        (_, Some(kind)) => SpanKind::from_str_name(&format!("SPAN_KIND_{}", kind.to_uppercase()))
            .unwrap_or(SpanKind::Internal),
        (Some(Direction::Inbound), _) => SpanKind::Server,
        (Some(Direction::Outbound), _) => SpanKind::Client,
        (None, _) => SpanKind::Internal,
    };
    let trace_state = out.take_string(names::TRACE_STATE).unwrap_or_default();
    out.0
        .retain(|key, _| key != names::SCOPE_NAME && key != names::SCOPE_VERSION);

    out.put("session.id", record.session_id.as_deref());
    out.put("user.id", record.user_id.as_deref());
    out.put("mcp.method.name", record.method.as_deref());
    out.put("gen_ai.tool.name", record.tool.as_deref());
    out.put(
        "gen_ai.operation.name",
        record.is_call().then_some("execute_tool"),
    );
    let id = record.request_id.as_deref().filter(|id| *id != "null");
    out.put(
        "jsonrpc.request.id",
        id.map(|id| json::text(id.as_bytes()).unwrap_or(id.into())),
    );
    out.put("mcp_trace.request_id", record.request_id.as_deref());
    out.put("mcp_trace.type", Some(record.kind.as_str()));
    out.put("mcp_trace.status", Some(record.status.as_str()));
    out.put("mcp_trace.recording_id", record.recording_id.as_deref());
    out.put("mcp_trace.writer_id", record.writer_id.as_deref());
    out.put("mcp_trace.seq", record.seq);
    out.put("mcp_trace.end_seq", record.end_seq);
    out.put("mcp_trace.duration_ms", record.duration_ms);
    out.put("mcp_trace.error_type", record.error_type.as_deref());

    let blames_caller = kind == SpanKind::Server
        && record
            .error_type
            .as_deref()
            .is_some_and(|t| CALLER_FAULTS.contains(&t));
    let failed = (record.status == Status::Error && !blames_caller) || record.is_unanswered();
    let message = record.error_message.as_deref();
    out.put(
        "error.type",
        failed.then(|| {
            record
                .error_type
                .as_deref()
                .unwrap_or(record.status.as_str())
        }),
    );
    out.put("mcp_trace.error_message", message.filter(|_| !failed));
    let status = failed.then(|| SpanStatus {
        message: message.unwrap_or_default().into(),
        code: StatusCode::Error as i32,
    });

    let mut flags = record.flags;
    for content in &CONTENT {
        if content.put(&mut out, record, content_limit) {
            flags.set(content.part, Change::Cut);
            out.put(names::CUT_BY, Some("size"));
        }
    }
    out.put(
        "mcp_trace.flags",
        Some(flags.names().join(",")).filter(|names| !names.is_empty()),
    );

    let mut events = record.span_events();
    let all_events = events.len();
    if record
        .events
        .as_ref()
        .is_some_and(|events| events.len() > content_limit)
    {
        events.clear();
    }
    let event = |event: SpanEvent| Event {
        time_unix_nano: nanos(units::parse_rfc3339(&event.time).unwrap_or(record.start_time)),
        name: event.name,
        attributes: to_attributes(event.attributes),
        dropped_attributes_count: 0,
    };
    let link = |link: SpanLink| Link {
        trace_id: link.trace_id.0.to_be_bytes().into(),
        span_id: link.span_id.0.to_be_bytes().into(),
        attributes: to_attributes(link.attributes),
        ..Link::default()
    };
    Span {
        trace_id: record.key.trace.0.to_be_bytes().into(),
        span_id: record.key.span.0.to_be_bytes().into(),
        parent_span_id: record
            .parent_span_id
            .map_or(Vec::new(), |id| id.0.to_be_bytes().into()),
        trace_state,
        flags: SAMPLED,
        name: record.name.to_string(),
        kind: kind as i32,
        start_time_unix_nano: nanos(record.start_time),
        end_time_unix_nano: nanos(record.end_time.unwrap_or(record.start_time)),
        attributes: to_attributes(out.0),
        dropped_events_count: (all_events - events.len()) as u32,
        events: events.into_iter().map(event).collect(),
        links: parse_or_default::<Vec<SpanLink>>(&record.links)
            .into_iter()
            .map(link)
            .collect(),
        status,
        ..Span::default()
    }
}

fn from_span(
    span: Span,
    scope: Option<&InstrumentationScope>,
    resource: &Map<String, Value>,
) -> Option<Record> {
    let key = Key {
        trace: TraceId::from_slice(&span.trace_id)?,
        span: SpanId::from_slice(&span.span_id)?,
    };
    let span_kind = span.kind();
    let mut rest = Attributes(from_attributes(span.attributes));
    let ours = rest
        .take_string("mcp_trace.type")
        .and_then(|kind| Kind::parse(&kind));
    let (method, id) = (
        rest.take_text("mcp.method.name"),
        rest.take_string("jsonrpc.request.id"),
    );
    let kind = ours.unwrap_or(match (&method, &id) {
        (Some(_), Some(_)) => Kind::Request,
        (Some(_), None) => Kind::Notification,
        (None, _) => Kind::Span,
    });
    let failure = span
        .status
        .filter(|status| status.code() == StatusCode::Error);
    let status = rest
        .take_string("mcp_trace.status")
        .and_then(|status| Status::parse(&status));
    let status = status.unwrap_or(if failure.is_some() {
        Status::Error
    } else {
        Status::Ok
    });
    let (start_time, end) = (
        (span.start_time_unix_nano / 1000) as Micros,
        (span.end_time_unix_nano / 1000) as Micros,
    );
    let is_open = matches!(status, Status::Unfinished | Status::Pending);
    let elapsed = span
        .end_time_unix_nano
        .saturating_sub(span.start_time_unix_nano) as f64
        / 1e6;
    let conventional_error = rest.take_text("error.type").filter(|_| ours.is_none());
    // Spans from other sources still make a session: by the protocol's id, else one for each trace.
    let fallback_session = rest
        .0
        .get("mcp.session.id")
        .and_then(Value::as_str)
        .map_or(key.trace.to_string(), String::from);

    let mut record = Record {
        key,
        parent_span_id: SpanId::from_slice(&span.parent_span_id),
        session_id: Some(
            rest.take_string("session.id")
                .unwrap_or(fallback_session)
                .into(),
        ),
        recording_id: rest.take_text("mcp_trace.recording_id"),
        user_id: rest.take_text("user.id"),
        service_name: resource
            .get(names::SERVICE_NAME)
            .and_then(Value::as_str)
            .map(Text::from),
        writer_id: rest.take_text("mcp_trace.writer_id"),
        seq: rest.take_integer("mcp_trace.seq"),
        end_seq: rest.take_integer("mcp_trace.end_seq"),
        start_time,
        end_time: (!is_open).then_some(end),
        duration_ms: rest
            .0
            .remove("mcp_trace.duration_ms")
            .and_then(|ms| ms.as_f64())
            .or((!is_open).then_some(elapsed)),
        kind,
        name: span.name.into(),
        direction: kind
            .is_message()
            .then_some(if span_kind == SpanKind::Client {
                Direction::Outbound
            } else {
                Direction::Inbound
            }),
        method,
        tool: rest.take_text("gen_ai.tool.name"),
        request_id: rest
            .take_text("mcp_trace.request_id")
            .or(id.map(|id| json::quote(&id).into())),
        status,
        error_type: rest
            .take_text("mcp_trace.error_type")
            .or(conventional_error),
        error_message: rest.take_text("mcp_trace.error_message").or(failure
            .map(|f| f.message.into())
            .filter(|m: &Text| !m.is_empty())),
        resource: Some(Value::from(resource.clone()).to_string().into()),
        ..Record::default()
    };
    rest.take_string("mcp_trace.flags")
        .unwrap_or_default()
        .split(',')
        .for_each(|name| record.flags.set_named(name));
    CONTENT
        .iter()
        .for_each(|content| content.take(&mut rest, &mut record));
    if record.is_call() {
        rest.0.remove("gen_ai.operation.name");
    }
    if !kind.is_message() && !matches!(span_kind, SpanKind::Internal | SpanKind::Unspecified) {
        rest.put(
            names::SPAN_KIND,
            span_kind
                .as_str_name()
                .strip_prefix("SPAN_KIND_")
                .map(str::to_lowercase),
        );
    }
    rest.put(
        names::TRACE_STATE,
        Some(span.trace_state).filter(|state| !state.is_empty()),
    );
    if let Some(scope) = scope.filter(|scope| scope.name != SCOPE) {
        rest.put(
            names::SCOPE_NAME,
            Some(scope.name.as_str()).filter(|name| !name.is_empty()),
        );
        rest.put(
            names::SCOPE_VERSION,
            Some(scope.version.as_str()).filter(|version| !version.is_empty()),
        );
    }

    let event = |event: Event| SpanEvent {
        time: units::rfc3339((event.time_unix_nano / 1000) as Micros),
        name: event.name,
        attributes: from_attributes(event.attributes),
    };
    let link = |link: Link| {
        let (trace_id, span_id) = (
            TraceId::from_slice(&link.trace_id)?,
            SpanId::from_slice(&link.span_id)?,
        );
        Some(SpanLink {
            trace_id,
            span_id,
            attributes: from_attributes(link.attributes),
        })
    };
    record.attributes = column(&rest.0);
    record.events = column(&span.events.into_iter().map(event).collect::<Vec<_>>());
    record.links = column(&span.links.into_iter().filter_map(link).collect::<Vec<_>>());
    record.make_storable();
    Some(record)
}

fn column(value: &impl Serialize) -> Option<Text> {
    serde_json::to_string(value)
        .ok()
        .filter(|text| text.len() > 2)
        .map(Text::from)
}

impl Content {
    fn key(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.name)
    }

    /// Returns whether the content had to be cut.
    fn put(&self, out: &mut Attributes, record: &Record, limit: usize) -> bool {
        let payload = payload_of(record, self.part);
        out.put(&self.key("bytes"), payload.wire_bytes);
        // A repaired message is made again from its original, so only one of the two travels.
        let Some(whole) = payload.json.as_deref().filter(|_| payload.raw.is_none()) else {
            let Some(raw) = &payload.raw else {
                return false;
            };
            let kept = &raw[..raw.len().min(limit)];
            out.put(&self.key("raw"), Some(BASE64_STANDARD.encode(kept)));
            out.put(&self.key("length"), Some(kept.len()));
            return kept.len() < raw.len();
        };
        let text = prefix(whole, limit);
        out.put(&self.key("length"), Some(text.len()));
        let conventional = self.conventional.filter(|_| {
            record.is_call() && (self.part == Part::Request || record.status == Status::Ok)
        });
        let inner = conventional.and_then(|(name, path)| Some((name, payload.get(path)?)));
        match inner.map(|(name, inner)| {
            (
                name,
                json::offset_in(whole.as_bytes(), inner.as_bytes()),
                inner.len(),
            )
        }) {
            Some((name, start, length)) if start < text.len() => {
                let end = text.len().min(start + length);
                out.put(name, Some(&text[start..end]));
                out.put(self.name, Some([&text[..start], &text[end..]].concat()));
                out.put(&self.key("at"), Some(start));
            }
            _ => out.put(self.name, Some(text)),
        }
        text.len() < whole.len()
    }

    fn take(&self, rest: &mut Attributes, record: &mut Record) {
        let length = rest.take_integer(&self.key("length"));
        let mut payload = Payload {
            wire_bytes: rest.take_integer(&self.key("bytes")),
            ..Payload::default()
        };
        let mut text = rest.take_string(self.name);
        if let (Some(at), Some(text), Some((name, _))) = (
            rest.take_integer(&self.key("at")),
            &mut text,
            self.conventional,
        ) {
            let at = usize::try_from(at)
                .ok()
                .filter(|&at| text.is_char_boundary(at))
                .unwrap_or(text.len());
            text.insert_str(at, &rest.take_string(name).unwrap_or_default());
        }
        let decode = |text: String| {
            BASE64_STANDARD
                .decode(prefix(&text, text.len() / 4 * 4))
                .unwrap_or_default()
                .into()
        };
        payload.raw = rest.take_string(&self.key("raw")).map(decode);
        let received = text
            .as_ref()
            .map(String::len)
            .or(payload.raw.as_ref().map(bytes::Bytes::len))
            .unwrap_or(0);
        if length.is_some_and(|length| length != received as i64) {
            record.flags.set(self.part, Change::Cut);
            rest.put(names::CUT_BY, Some("backend"));
        }
        match text {
            Some(text) if record.flags.has(self.part, Change::Cut) => {
                payload.raw = Some(text.into())
            }
            text => payload.json = text.map(Text::from),
        }
        match self.part {
            Part::Request => record.request = payload,
            Part::Response => record.response = payload,
            Part::Data => record.data = payload.json,
        }
    }
}

/// Puts spans under their resource and scope.
pub(crate) fn group_spans<'a>(
    spans: impl IntoIterator<Item = (&'a Record, Span)>,
) -> Vec<ResourceSpans> {
    let mut groups = Vec::<(_, Vec<Span>)>::new();
    for (record, span) in spans {
        let origin = (
            &record.resource,
            record.attribute_text(names::SCOPE_NAME),
            record.attribute_text(names::SCOPE_VERSION),
        );
        match groups.iter_mut().find(|(known, _)| *known == origin) {
            Some((_, spans)) => spans.push(span),
            None => groups.push((origin, vec![span])),
        }
    }
    let group = |((resource, name, version), spans): ((_, Option<String>, Option<String>), _)| {
        let (name, version) = name.map_or((SCOPE.into(), env!("CARGO_PKG_VERSION").into()), |n| {
            (n, version.unwrap_or_default())
        });
        let scope = Some(InstrumentationScope {
            name,
            version,
            ..InstrumentationScope::default()
        });
        let resource = Resource {
            attributes: to_attributes(parse_or_default(resource)),
            ..Resource::default()
        };
        let scope_spans = vec![ScopeSpans {
            scope,
            spans,
            ..ScopeSpans::default()
        }];
        ResourceSpans {
            resource: Some(resource),
            scope_spans,
            ..ResourceSpans::default()
        }
    };
    groups.into_iter().map(group).collect()
}

/// Rows as spans, with nothing cut.
pub fn to_resource_spans(records: &[Record]) -> Vec<ResourceSpans> {
    group_spans(
        records
            .iter()
            .map(|record| (record, span_of(record, usize::MAX))),
    )
}

/// Spans as rows. A span without valid ids is no span, and is left out.
pub fn from_resource_spans(groups: Vec<ResourceSpans>) -> Vec<Record> {
    let mut records = Vec::new();
    for group in groups {
        let resource = from_attributes(group.resource.unwrap_or_default().attributes);
        for ScopeSpans { scope, spans, .. } in group.scope_spans {
            records.extend(
                spans
                    .into_iter()
                    .filter_map(|span| from_span(span, scope.as_ref(), &resource)),
            );
        }
    }
    records
}
