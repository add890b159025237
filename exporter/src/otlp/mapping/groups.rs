//! OTLP holds spans in groups, by the resource and the instrumentation scope that they come from.

use std::borrow::Borrow;

use mcp_trace_core::names;
use mcp_trace_core::record::{Record, Text, parse_or_default};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};

use super::OWN_SCOPE;
use super::from_span::from_span;
use super::values::{from_attributes, to_attributes};

/// The resource and the scope of a row.
#[derive(PartialEq)]
pub(super) struct SpanOrigin {
    resource: Option<Text>,
    scope_name: Option<String>,
    scope_version: Option<String>,
}

impl SpanOrigin {
    fn of(record: &Record) -> Self {
        Self {
            resource: record.resource.clone(),
            scope_name: record.attribute_text(names::SCOPE_NAME),
            scope_version: record.attribute_text(names::SCOPE_VERSION),
        }
    }

    pub(super) fn resource(&self) -> Resource {
        Resource {
            attributes: to_attributes(parse_or_default(&self.resource)),
            ..Resource::default()
        }
    }

    /// A row that names no scope is one of ours.
    pub(super) fn scope(&self) -> InstrumentationScope {
        match &self.scope_name {
            Some(name) => InstrumentationScope {
                name: name.clone(),
                version: self.scope_version.clone().unwrap_or_default(),
                ..InstrumentationScope::default()
            },
            None => InstrumentationScope {
                name: OWN_SCOPE.into(),
                version: env!("CARGO_PKG_VERSION").into(),
                ..InstrumentationScope::default()
            },
        }
    }
}

/// Rows, or their spans, that have one origin.
pub(super) struct OriginGroup<T> {
    pub(super) origin: SpanOrigin,
    pub(super) members: Vec<T>,
}

/// Groups items by the origin of their rows, in the order in which they come.
pub(super) fn group_by_origin<T>(
    items: impl IntoIterator<Item = (impl Borrow<Record>, T)>,
) -> Vec<OriginGroup<T>> {
    let mut groups: Vec<OriginGroup<T>> = Vec::new();
    for (record, item) in items {
        let origin = SpanOrigin::of(record.borrow());
        match groups.iter_mut().find(|group| group.origin == origin) {
            Some(group) => group.members.push(item),
            None => groups.push(OriginGroup {
                origin,
                members: vec![item],
            }),
        }
    }
    groups
}

/// Puts spans under the resource and scope of their rows.
pub(crate) fn group_spans<'a>(
    spans: impl IntoIterator<Item = (&'a Record, Span)>,
) -> Vec<ResourceSpans> {
    let groups = group_by_origin(spans);
    groups.into_iter().map(to_resource_spans).collect()
}

fn to_resource_spans(group: OriginGroup<Span>) -> ResourceSpans {
    let scope_spans = ScopeSpans {
        scope: Some(group.origin.scope()),
        spans: group.members,
        ..ScopeSpans::default()
    };
    ResourceSpans {
        resource: Some(group.origin.resource()),
        scope_spans: vec![scope_spans],
        ..ResourceSpans::default()
    }
}

/// Spans as rows. A span without valid ids is no span, and is left out.
pub fn from_resource_spans(groups: Vec<ResourceSpans>) -> Vec<Record> {
    let mut records = Vec::new();
    for group in groups {
        let resource = from_attributes(group.resource.unwrap_or_default().attributes);
        for ScopeSpans { scope, spans, .. } in group.scope_spans {
            for span in spans {
                records.extend(from_span(span, scope.as_ref(), &resource));
            }
        }
    }
    records
}
