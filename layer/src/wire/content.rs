//! A message's bytes as they are to be stored: masked, cut or left out, and marked so.

use std::borrow::Cow;

use mcp_trace_core::framing::Frame;
use mcp_trace_core::record::{Change, Flags, Part};
use mcp_trace_exporter::journal::{Entry, Field};

use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::redact::{Form, Redactor};

pub(super) struct Content<'a> {
    frame: Frame<'a>,
    bytes: Cow<'a, [u8]>,
    is_storable: bool,
    /// Whether some rule could not be applied, so that the bytes may still hold a secret.
    is_unsafe: bool,
}

impl<'a> Content<'a> {
    pub(super) fn new(
        redactor: &Redactor,
        frame: Frame<'a>,
        envelope: &Envelope<'_>,
        form: Form,
    ) -> Self {
        let form = if envelope.is_json { form } else { Form::Text };
        let bytes = redactor
            .mask(frame.bytes, form)
            .map_or(frame.bytes.into(), Cow::Owned);
        let has_bom = frame.bytes.first() == Some(&0xEF);
        Self {
            frame,
            bytes,
            is_storable: envelope.is_storable,
            is_unsafe: (!envelope.is_json || has_bom) && redactor.needs_structure(),
        }
    }

    /// The envelope of the masked message, if that differs. Names and error text are taken from this one.
    pub(super) fn masked_envelope(&self) -> Option<Box<Envelope<'_>>> {
        matches!(self.bytes, Cow::Owned(_)).then(|| {
            Envelope::scan(Frame {
                bytes: &self.bytes,
                ..self.frame
            })
            .into()
        })
    }

    /// Adds the message to an entry: up to `max_bytes` of it, or with `None` only its size.
    pub(super) fn add_to<'e>(
        &'e self,
        entry: &mut Entry<'e>,
        part: Part,
        max_bytes: Option<usize>,
    ) {
        let [size, json, raw] = match part {
            Part::Response => [Field::ResponseBytes, Field::Response, Field::ResponseRaw],
            _ => [Field::RequestBytes, Field::Request, Field::RequestRaw],
        };
        entry.integer(size, self.frame.length as i64);
        let Some(max_bytes) = max_bytes.filter(|_| !self.is_unsafe) else {
            entry.flags(Flags::of(part, Change::Omitted));
            return;
        };
        let is_cut = self.frame.is_cut() || self.bytes.len() > max_bytes;
        if is_cut {
            entry.flags(Flags::of(part, Change::Cut));
        }
        if matches!(self.bytes, Cow::Owned(_)) {
            entry.flags(Flags::of(part, Change::Masked));
        }
        entry.content(
            if self.is_storable && !is_cut {
                json
            } else {
                raw
            },
            &self.bytes[..self.bytes.len().min(max_bytes)],
        );
    }
}
