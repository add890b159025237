//! Tells apart the processes that served one session, as the replicas of a stateless server do.
//!
//! A proxy and its server write one session too. But one has the messages and the other the state, so
//! there is nothing to tell apart.

use std::collections::HashSet;

use mcp_trace_core::record::{Kind, Record, Text};
use mcp_trace_core::units::prefix;
use mcp_trace_core::{json, names};

use super::Rows;

/// How much of a writer's id stands for it in a timeline.
const LABEL_BYTES: usize = 6;
/// The attributes of a resource that say where a process ran, the most exact first.
const PLACE_ATTRIBUTES: [&str; 3] = [names::SERVICE_INSTANCE, "k8s.pod.name", "host.name"];

/// One of the processes that served a session.
#[derive(Clone)]
pub struct Replica {
    /// The `writer_id` of its rows.
    pub id: Text,
    /// Where it ran, if its resource says.
    pub place: Option<String>,
}

impl Replica {
    /// What a timeline calls it.
    pub fn label(&self) -> &str {
        prefix(&self.id, LABEL_BYTES)
    }
}

/// In the order of their first rows. Empty unless there are several.
pub(super) fn find(rows: &Rows) -> Vec<Replica> {
    let has_several_writers = |is_counted: fn(Kind) -> bool| {
        let counted = (0..rows.len()).filter(|&row| is_counted(rows.facts(row).kind));
        let mut writers = counted.filter_map(|row| rows.get(row).writer_id.clone());
        let first = writers.next();
        writers.any(|writer| Some(writer) != first)
    };
    if !has_several_writers(Kind::is_message) && !has_several_writers(|kind| kind == Kind::State) {
        return Vec::new();
    }

    let mut seen = HashSet::new();
    let mut replicas = Vec::new();
    for row in rows.iter().filter(|row| row.kind != Kind::Span) {
        if let Some(id) = &row.writer_id
            && seen.insert(id.clone())
        {
            replicas.push(Replica {
                id: id.clone(),
                place: place_of(&row),
            });
        }
    }
    replicas
}

fn place_of(row: &Record) -> Option<String> {
    let resource = row.resource.as_deref()?.as_bytes();
    let value = PLACE_ATTRIBUTES
        .iter()
        .find_map(|name| json::get(resource, &[name]))?;
    json::text(value).map(String::from)
}
