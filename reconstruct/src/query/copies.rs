//! Where else the payloads of some sessions are, since a client's tap has recorded them too.

use std::collections::{BTreeSet, HashSet};

use mcp_trace_core::ids::{SpanId, TraceId};
use mcp_trace_exporter::store::{Projection, Snapshot, Summary};

use crate::session::turn::is_client_request;

const COLUMNS: Projection = Projection::Only(&[
    "session_id",
    "trace_id",
    "span_id",
    "parent_span_id",
    "type",
    "direction",
]);

/// The other sessions that have to do with some.
#[derive(Default)]
pub struct Copies {
    /// Clients' records of those very sessions, with no other request in them.
    pub whole: Vec<Summary>,
    /// Sessions with requests in the same traces, as a gateway's are, and with others besides.
    pub partial: Vec<Summary>,
}

/// The ids of one request.
struct Request {
    trace: TraceId,
    span: SpanId,
    parent: Option<SpanId>,
}

impl Copies {
    /// Only conversations in which a client has a tap are looked at.
    pub fn of(snapshot: &Snapshot, ids: &BTreeSet<String>) -> Self {
        let mut copies = Self::default();
        // Joining a large store's sessions takes much memory, and most stores have no client's.
        let mut store_has_client_tap = false;
        snapshot.visit_summaries(|session| store_has_client_tap |= session.is_from_client_tap);
        if !store_has_client_tap {
            return copies;
        }
        for conversation in snapshot.conversations() {
            if has_client_tap(&conversation.sessions) {
                let sessions = conversation.sessions.into_iter();
                let (given, others): (Vec<_>, _) = sessions.partition(|one| ids.contains(&one.id));
                if !given.is_empty() {
                    copies.add(snapshot, &given, others);
                }
            }
        }
        copies
    }

    fn add(&mut self, snapshot: &Snapshot, given: &[Summary], others: Vec<Summary>) {
        let given: Vec<_> = given
            .iter()
            .flat_map(|session| requests_of(snapshot, session))
            .collect();
        let traces: HashSet<_> = given.iter().map(|request| request.trace).collect();
        let sent_as: HashSet<_> = given.iter().filter_map(|request| request.parent).collect();

        for other in others {
            let requests = requests_of(snapshot, &other);
            if !requests
                .iter()
                .any(|request| traces.contains(&request.trace))
            {
                continue;
            }
            let has_only_doubles = requests
                .iter()
                .all(|request| sent_as.contains(&request.span));
            if other.is_from_client_tap && has_only_doubles {
                self.whole.push(other);
            } else {
                self.partial.push(other);
            }
        }
    }
}

fn has_client_tap(sessions: &[Summary]) -> bool {
    sessions.iter().any(|session| session.is_from_client_tap)
}

fn requests_of(snapshot: &Snapshot, session: &Summary) -> Vec<Request> {
    let mut requests = Vec::new();
    snapshot.visit_session(&session.id, COLUMNS, |row| {
        if is_client_request(&row) {
            requests.push(Request {
                trace: row.key.trace,
                span: row.key.span,
                parent: row.parent_span_id,
            });
        }
    });
    requests
}
