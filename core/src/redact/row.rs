//! Masks a row that is already stored or comes from elsewhere.

use std::borrow::Cow;

use super::form::Form;
use super::rule_names::{PATH, RuleNames};
use super::{Masked, Redactor, bookkeeping, state};
use crate::record::{Change, Flags, Kind, Part, Payload, Record, Status, Text};
use crate::state::stored;
use crate::{json, names};

/// A column in which something was masked.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct MaskedColumn {
    /// Its name.
    pub column: &'static str,
    /// The rules that found something there.
    pub rules: RuleNames,
}

pub(super) fn mask(redactor: &Redactor, row: &mut Record) -> Vec<MaskedColumn> {
    let mut redactor = Cow::Borrowed(redactor);
    if exemptions_of(row).is_some() {
        redactor.to_mut().adopt_exemptions(row);
    }
    let mut masker = RowMasker {
        redactor: &redactor,
        found: Vec::new(),
    };

    let method = row.method.as_deref().unwrap_or_default();
    let response_form = Form::of_response(method, row.status == Status::Error);
    masker.message(Part::Request, &mut row.request, Form::Json, &mut row.flags);
    masker.message(
        Part::Response,
        &mut row.response,
        response_form,
        &mut row.flags,
    );
    masker.data(row);

    masker.column("error_message", &mut row.error_message, Form::Text);
    masker.column("user_id", &mut row.user_id, Form::Text);
    masker.column("tool", &mut row.tool, Form::Text);
    masker.column("attributes", &mut row.attributes, Form::Json);
    masker.column("events", &mut row.events, Form::Json);
    masker.column("links", &mut row.links, Form::Json);
    masker.column("resource", &mut row.resource, Form::Json);
    // Other people's spans are often named after a URL or a statement.
    let mut name = Some(row.name.clone());
    masker.column("name", &mut name, Form::Text);
    row.name = name.unwrap_or_default();

    for found in &masker.found {
        mark(row, found);
    }
    masker.found
}

/// The names, with commas between them, that the row's recorder was told to leave alone.
pub(super) fn exemptions_of(row: &Record) -> Option<Cow<'_, str>> {
    let resource = row.resource.as_deref()?.as_bytes();
    json::text(json::get(resource, &[names::REDACT_EXEMPT])?)
}

/// Gives the row the flag and the attribute that say what was masked, and by which rule.
fn mark(row: &mut Record, found: &MaskedColumn) {
    // The other columns have no flag of their own, and share that of a part which is masked already.
    let mut parts = Part::ALL.iter().copied();
    let masked_part = parts.find(|&part| row.flags.has(part, Change::Masked));
    let part = Part::parse(found.column)
        .or(masked_part)
        .unwrap_or(Part::Data);
    found.rules.mark(row, part);
}

struct RowMasker<'a> {
    redactor: &'a Redactor,
    found: Vec<MaskedColumn>,
}

impl RowMasker<'_> {
    fn message(&mut self, part: Part, message: &mut Payload, form: Form, flags: &mut Flags) {
        self.column(part.as_str(), &mut message.json, form);

        let Some(raw) = &message.raw else {
            return;
        };
        if self.redactor.needs_structure() {
            // Paths cannot be followed through bytes that are not JSON, so those have to go.
            message.raw = None;
            if message.json.is_none() {
                flags.set(part, Change::Omitted);
                self.note(part.as_str(), &RuleNames::parse(PATH));
            }
        } else if let Some(masked) = self.redactor.mask(raw, Form::Text) {
            message.raw = Some(masked.content.into());
            self.note(part.as_str(), &masked.rules);
        }
    }

    fn data(&mut self, row: &mut Record) {
        let column = Part::Data.as_str();
        if stored::may_have_checkpoint(row) {
            self.checkpoint(&mut row.data);
            return;
        }
        if row.kind != Kind::State {
            self.column(column, &mut row.data, Form::Json);
            return;
        }
        let name = stored::state_name(&row.name);
        if let Some(data) = &row.data
            && let Some(masked) = state::mask_data(self.redactor, name, data)
        {
            row.data = Some(masked.content.into());
            self.note(column, &masked.rules);
        }
    }

    fn checkpoint(&mut self, data: &mut Option<Text>) {
        let bytes = data.as_deref().unwrap_or_default().as_bytes();
        if let Some(masked) =
            self.redactor
                .mask_around(bytes, Form::Json, bookkeeping::in_checkpoint)
        {
            self.put(Part::Data.as_str(), data, masked.into_text(), Form::Json);
        }
    }

    fn column(&mut self, name: &'static str, column: &mut Option<Text>, form: Form) {
        if let Some(text) = column.as_deref()
            && let Some(masked) = self.redactor.mask_text(text, form)
        {
            self.put(name, column, masked, form);
        }
    }

    fn put(
        &mut self,
        name: &'static str,
        column: &mut Option<Text>,
        masked: Masked<String>,
        form: Form,
    ) {
        self.note(name, &masked.rules);
        // A JSON column must hold JSON, whatever went wrong.
        let is_broken = form != Form::Text && !json::fits(masked.content.as_bytes());
        *column = if is_broken {
            None
        } else {
            Some(masked.content.into())
        };
    }

    fn note(&mut self, column: &'static str, rules: &RuleNames) {
        match self.found.last_mut() {
            Some(last) if last.column == column => last.rules.extend(rules),
            _ => self.found.push(MaskedColumn {
                column,
                rules: rules.clone(),
            }),
        }
    }
}
