//! The few parts of a message that decide its span, found in one pass with no tree.

use crate::framing::Frame;
use crate::json::{self, MAX_DEPTH, Scanner};

/// Each part is JSON text, borrowed from the message.
type Part<'a> = Option<&'a [u8]>;

const BOM: &[u8] = b"\xEF\xBB\xBF";

#[derive(Default)]
pub struct Envelope<'a> {
    /// Whether the message has the structure of JSON.
    pub is_json: bool,
    /// Whether a JSON column can take it, unless something inside a string is wrong.
    pub is_storable: bool,
    pub is_batch: bool,
    pub is_json_rpc: bool,
    pub id: Part<'a>,
    pub method: Part<'a>,
    pub has_result: bool,
    pub error: Part<'a>,

    // From `params` or `result`.
    pub name: Part<'a>,
    pub uri: Part<'a>,
    /// The request that is cancelled, or the subscription that a notification belongs to.
    pub related_id: Part<'a>,
    pub progress_token: Part<'a>,
    pub task_id: Part<'a>,
    pub request_state: Part<'a>,
    pub has_input_responses: bool,
    pub needs_input: bool,
    pub is_error: bool,
    pub content: Part<'a>,
    pub structured: Part<'a>,
    pub protocol_version: Part<'a>,
    /// `clientInfo` or `serverInfo`.
    pub sender: Part<'a>,

    // From `_meta`.
    pub meta: Part<'a>,
    pub traceparent: Part<'a>,
    pub tracestate: Part<'a>,
    pub baggage: Part<'a>,
    pub events: Part<'a>,
}

impl<'a> Envelope<'a> {
    pub fn scan(frame: Frame<'a>) -> Self {
        let bytes = frame.bytes.strip_prefix(BOM).unwrap_or(frame.bytes);
        let (mut found, mut scanner) = (Self::default(), Scanner::new(bytes));
        found.is_batch = scanner.peek() == Some(b'[');
        let whole = scanner.object(|key, scanner| {
            match key {
                b"jsonrpc" => found.is_json_rpc = scanner.value().map(|_| true)?,
                b"id" => found.id = Some(scanner.value()?),
                b"method" => {
                    found.method = Some(scanner.value()?).filter(|method| method.starts_with(b"\""))
                }
                b"error" => {
                    found.error = Some(b"{}");
                    found.error = Some(scanner.value()?).filter(|error| *error != b"null");
                }
                b"params" | b"result" => {
                    found.has_result |= key == b"result";
                    scanner.object(|key, scanner| found.body_member(key, scanner))?;
                }
                _ => drop(scanner.value()?),
            }
            Some(())
        });
        found.is_json = whole.is_some() && scanner.peek().is_none();
        found.is_storable =
            found.is_json && scanner.deepest() <= MAX_DEPTH && bytes.len() == frame.bytes.len();
        if frame.is_cut() && found.id.is_none() {
            found.id = id_at_end(frame.ending);
        }
        found
    }

    fn body_member(&mut self, key: &[u8], scanner: &mut Scanner<'a>) -> Option<()> {
        if key == b"_meta" {
            self.meta = Some(scanner.object(|key, scanner| {
                scanner.value().map(|value| self.meta_member(key, value))
            })?);
            return Some(());
        }
        let value = scanner.value()?;
        match key {
            b"name" => self.name = Some(value),
            b"uri" => self.uri = Some(value),
            b"requestId" => self.related_id = Some(value),
            b"progressToken" => self.progress_token = Some(value),
            b"taskId" => self.task_id = Some(value),
            b"task" => self.task_id = json::get(value, &["taskId"]).or(self.task_id),
            b"requestState" => self.request_state = Some(value),
            b"inputResponses" => self.has_input_responses = true,
            b"resultType" => self.needs_input = value == b"\"input_required\"",
            b"isError" => self.is_error = value == b"true",
            b"content" | b"contents" => self.content = Some(value),
            b"structuredContent" => self.structured = Some(value),
            b"protocolVersion" => self.protocol_version = Some(value),
            b"clientInfo" | b"serverInfo" => self.sender = Some(value),
            _ => {}
        }
        Some(())
    }

    fn meta_member(&mut self, key: &[u8], value: &'a [u8]) {
        // Some encoders escape every slash.
        let prefixed = |prefix: &[u8]| {
            key.strip_prefix(prefix)
                .and_then(|rest| rest.strip_prefix(b"/").or(rest.strip_prefix(b"\\/")))
        };
        match (key, prefixed(b"io.modelcontextprotocol")) {
            (b"traceparent", _) => self.traceparent = Some(value),
            (b"tracestate", _) => self.tracestate = Some(value),
            (b"baggage", _) => self.baggage = Some(value),
            (b"progressToken", _) => self.progress_token = Some(value),
            (_, Some(b"protocolVersion")) => self.protocol_version = Some(value),
            (_, Some(b"clientInfo" | b"serverInfo")) => self.sender = Some(value),
            (_, Some(b"subscriptionId")) => self.related_id = self.related_id.or(Some(value)),
            (_, Some(b"related-task")) => {
                self.task_id = self.task_id.or(json::get(value, &["taskId"]))
            }
            _ if prefixed(b"mcp-trace") == Some(b"events") => self.events = Some(value),
            _ => {}
        }
    }

    pub fn is_response(&self) -> bool {
        self.method.is_none() && (self.has_result || self.error.is_some())
    }

    /// The text of each item of a tool's or a resource's result.
    pub fn texts(&self) -> impl Iterator<Item = std::borrow::Cow<'a, str>> {
        json::elements(self.content.unwrap_or_default())
            .into_iter()
            .filter_map(|item| json::text(json::get(item, &["text"])?))
    }

    /// The sender's name and version.
    pub fn sender_text(&self) -> Option<String> {
        let part = |key| json::text(json::get(self.sender?, &[key])?);
        Some(
            format!("{} {}", part("name")?, part("version").unwrap_or_default())
                .trim()
                .into(),
        )
    }
}

/// The id of a message too large to keep, if it is the last member, where the TypeScript SDK puts it.
fn id_at_end(ending: &[u8]) -> Part<'_> {
    let ending = ending.trim_ascii_end().strip_suffix(b"}")?;
    let value = &ending[memchr::memmem::rfind(ending, b"\"id\":")? + 5..];
    Scanner::new(value)
        .value()
        .filter(|id| id.len() == value.trim_ascii().len())
}
