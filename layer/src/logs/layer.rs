//! The `tracing` layer.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Instant;

use mcp_trace_core::capture::Capture;
use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Status};
use mcp_trace_core::units::Micros;
use mcp_trace_exporter::journal::{Entry, Field, Op, Pressure};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::{lock, notice};
use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::dispatcher::WeakDispatch;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use super::fields::Fields;
use super::line::{self, LogRoom};
use crate::call::{self, current_request};
use crate::recorder::{Core, Recorder, shielded};
use crate::session::{Place, Scope};
use crate::wire::Request;

pub(crate) struct RecordingLayer {
    pub(crate) recorder: Recorder,
    dispatch: OnceLock<WeakDispatch>,
}

/// The sign that an rmcp server has started: the one event of its service loop that has this field.
fn is_rmcp_starting(metadata: &Metadata<'_>) -> bool {
    metadata.target() == "rmcp::service"
        && *metadata.level() == Level::INFO
        && metadata.fields().field("peer_info").is_some()
}

impl Core {
    /// rmcp logs whole messages and errors as `Debug` text, which no capture level or masking rule could follow.
    fn keeps(&self, metadata: &Metadata<'_>) -> bool {
        let target = metadata.target();
        let is_rmcp =
            target == "rmcp" || target.starts_with("rmcp::") || target.starts_with("rmcp_macros");
        !is_rmcp && self.filter.would_enable(target, metadata.level())
    }
}

impl RecordingLayer {
    /// A layer without a filter of its own would turn on every TRACE event, and one whose `enabled` said no would silence
    /// the application's logs. So it gets a per-layer filter, except on `fmt().finish()`, where that panics and where the
    /// subscriber's own filter sets the limit anyway. Only the type's name tells the two apart.
    pub(crate) fn filtered<S>(recorder: Recorder) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let core = recorder.core.clone();
        let layer = Self {
            recorder,
            dispatch: OnceLock::new(),
        };
        let subscriber = std::any::type_name::<S>();
        if subscriber.contains("tracing_subscriber::fmt::Subscriber")
            || !subscriber.contains("::Registry")
        {
            return Box::new(layer);
        }
        let levels = |core: &Arc<Core>| {
            core.filter
                .iter()
                .map(|(_, level)| level)
                .chain(core.filter.default_level())
                .max()
        };
        let most = core.as_ref().and_then(levels).unwrap_or(LevelFilter::OFF);
        let wanted = move |metadata: &Metadata<'_>| {
            core.as_ref()
                .is_some_and(|core| core.keeps(metadata) || is_rmcp_starting(metadata))
        };
        Box::new(layer.with_filter(filter_fn(wanted).with_max_level_hint(most)))
    }

    fn core_for(&self, metadata: &Metadata<'_>) -> Option<&Arc<Core>> {
        self.recorder
            .core
            .as_ref()
            .filter(|core| core.keeps(metadata))
    }

    /// The ids that tracing-opentelemetry gave the span. Asking starts its span, so it must not come before the first
    /// entry, while the application may still set a parent.
    fn opentelemetry_key(&self, id: &Id) -> Option<Key> {
        let context =
            tracing_opentelemetry::get_otel_context(id, &self.dispatch.get()?.upgrade()?)?;
        call::key_of(context.span().span_context())
    }

    fn start<'a>(&self, node: &'a Node, is_alive: bool) -> &'a Started {
        node.started.get_or_init(|| {
            let parent = node.parent.as_ref().map_or(node.outer.parent, |parent| {
                self.start(parent, is_alive).scope.parent
            });
            let foreign = is_alive.then(|| self.opentelemetry_key(&node.id)).flatten();
            let beside = &node.outer.session.sink.beside_opentelemetry;
            let mut fields = lock(&node.fields);
            if foreign.is_some() || (!is_alive && beside.load(Relaxed)) {
                beside.store(true, Relaxed);
                fields.insert(names::LOCAL.into(), true.into());
            }
            let key = foreign.unwrap_or_else(|| Key::below(parent));
            let mut entry = Entry::new(Op::Start, key, node.start_time);
            entry.kind(Kind::Span).parent(
                parent
                    .filter(|parent| parent.trace == key.trace)
                    .map(|parent| parent.span),
            );
            entry.text(Field::Name, node.name).text(
                Field::Attributes,
                &serde_json::to_string(&*fields).unwrap_or_default(),
            );
            let is_stored = node.outer.session.write(&mut entry, Place::Aside) != Pressure::Rows;
            Started {
                scope: Scope {
                    parent: Some(key),
                    ..node.outer.clone()
                },
                logs: LogRoom::new(is_stored),
                is_stored,
            }
        })
    }
}

/// One of the application's spans.
struct Node {
    id: Id,
    name: &'static str,
    request: Option<Arc<Request>>,
    parent: Option<Arc<Node>>,
    /// The call or the session around it.
    outer: Scope,
    start_time: Micros,
    created: Instant,
    fields: Mutex<Map<String, Value>>,
    started: OnceLock<Started>,
}

struct Started {
    scope: Scope,
    logs: LogRoom,
    is_stored: bool,
}

/// A span's node for each recorder that keeps it. Two layers must not insert the same type of extension twice.
#[derive(Default)]
struct Nodes(Vec<Arc<Node>>);

fn node_of<S: for<'a> LookupSpan<'a>>(span: &SpanRef<'_, S>, core: &Core) -> Option<Arc<Node>> {
    span.extensions()
        .get::<Nodes>()?
        .0
        .iter()
        .find(|node| Arc::ptr_eq(&node.outer.session.sink, &core.sink))
        .cloned()
}

