//! Writing one log line: as an event of the span around it, or as a row of its own when that is full or closed.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, Once};

use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Kind, SpanEvent};
use mcp_trace_core::{names, units};
use mcp_trace_exporter::journal::{Entry, Field, Op};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;
use serde_json::{Map, Value};

use super::fields::Fields;
use crate::call::{Call, current_request};
use crate::recorder::shielded;
use crate::session::{Place, Scope};
use crate::wire::Request;

/// The bytes of log lines that a row holds itself. An open row is in memory, so this bounds what logging can cost.
const ROW_LOG_BYTES: usize = 32 << 10;

/// How many more bytes of log lines an open row takes.
pub(crate) struct LogRoom(Mutex<usize>);

impl LogRoom {
    pub(crate) fn new(row_is_open: bool) -> Self {
        Self(Mutex::new(if row_is_open { ROW_LOG_BYTES } else { 0 }))
    }

    /// Must come before the row's end is written: a line added after that would be lost.
    pub(crate) fn close(&self) {
        *lock(&self.0) = 0;
    }
}

pub(super) fn write(
    scope: &Scope,
    room: Option<&LogRoom>,
    level: &str,
    target: &str,
    mut fields: Map<String, Value>,
) {
    if scope.allowance.capture == Capture::Off {
        return;
    }
    let name = match fields.remove("message") {
        Some(Value::String(message)) => message,
        other => other.map_or(names::LOG.into(), |value| value.to_string()),
    };
    let target = fields.remove("log.target").unwrap_or(target.into());
    for (key, value) in [("level", level.into()), ("target", target)] {
        let displaced = fields.insert(key.into(), value);
        fields.extend(displaced.map(|value| (format!("field.{key}"), value)));
    }
    let now = system::now();
    let Ok(events) = serde_json::to_string(&[SpanEvent {
        time: units::rfc3339(now),
        name,
        attributes: fields,
    }]) else {
        return;
    };

    if let (Some(key), Some(mut room)) = (scope.parent, room.map(|room| lock(&room.0))) {
        *room = room.saturating_sub(events.len());
        if *room > 0 {
            scope.session.write(
                Entry::new(Op::Update, key, now).text(Field::Events, &events),
                Place::Aside,
            );
            return;
        }
    }
    let mut entry = Entry::new(Op::Whole, Key::below(scope.parent), now);
    entry
        .parent(scope.parent.map(|parent| parent.span))
        .kind(Kind::Span)
        .text(Field::Name, names::LOG);
    scope
        .session
        .write(entry.text(Field::Events, &events), Place::Aside);
}

fn write_text(
    scope: &Scope,
    room: Option<&LogRoom>,
    level: &str,
    target: &str,
    texts: &[(&str, &str)],
) {
    let mut values = Map::new();
    texts.iter().for_each(|(name, text)| {
        Fields {
            scope,
            values: &mut values,
        }
        .text(name, text)
    });
    write(scope, room, level, target, values);
}

pub(crate) fn record_stderr(scope: &Scope, line: &str) {
    write_text(scope, None, "STDERR", "stderr", &[("message", line)]);
}

fn record_panic(request: Option<&Request>, scope: &Scope, payload: &dyn Any, location: &str) {
    let message = payload
        .downcast_ref::<&str>()
        .copied()
        .or(payload.downcast_ref::<String>().map(String::as_str));
    let texts = [
        ("message", message.unwrap_or("a value that is no text")),
        ("location", location),
    ];
    request.inspect(|request| request.has_panicked.store(true, Relaxed));
    write_text(
        scope,
        request.map(|request| &request.logs),
        "PANIC",
        "panic",
        &texts[..1 + usize::from(!location.is_empty())],
    );
}

/// Records a panic that the hook did not see.
pub(crate) fn record_unseen_panic(request: &Request, payload: &dyn Any) {
    if !request.has_panicked.load(Relaxed) {
        shielded(|| record_panic(Some(request), &request.scope, payload, ""));
    }
}

/// Puts a hook in front of the current one. Only a hook sees a panic that aborts the process.
pub(crate) fn watch_panics() {
    static INSTALLED: Once = Once::new();
    if std::thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            // One of our own threads may be holding the very locks that recording needs.
            if !std::thread::current()
                .name()
                .is_some_and(|name| name.starts_with("mcp-trace-"))
            {
                let (request, location) = (
                    current_request(),
                    panic
                        .location()
                        .map(ToString::to_string)
                        .unwrap_or_default(),
                );
                Call(request.clone()).with_scope(|scope| {
                    record_panic(request.as_deref(), scope, panic.payload(), &location)
                });
            }
            previous(panic);
        }));
    });
}
