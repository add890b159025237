//! What a message is called: its method, its tool or prompt, and its id.

use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Direction;
use mcp_trace_core::{json, units};

/// The most that is kept of a name or an id outside the message itself.
pub(crate) const MAX_NAME_BYTES: usize = 512;

/// Enough for the heading of nearly any message.
const USUAL_HEADING_BYTES: usize = 64;

/// The names of a message, which are kept after its bytes are gone.
pub(crate) struct Heading {
    /// The method, a space and the subject if there is one, and then the id, as in
    /// `tools/call look7`. One string holds them all, so that a call costs one allocation here and
    /// not three.
    text: String,
    method_end: usize,
    name_end: usize,
    direction: Direction,
}

impl Heading {
    #[inline]
    pub(crate) fn new(message: &Envelope<'_>, direction: Direction) -> Self {
        let mut text = String::with_capacity(USUAL_HEADING_BYTES);

        if let Some(method) = message.method.and_then(json::text) {
            text.push_str(units::prefix(&method, MAX_NAME_BYTES));
        }
        let method_end = text.len();

        let has_subject = text == methods::TOOLS_CALL || text == methods::PROMPTS_GET;
        if has_subject && let Some(subject) = message.name.and_then(json::text) {
            text.push(' ');
            text.push_str(units::prefix(&subject, MAX_NAME_BYTES));
        }
        let name_end = text.len();

        if let Some(id) = message.id {
            let kept = &id[..id.len().min(MAX_NAME_BYTES)];
            // Checking the text is far quicker than repairing it.
            match std::str::from_utf8(kept) {
                Ok(id) => text.push_str(id),
                Err(_) => text.push_str(&String::from_utf8_lossy(kept)),
            }
        }

        Self {
            text,
            method_end,
            name_end,
            direction,
        }
    }

    /// For a message whose method, if it has one, means nothing.
    pub(crate) fn unnamed(message: &Envelope<'_>, direction: Direction) -> Self {
        let only_id = Envelope {
            id: message.id,
            ..Envelope::default()
        };
        Self::new(&only_id, direction)
    }

    pub(crate) fn direction(&self) -> Direction {
        self.direction
    }

    /// The span's name: the method, and then the tool or the prompt. Empty without a method.
    pub(crate) fn name(&self) -> &str {
        &self.text[..self.name_end]
    }

    /// Empty if there is none.
    pub(crate) fn method(&self) -> &str {
        &self.text[..self.method_end]
    }

    /// The id as JSON text. Empty if there is none.
    pub(crate) fn id(&self) -> &str {
        &self.text[self.name_end..]
    }

    pub(crate) fn tool(&self) -> Option<&str> {
        self.subject_of(methods::TOOLS_CALL)
    }

    pub(crate) fn prompt(&self) -> Option<&str> {
        self.subject_of(methods::PROMPTS_GET)
    }

    fn subject_of(&self, method: &str) -> Option<&str> {
        if self.method() != method {
            return None;
        }
        self.text.get(self.method_end + 1..self.name_end)
    }
}
