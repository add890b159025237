//! Requests and notifications: finding their parents and their session, and starting their rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::Key;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Direction, Kind, Part, Status};
use mcp_trace_core::{json, names, units};
use mcp_trace_exporter::journal::{Entry, Field, Op, Pressure};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;

use super::channel::{Channel, Message};
use super::content::Content;
use super::headers::Header;
use super::pending::{Earlier, fingerprint, id_fingerprint};
use super::request::{Heading, MAX_NAME_BYTES, Outcome, Request};
use crate::logs::LogRoom;
use crate::proxied;
use crate::session::{Place, Scope};
use mcp_trace_core::redact::Form;

/// The most requests that a recorder waits for. Past it, the channel that adds one gives up its older half.
const MAX_PENDING: usize = 50_000;

impl Channel {
    /// The call that a message happens inside, and the earlier call that it continues.
    fn relatives(
        &self,
        message: &Message<'_>,
        heading: &Heading,
    ) -> (Option<Scope>, Option<Earlier>) {
        let Message {
            envelope,
            direction,
            ..
        } = message;
        let is_request = envelope.id.is_some();
        let continues =
            envelope.task_id.or(envelope.request_state).is_some() || envelope.has_input_responses;
        if is_request && *direction == Direction::Inbound && !continues {
            return (None, None);
        }
        let mut state = lock(&self.state);
        let announced = envelope
            .id
            .filter(|_| *direction == Direction::Outbound)
            .and_then(|id| state.origins.remove(&id_fingerprint(*direction, id)));
        let pending = &state.pending;
        let by_token = || {
            let token = fingerprint(
                ("progress", direction.opposite()),
                envelope.progress_token.filter(|_| !is_request)?,
            );
            let open = pending
                .with_progress_token(token)
                .map(|request| &request.scope);
            open.or_else(|| Some(&pending.earlier.get(token)?.scope))
        };
        let by_id = || {
            let id = envelope.related_id.filter(|_| !is_request)?;
            // Each side cancels its own requests, but either may end a subscription.
            let sides = if heading.method() == "notifications/cancelled" {
                [*direction, Direction::Inbound]
            } else {
                [Direction::Inbound; 2]
            };
            sides
                .into_iter()
                .find_map(|side| pending.get(side, id))
                .map(|request| &request.scope)
        };
        let known_origin = announced
            .as_ref()
            .or(message.exchange.origin)
            .map(|request| &request.scope);
        let earlier = match (envelope.task_id, envelope.request_state) {
            (Some(task), _) => pending.earlier.get(fingerprint("task", task)),
            (_, Some(request_state)) => pending.earlier.get(fingerprint("round", request_state)),
            _ if envelope.has_input_responses => pending
                .earlier
                .get(fingerprint(("round", heading.name()), b"null")),
            _ => None,
        };
        (
            by_token().or_else(by_id).or(known_origin).cloned(),
            earlier.cloned(),
        )
    }

