//! What every way of sending spans has in common: it takes one batch, and says what became of it.

use std::fmt::Display;
use std::time::Duration;

use opentelemetry_proto::tonic::trace::v1::ResourceSpans;

/// A way to send spans. It waits for the answer, and leaves a refused batch to its caller.
pub(crate) trait Transport: Send {
    fn send(&mut self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal>;
}

/// What a receiver that took a batch said about it: OTLP's "partial success".
#[derive(Default, PartialEq, Debug)]
pub(crate) struct Receipt {
    /// How many spans of the batch it did not keep. They must not be sent again.
    pub(crate) rejected: u64,
    /// Why it did not, or a warning if it kept them all.
    pub(crate) message: String,
}

/// Why a batch was not taken. Each kind carries a reason to show to a person.
#[derive(PartialEq, Debug)]
pub(crate) enum Refusal {
    /// It may be taken later.
    Later {
        reason: String,
        /// How long the receiver asked us to wait.
        requested_pause: Option<Duration>,
    },
    /// It may be taken in smaller parts.
    #[cfg_attr(
        not(feature = "http"),
        expect(dead_code, reason = "only a receiver can tell")
    )]
    TooLarge(String),
    /// It will be taken once someone has mended the credentials or the address, here or there.
    #[cfg_attr(
        not(feature = "http"),
        expect(dead_code, reason = "only a receiver can tell")
    )]
    Misconfigured(String),
    /// It will never be taken.
    Final(String),
}

impl Refusal {
    #[cfg(feature = "metrics")]
    pub(super) fn reason(&self) -> &str {
        match self {
            Self::Later { reason, .. }
            | Self::TooLarge(reason)
            | Self::Misconfigured(reason)
            | Self::Final(reason) => reason,
        }
    }

    /// A failure that may pass, with no word on when.
    pub(crate) fn later(reason: impl Display) -> Self {
        Self::Later {
            reason: reason.to_string(),
            requested_pause: None,
        }
    }
}
