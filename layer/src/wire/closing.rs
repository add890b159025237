//! Responses, which end their requests' rows, and the messages that get a row because they fit nowhere.

use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Direction, Kind, Part};
use mcp_trace_core::{json, names, units};
use mcp_trace_exporter::journal::{Entry, Field, Op};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;

use super::channel::{Channel, Message};
use super::content::Content;
use super::pending::{Earlier, fingerprint, id_fingerprint};
use super::request::{Heading, Outcome, Request};
use crate::session::{Place, Scope};
use mcp_trace_core::redact::Form;

impl Channel {
    pub(super) fn response(&self, message: &Message<'_>) {
        let Message {
            envelope, exchange, ..
        } = message;
        let asked = message.direction.opposite();
        let own_exchange = exchange.answers_itself.then_some(exchange.number);
        let mut state = lock(&self.state);
        let request = match (envelope.id.filter(|id| *id != b"null"), own_exchange) {
            (Some(id), _) => state.pending.take(asked, id, own_exchange),
            // On HTTP an error without an id can only mean the request that it is the reply to.
            (None, Some(number)) => state
                .pending
                .take_where(1, |request| {
                    request.exchange == number && request.heading.direction == asked
                })
                .pop(),
            (None, None) => state.pending.take(asked, b"null", None),
        };
        let Some(request) = request else {
            let cancelled = envelope
                .id
                .and_then(|id| state.pending.earlier.get(id_fingerprint(asked, id)))
                .cloned();
            drop(state);
            return self.stray(
                message,
                Kind::Response,
                cancelled.map(|earlier| earlier.scope),
            );
        };
        Self::remember(&mut state.pending.earlier, &request, message);
        drop(state);

        let form = match request.method() {
            _ if envelope.is_error || envelope.error.is_some() => Form::ErrorJson,
            "tools/list" => Form::Schemas,
            _ => Form::Json,
        };
        let content = Content::new(&self.sink.redactor, message.frame, envelope, form);
        let masked = content.masked_envelope();
        let shown = masked.as_deref().unwrap_or(envelope);
        let mut outcome = Outcome::of_response(shown);
        if outcome.error_type.is_none() {
            request.read_result(shown, &mut outcome);
        }
        if message.direction == Direction::Outbound {
            self.take_server_name(shown);
            self.add_sender(
                &mut outcome.attributes,
                message.direction,
                shown,
                &request.scope.session,
            );
        }
        if let Some(version) = shown
            .protocol_version
            .and_then(json::text)
            .filter(|_| request.method() == "initialize")
        {
            let version = units::prefix(&version, 32);
            outcome.attributes.text(names::PROTOCOL_VERSION, version);
            lock(&self.state).protocol_version = Some(version.into());
        }
        // A failure that only a rule has found is error text too.
        if form != Form::ErrorJson && outcome.error_type.is_some() {
            outcome.error_message = outcome.error_message.map(|text| self.mask_text(&text));
            return request.finish(
                outcome,
                Some(&Content::new(
                    &self.sink.redactor,
                    message.frame,
                    envelope,
                    Form::ErrorJson,
                )),
            );
        }
        request.finish(outcome, Some(&content));
    }

    /// Notes what the next round of the call, or the polls and the progress of its task, will point back with.
    fn remember(
        earlier: &mut super::pending::Recent<Earlier>,
        request: &Request,
        response: &Message<'_>,
    ) {
        let result = &response.envelope;
        let handles = match (result.task_id, result.request_state) {
            (Some(task), _) if !request.method().starts_with("tasks/") => {
                [Some(fingerprint("task", task)), request.progress_token]
            }
            (_, Some(state)) if result.needs_input => [Some(fingerprint("round", state)), None],
            _ if result.needs_input => [
                Some(fingerprint(("round", request.heading.name()), b"null")),
                None,
            ],
            _ => return,
        };
        for handle in handles.into_iter().flatten() {
            earlier.insert(
                handle,
                Earlier {
                    scope: request.scope.clone(),
                    first: request.first,
                },
            );
        }
    }

    pub(super) fn invalid(&self, message: &Message<'_>) {
        self.stray(message, Kind::Invalid, None);
    }

    /// A row of its own for a late or unmatched response, or for what is no JSON-RPC message.
    fn stray(&self, message: &Message<'_>, kind: Kind, call: Option<Scope>) {
        let Message {
            envelope,
            frame,
            direction,
            ..
        } = message;
        let scope = call.unwrap_or_else(|| Scope {
            session: self.session_for(message),
            parent: None,
            allowance: self.sink.policy.strictest_allowance(),
        });
        if scope.allowance.capture == Capture::Off || scope.session.is_behind_proxy() {
            return;
        }
        let content = Content::new(&self.sink.redactor, *frame, envelope, Form::ErrorJson);
        let masked = content.masked_envelope();
        let shown = masked.as_deref().unwrap_or(envelope);
        let (part, outcome) = match kind {
            Kind::Response => (Part::Response, Outcome::of_response(shown)),
            _ if frame.bytes.trim_ascii().is_empty() => (Part::Request, Outcome::default()),
            _ if envelope.is_json => (
                Part::Request,
                Outcome::failure("invalid_message", Some("no JSON-RPC message".into())),
            ),
            _ => (
                Part::Request,
                Outcome::failure("invalid_message", Some("not JSON".into())),
            ),
        };
        let mut entry = Entry::new(Op::Whole, Key::below(scope.parent), system::now());
        Heading::unnamed(shown, *direction, scope.parent).add_to(&mut entry, kind);
        entry.text(
            Field::Attributes,
            &self.attributes(message, shown, &scope.session).finish(),
        );
        outcome.add_to(&mut entry, scope.allowance.keeps_content());
        let kept = if *direction == Direction::Inbound {
            scope.allowance.keeps_content()
        } else {
            scope.keeps_results()
        };
        content.add_to(&mut entry, part, kept.then_some(scope.allowance.max_bytes));
        scope.session.write(&mut entry, Place::Start);
    }
}