    pub(super) fn request_or_notification(&self, message: &Message<'_>) -> Option<Arc<Request>> {
        let (started, start_time) = (Instant::now(), system::now());
        let Message {
            envelope,
            direction,
            exchange,
            ..
        } = message;
        let content = Content::new(&self.sink.redactor, message.frame, envelope, Form::Json);
        let masked = content.masked_envelope();
        let shown = masked.as_deref().unwrap_or(envelope);
        let mut heading = Heading::new(shown, *direction, None);
        let (enclosing, earlier) = self.relatives(message, &heading);

        let from_meta = envelope
            .traceparent
            .and_then(json::text)
            .and_then(|text| Key::from_traceparent(&text));
        let remote = from_meta.or_else(|| {
            Key::from_traceparent(
                exchange
                    .header(Header::Traceparent)
                    .filter(|_| *direction == Direction::Inbound)?,
            )
        });
        let own_parent = enclosing.as_ref().and_then(|scope| scope.parent);
        heading.parent = if *direction == Direction::Inbound {
            remote.or(own_parent)
        } else {
            own_parent.or(remote)
        };
        let key = match self
            .numbering
            .as_ref()
            .filter(|_| *direction == Direction::Inbound && envelope.id.is_some())
        {
            Some(count) => proxied::request_key(
                &self.peer().session.0,
                count.fetch_add(1, Relaxed),
                heading.parent,
            ),
            None => Key::below(heading.parent),
        };
        // Rules go by the real names, which masking may have changed.
        let unmasked = masked
            .as_ref()
            .map(|_| Heading::new(envelope, *direction, None));
        let real = unmasked.as_ref().unwrap_or(&heading);
        let (method, tool) = (real.method(), real.tool());
        let (session, allowance) =
            match enclosing.or(earlier.as_ref().map(|earlier| earlier.scope.clone())) {
                Some(Scope {
                    session, allowance, ..
                }) => (session, allowance),
                None if method == methods::TOOLS_CALL && tool.is_none() => (
                    self.session_for(message),
                    self.sink.policy.strictest_allowance(),
                ),
                None => (self.session_for(message), self.sink.policy.allowance(tool)),
            };
        let scope = Scope {
            session,
            parent: Some(key),
            allowance,
        };
        let is_written = allowance.capture != Capture::Off && !scope.session.is_behind_proxy();
        if let Some(events) = shown
            .events
            .filter(|_| is_written && *direction == Direction::Inbound)
        {
            Scope {
                parent: None,
                ..scope.clone()
            }
            .client_events(events);
        }

        let trace_state = shown
            .tracestate
            .and_then(json::text)
            .or(exchange.header(Header::Tracestate).map(Into::into));
        let trace_state = trace_state
            .filter(|_| remote.is_some())
            .map(|state| units::prefix(&state, MAX_NAME_BYTES).to_owned());
        let uri = shown.uri.and_then(json::text);
        let is_stored = is_written && {
            let mut attributes = self.attributes(message, shown, &scope.session);
            attributes.maybe(names::TRACE_STATE, trace_state.as_deref());
            attributes.maybe(
                "gen_ai.prompt.name",
                heading.subject().filter(|_| heading.tool().is_none()),
            );
            attributes.maybe(
                names::RESOURCE_URI,
                uri.as_deref()
                    .filter(|_| allowance.keeps_content())
                    .map(|uri| units::prefix(uri, 2048)),
            );
            let (op, kind) = if envelope.id.is_some() {
                (Op::Start, Kind::Request)
            } else {
                (Op::Whole, Kind::Notification)
            };
            let mut entry = Entry::new(op, key, start_time);
            heading.add_to(&mut entry, kind);
            entry.text(Field::Attributes, &attributes.finish());
            entry.maybe(
                Field::Links,
                links(
                    earlier.as_ref().map(|earlier| earlier.first),
                    exchange.ambient,
                )
                .as_deref(),
            );
            let kept = if *direction == Direction::Inbound {
                allowance.keeps_content()
            } else {
                scope.keeps_results()
            };
            content.add_to(
                &mut entry,
                Part::Request,
                kept.then_some(allowance.max_bytes),
            );
            scope.session.write(
                &mut entry,
                if heading.method() == "ping" {
                    Place::PingStart
                } else {
                    Place::Start
                },
            ) != Pressure::Rows
        };
        let Some(id) = envelope.id else {
            if heading.method() == "notifications/cancelled" {
                self.cancel(*direction, envelope.related_id?);
            }
            return None;
        };

        let subject = if method == "resources/read" {
            uri.as_deref()
        } else {
            tool
        };
        let request = Arc::new(Request {
            key,
            logs: LogRoom::new(is_stored),
            trace_state,
            access: self.peer().access,
            has_panicked: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
            handled_at: AtomicU64::new(u64::MAX),
            fingerprint: id_fingerprint(*direction, id),
            progress_token: envelope
                .progress_token
                .map(|token| fingerprint(("progress", direction), token)),
            exchange: exchange.number,
            first: earlier.map_or(key, |earlier| earlier.first),
            watched: subject
                .filter(|subject| {
                    is_written
                        && self
                            .sink
                            .policy
                            .watched
                            .iter()
                            .any(|watched| watched == subject)
                })
                .map(String::from),
            began_in_recording: scope.session.is_recording(),
            heading,
            scope,
            is_stored,
            start_time,
            started,
        });
        let pending = &mut lock(&self.state).pending;
        if self.sink.pending_calls.load(Relaxed) >= MAX_PENDING {
            for old in pending.take_where(pending.len().div_ceil(2), |_| true) {
                old.finish(
                    Outcome::without_answer(Status::Unfinished, "too many requests were open"),
                    None,
                );
            }
        }
        pending.insert(request.clone());
        Some(request)
    }

    fn cancel(&self, direction: Direction, id: &[u8]) {
        let pending = &mut lock(&self.state).pending;
        let is_subscription = pending
            .get(Direction::Inbound, id)
            .is_some_and(|request| request.method() == methods::SUBSCRIPTIONS_LISTEN);
        if let Some(request) = pending.take(
            if is_subscription {
                Direction::Inbound
            } else {
                direction
            },
            id,
            None,
        ) {
            pending.earlier.insert(
                request.fingerprint,
                Earlier {
                    scope: request.scope.clone(),
                    first: request.first,
                },
            );
            request.finish(
                Outcome::without_answer(Status::Cancelled, "notifications/cancelled"),
                None,
            );
        }
    }
}

fn links(first_call: Option<Key>, ambient: Option<Key>) -> Option<String> {
    let link = |(key, role): (Option<Key>, &str)| {
        key.map(|key| serde_json::json!({"trace_id": key.trace, "span_id": key.span, "attributes": {"mcp_trace.link": role}}))
    };
    first_call.or(ambient)?;
    let links: Vec<_> = [(first_call, "first_call"), (ambient, "ambient")]
        .into_iter()
        .filter_map(link)
        .collect();
    Some(serde_json::Value::from(links).to_string())
}
