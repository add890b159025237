//! The fields of a span or a log line as attributes: masked, bounded, and marked where they were changed.

use std::fmt::{self, Write};

use mcp_trace_core::{names, units};
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};

use crate::session::Scope;

/// The most that is kept of one field.
const MAX_FIELD_BYTES: usize = 16 << 10;
/// More is formatted than kept, so that masking sees a secret that the cut would split.
const MAX_FORMATTED_BYTES: usize = 2 * MAX_FIELD_BYTES;

pub(super) struct Fields<'a> {
    pub(super) scope: &'a Scope,
    pub(super) values: &'a mut Map<String, Value>,
}

impl Fields<'_> {
    fn is_kept(&mut self, name: &str) -> bool {
        let kept = self.scope.allowance.keeps_content();
        if !kept {
            self.values.insert(names::LOG_OMITTED.into(), true.into());
        }
        // The bridge from the `log` crate passes its source location as fields.
        kept && (!name.starts_with("log.") || name == "log.target")
    }

    pub(super) fn text(&mut self, name: &str, text: &str) {
        if !self.is_kept(name) {
            return;
        }
        let masked = self
            .scope
            .session
            .sink
            .redactor
            .mask_field(name, units::prefix(text, MAX_FORMATTED_BYTES));
        let kept = units::prefix(masked.as_deref().unwrap_or(text), MAX_FIELD_BYTES);
        let changes = [
            (names::LOG_MASKED, masked.is_some()),
            (names::LOG_CUT, text.len() > MAX_FIELD_BYTES),
        ];
        self.values.extend(
            changes
                .into_iter()
                .filter(|(_, made)| *made)
                .map(|(change, _)| (change.into(), true.into())),
        );
        self.values.insert(name.into(), kept.into());
    }

    /// A number stays a number, unless a rule masks it.
    fn number(&mut self, name: &str, number: Value) {
        let text = number.to_string();
        if number.is_number()
            && self
                .scope
                .session
                .sink
                .redactor
                .mask(text.as_bytes(), mcp_trace_core::redact::Form::Text)
                .is_some()
        {
            self.text(name, &text);
        } else if self.is_kept(name) {
            self.values.insert(name.into(), number);
        }
    }
}

/// Stops a `Debug` implementation once it has written enough.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = units::prefix(text, MAX_FORMATTED_BYTES - self.0.len());
        self.0.push_str(kept);
        if kept.len() == text.len() {
            Ok(())
        } else {
            Err(fmt::Error)
        }
    }
}

impl Visit for Fields<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if self.is_kept(field.name()) {
            let mut text = Bounded(String::new());
            let _ = write!(text, "{value:?}");
            self.text(field.name(), &text.0);
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.text(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.number(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        // OpenTelemetry's integers are signed.
        match i64::try_from(value) {
            Ok(value) => self.record_i64(field, value),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        if value.is_finite() {
            self.number(field.name(), value.into())
        } else {
            self.record_debug(field, &value)
        }
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.number(field.name(), value.into());
    }
}
