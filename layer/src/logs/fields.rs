//! The fields of a span or a log line as attributes: masked, bounded, and marked where they were
//! changed.

use std::fmt::{self, Write};

use mcp_trace_core::capture::ContentKind;
use mcp_trace_core::redact::{Masked, RuleNames};
use mcp_trace_core::{names, units};
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};

use crate::session::SessionScope;

/// The most that is kept of one field.
const MAX_FIELD_BYTES: usize = 16 << 10;
/// More is formatted than kept, so that masking sees a secret that the cut would split.
const MAX_FORMATTED_BYTES: usize = 2 * MAX_FIELD_BYTES;

/// The field in which the bridge from the `log` crate passes a line's real target.
pub(super) const BRIDGED_TARGET: &str = "log.target";

pub(super) type FieldValues = Map<String, Value>;

/// Adds the fields that it is shown to a map, as far as the scope allows.
pub(super) struct FieldCollector<'a> {
    scope: &'a SessionScope,
    values: &'a mut FieldValues,
}

impl<'a> FieldCollector<'a> {
    pub(super) fn new(scope: &'a SessionScope, values: &'a mut FieldValues) -> Self {
        Self { scope, values }
    }

    pub(super) fn add_text(&mut self, name: &str, text: &str) {
        if !self.admit(name) {
            return;
        }
        let redactor = &self.scope.context().redactor;
        let masked = redactor.mask_field(name, units::prefix(text, MAX_FORMATTED_BYTES));
        if text.len() > MAX_FIELD_BYTES {
            self.mark(names::LOG_CUT);
        }

        match masked {
            Some(masked) => self.add_masked(name, &masked),
            None => self.insert_text(name, text),
        }
    }

    /// Adds a field that a rule has changed, and names that rule.
    pub(super) fn add_masked(&mut self, name: &str, masked: &Masked<String>) {
        if !self.admit(name) {
            return;
        }
        let earlier = self
            .values
            .get(names::LOG_MASKED_BY)
            .and_then(Value::as_str);
        let mut rules = RuleNames::parse(earlier.unwrap_or_default());
        rules.extend(&masked.rules);

        self.mark(names::LOG_MASKED);
        self.insert_text(names::LOG_MASKED_BY, &rules.to_string());
        self.insert_text(name, &masked.content);
    }

    fn insert_text(&mut self, name: &str, text: &str) {
        let kept = units::prefix(text, MAX_FIELD_BYTES);
        self.values.insert(name.to_owned(), kept.into());
    }

    /// A number or a flag stays one, unless a rule masks it.
    fn add_scalar(&mut self, name: &str, value: Value) {
        if !self.admit(name) {
            return;
        }
        let redactor = &self.scope.context().redactor;
        match redactor.mask_field(name, &value.to_string()) {
            Some(masked) => self.add_masked(name, &masked),
            None => {
                self.values.insert(name.to_owned(), value);
            }
        }
    }

    /// Returns whether a field is to be kept, and marks it as omitted if the level forbids that.
    fn admit(&mut self, name: &str) -> bool {
        if !self.scope.keeps(ContentKind::Text) {
            self.mark(names::LOG_OMITTED);
            return false;
        }
        // The bridge from the `log` crate also passes each line's source location as fields.
        !name.starts_with("log.") || name == BRIDGED_TARGET
    }

    fn mark(&mut self, change: &str) {
        self.values.insert(change.to_owned(), Value::Bool(true));
    }
}

impl Visit for FieldCollector<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // Asking first spares the formatting of what is not kept.
        if !self.admit(field.name()) {
            return;
        }
        let mut formatted = BoundedText::default();
        let _ = write!(formatted, "{value:?}");
        self.add_text(field.name(), &formatted.text);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add_text(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add_scalar(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        // OpenTelemetry's integers are signed.
        match i64::try_from(value) {
            Ok(signed) => self.record_i64(field, signed),
            Err(_) => self.record_debug(field, &value),
        }
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        // JSON has no infinity and no NaN.
        if value.is_finite() {
            self.add_scalar(field.name(), value.into());
        } else {
            self.record_debug(field, &value);
        }
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add_scalar(field.name(), value.into());
    }
}

/// Stops a `Debug` implementation, with an error, once it has written enough.
#[derive(Default)]
struct BoundedText {
    text: String,
}

impl Write for BoundedText {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let kept = units::prefix(piece, MAX_FORMATTED_BYTES - self.text.len());
        self.text.push_str(kept);
        if kept.len() < piece.len() {
            return Err(fmt::Error);
        }
        Ok(())
    }
}