/// The nearest span that is kept, unless it lies outside the current call: a span around the whole server does.
fn enclosing<S>(
    spans: Option<tracing_subscriber::registry::Scope<'_, S>>,
    core: &Core,
) -> (Option<Arc<Node>>, Option<Arc<Request>>)
where
    S: for<'a> LookupSpan<'a>,
{
    let node = spans
        .into_iter()
        .flatten()
        .find_map(|span| node_of(&span, core));
    match current_request().filter(|request| Arc::ptr_eq(&request.scope.session.sink, &core.sink)) {
        Some(request) => (
            node.filter(|node| {
                node.request
                    .as_ref()
                    .is_some_and(|own| Arc::ptr_eq(own, &request))
            }),
            Some(request),
        ),
        None => (node.clone(), node.and_then(|node| node.request.clone())),
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for RecordingLayer {
    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        let _ = self.dispatch.set(dispatch.downgrade());
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let (Some(core), Some(span)) = (self.core_for(attributes.metadata()), context.span(id))
        else {
            return;
        };
        shielded(|| {
            let (parent, request) = enclosing(span.parent().map(|parent| parent.scope()), core);
            let outer = parent
                .as_ref()
                .map(|parent| &parent.outer)
                .or(request.as_ref().map(|request| &request.scope));
            let outer = outer
                .cloned()
                .unwrap_or_else(|| Scope::top(core.ambient.session()));
            if outer.allowance.capture == Capture::Off && request.is_none() {
                return;
            }
            let mut fields = Map::new();
            attributes.record(&mut Fields {
                scope: &outer,
                values: &mut fields,
            });
            let (start_time, created, fields) = (system::now(), Instant::now(), Mutex::new(fields));
            let node = Node {
                id: id.clone(),
                name: span.name(),
                request,
                parent,
                outer,
                start_time,
                created,
                fields,
                started: OnceLock::new(),
            };
            if node.outer.allowance.capture == Capture::Off {
                // It gets no row, but still carries its call to other threads, so that their logs stay out too.
                let _ = node.started.set(Started {
                    scope: node.outer.clone(),
                    logs: LogRoom::new(false),
                    is_stored: false,
                });
            }
            let mut extensions = span.extensions_mut();
            let mut nodes = extensions.remove::<Nodes>().unwrap_or_default();
            nodes.0.push(Arc::new(node));
            extensions.insert(nodes);
        });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if let Some(node) = self
            .recorder
            .core
            .as_ref()
            .and_then(|core| node_of(&context.span(id)?, core))
        {
            shielded(|| {
                values.record(&mut Fields {
                    scope: &node.outer,
                    values: &mut lock(&node.fields),
                })
            });
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if let Some(node) = self
            .recorder
            .core
            .as_ref()
            .and_then(|core| node_of(&context.span(id)?, core))
        {
            shielded(|| self.start(&node, true).is_stored);
            if let Some(request) = &node.request {
                call::enter(id.into_u64(), request.clone());
            }
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        call::exit(id.into_u64());
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(node) = self
            .recorder
            .core
            .as_ref()
            .and_then(|core| node_of(&context.span(&id)?, core))
        else {
            return;
        };
        shielded(|| {
            let Started {
                scope:
                    Scope {
                        session,
                        parent: Some(key),
                        ..
                    },
                logs,
                is_stored: true,
            } = self.start(&node, false)
            else {
                return;
            };
            logs.close();
            let (elapsed, fields) = (node.created.elapsed(), lock(&node.fields));
            let mut entry = Entry::new(
                Op::End,
                *key,
                node.start_time + elapsed.as_micros() as Micros,
            );
            entry.duration_ms(elapsed.as_nanos() as f64 / 1e6).text(
                Field::Attributes,
                &serde_json::to_string(&*fields).unwrap_or_default(),
            );
            if fields
                .get("otel.status_code")
                .and_then(Value::as_str)
                .is_some_and(|code| code.eq_ignore_ascii_case("error"))
            {
                entry.status(Status::Error);
            }
            session.write_essential(&mut entry, Place::Aside);
        });
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let metadata = event.metadata();
        let Some(core) = self.core_for(metadata) else {
            if is_rmcp_starting(metadata)
                && self
                    .recorder
                    .core
                    .as_ref()
                    .is_some_and(|core| !core.ambient.has_had_tap())
            {
                advise_tap(event);
            }
            return;
        };
        shielded(|| {
            let (node, request) = enclosing(context.event_scope(event), core);
            let (started, top);
            let (scope, room) = match (&node, &request) {
                (Some(node), _) => {
                    started = self.start(node, true);
                    (&started.scope, Some(&started.logs))
                }
                (None, Some(request)) => (&request.scope, Some(&request.logs)),
                (None, None) => {
                    top = Scope::top(core.ambient.session());
                    (&top, None)
                }
            };
            let mut fields = Map::new();
            event.record(&mut Fields {
                scope,
                values: &mut fields,
            });
            line::write(
                scope,
                room,
                metadata.level().as_str(),
                metadata.target(),
                fields,
            );
        });
    }
}

fn advise_tap(event: &Event<'_>) {
    static ADVISED: Once = Once::new();
    let mut is_server = false;
    event.record(
        &mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            is_server |= field.name() == "message" && format!("{value:?}").contains("server");
        },
    );
    if is_server {
        ADVISED.call_once(|| {
            notice(
                "an rmcp server started with no tap, so its messages are not recorded; write `mcp_trace::serve(server, stdio())` \
                 for `server.serve(stdio())`, or on HTTP add `.layer(mcp_trace::http_layer())`",
            );
        });
    }
}
