//! What `list`, `calls` and `stats` say when a filter's name is not in the store.

use std::collections::BTreeSet;

use mcp_trace_exporter::store::Summary;
use mcp_trace_reconstruct::text;

const MAX_LISTED_NAMES: usize = 30;
const MAX_NAME_COLUMNS: usize = 64;

/// A sentence that lists the services that there are. Empty if the wanted one is among them.
pub(super) fn unknown_service<'a>(
    wanted: Option<&str>,
    services: impl Iterator<Item = &'a String>,
) -> String {
    let known = services.map(String::as_str);
    unknown("service", wanted.as_slice(), known.collect())
}

/// The same for tools.
pub(super) fn unknown_tools(wanted: &[&str], sessions: &[Summary]) -> String {
    let known = sessions.iter().flat_map(|session| session.tools.keys());
    unknown("tool", wanted, known.map(String::as_str).collect())
}

fn unknown(noun: &str, wanted: &[&str], known: BTreeSet<&str>) -> String {
    let Some(missing) = wanted.iter().find(|name| !known.contains(**name)) else {
        return String::new();
    };
    if known.is_empty() {
        return String::new();
    }

    let shown = known.iter().take(MAX_LISTED_NAMES);
    let mut names: Vec<_> = shown
        .map(|name| text::fit(name, MAX_NAME_COLUMNS))
        .collect();
    if known.len() > MAX_LISTED_NAMES {
        names.push(format!("and {} more", known.len() - MAX_LISTED_NAMES));
    }
    format!(" It has no {noun} {missing:?}, but: {}", names.join(", "))
}
