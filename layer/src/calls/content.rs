//! A message's bytes as they are to be stored: masked, and then cut or left out if need be.
//!
//! Every message that a tap sees is masked here, before any part of it is written.

use std::cell::Cell;

use mcp_trace_core::framing::Frame;
use mcp_trace_core::json::Object;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::names;
use mcp_trace_core::record::Part;
use mcp_trace_core::redact::{Form, Masked, Redactor};
use mcp_trace_exporter::journal::{MessageBody, MessageContent};

use super::message::TappedMessage;

/// The first byte of a byte order mark. No JSON text begins with it.
const BOM_FIRST_BYTE: u8 = 0xEF;

pub(super) struct MaskedMessage<'a> {
    original: Frame<'a>,
    /// `None` if there was nothing to mask.
    masked: Option<Masked<Vec<u8>>>,
    fits_json_column: bool,
    /// Whether masking has failed: some rule needs well-formed JSON, or a mask has broken the JSON.
    must_be_left_out: Cell<bool>,
}

impl<'a> MaskedMessage<'a> {
    /// `json_form` is the form of masking that the message gets if it is JSON.
    #[inline]
    pub(super) fn new(redactor: &Redactor, message: &TappedMessage<'a>, json_form: Form) -> Self {
        let bytes = message.frame.bytes;
        let is_json = message.envelope.is_json;
        let form = if is_json { json_form } else { Form::Text };
        let is_well_formed = is_json && bytes.first() != Some(&BOM_FIRST_BYTE);

        Self {
            original: message.frame,
            masked: redactor.mask(bytes, form),
            fits_json_column: message.envelope.is_storable,
            must_be_left_out: Cell::new(!is_well_formed && redactor.needs_structure()),
        }
    }

    /// The envelope of the masked message, if masking changed anything. Names and error text that
    /// get stored must be taken from this one, and so it comes before [`Self::to_content`].
    ///
    /// It is boxed because an envelope is large and this is nearly always `None`.
    #[inline]
    pub(super) fn masked_envelope(&self) -> Option<Box<Envelope<'_>>> {
        let frame = Frame {
            bytes: &self.masked.as_ref()?.content,
            ..self.original
        };
        let envelope = Box::new(Envelope::scan(frame));
        if self.fits_json_column && !envelope.is_storable {
            self.must_be_left_out.set(true);
        }
        Some(envelope)
    }

    /// Adds the names of the rules that masked the message, if it is kept. They quote its keys.
    #[inline]
    pub(super) fn name_rules(&self, part: Part, is_kept: bool, attributes: &mut Object) {
        if let Some(masked) = &self.masked
            && is_kept
        {
            attributes.text(names::masked_by(part), &masked.rules.to_string());
        }
    }

    /// What the journal gets: up to `max_bytes` of the message if it is kept, else only its size.
    #[inline]
    pub(super) fn to_content(&self, is_kept: bool, max_bytes: usize) -> MessageContent<'_> {
        let bytes = match &self.masked {
            Some(masked) => &masked.content,
            None => self.original.bytes,
        };
        let body = if !is_kept || self.must_be_left_out.get() {
            MessageBody::Omitted
        } else if self.original.is_cut() || bytes.len() > max_bytes {
            MessageBody::Cut(&bytes[..bytes.len().min(max_bytes)])
        } else if self.fits_json_column {
            MessageBody::Json(bytes)
        } else {
            MessageBody::Raw(bytes)
        };

        MessageContent {
            wire_bytes: self.original.length as usize,
            body,
            masked: self.masked.is_some(),
        }
    }
}
