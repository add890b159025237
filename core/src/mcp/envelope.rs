//! The few parts of a message that decide its span, found in one pass with no tree.

use std::borrow::Cow;

use crate::framing::Frame;
use crate::json::{self, BOM, MAX_DEPTH, Scanner};

/// The JSON text of a value, borrowed from the message, if the message has it.
type Member<'a> = Option<&'a [u8]>;

/// What one message says about itself.
#[derive(Default)]
pub struct Envelope<'a> {
    /// Whether the message has the structure of JSON.
    pub is_json: bool,
    /// Whether a JSON column can take it, unless something inside a string is wrong.
    pub is_storable: bool,
    /// Whether it is a list of messages.
    pub is_batch: bool,
    /// Whether it has a `jsonrpc` member.
    pub is_json_rpc: bool,
    /// `id`.
    pub id: Member<'a>,
    /// `method`, if that is a string.
    pub method: Member<'a>,
    /// Whether it has a `result` member.
    pub has_result: bool,
    /// `error`, unless that is `null`.
    pub error: Member<'a>,

    // From `params` or `result`.
    /// All of it.
    pub body: Member<'a>,
    /// The name of the tool or the prompt.
    pub name: Member<'a>,
    /// The resource's URI.
    pub uri: Member<'a>,
    /// The request that is cancelled, or the subscription that a notification belongs to.
    pub related_id: Member<'a>,
    /// The token that ties progress to its request.
    pub progress_token: Member<'a>,
    /// The task that the message starts, asks about or belongs to.
    pub task_id: Member<'a>,
    /// What a server gives its client to bring back in the next round of a call.
    pub request_state: Member<'a>,
    /// Whether a request brings the answers that an earlier round asked for.
    pub has_input_responses: bool,
    /// Whether a result asks for another round.
    pub needs_input: bool,
    /// Whether a result has `isError`.
    pub is_error: bool,
    /// A tool's `content`, or a resource's `contents`.
    pub content: Member<'a>,
    /// A tool's `structuredContent`.
    pub structured: Member<'a>,
    /// The version of MCP.
    pub protocol_version: Member<'a>,
    /// `clientInfo` or `serverInfo`.
    pub sender: Member<'a>,

    // From `_meta`.
    /// All of `_meta`.
    pub meta: Member<'a>,
    /// The W3C trace context's parent.
    pub traceparent: Member<'a>,
    /// The W3C trace context's state.
    pub tracestate: Member<'a>,
    /// W3C baggage.
    pub baggage: Member<'a>,
    /// The events that a client sends along to be recorded.
    pub events: Member<'a>,
}

impl<'a> Envelope<'a> {
    /// Reads a message. Of one that is broken or cut, it has what came before the break.
    pub fn scan(frame: Frame<'a>) -> Self {
        let has_bom = frame.bytes.starts_with(BOM);
        let mut scanner = Scanner::new(frame.bytes.strip_prefix(BOM).unwrap_or(frame.bytes));
        let mut envelope = Self {
            is_batch: scanner.peek() == Some(b'['),
            ..Self::default()
        };

        let whole = scanner.object(|key, scanner| envelope.top_member(key, scanner));
        envelope.is_json = whole.is_some() && scanner.peek().is_none();
        envelope.is_storable = envelope.is_json && !has_bom && scanner.deepest() <= MAX_DEPTH;
        if frame.is_cut() && envelope.id.is_none() {
            envelope.id = id_at_end(frame.ending);
        }
        envelope
    }

    /// Whether this answers a request.
    #[inline]
    pub fn is_response(&self) -> bool {
        self.method.is_none() && (self.has_result || self.error.is_some())
    }

    /// The text of each item of a tool's or a resource's result.
    pub fn texts(&self) -> impl Iterator<Item = Cow<'a, str>> {
        let items = json::elements(self.content.unwrap_or_default());
        let text_of = |item| json::text(json::get(item, &["text"])?);
        items.into_iter().filter_map(text_of)
    }

    /// The sender's name and version.
    pub fn sender_text(&self) -> Option<String> {
        let sender = self.sender?;
        let text_at = |key| json::text(json::get(sender, &[key])?);
        let name = text_at("name")?;
        let version = text_at("version").unwrap_or_default();
        Some(format!("{name} {version}").trim().into())
    }

    #[inline]
    fn top_member(&mut self, key: &[u8], scanner: &mut Scanner<'a>) -> Option<()> {
        match key {
            b"jsonrpc" => {
                scanner.value()?;
                self.is_json_rpc = true;
            }
            b"id" => self.id = Some(scanner.value()?),
            b"method" => {
                let method = scanner.value()?;
                self.method = method.starts_with(b"\"").then_some(method);
            }
            b"error" => {
                // An error that breaks off halfway is an error all the same.
                self.error = Some(b"{}");
                let error = scanner.value()?;
                self.error = (error != b"null").then_some(error);
            }
            b"params" | b"result" => {
                self.has_result |= key == b"result";
                self.body = Some(scanner.object(|key, scanner| self.body_member(key, scanner))?);
            }
            _ => {
                scanner.value()?;
            }
        }
        Some(())
    }

    #[inline]
    fn body_member(&mut self, key: &[u8], scanner: &mut Scanner<'a>) -> Option<()> {
        if key == b"_meta" {
            let meta = scanner.object(|key, scanner| {
                self.meta_member(key, scanner.value()?);
                Some(())
            })?;
            self.meta = Some(meta);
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
        match key {
            b"traceparent" => self.traceparent = Some(value),
            b"tracestate" => self.tracestate = Some(value),
            b"baggage" => self.baggage = Some(value),
            b"progressToken" => self.progress_token = Some(value),
            _ => self.prefixed_meta_member(key, value),
        }
    }

    fn prefixed_meta_member(&mut self, key: &[u8], value: &'a [u8]) {
        if name_behind(b"mcp-trace", key) == Some(b"events") {
            self.events = Some(value);
            return;
        }
        match name_behind(b"io.modelcontextprotocol", key) {
            Some(b"protocolVersion") => self.protocol_version = Some(value),
            Some(b"clientInfo" | b"serverInfo") => self.sender = Some(value),
            Some(b"subscriptionId") => self.related_id = self.related_id.or(Some(value)),
            Some(b"related-task") => self.task_id = self.task_id.or(json::get(value, &["taskId"])),
            _ => {}
        }
    }
}

/// The `name` of a key of the form `prefix/name`.
fn name_behind<'k>(prefix: &[u8], key: &'k [u8]) -> Option<&'k [u8]> {
    let rest = key.strip_prefix(prefix)?;
    // Some encoders escape every slash.
    rest.strip_prefix(b"/").or(rest.strip_prefix(b"\\/"))
}

/// The id of a message too large to keep, if it is the last member. The TypeScript SDK puts it
/// there.
fn id_at_end(ending: &[u8]) -> Member<'_> {
    const ID_KEY: &[u8] = b"\"id\":";

    let members = ending.trim_ascii_end().strip_suffix(b"}")?;
    let key_start = memchr::memmem::rfind(members, ID_KEY)?;
    let rest = &members[key_start + ID_KEY.len()..];
    let id = Scanner::new(rest).value()?;
    let is_last_member = id.len() == rest.trim_ascii().len();
    is_last_member.then_some(id)
}
