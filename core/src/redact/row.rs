//! Masks a row that is already stored, before it is shared.

use crate::record::{Change, Kind, Part, Record, Status, Text};

use super::{Form, Redactor};

impl Redactor {
    fn mask_column(&self, column: &mut Option<Text>, form: Form) -> bool {
        let masked = column
            .as_deref()
            .and_then(|text| self.mask(text.as_bytes(), form));
        masked
            .map(|bytes| *column = Some(String::from_utf8_lossy(&bytes).into_owned().into()))
            .is_some()
    }

    /// Masks every column that can hold content. A state row must hold a whole value: a patch hides its keys in paths.
    pub fn mask_row(&self, row: &mut Record) {
        let response_form = match row.method.as_deref() {
            _ if row.status == Status::Error => Form::ErrorJson,
            Some("tools/list") => Form::Schemas,
            _ => Form::Json,
        };
        for (part, payload, form) in [
            (Part::Request, &mut row.request, Form::Json),
            (Part::Response, &mut row.response, response_form),
        ] {
            let mut masked = self.mask_column(&mut payload.json, form);
            if self.needs_structure() && payload.raw.take().is_some() && payload.json.is_none() {
                row.flags.set(part, Change::Omitted);
            }
            masked |= payload
                .raw
                .as_ref()
                .and_then(|raw| self.mask(raw, Form::Text))
                .map(|raw| payload.raw = Some(raw.into()))
                .is_some();
            masked.then(|| row.flags.set(part, Change::Masked));
        }
        // As when it is recorded, a state's name stands first in the place of each of its values.
        let name = crate::json::quote(row.name.strip_prefix("state ").unwrap_or_default());
        let (stored, named) = ("{\"value\":", format!("{{{name}:"));
        let value = row
            .data
            .as_deref()
            .filter(|_| row.kind == Kind::State)
            .and_then(|data| data.strip_prefix(stored));
        let mut data = value
            .map(|value| format!("{named}{value}").into())
            .or(row.data.clone());
        if self.mask_column(&mut data, Form::Json) {
            row.data = data.map(|data| {
                data.strip_prefix(&named)
                    .filter(|_| value.is_some())
                    .map_or(data.clone(), |rest| format!("{stored}{rest}").into())
            });
            row.flags.set(Part::Data, Change::Masked);
        }
        let mut masked_elsewhere = self.mask_column(&mut row.error_message, Form::Text)
            | self.mask_column(&mut row.user_id, Form::Text);
        for column in [&mut row.attributes, &mut row.events, &mut row.resource] {
            masked_elsewhere |= self.mask_column(column, Form::ErrorJson);
        }
        (masked_elsewhere && row.flags == Default::default())
            .then(|| row.flags.set(Part::Data, Change::Masked));
    }
}
