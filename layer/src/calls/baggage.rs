//! What a client says of its conversation and its user in W3C baggage.

use std::borrow::Cow;

use mcp_trace_core::conversation::{Claim, Rule};
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::pairs::baggage_value;
use mcp_trace_core::{json, names};

use super::headers::KnownHeader;
use super::message::TappedMessage;
use crate::context::RecorderContext;

/// The keys that name a conversation. The earlier one wins.
const CONVERSATION_KEYS: [&str; 2] = ["session.id", "gen_ai.conversation.id"];

/// The baggage of one of the client's messages.
pub(super) struct Baggage<'a> {
    /// Ids are made from this, and nothing of it is stored.
    real: Cow<'a, str>,
    masked: Cow<'a, str>,
}

impl<'a> Baggage<'a> {
    /// `masked` is the envelope of the message after masking.
    #[inline]
    pub(super) fn of(
        message: &TappedMessage<'a>,
        masked: &Envelope<'a>,
        context: &RecorderContext,
    ) -> Option<Self> {
        if !message.is_from_client() {
            return None;
        }
        if let Some(real) = message.envelope.baggage.and_then(json::text) {
            let masked = masked.baggage.and_then(json::text).unwrap_or_default();
            return Some(Self { real, masked });
        }

        let header = message.header(KnownHeader::Baggage)?;
        let masked = match context.redactor.mask_field("baggage", header) {
            Some(masked) => masked.content.into(),
            None => header.into(),
        };
        Some(Self {
            real: header.into(),
            masked,
        })
    }

    /// The conversation's real name.
    pub(super) fn conversation(&self) -> Option<String> {
        conversation_in(&self.real)
    }

    pub(super) fn claim(&self, context: &RecorderContext) -> Option<Claim> {
        let mut claim = Claim::by_name(Rule::Baggage, &self.conversation()?);
        claim.name = conversation_in(&self.masked).and_then(|name| context.storable_name(&name));
        Some(claim)
    }

    /// The user's id, as far as masking has left it.
    pub(super) fn user(&self) -> Option<String> {
        baggage_value(&self.real, names::USER_ID)?;
        let masked = baggage_value(&self.masked, names::USER_ID);
        Some(masked.unwrap_or_else(|| names::MASK.into()))
    }
}

fn conversation_in(baggage: &str) -> Option<String> {
    CONVERSATION_KEYS
        .iter()
        .find_map(|key| baggage_value(baggage, key))
}
