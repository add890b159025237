//! Masks a row that is already stored, before it is shared.

use super::Redactor;
use super::form::Form;
use crate::json;
use crate::record::{Change, Flags, Kind, Part, Payload, Record, Status, Text};
use crate::state::stored;

pub(super) fn mask(redactor: &Redactor, row: &mut Record) {
    let method = row.method.as_deref().unwrap_or_default();
    let response_form = Form::of_response(method, row.status == Status::Error);

    for change in mask_message(redactor, &mut row.request, Form::Json) {
        row.flags.set(Part::Request, change);
    }
    for change in mask_message(redactor, &mut row.response, response_form) {
        row.flags.set(Part::Response, change);
    }
    if let Some(masked) = masked_data(redactor, row) {
        row.data = Some(masked.into());
        row.flags.set(Part::Data, Change::Masked);
    }

    // The other columns have no flag of their own, but the row must show that it was changed.
    if mask_other_columns(redactor, row) && row.flags == Flags::default() {
        row.flags.set(Part::Data, Change::Masked);
    }
}

/// Returns what was done to the message.
fn mask_message(redactor: &Redactor, message: &mut Payload, form: Form) -> Vec<Change> {
    let mut changes = Vec::new();
    if mask_column(redactor, &mut message.json, form) {
        changes.push(Change::Masked);
    }

    let Some(raw) = &message.raw else {
        return changes;
    };
    if redactor.needs_structure() {
        // Paths cannot be followed through bytes that are not JSON, so those have to go.
        message.raw = None;
        if message.json.is_none() {
            changes.push(Change::Omitted);
        }
    } else if let Some(masked) = redactor.mask(raw, Form::Text) {
        message.raw = Some(masked.into());
        changes.push(Change::Masked);
    }
    changes
}

fn masked_data(redactor: &Redactor, row: &Record) -> Option<String> {
    let data = row.data.as_deref()?;
    let stored_opening = opening_of_object(stored::VALUE);
    let value = match data.strip_prefix(&stored_opening) {
        Some(value) if row.kind == Kind::State => value,
        _ => return redactor.mask_text(data, Form::Json),
    };

    // A path into a state begins with the state's name, so the name stands in for `value`.
    let opening = opening_of_object(stored::state_name(&row.name));
    let masked = redactor.mask_text(&format!("{opening}{value}"), Form::Json)?;
    match masked.strip_prefix(&opening) {
        Some(value) => Some(format!("{stored_opening}{value}")),
        None => Some(masked),
    }
}

/// The text of an object up to its first value.
fn opening_of_object(first_key: &str) -> String {
    format!("{{{}:", json::quote(first_key))
}

/// Returns whether any of them was changed.
fn mask_other_columns(redactor: &Redactor, row: &mut Record) -> bool {
    let mut is_changed = false;
    for column in [&mut row.error_message, &mut row.user_id] {
        is_changed |= mask_column(redactor, column, Form::Text);
    }
    for column in [&mut row.attributes, &mut row.events, &mut row.resource] {
        is_changed |= mask_column(redactor, column, Form::ErrorJson);
    }
    is_changed
}

/// Returns whether the column was changed.
fn mask_column(redactor: &Redactor, column: &mut Option<Text>, form: Form) -> bool {
    if let Some(text) = column
        && let Some(masked) = redactor.mask_text(text, form)
    {
        *text = masked.into();
        return true;
    }
    false
}
