//! How a call ended, in the form that its row stores.

use mcp_trace_core::json::Object;
use mcp_trace_core::mcp::envelope::Envelope;
use mcp_trace_core::mcp::outcome::Failure;
use mcp_trace_core::record::Status;
use mcp_trace_core::{names, units};
use mcp_trace_exporter::journal::RowOutcome;

const MAX_ERROR_BYTES: usize = 2048;

/// The default is success.
#[derive(Default)]
pub(crate) struct CallOutcome {
    pub(super) status: Status,
    error_type: Option<String>,
    pub(super) error_message: Option<String>,
    /// What joins the attributes that the row was opened with.
    pub(crate) attributes: Object,
}

impl CallOutcome {
    /// What a response says of itself. [`Failure`] decides whether it is one.
    #[inline]
    pub(super) fn of_response(response: &Envelope<'_>) -> Self {
        Failure::of_response(response).map_or_else(Self::default, Self::of_failure)
    }

    #[cold]
    pub(super) fn of_failure(failure: Failure) -> Self {
        let mut outcome = Self::failure(failure.error_type, failure.message);
        if failure.code.is_some() {
            // The conventions have renamed this key, and there are readers of either name.
            let code = outcome.error_type.as_deref();
            outcome.attributes.maybe("rpc.status_code", code);
            outcome.attributes.maybe("rpc.response.status_code", code);
        }
        outcome
    }

    pub(crate) fn failure(error_type: impl Into<String>, message: Option<String>) -> Self {
        Self {
            status: Status::Error,
            error_type: Some(error_type.into()),
            error_message: message,
            attributes: Object::default(),
        }
    }

    /// For a call that was cancelled or given up.
    pub(crate) fn without_answer(status: Status, reason: &str) -> Self {
        let mut outcome = Self {
            status,
            ..Self::default()
        };
        outcome.attributes.text(names::ENDED_BY, reason);
        outcome
    }

    #[cfg(feature = "http")]
    pub(super) fn cancelled() -> Self {
        Self {
            status: Status::Cancelled,
            ..Self::default()
        }
    }

    pub(crate) fn client_disconnected() -> Self {
        Self::without_answer(Status::Cancelled, "the client disconnected")
    }

    pub(super) fn is_failure(&self) -> bool {
        self.status == Status::Error
    }

    /// Takes the attributes as JSON, if there are any.
    #[inline]
    pub(super) fn take_attributes(&mut self) -> Option<String> {
        if self.attributes.is_empty() {
            return None;
        }
        Some(self.attributes.finish())
    }

    /// The outcome for the journal, with what [`Self::take_attributes`] gave.
    #[inline]
    pub(super) fn to_row<'a>(
        &'a self,
        attributes: Option<&'a str>,
        keeps_text: bool,
    ) -> RowOutcome<'a> {
        let error_message = match &self.error_message {
            Some(message) if keeps_text => Some(units::prefix(message, MAX_ERROR_BYTES)),
            _ => None,
        };
        RowOutcome {
            status: self.status,
            error_type: self.error_type.as_deref(),
            error_message,
            duration_ms: None,
            more_attributes: attributes,
        }
    }
}
